"""What the launches so far say of a cell's speed, and which launches say anything."""

from collections.abc import Sequence
from typing import NamedTuple

from hotfire.common.vocabulary import Verdict
from hotfire.records.load import Timing
from hotfire.records.record import Record
from hotfire.records.speed import Round

# After this many rounds that the runner has spoiled, more are unlikely to help.
MOST_SPOILED = 3
_BUSY_SHARE = 0.25


class SpeedFinding(NamedTuple):
    verdict: Verdict
    message: str = ""
    warnings: tuple[str, ...] = ()
    # Another round would be run now. Until it has been, the verdict is `unknown`.
    wants_round: bool = False
    # That round would start the baseline too.
    wants_baseline: bool = False
    # The baseline has yet to be timed for the second time, which comes before any round.
    wants_second_start: bool = False
    # Of a failure, as checks.yaml names it.
    kind: str = ""


def awaiting_round(suspicion: str, *, with_baseline: bool = False) -> SpeedFinding:
    fix = "fix any other failure first, and go on with --resume"
    message = f"{suspicion}, and the run ended before fresh starts could confirm that; {fix}"
    return SpeedFinding(Verdict.UNKNOWN, message, wants_round=True, wants_baseline=with_baseline)


def handicap(timing: Timing | None) -> str | None:
    """What made a launch look slower than the engine is, with the fix."""
    if timing and timing.throttled:
        return f"{timing.throttled}; check its cooling and its power"
    if timing and timing.driver_was_bottleneck:
        return "the load driver was the bottleneck; give the runner more cores, or lower the concurrency"
    return None


def neighbours(timings: Sequence[Timing]) -> str | None:
    """How busy the runner was, if it was."""
    share = max(timing.others_cpu_share for timing in timings)
    return f"other programs took up to {share:.0%} of the runner's CPUs" if share >= _BUSY_SHARE else None


def failure_in(rounds: Sequence[Round], record: Record) -> SpeedFinding | None:
    """A version that broke in an extra start has not passed, whatever its speed."""
    failure = next((each.own.failure for each in rounds if each.own.failure), None)
    if failure is None:
        return None
    return SpeedFinding(
        Verdict.UNKNOWN,
        f"{record.cell.title} served its load once, and not when it was started again to be timed ({failure}). "
        "Its log is in the cell's speed folder; to catch a failure that comes now and then, set repeat",
    )
