"""What a replay amounts to."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from hotfire.common.chance import fisher_tail
from hotfire.features.stress.harms import BREAKDOWNS, Comparison, Suspect, answers_worse, fails_far_more
from hotfire.records.stress import Harm, Replay, WaveResult

# With one answer in each, so many are needed to be beyond chance.
ANSWER_LAPS = 6
_UNLIKELY = 0.01


class Fate(Enum):
    AWAITS_OWN_REPLAY = auto()
    AWAITS_BASELINE = auto()
    CONFIRMED = auto()
    NOT_SHOWN_AGAIN = auto()
    BASELINE_TOO = auto()
    TROUBLE = auto()


class Inquiry(NamedTuple):
    """A suspect, and what has become of it."""

    suspect: Suspect
    fate: Fate
    replay: Replay | None = None
    # The version's replays that showed it, the smallest last.
    shown: Sequence[WaveResult] = ()


def _are_more_wrong(own: Sequence[WaveResult], before: Sequence[WaveResult]) -> bool:
    wrong, asked = sum(each.wrong for each in own), sum(each.asked for each in own)
    return fisher_tail(wrong, asked, sum(each.wrong for each in before), sum(each.asked for each in before)) < _UNLIKELY


def showing(comparison: Comparison, suspect: Suspect, replay: Replay) -> list[WaveResult]:
    """The version's replays that are worse than the baseline's first run, or for memory than its replay."""
    harm, before = suspect.harm, suspect.before
    own = [result for result in replay.own if result.wave.key == replay.wave.key or result.failure]
    if harm in BREAKDOWNS:
        return [result for result in own if comparison.breakdown(result, before)]
    assert before
    if harm is Harm.ANSWERS:
        laps = own[:ANSWER_LAPS]
        is_sure = _are_more_wrong(laps, [before] * ANSWER_LAPS)
        return [result for result in own if is_sure and answers_worse(result, before)]
    before = replay.baseline[-1] if replay.baseline else before
    if harm is Harm.LEAK:
        # One that is killed by it has leaked all the more.
        return [result for result in own if result.failure or comparison.leak(result, before)]
    return [result for result in own if result.failure or comparison.rise(result, before)]


def _baseline_shows(comparison: Comparison, inquiry: Inquiry, theirs: Sequence[WaveResult]) -> bool:
    suspect, replay = inquiry.suspect, inquiry.replay
    assert replay
    if suspect.harm is Harm.ANSWERS:
        return not _are_more_wrong(replay.own[:ANSWER_LAPS], theirs)
    if suspect.harm not in BREAKDOWNS:
        return any(result.failure for result in theirs)
    harms = (comparison.breakdown(result, suspect.before) for result in inquiry.shown)
    gravest = min(BREAKDOWNS.index(harm) for harm in harms if harm)
    of_the_wave = (result for result in theirs if result.wave.key == replay.wave.key or result.failure)
    as_bad = [each for each in of_the_wave if comparison.breakdown(each, suspect.before) in BREAKDOWNS[: gravest + 1]]
    if BREAKDOWNS[gravest] is not Harm.BROKEN:
        return bool(as_bad)
    # One hiccup of the baseline's is no excuse for breaking everything, twice.
    seen = (suspect.own, inquiry.shown[0])
    return any(each.failure or not all(fails_far_more(own, each) for own in seen) for each in as_bad)


def inquire(comparison: Comparison, suspect: Suspect) -> Inquiry:
    baseline, cell = comparison.baseline, comparison.record.cell
    # A server that hotfire did not start is not there to be asked again.
    if not cell.settings.stress.replay_starts or (suspect.harm is Harm.DEATH and not cell.backend.can_be_started):
        return Inquiry(suspect, Fate.CONFIRMED)
    sought = suspect.harm, suspect.own.wave.key
    replay = next((each for each in comparison.replays if (each.harm, each.wave.key) == sought), None)
    if replay is None:
        return Inquiry(suspect, Fate.AWAITS_OWN_REPLAY)

    inquiry = Inquiry(suspect, Fate.CONFIRMED, replay, showing(comparison, suspect, replay))
    # A baseline from another run cannot be started again.
    needs_baseline = baseline and not (baseline.cell.is_stored or cell.baseline_ran_apart)
    is_open = not inquiry.shown or (needs_baseline and replay.baseline is None)
    if replay.trouble and is_open:
        return inquiry._replace(fate=Fate.TROUBLE)
    if is_open:
        return inquiry._replace(fate=Fate.AWAITS_BASELINE if inquiry.shown else Fate.NOT_SHOWN_AGAIN)
    if replay.baseline and _baseline_shows(comparison, inquiry, replay.baseline):
        return inquiry._replace(fate=Fate.BASELINE_TOO)
    return inquiry
