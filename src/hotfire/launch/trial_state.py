"""One trial on a running engine: what its steps work with, and what they note that no record holds."""

from dataclasses import dataclass, field

from hotfire.backends.interface import Engine
from hotfire.backends.watch.gauges import GaugeWatch
from hotfire.common.progress import Activity
from hotfire.common.vocabulary import Phase
from hotfire.diagnosis.log_file import pieces_of
from hotfire.diagnosis.scan import Scan
from hotfire.launch.context import RunContext
from hotfire.load.client import Client
from hotfire.matrix.cell import Cell
from hotfire.records.folder import Trial
from hotfire.records.record import Record
from hotfire.sources.prepare import Prepared


@dataclass
class TrialState:
    trial: Trial
    engine: Engine
    prepared: Prepared
    context: RunContext
    # An earlier cell has used this engine.
    reused: bool
    # Set by the start-up step if the engine answers at all. Otherwise no later step runs.
    answers: bool = False
    client: Client = field(init=False, repr=False)
    info: list[object] = field(default_factory=list)
    # Set by the load step.
    gauges: GaugeWatch = field(init=False, repr=False)
    # The rest is noted at the end of each phase that is reached.
    log_sizes: dict[Phase, int] = field(default_factory=dict)
    lost: str | None = None
    oom_kills: int = 0
    oom_phase: Phase | None = None

    @property
    def cell(self) -> Cell:
        return self.trial.cell

    @property
    def baseline(self) -> Record | None:
        """The record that it will be compared with, if that is there yet."""
        return self.context.records.of_baseline(self.trial)

    def logged_since(self, offset: int) -> Scan:
        """What the engine has logged from that byte on, by when it was serving."""
        scan, size = Scan(), self.engine.log.settled_size()
        scan.became_ready()
        with self.engine.log.open() as log:
            log.seek(offset)
            scan.read(pieces_of(log, size))
        return scan

    def say(self, activity: Activity, detail: str = "") -> None:
        self.context.say(self.trial, activity, detail)
