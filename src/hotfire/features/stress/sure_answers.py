"""What an engine has to answer under stress: what it answered at rest, as far as it was sure of that.

Another batch rounds otherwise, and may turn a near tie either way. So only a known answer counts, or tokens that were
far ahead of the next best.
"""

import itertools
import json
from collections.abc import Callable, Iterable
from typing import Any

from hotfire.features.stress.requests import Question
from hotfire.load import control
from hotfire.load.request import Outcome, Request

_SURE_LEAD = 1.0
_FEWEST_CHARACTERS = 4


def squeezed(text: str) -> str:
    """Engines differ with themselves in the spaces that a stream begins with."""
    return "".join(text.split())


class SureAnswers:
    """`post` sends a body to a path, and is None where logprobs may not be asked for."""

    def __init__(
        self, send: Callable[[Request], Outcome], post: Callable[[str, object], control.HttpAnswer] | None
    ) -> None:
        self._send = send
        self._post = post
        # By question. Empty where it was sure of nothing.
        self.by_name: dict[str, str] = {}

    def learn(self, questions: Iterable[Question]) -> None:
        """Asks those that are new, each alone."""
        for question in questions:
            if question.name in self.by_name:
                continue
            outcome = self._send(question.request)
            if outcome.fault and not outcome.status:
                # It may be dead, which the wave will show.
                return
            self.by_name[question.name] = "" if outcome.fault else self._sure_part(question, squeezed(outcome.text))

    def _sure_part(self, question: Question, said: str) -> str:
        if (known := squeezed(question.known_answer)) in said:
            return known
        if self._post is None:
            return ""
        body = json.loads(question.request.body) | {"stream": False}
        body.pop("stream_options", None)
        body |= {"logprobs": True, "top_logprobs": 2} if "messages" in body else {"logprobs": 2}
        tokens = _tokens_with_leads(self._post(question.request.path, body).json())
        sure = squeezed("".join(token for token, _ in itertools.takewhile(lambda each: each[1] >= _SURE_LEAD, tokens)))
        # A parser takes this out of the text.
        sure = sure.removeprefix("<think>")
        return sure if len(sure) >= _FEWEST_CHARACTERS and sure in said else ""


def _tokens_with_leads(response: Any) -> list[tuple[str, float]]:
    """Each token of an answer, and by how many nats the best was ahead of the second there."""
    try:
        logprobs = response["choices"][0]["logprobs"]
        if content := logprobs.get("content"):
            places = [(each["token"], [top["logprob"] for top in each["top_logprobs"]]) for each in content]
        else:
            pairs = zip(logprobs["tokens"], logprobs["top_logprobs"], strict=True)
            places = [(token, list(top.values())) for token, top in pairs]
        return [(str(token), max(odds) - sorted(odds)[-2]) for token, odds in places]
    except (LookupError, TypeError, AttributeError, ValueError):
        return []
