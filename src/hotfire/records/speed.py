"""The extra starts that confirm a cell's speed, or clear it."""

from msgspec import Struct

from hotfire.records.load import Timing
from hotfire.records.probes import Answer


class Relaunch(Struct, frozen=True):
    """What the verdict needs of one extra start. Its last lap's record and its log are in the folder `speed`."""

    timing: Timing | None = None
    # Why there is no timing: what the engine did, or what the runner did.
    failure: str | None = None
    trouble: str | None = None
    # Of a baseline's second start: its answers in other batches than before, which show its noise.
    answers: tuple[Answer, ...] = ()


class Round(Struct, frozen=True):
    """A fresh start of the version and, for a comparison, one of its baseline just before or after it."""

    own: Relaunch
    baseline: Relaunch | None = None
    # The key of the baseline's record, since `--resume` may keep these rounds and replace that.
    baseline_key: str | None = None
    # The cells of its launch, for each that still looked slow. Among many, one does so by chance.
    cells_per_suspect: float = 1.0

    @property
    def starts(self) -> int:
        return 2 if self.baseline else 1
