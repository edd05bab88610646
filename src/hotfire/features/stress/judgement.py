"""The verdict on a version's stress, from its record and its baseline's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hotfire.common.text import in_a_row
from hotfire.common.vocabulary import Phase, StressStep, Verdict
from hotfire.diagnosis.advice import advise
from hotfire.features.stress.confirmation import Fate, Inquiry, inquire
from hotfire.features.stress.harms import BREAKDOWNS, Comparison, Suspect
from hotfire.features.stress.reach import gaps_in, reach_of
from hotfire.features.stress.sentences import describe_wave, evidence_of, what_it_did
from hotfire.records.record import Record
from hotfire.records.stress import Harm, StressSummary, WaveResult

# Each may cost two starts.
_MOST_REPLAYS = 4


class StressFinding(NamedTuple):
    verdict: Verdict
    message: str = ""
    # Of a failure.
    kind: str = ""
    # It is `unknown` for want of a start, which the run does not make for a version that has failed anyway.
    lacks_a_start: bool = False
    warnings: Sequence[str] = ()
    summary: StressSummary = StressSummary()


def comparison_of(record: Record, baseline: Record | None) -> Comparison:
    """A baseline that is not to be stressed, or whose release did not do that, is none."""
    is_stressed = baseline and baseline.cell.is_stressed and (baseline.stress or not baseline.cell.is_stored)
    return Comparison(record, baseline if is_stressed else None)


def is_finished(record: Record) -> bool:
    return record.stress is not None and set(record.cell.settings.stress.steps) <= set(record.stress.ended_steps)


def was_killed_by_a_probe(record: Record, baseline: Record | None) -> bool:
    """Whether it has failed `answers` or `api` for that."""
    before = baseline.probing.deaths if baseline and baseline.probing else {}
    return bool(record.probing and record.probing.deaths.keys() - before.keys())


def inquiries(comparison: Comparison) -> list[Inquiry]:
    found = [inquire(comparison, suspect) for suspect in comparison.suspects()]
    if len(comparison.replays) < _MOST_REPLAYS:
        return found
    return [each._replace(fate=Fate.TROUBLE) if each.fate is Fate.AWAITS_OWN_REPLAY else each for each in found]


def judge_stress(record: Record, baseline: Record | None) -> StressFinding:
    comparison = comparison_of(record, baseline)
    found = inquiries(comparison)
    shared = tuple(_shared(comparison, found))
    warnings = [*shared, *_mended(comparison), *_dismissed(comparison, found)]
    confirmed = [inquiry for inquiry in found if inquiry.fate is Fate.CONFIRMED]
    summary = _summary(comparison, found, confirmed, shared)
    if confirmed:
        harm, message = _failure(comparison, confirmed[0], found)
        return StressFinding(verdict=Verdict.FAIL, message=message, kind=harm, warnings=warnings, summary=summary)
    doubt, lacks_a_start = next(_doubts(comparison, found), ("", False))
    verdict = Verdict.UNKNOWN if doubt else Verdict.PASS
    return StressFinding(
        verdict=verdict, message=doubt, lacks_a_start=lacks_a_start, warnings=warnings, summary=summary
    )


def _in_wave(result: WaveResult) -> str:
    return f"in the stress step {result.wave.step}, at {describe_wave(result.wave)}"


def _harm_in_words(comparison: Comparison, suspect: Suspect) -> str:
    """As in "crashed in the stress step context, at a prompt of 4,000 tokens (it exited with code 1)"."""
    harm, own, before = suspect
    if before and harm is Harm.LEAK and (leak := comparison.leak(own, before)):
        return f"keeps {leak.words}"
    if before and harm is Harm.MEMORY and (rise := comparison.rise(own, before)):
        return f"used more memory {_in_wave(own)} ({rise.words})"
    if harm is Harm.ANSWERS:
        return f"got {own.wrong} of {own.asked} known answers wrong {_in_wave(own)} ({own.wrong_example})"
    if did := what_it_did(own):
        return f"{did} {_in_wave(own)} ({evidence_of(own)})"
    fewer = f"{own.refill_streaming} streams at once afterwards, against {before and before.refill_streaming}"
    return f"did not get its slots back {_in_wave(own)} ({fewer})"


def _smallest(inquiry: Inquiry) -> WaveResult:
    """What its replay showed, which may be graver or milder than at first."""
    return inquiry.shown[-1] if inquiry.shown else inquiry.suspect.own


def _failure(comparison: Comparison, inquiry: Inquiry, found: Sequence[Inquiry]) -> tuple[Harm, str]:
    suspect, replay, own = inquiry.suspect, inquiry.replay, _smallest(inquiry)
    harm, before = suspect.harm, suspect.before
    if harm in BREAKDOWNS or own.failure:
        harm = comparison.breakdown(own, before) or harm
    elif harm is not Harm.ANSWERS and replay and replay.baseline:
        before = replay.baseline[-1]
    message = f"{comparison.record.cell.title} {_harm_in_words(comparison, Suspect(harm, own, before))}"
    if comparison.baseline:
        message += f"; {comparison.baseline.cell.version} {'does' if harm is Harm.LEAK else 'did'} not"
    if replay:
        after = ", after the waves before it" if replay.with_earlier else ""
        message += f". A fresh engine showed it again{after}"
    is_open = (Fate.AWAITS_OWN_REPLAY, Fate.CONFIRMED)
    others = [each.suspect.own.wave.step for each in found if each.fate in is_open and each.suspect.harm in BREAKDOWNS]
    if steps := in_a_row(step for step in others if step is not own.wave.step):
        message += f". It also did worse in {steps}"
    return harm, message


def _doubts(comparison: Comparison, found: Sequence[Inquiry]) -> Iterator[tuple[str, bool]]:
    """Why it has not been shown to hold, each with whether a start would tell."""
    record, baseline, title = comparison.record, comparison.baseline, comparison.record.cell.title
    for inquiry in found:
        seen = f"{title} {_harm_in_words(comparison, inquiry.suspect)}"
        if inquiry.fate in (Fate.AWAITS_OWN_REPLAY, Fate.AWAITS_BASELINE):
            yield f"{seen}, and that was not replayed", True
        elif inquiry.fate is Fate.TROUBLE:
            why = (inquiry.replay and inquiry.replay.trouble) or "too much else had to be; run it again"
            yield f"{seen}, and that could not be replayed: {why}", False
        elif inquiry.fate is Fate.NOT_SHOWN_AGAIN and _is_a_lone_death(comparison, inquiry):
            yield f"{seen}, and not when that was replayed; run it again, or with another stress.seed", False
    for each in filter(None, (record, baseline)):
        if each.stress and each.stress.trouble:
            yield f"{each.cell.title} could not be stressed: {each.stress.trouble}", False
        elif each.cell.is_stored and not is_finished(each):
            yield f"the stored baseline {each.cell.version} lacks some of the stress; store it again", False
        elif not is_finished(each):
            yield f"{each.cell.title} did not get through every step of the stress", each.cell.backend.can_be_started
    if not comparison.had_the_same_waves:
        yield f"{title} and its baseline were sent different stresses; run both in one run", False
    unmatched = {each.wave.step for each in comparison.own.waves if not comparison.counterpart(each.wave)}
    if baseline and (steps := in_a_row(step for step in unmatched if step not in comparison.theirs.ended_steps)):
        yield f"the baseline {baseline.cell.version} was not sent {steps}; give both the same stress.skip", False


def _is_a_lone_death(comparison: Comparison, inquiry: Inquiry) -> bool:
    """Whether it died of a wave that the baseline served whole."""
    harm, own, before = inquiry.suspect
    is_the_same_wave = comparison.wave_to_replay(inquiry.suspect) == own.wave
    return harm is Harm.DEATH and is_the_same_wave and not (before and before.broken)


def _shared(comparison: Comparison, found: Sequence[Inquiry]) -> Iterator[str]:
    """What the version does badly and is not failed for, once for each step. A clean refusal is only a limit."""
    baseline = comparison.baseline
    suspected = {each.suspect.own.wave.key: each.fate for each in found if each.suspect.harm in BREAKDOWNS}
    told: set[StressStep] = set()
    for own in sorted(comparison.own.waves, key=lambda result: result.failure is None):
        wave, before = own.wave, comparison.counterpart(own.wave)
        is_bad = own.failure or (not wave.is_try_out and (own.broken or own.mixed_up or own.stuck))
        is_theirs = before and what_it_did(before)
        is_shared = suspected.get(wave.key) is Fate.BASELINE_TOO or (wave.key not in suspected and is_theirs)
        if is_bad and wave.step not in told and (is_shared or (baseline is None and not own.failure)):
            told.add(wave.step)
            too = f", and {baseline.cell.version} does no better" if baseline else ""
            yield f"it {what_it_did(own)} {_in_wave(own)} ({evidence_of(own)}){too}"
        is_soak = wave.step is StressStep.SOAK
        if is_soak and baseline and not comparison.leak(own, before) and (leak := comparison.leak(own, None)):
            yield f"it keeps {leak.words}, and {baseline.cell.version} does no better"


def _mended(comparison: Comparison) -> Iterator[str]:
    """Production has these faults today."""
    for before in comparison.theirs.waves:
        own = comparison.own.result_of(before.wave)
        if before.failure and own and own.held:
            yield f"the baseline {what_it_did(before)} {_in_wave(before)}, and this version did not"


def _dismissed(comparison: Comparison, found: Sequence[Inquiry]) -> Iterator[str]:
    for inquiry in found:
        if inquiry.fate is Fate.NOT_SHOWN_AGAIN:
            yield f"it {_harm_in_words(comparison, inquiry.suspect)}, and not when that was replayed"
        elif inquiry.fate is Fate.BASELINE_TOO and inquiry.suspect.harm not in BREAKDOWNS:
            yield f"it {_harm_in_words(comparison, inquiry.suspect)}, and in a replay the baseline did no better"


def _summary(
    comparison: Comparison, found: Sequence[Inquiry], confirmed: Sequence[Inquiry], shared: tuple[str, ...]
) -> StressSummary:
    own = comparison.own
    cleared = (Fate.NOT_SHOWN_AGAIN, Fate.BASELINE_TOO)
    in_doubt = {each.suspect.own.wave.step for each in found if each.fate not in cleared}
    compared = comparison.theirs.ended_steps if comparison.baseline else own.ended_steps
    gaps = list(gaps_in(own))
    soaks = [result for result in own.waves if result.wave.step is StressStep.SOAK]
    if soaks and not any(map(comparison.can_tell_a_leak, soaks)):
        why = "the soak was too short for the noise in its memory" if comparison.places else "they need a baseline"
        gaps.append(f"memory leaks, since {why}: set limits.leak, and a load of many requests")
    failed = [each.suspect.own.wave.step for each in confirmed]
    # Which of the steps with more memory is the suspect may differ from run to run.
    risen = [suspect.own.wave.step for _, suspect in comparison.rises()]
    if any(each.suspect.harm is Harm.MEMORY for each in confirmed):
        failed += risen
    elif any(each.suspect.harm is Harm.MEMORY and each.fate not in cleared for each in found):
        in_doubt.update(risen)
    first = confirmed[0] if confirmed else None
    needed: list[StressStep] = []
    if first:
        steps, step = list(StressStep), first.suspect.own.wave.step
        needed = steps[: steps.index(step) + 1] if first.replay and first.replay.with_earlier else [step]
    return StressSummary(
        reach=reach_of(own),
        gaps=tuple(gaps),
        shared=shared,
        sequences=own.own_limits.sequences,
        held_steps=tuple(step for step in own.ended_steps if step in compared and step not in {*in_doubt, *failed}),
        failed_steps=tuple(dict.fromkeys(failed)),
        needed_steps=tuple(needed),
        smallest=_smallest(first).wave if first else None,
        failure=_smallest(first).failure if first else None,
        advice=_advice(comparison, first.suspect, _smallest(first)) if first else None,
    )


def _advice(comparison: Comparison, suspect: Suspect, smallest: WaveResult) -> str | None:
    harm, own, before = suspect
    if smallest.failure:
        return smallest.failure.advice
    if before is None or harm not in (Harm.LEAK, Harm.MEMORY):
        return smallest.notice or own.notice
    excess = comparison.leak(own, before) if harm is Harm.LEAK else comparison.rise(own, before)
    return advise(comparison.record.cell.profile, excess.ends_in, Phase.LOAD, None) if excess else None
