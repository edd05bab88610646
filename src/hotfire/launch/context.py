"""What every launch of a run has in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hotfire.common.progress import Activity, ProgressFile
from hotfire.common.redaction import Redactor
from hotfire.host.board import Board
from hotfire.host.runner_profile import Runner
from hotfire.records.folder import ResultsFolder, Trial
from hotfire.records.record import Record
from hotfire.records.run_records import RunRecords

if TYPE_CHECKING:
    from hotfire.launch.feature import Feature


@dataclass(frozen=True, kw_only=True)
class RunContext:
    run: str
    # Where a launch writes its log.
    folder: ResultsFolder
    records: RunRecords
    features: Sequence["Feature"]
    board: Board
    progress: ProgressFile
    runner: Runner
    redactor: Redactor
    # For a launch that only times loads: whether each gets a warm-up, and the UUIDs of the GPUs that it has to have.
    warms_up: bool = False
    gpu_uuids: frozenset[str] = frozenset()
    # It is a baseline's second start, which shows how much two launches of one version differ.
    repeats_baseline: bool = False

    def say(self, trial: Trial, activity: Activity, detail: str = "") -> None:
        self.progress.say(trial.id, activity, self.redactor.text(detail))

    def store(self, record: Record) -> None:
        """Makes it this run's record of its trial."""
        self.records.write(record, self.redactor)
