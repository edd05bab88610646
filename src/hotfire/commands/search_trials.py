"""The trials of a search. Each is a results folder of its own, so running the search again picks them up."""

import dataclasses
import shlex
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from hotfire.common.files import slug, write_atomically
from hotfire.common.progress import Follow
from hotfire.decision.verdicts import Policy
from hotfire.host.runner_profile import Runner
from hotfire.matrix.cell import Cell
from hotfire.matrix.plan import plan
from hotfire.matrix.secrets import redactor_for
from hotfire.pytest_bridge.invoke import Selection, run_checks
from hotfire.records.folder import ResultsFolder
from hotfire.records.results import CellResult, Results
from hotfire.records.searches import Found
from hotfire.report.markdown import search_as_markdown
from hotfire.report.page import search_page
from hotfire.run.lifecycle import exclusive, open_run
from hotfire.run.stored import StoredRun


@dataclass(frozen=True)
class Search:
    """What the user asked for, as far as the searches share it."""

    matrix: str
    versions: str | None
    sets: Sequence[str]
    only: Sequence[str]
    out: Path
    runner: Runner
    checks: Sequence[Path]
    fail_on: tuple[str, ...]
    resume: bool
    constants: dict[str, str] = field(default_factory=dict)
    against: str | None = None
    # The run that the search begins with.
    earlier_run: StoredRun | None = None

    def cells(self, versions: Sequence[str] = (), sets: Sequence[str] = ()) -> list[Cell]:
        # The search chooses the versions, so `--only version=...` has done its work once they are listed.
        only = [choice for choice in self.only if not versions or not choice.startswith("version=")]

        def planned(chosen: Sequence[str]) -> list[Cell]:
            return plan(
                [self.matrix],
                versions=",".join(chosen) or self.versions,
                sets=[*self.sets, *sets],
                only=only,
                constants=self.constants,
                to_run=True,
                against=self.against,
            )

        if self.against is None or not versions:
            return planned(versions)
        # The ref's version is in every plan, and is none of today's.
        earlier = planned(())[0].version
        cells = [cell for cell in planned([each for each in versions if each != earlier]) if cell.version in versions]
        return cells if earlier in versions else [msgspec.structs.replace(cell, baseline_id=None) for cell in cells]

    def command(self, good: str, cell: Cell, more_sets: Sequence[str] = ()) -> str:
        """The command that runs this cell against the good version."""
        sets = [*self.sets, *(f"params.{name}={value}" for name, value in self.constants.items()), *more_sets]
        sets = [each for at, each in enumerate(sets, 1) if _key(each) not in map(_key, sets[at:])]
        versions = [cell.version, "--against", self.against] if self.against else [f"{good},{cell.version}"]
        words = ["hotfire", "run", self.matrix, "--versions", *versions, "--strict"]
        words += [word for assignment in sets for word in ("--set", assignment)]
        words += [word for path in self.checks for word in ("--checks", str(path))]
        others = dataclasses.replace(self, only=()).cells([cell.version])
        varying = [(axis, value) for axis, value in cell.row if any(other.axes.get(axis) != value for other in others)]
        only = [f"{axis}={value}" for axis, value in varying if axis not in map(_key, more_sets)]
        return shlex.join([*words, *(word for choice in only for word in ("--only", choice))])


def _key(assignment: str) -> str:
    return assignment.partition("=")[0].strip()


@dataclass(frozen=True)
class FinishedTrial:
    results: Results
    folder: ResultsFolder
    # The folder, as a path inside the search's own.
    name: str

    def of(self, cell: Cell) -> CellResult:
        return next(result for result in self.results.cells if result.id == cell.id)


class SearchTrials:
    def __init__(self, search: Search, follow: Follow) -> None:
        self._search = search
        self._follow = follow
        self._attempts: Counter[str] = Counter()

    def run(
        self, name: str, cells: Sequence[Cell], baselines_from: FinishedTrial | None = None, *, whole: bool = False
    ) -> FinishedTrial:
        """The first trial of a search takes what it can from the search's earlier run.

        With `whole`, it goes on from the records of all its cells in that trial, and not only of the baselines.
        """
        earlier_run = None if self._attempts else self._search.earlier_run
        self._attempts[name] += 1
        place = f"trials/{slug(name)}-{self._attempts[name]}"
        if baselines_from:
            kept = [cell for cell in cells if whole or cell.is_baseline]
            _copy_records(kept, baselines_from.folder, ResultsFolder(self._search.out / place))
        return self._run_in(place, cells, earlier_run)

    def go_on(self, tried: FinishedTrial, cells: Sequence[Cell]) -> FinishedTrial:
        """Judges that trial under the limits of these cells, and starts only what those need on top."""
        return self._run_in(tried.name, cells, None)

    def _run_in(self, place: str, cells: Sequence[Cell], earlier_run: StoredRun | None) -> FinishedTrial:
        folder = ResultsFolder(self._search.out / place)
        policy = Policy(strict=True, fail_on=self._search.fail_on)
        with (
            open_run(cells, folder.path, self._search.runner, policy, resume=True) as run,
            self._follow(run.context.progress, None),
        ):
            if earlier_run:
                earlier_run.offer(cells, run.context)
            results = run_checks(run, Selection(self._search.checks))
        if results.interrupted:
            raise KeyboardInterrupt
        return FinishedTrial(results, folder, place)


def _copy_records(cells: Sequence[Cell], source: ResultsFolder, target: ResultsFolder) -> None:
    """Copies these cells' records into a trial's folder.

    The trial resumes from them, so the good end is not started again for each candidate.
    """
    for cell in cells:
        if source.cell_path(cell).exists():
            shutil.copytree(source.cell_path(cell), target.cell_path(cell), dirs_exist_ok=True)


class _Ending(msgspec.Struct):
    finished: bool


@contextmanager
def open_trials(search: Search, summary: str, follow: Follow) -> Iterator[SearchTrials]:
    """Takes hold of a search's folder.

    A search that was interrupted or ran out of budget goes on. One that came to its end is set aside.
    """
    folder = ResultsFolder(search.out)
    with exclusive(folder):
        finished = False
        with suppress(OSError, msgspec.DecodeError):
            finished = msgspec.json.decode((folder.path / summary).read_bytes(), type=_Ending).finished
        folder.set_aside(also=(summary, "trials") if finished and not search.resume else (summary,))
        yield SearchTrials(search, follow)


def write_answer(search: Search, cells: Sequence[Cell], name: str, result: Found) -> Found:
    """Writes a search's JSON file and its reports, and gives the result with the secrets of `cells` masked."""
    data = redactor_for(cells).json(result)
    result = msgspec.json.decode(data, type=type(result))
    write_atomically(search.out / name, msgspec.json.format(data))
    write_atomically(search.out / "report.html", search_page(result).encode())
    write_atomically(search.out / "summary.md", search_as_markdown(result).encode())
    return result
