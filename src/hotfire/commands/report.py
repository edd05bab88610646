"""`hotfire report`: judges stored records again, those of several runs as one.

What is stored changes only once the new verdicts are all there, so a report that fails leaves it as it was.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from hotfire.common import interruption
from hotfire.common.errors import RunnerError
from hotfire.common.vocabulary import Verdict
from hotfire.decision.outcome import CheckOutcome, Subject, part_of
from hotfire.decision.verdicts import Policy
from hotfire.host.runner_profile import Runner
from hotfire.matrix.cell import Cell
from hotfire.pytest_bridge.invoke import Selection, judge_records
from hotfire.records.folder import ResultsFolder, Trial, trials_of
from hotfire.records.results import CheckResult, Results
from hotfire.report.files import write_reports
from hotfire.run.gather import Gathered, gather
from hotfire.run.lifecycle import exclusive, judge, new_run, note_own_checks, write_plan, writing_to
from hotfire.run.open_run import OpenRun
from hotfire.run.stored import STAGING, StoredRun, find_runs

_NO_RUNNER = Runner("none")
_NEVER_JUDGED = CheckResult(Verdict.UNKNOWN, "its run ended before it judged this; give this command the same --checks")


def merge(paths: Sequence[Path], out: Path, policy: Policy, checks: Sequence[Path]) -> tuple[Results, list[Cell]]:
    """Judges the records of these folders as one run, and writes its results.

    A path with no results, and a planned cell with no record, are shards that never came: `unknown`.
    """
    found = {path: find_runs(path) for path in paths}
    if not (
        stored_runs := list(
            {stored_run.folder.path.resolve(): stored_run for each in found.values() for stored_run in each}.values()
        )
    ):
        raise RunnerError(f"there are no results in {', '.join(map(str, paths))}; name the folders that runs wrote")
    folder = ResultsFolder(out)
    with writing_to(out), exclusive(folder):
        stored = [verdict for stored_run in stored_runs for verdict in _own_verdicts(stored_run)]
        engine_starts = _engine_starts(stored_runs)
        in_place = len(stored_runs) == 1 and stored_runs[0].folder.path.resolve() == folder.path.resolve()
        with _in_place(stored_runs[0], policy) if in_place else _merged(stored_runs, folder, policy) as run:
            outcomes = judge_records(run, Selection(checks, stored_checks={name for _, name, _ in stored}))
            outcomes += _not_run_again(stored, outcomes, run)
            gaps = [f"{path} holds no results, so what it was to test is unknown" for path in paths if not found[path]]
            results = replace(judge(run, outcomes, gaps=gaps), engine_starts=engine_starts)
            write_reports(results, run.cells, run.context.folder)
            if not in_place:
                note_own_checks(run, {each.subject.check for each in outcomes if not each.is_shipped})
    return results, list(run.cells)


def _engine_starts(stored_runs: Sequence[StoredRun]) -> int | None:
    total = 0
    for stored_run in stored_runs:
        results = stored_run.results()
        if results is None or results.engine_starts is None:
            return None
        total += results.engine_starts
    return total


@contextmanager
def _in_place(stored_run: StoredRun, asked: Policy) -> Iterator[OpenRun]:
    """One run, where it is. Its plan, records and logs are left alone, and its verdicts change by one rename."""
    policy = _policy(asked, [stored_run], has_new_baselines=False)
    with new_run(stored_run.plan.cells, stored_run.folder, _NO_RUNNER, policy, run_id=stored_run.plan.run) as run:
        yield run


@contextmanager
def _merged(stored_runs: Sequence[StoredRun], out: ResultsFolder, asked: Policy) -> Iterator[OpenRun]:
    """The runs as a new one in a folder of its own, which replaces what `out` holds if the block ends well."""
    gathered = gather(stored_runs)
    policy = _policy(asked, stored_runs, has_new_baselines=gathered.has_new_baselines)
    with tempfile.TemporaryDirectory(prefix=STAGING, dir=out.path) as name:
        staging = ResultsFolder(Path(name))
        with new_run(gathered.cells, staging, _NO_RUNNER, policy) as run:
            write_plan(run)
            _hand_over(gathered, run)
            yield run
        with interruption.held():
            out.replace_with(staging)


def _hand_over(gathered: Gathered, run: OpenRun) -> None:
    for cell in gathered.cells:
        for trial, (stored_run, record) in zip(trials_of(cell), gathered.records[cell.id], strict=False):
            stored_run.hand_over(record, trial, run.context)


def _policy(asked: Policy, stored_runs: Sequence[StoredRun], *, has_new_baselines: bool) -> Policy:
    """What the command asks for, on top of what the runs did. A failure that counted in any of them still counts."""
    plans = [stored_run.plan for stored_run in stored_runs]
    # A version that decided its own run's gate loses that say only if this command asks for it.
    were_gates = all(plan.gate for plan in plans) and not has_new_baselines
    fail_on = [name for plan in plans for name in plan.fail_on] if all(plan.fail_on for plan in plans) else []
    return Policy(
        strict=asked.strict or any(plan.strict for plan in plans),
        gate=asked.gate or were_gates,
        fail_on=asked.fail_on or tuple(dict.fromkeys(fail_on)),
    )


def _place(matrix: str, cell_id: str) -> tuple[str, str]:
    """A cell's name in any run. Among several matrices, its id begins with that of its own."""
    return matrix, cell_id.removeprefix(f"{matrix}-")


def _own_verdicts(stored_run: StoredRun) -> Iterator[tuple[tuple[str, str], str, CheckResult]]:
    """The cell, name and verdict of each check of the user's in a stored run."""
    if results := stored_run.results():
        for result in results.cells:
            own = ((name, check) for name, check in result.checks.items() if stored_run.plan.is_own(name))
            yield from ((_place(result.matrix, result.id), name, check) for name, check in own)
    elif stored_run.plan.own_checks:
        for cell in (cell for cell in stored_run.plan.cells if stored_run.records(cell)):
            yield from ((_place(cell.matrix, cell.id), name, _NEVER_JUDGED) for name in stored_run.plan.own_checks)


def _not_run_again(
    stored: Sequence[tuple[tuple[str, str], str, CheckResult]], outcomes: Sequence[CheckOutcome], run: OpenRun
) -> list[CheckOutcome]:
    """The stored verdicts of the tests that were not run again. Dropping them could turn a failure green."""
    cells = {_place(cell.matrix, cell.id): cell for cell in run.cells}
    present = {outcome.subject.check for outcome in outcomes}
    judged: dict[tuple[str, str], set[str]] = {}
    for subject in (outcome.subject for outcome in outcomes if outcome.verdict is not Verdict.SKIP):
        judged.setdefault((run.trials[subject.trial].cell.id, subject.check), set()).add(part_of(subject))
    kept: list[CheckOutcome] = []
    for cell, name, check in ((cells[place], name, check) for place, name, check in stored if place in cells):
        again = judged.get((cell.id, name), set())
        is_bad = check.verdict in (Verdict.FAIL, Verdict.UNKNOWN) and check is not _NEVER_JUDGED
        if name not in present or (is_bad and not (again and again >= set(check.parts))):
            subjects = (Subject(Trial(cell, 1).id, name, test) for test in check.parts or [name] if test not in again)
            kept += (
                CheckOutcome(each, check.verdict, check.message, against_baseline=check.compared, excused=check.excused)
                for each in subjects
            )
    return kept
