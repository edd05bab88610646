"""The same questions through each LoRA adapter, and without any."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hotfire.common.text import excerpt
from hotfire.features.probes.answers.agreement import Disagreement
from hotfire.features.probes.answers.further.part import (
    Round,
    Rounds,
    Subject,
    clearest_first,
    disagreement,
    in_mode,
)
from hotfire.features.probes.answers.noise import Noise, mean_drift
from hotfire.features.probes.answers.pairs import AnswerPair, compare
from hotfire.features.probes.answers.questions import Question, short_questions
from hotfire.records.probes import Answer, AskMode, Further

_QUESTIONS = 6
_BASE = "(the base model)"
# The drift from the base model that shows an adapter at work: at least this, and this multiple of the noise.
_LEAST_EFFECT, _NOISE_FACTOR = 0.05, 2
# Of the effect that it had.
_LOST_SHARE, _SAME_SHARE = 1 / 3, 0.7
_AS_THE_BASE = "now answers as the base model does"


def rounds(subject: Subject) -> Rounds:
    answered = {answer.question for answer in subject.answers if not answer.problem}
    questions = (each for each in short_questions(subject.prompts.alone) if each.name in answered)
    asked = list(itertools.islice(questions, _QUESTIONS))

    def through(name: str, choice: Mapping[str, Any]) -> list[Question]:
        return [each._replace(name=f"{each.name} through {name}", about=name, choice=choice) for each in asked]

    for number, adapter in enumerate(subject.adapters):
        if number == 0:
            # First, so that a prefix cache which mixes them up has the base model's to hand.
            yield Round(through(_BASE, adapter.base), AskMode.ADAPTER, is_needed=True)
        yield Round(through(adapter.name, adapter.choice), AskMode.ADAPTER, is_needed=number == 0)


def judge(now: Further, before: Further, noise: Noise) -> Disagreement | None:
    if lost := [name for name in before.adapters if name not in now.adapters]:
        return Disagreement(f"it no longer lists the adapter {excerpt(', '.join(lost), 200)}")
    return next(filter(None, (_of_adapter(name, now.answers, before.answers, noise) for name in before.adapters)), None)


def _of_adapter(name: str, now: Sequence[Answer], before: Sequence[Answer], noise: Noise) -> Disagreement | None:
    own, earlier = (in_mode(answers, AskMode.ADAPTER, name) for answers in (now, before))
    if shows_an_effect(name, before, noise) and (change := _change_of_effect(name, now, before)):
        return Disagreement(f"the adapter {excerpt(name, 80)} {change}", clearest_first(own, earlier))
    return disagreement(noise, own, earlier)


def _against_base(name: str, answers: Sequence[Answer]) -> Iterator[AnswerPair]:
    base = {answer.prompt: answer for answer in in_mode(answers, AskMode.ADAPTER, _BASE) if not answer.problem}
    for answer in in_mode(answers, AskMode.ADAPTER, name):
        if answer.prompt in base and not answer.problem:
            yield compare(base[answer.prompt], answer)


def shows_an_effect(name: str, answers: Sequence[Answer], noise: Noise) -> bool:
    """Whether the adapter's answers differ from the base model's. If not, the requests may never have reached it."""
    pairs = list(_against_base(name, answers))
    if any(pair.drift is not None for pair in pairs):
        return mean_drift(pairs) > max(_LEAST_EFFECT, _NOISE_FACTOR * noise.rounding)
    return _parted(pairs) >= _QUESTIONS - 1


def _change_of_effect(name: str, now: Sequence[Answer], before: Sequence[Answer]) -> str | None:
    """This finds a lost or rescaled adapter that is too mild to pass the limit on drift."""
    own, earlier = (list(_against_base(name, answers)) for answers in (now, before))
    if min(len(own), len(earlier)) < _QUESTIONS - 1:
        return None
    if not all(any(pair.drift is not None for pair in pairs) for pairs in (own, earlier)):
        return _AS_THE_BASE if _parted(earlier) >= _QUESTIONS - 1 and not _parted(own) else None
    share = mean_drift(own) / mean_drift(earlier)
    if share < _LOST_SHARE:
        return _AS_THE_BASE
    # The base model shows how far these prompts move between the two versions anyway.
    moved, base_moved = (
        mean_drift(clearest_first(*(in_mode(answers, AskMode.ADAPTER, about) for answers in (now, before))))
        for about in (name, _BASE)
    )
    if not _SAME_SHARE < share < 1 / _SAME_SHARE and moved > max(_LEAST_EFFECT, _NOISE_FACTOR * base_moved):
        return f"has {share:.0%} of the effect that it had"
    return None


def _parted(pairs: Sequence[AnswerPair]) -> int:
    return sum(pair.common_characters is not None for pair in pairs)
