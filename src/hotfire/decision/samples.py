"""What a report shows beside a verdict: how much launches differ, and sample answers."""

import os
import statistics
from collections.abc import Sequence

from hotfire.common.text import excerpt
from hotfire.records.probes import Answer, AskMode
from hotfire.records.record import Record
from hotfire.records.results import Sample

_LONGEST_TEXT = 90


def spread_of(records: Sequence[Record]) -> dict[str, float]:
    timings = [record.load.timing for record in records if record.load and record.load.timing]
    timings += [each.own.timing for record in records[:1] for each in record.speed_rounds if each.own.timing]
    second_starts = (record.second_start for record in records[:1] if record.second_start)
    timings += [each.timing for each in second_starts if each.timing]
    figures = {
        "tokens_per_s": [each.tokens_per_s for each in timings],
        "ttft": [each.first_token.median_s for each in timings],
        "between_tokens": [each.token_time.median_s for each in timings if each.token_time],
        "startup_s": [record.startup_s for record in records if record.startup_s],
    }
    measured = {name: values for name, values in figures.items() if values[1:] and all(values)}
    return {name: round(statistics.stdev(values) / statistics.fmean(values), 3) for name, values in measured.items()}


def samples_of(record: Record | None, baseline: Record | None) -> tuple[Sample, ...]:
    """The two answers that part soonest, or if none do, one."""
    if not (record and baseline and record.probing and baseline.probing):
        return ()
    before = {
        answer.asked: answer
        for answer in baseline.probing.answers
        if answer.mode is not AskMode.WARM and not answer.problem
    }
    fresh = (answer for answer in record.probing.answers if answer.mode is not AskMode.WARM and not answer.problem)
    samples = [_sample(answer, before[answer.asked]) for answer in fresh if answer.asked in before]
    parted = sorted((each for each in samples if each.own != each.baseline), key=lambda each: len(each.common))
    return tuple(parted[:2] or samples[:1])


def _sample(answer: Answer, before: Answer) -> Sample:
    own, theirs = (each.reasoning + each.text for each in (answer, before))
    common = os.path.commonprefix([own, theirs])  # noqa: RUF071 (it is text)
    rest = (text[len(common) :][:_LONGEST_TEXT] for text in (own, theirs))
    return Sample(excerpt(answer.prompt, _LONGEST_TEXT), common[-_LONGEST_TEXT:], *rest)
