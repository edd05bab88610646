"""All that a process needs to know of a run. It holds secrets, so it reaches workers by a pipe, never as a file."""

import functools
from pathlib import Path

from msgspec import Struct

from hotfire.host.board import Board
from hotfire.host.runner_profile import Runner
from hotfire.judge.verdicts import Policy
from hotfire.matrix.cell import Cell
from hotfire.matrix.secrets import redactor_for
from hotfire.progress import ProgressFile
from hotfire.records.folder import ResultsFolder, Trial, trials_of
from hotfire.records.record import Record
from hotfire.run.launches import timing_key
from hotfire.run.records import RunRecords
from hotfire.sources.token import stored_hub_token
from hotfire.trial.context import Context


class Order(Struct, frozen=True, kw_only=True, dict=True):
    run: str
    cells: tuple[Cell, ...]
    out: str
    board: str
    runner: Runner
    policy: Policy = Policy()
    # The cells whose records of an earlier run may stand, if nothing has changed.
    resumable: frozenset[str] = frozenset()

    @functools.cached_property
    def context(self) -> Context:
        board, redactor = Path(self.board), redactor_for(self.cells, stored_hub_token())
        progress = ProgressFile(board / "progress")
        return Context(self.run, ResultsFolder(Path(self.out)), Board(board), progress, self.runner, redactor)

    @functools.cached_property
    def records(self) -> RunRecords:
        return RunRecords(self.context.folder, self.run, self.trials)

    @functools.cached_property
    def trials(self) -> dict[str, Trial]:
        """The trials by id, in the order of the plan."""
        return {trial.id: trial for cell in self.cells for trial in trials_of(cell)}

    @functools.cached_property
    def timing_keys(self) -> dict[str, str]:
        """By trial. Those with equal keys share their extra starts."""
        return {trial_id: timing_key(trial) for trial_id, trial in self.trials.items()}

    @functools.cached_property
    def _cells_by_id(self) -> dict[str, Cell]:
        return {cell.id: cell for cell in self.cells}

    def baseline_of(self, trial: Trial) -> Trial | None:
        """The trial that this one is compared with."""
        if (cell := self._cells_by_id.get(trial.cell.baseline_id or "")) is None:
            return None
        return Trial(cell, (trial.number - 1) % cell.settings.repeat + 1)

    def fixed_baseline_of(self, trial: Trial) -> list[Record]:
        """Every record of its baseline, if that is from another run and so cannot be started again."""
        baseline = self.baseline_of(trial)
        if baseline is None or not (baseline.cell.is_stored or trial.cell.baseline_ran_apart):
            return []
        return list(filter(None, map(self.records.of, trials_of(baseline.cell))))
