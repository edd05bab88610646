"""Results folders of other runs, and taking their records into this one."""

import dataclasses
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from hotfire.common.errors import UserError
from hotfire.common.vocabulary import Verdict
from hotfire.engines.versions import release_or_newest
from hotfire.launch.context import RunContext
from hotfire.matrix.cell import Cell
from hotfire.records.folder import Plan, ResultsFolder, Trial, require_known_format, trials_of
from hotfire.records.format1 import completed_plan
from hotfire.records.record import Record
from hotfire.records.results import Results

T = TypeVar("T")

# How the name of a folder begins in which a merge is being written.
STAGING = ".hotfire-merging-"


def read_stored(path: Path, kind: type[T]) -> T:
    """Opens a file of a results folder. Raises `UserError` if it is missing or damaged."""
    try:
        data = path.read_bytes()
        require_known_format(data, path)
        return msgspec.json.decode(data, type=kind)
    except OSError as error:
        raise UserError(
            f"{path}: cannot be read ({error.strerror}); name the folder that a run wrote, its --out"
        ) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path}: is damaged ({error}); fetch it again, or leave that folder out") from None


@dataclass(frozen=True)
class StoredRun:
    folder: ResultsFolder
    plan: Plan

    @classmethod
    def open(cls, path: Path) -> "StoredRun":
        folder = ResultsFolder(path)
        return cls(folder, completed_plan(read_stored(folder.plan_path, Plan)))

    def results(self) -> Results | None:
        """The run's verdicts, or None if it was killed."""
        path = self.folder.path / "results.json"
        return read_stored(path, Results) if path.exists() else None

    def records(self, cell: Cell) -> list[Record]:
        found = (self.folder.read(trial) for trial in trials_of(cell))
        return [record for record in found if record and record.run == self.plan.run]

    def after_opening(self, opened: ResultsFolder, moved_to: Path | None) -> "StoredRun":
        """This run, where it is now.

        A new run may write to this very folder, and has then moved this run's files to `moved_to`.
        """
        is_same = self.folder.path.resolve() == opened.path.resolve()
        return StoredRun(ResultsFolder(moved_to), self.plan) if is_same and moved_to else self

    def offer(self, cells: Sequence[Cell], context: RunContext) -> None:
        """Puts its records of these cells where a run that resumes finds them, and keeps those that are current."""
        own_cells = {(cell.version, cell.row): cell for cell in self.plan.cells}
        for cell in cells:
            own = own_cells.get((cell.version, cell.row))
            for trial, record in zip(trials_of(cell), self.records(own) if own else (), strict=False):
                if context.folder.read(trial) is None:
                    self.hand_over(record, trial, dataclasses.replace(context, run=record.run))

    def has_failed(self, check: str) -> bool:
        results = self.results()
        return results is not None and any(check in cell.checks_that_are(Verdict.FAIL) for cell in results.cells)

    def hand_over(self, record: Record, trial: Trial, context: RunContext) -> None:
        log = context.folder.take_log(trial, self.folder.log_path(Trial(record.cell, record.trial)), is_final=True)
        if (record.speed_rounds or record.second_start) and (extra := self.folder.speed_path(record.cell)).exists():
            shutil.copytree(extra, context.folder.speed_path(trial.cell), dirs_exist_ok=True)
        context.folder.write(
            replace(record, cell=trial.cell, trial=trial.number, run=context.run, log=log), context.redactor
        )


def find_runs(path: Path) -> list[StoredRun]:
    """The run in a folder, or the runs in the folders inside it, as when a workflow has downloaded every shard."""
    if (path / "plan.json").exists():
        return [StoredRun.open(path)]
    inside = sorted(plan.parent for pattern in ("*/plan.json", "*/*/plan.json") for plan in path.glob(pattern))
    runs = [
        StoredRun.open(folder)
        for folder in inside
        if folder.parent.name != "earlier" and not folder.name.startswith(STAGING)
    ]
    # The first is the baseline of versions that ran apart, and by name v0.10 would come before v0.9.
    return sorted(runs, key=lambda run: min(release_or_newest(cell.version) for cell in run.plan.cells))
