"""Questions for a reasoning model, whose short answers are all thinking: with that off, and with room to finish."""

import json
from collections.abc import Sequence
from typing import Any

from hotfire.features.probes.answers.agreement import Disagreement
from hotfire.features.probes.answers.further import tasks
from hotfire.features.probes.answers.further.part import (
    Round,
    Rounds,
    Subject,
    clearest_first,
    disagreement,
    in_mode,
)
from hotfire.features.probes.answers.noise import Noise
from hotfire.features.probes.answers.questions import Question, short_questions
from hotfire.features.probes.api.catalog import CHAT
from hotfire.records.probes import Answer, AskMode

# Engines and templates know different ones.
_SWITCHES: dict[str, dict[str, Any]] = {
    "chat_template_kwargs": {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}},
    "reasoning_effort": {"reasoning_effort": "none"},
}
_TRIES = 3
_ROOM_TOKENS = 1024
_LEAST_ROOM_TOKENS = 256
_ROUNDS = 2


def rounds(subject: Subject) -> Rounds:
    # A version is asked what its baseline was, whether or not it thinks by default itself.
    if subject.is_baseline:
        subject.agree("it thinks", str(subject.thinks))
    if (subject.agreed_so_far("it thinks") or str(subject.thinks)) != "True":
        return
    chats = [each for each in short_questions(subject.prompts.alone) if each.path == CHAT]

    def switched(questions: Sequence[Question], name: str) -> list[Question]:
        return [
            each._replace(name=f"{each.name} by {name}", fields=each.fields | _SWITCHES[name], about=name)
            for each in questions
        ]

    tries = [question for name in _SWITCHES for question in switched(chats[:_TRIES], name)]
    answers = yield Round(tries, AskMode.UNTHINKING, is_needed=True)
    switch = subject.agree("thinking off", next((name for name in _SWITCHES if _works(name, answers)), ""))
    if switch in _SWITCHES:
        subject.no_thinking = _SWITCHES[switch]
        yield Round(switched(chats[_TRIES:], switch), AskMode.UNTHINKING)
    if (tokens := subject.agreed_tokens("room to think", _ROOM_TOKENS, 0.6)) >= _LEAST_ROOM_TOKENS:
        for number in range(_ROUNDS):
            yield Round(tasks.to_think_about(subject, number, tokens), AskMode.TASK)


def _works(switch: str, answers: Sequence[Answer]) -> bool:
    """A switch that only hides the thinking leaves no text."""
    own = in_mode(answers, AskMode.UNTHINKING, switch)
    return bool(own) and all(answer.text.strip() and not answer.only_thinks for answer in own)


def can_be_turned_off(answers: Sequence[Answer]) -> bool:
    return any(_works(name, answers) for name in _SWITCHES)


def judge(now: Sequence[Answer], before: Sequence[Answer], noise: Noise) -> Disagreement | None:
    """Only a switch that works for the baseline says anything."""
    for switch in (name for name in _SWITCHES if _works(name, before)):
        own, earlier = (in_mode(answers, AskMode.UNTHINKING, switch) for answers in (now, before))
        if own and all(answer.only_thinks for answer in own):
            return Disagreement(
                f"{json.dumps(_SWITCHES[switch])} no longer turns its thinking off", clearest_first(own, earlier)
            )
        if loss := disagreement(noise, own, earlier):
            return loss
    return None
