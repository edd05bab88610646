"""The trials of a run, and the records that they have so far. Reading one never starts a trial."""

import functools
from collections.abc import Sequence

from msgspec.structs import replace

from hotfire.common.redaction import Redactor
from hotfire.matrix.cell import Cell
from hotfire.records.folder import ResultsFolder, Trial, trials_of
from hotfire.records.record import Record


class RunRecords:
    def __init__(self, folder: ResultsFolder, run: str, cells: Sequence[Cell]) -> None:
        self._folder = folder
        self._run = run
        self._cells = {cell.id: cell for cell in cells}
        # By id, in the order of the plan.
        self.trials = {trial.id: trial for cell in cells for trial in trials_of(cell)}
        # Each of a trial's checks asks for it, and for its baseline's.
        self._read = functools.lru_cache(16)(lambda trial_id: folder.read(self.trials[trial_id]))
        # By trial, for a record that could not be written. It says why.
        self.unwritten: dict[str, Record] = {}

    def of(self, trial: Trial) -> Record | None:
        """This run's record. The folder may also hold one that `--resume` has not yet found to be current."""
        if trial.id in self.unwritten:
            return self.unwritten[trial.id]
        record = self._read(trial.id)
        return record if record and record.run == self._run else None

    def baseline_trial(self, trial: Trial) -> Trial | None:
        """The trial that this one is compared with."""
        if (cell := self._cells.get(trial.cell.baseline_id or "")) is None:
            return None
        return Trial(cell, (trial.number - 1) % cell.settings.repeat + 1)

    def of_baseline(self, trial: Trial) -> Record | None:
        baseline = self.baseline_trial(trial)
        return self.of(baseline) if baseline else None

    def of_stored_baseline(self, trial: Trial) -> list[Record]:
        """Every record of its baseline, if that is from another run and so cannot be started again."""
        baseline = self.baseline_trial(trial)
        if baseline is None or not (baseline.cell.is_stored or trial.cell.baseline_ran_apart):
            return []
        return list(filter(None, map(self.of, trials_of(baseline.cell))))

    def write(self, record: Record, redactor: Redactor) -> None:
        self._folder.write(replace(record, run=self._run), redactor)
        self.refresh()

    def refresh(self) -> None:
        """Forgets what was read. Call it when another process may have written a record."""
        self._read.cache_clear()
