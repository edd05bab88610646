"""The limits that a version is held to on its own: `ttft`, `token_time` and `token_gap`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from hotfire.common.text import counted
from hotfire.common.vocabulary import Verdict, gravity
from hotfire.features.speed.figures import finely
from hotfire.features.speed.finding import MOST_SPOILED, SpeedFinding, awaiting_round, failure_in, handicap, neighbours
from hotfire.features.speed.work import whole_timing
from hotfire.records.format1 import lacks_warm_timing
from hotfire.records.load import Timing
from hotfire.records.record import Record

# By this many fresh launches, those on one side of a limit have to outnumber those on the other.
_LEAD = 2


class _Cap(NamedTuple):
    key: str
    # With a time for its gap.
    phrase: str
    read: Callable[[Timing], float | None]


_CAPS = (
    _Cap("ttft", "took {} to the first token (p95)", lambda timing: timing.first_token.p95_s),
    _Cap("token_time", "took {} a token (p95)", lambda timing: timing.token_time.p95_s if timing.token_time else None),
    _Cap("token_gap", "paused for {} in mid-stream", lambda timing: timing.longest_pause_s),
)


def judge_caps(record: Record) -> SpeedFinding:
    """Holds a version that served its whole load to its own limits. One that it breaks is tried on fresh engines."""
    if (timing := whole_timing(record)) is None:
        return SpeedFinding(Verdict.UNKNOWN, "the speed of complete responses could not be measured")
    if timing.driver_was_bottleneck:
        title = record.cell.title
        return SpeedFinding(
            Verdict.UNKNOWN, f"the load driver was the bottleneck for {title}; give the runner more cores"
        )
    findings = [_judge(cap, record, timing) for cap in _CAPS if getattr(record.cell.limits, cap.key) is not None]
    gravest = max(findings, key=lambda each: (gravity(each.verdict), each.wants_round))
    if record.environment.was_forwarded and gravest.verdict is not Verdict.PASS:
        why = "its load went through the API server, which adds to every time; run hotfire inside the cluster"
        return SpeedFinding(Verdict.UNKNOWN, f"{record.cell.title} was not within its limits for speed, but {why}")
    return gravest


def _judge(cap: _Cap, record: Record, first: Timing) -> SpeedFinding:
    cell, limit = record.cell, getattr(record.cell.limits, cap.key)

    def over(value: float) -> str:
        return f"{cell.title} {cap.phrase.format(finely(value))}, over {cap.key} of {finely(limit)}"

    if (value := cap.read(first)) is None:
        return SpeedFinding(
            Verdict.UNKNOWN, f"no response had a second token, so {cap.key} is unknown; raise max_tokens"
        )
    if value <= limit:
        return SpeedFinding(Verdict.PASS)
    if not record.speed_rounds and (lacks_warm_timing(record) or cell.is_stored or not cell.limits.speed_starts):
        if hindrance := handicap(first):
            return SpeedFinding(Verdict.UNKNOWN, f"{over(value)}, but {hindrance}")
        return SpeedFinding(Verdict.FAIL, over(value))

    timings = [each.own.timing for each in record.speed_rounds if each.own.timing]
    values = [(cap.read(each) or 0.0, each) for each in timings]
    above = sorted(value for value, timing in values if value > limit and not handicap(timing))
    below = sum(value <= limit and not timing.driver_was_bottleneck for value, timing in values)
    tally = f"{len(above)} of {counted(len(above) + below, 'fresh start')}"
    if len(above) >= below + _LEAD:
        busy = neighbours(timings)
        return SpeedFinding(Verdict.FAIL, f"{over(above[len(above) // 2])}, in {tally}{f'; {busy}' if busy else ''}")
    if failure := failure_in(record.speed_rounds, record):
        return failure
    if below >= len(above) + _LEAD:
        return SpeedFinding(Verdict.PASS, warnings=(f"in its first start {over(value)}; that held in only {tally}",))
    if len(record.speed_rounds) - len(above) - below >= MOST_SPOILED:
        return SpeedFinding(Verdict.UNKNOWN, f"{over(value)}, but {_why_spoiled(record, timings)}")
    if record.extra_starts < cell.limits.speed_starts:
        return awaiting_round(over(value))
    return SpeedFinding(Verdict.UNKNOWN, f"{over(value)}, and was over it in {tally}; it is too near the limit to tell")


def _why_spoiled(record: Record, timings: Sequence[Timing]) -> str:
    reasons = (*(each.own.trouble for each in record.speed_rounds), *map(handicap, timings))
    return next(filter(None, reasons))
