"""Tries one probe of the API, as often as it takes to tell the server from the model's luck."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from hotfire.common.files import fingerprint
from hotfire.common.text import excerpt
from hotfire.features.probes.api.catalog import ApiProbe, overflowing, shipped_probes
from hotfire.features.probes.dialects import with_more_tokens
from hotfire.features.probes.expectations import Inconclusive, metric_families, needs_an_answer, unlike_its_twin, unmet
from hotfire.features.probes.reply import Reply
from hotfire.features.probes.session import Session, timed_out
from hotfire.records.probes import ProbeResult

_TRIES = 3
_REFUSALS = {*range(400, 500), 501} - {408, 429}
_TOKENS_TO_THINK = 512
_MOST_FIELDS = 300
_MOST_FAMILIES = 1000
_LONGEST_RESPONSE = 600


def expectation_of(probe: ApiProbe) -> dict[str, Any]:
    """What `unmet` holds its replies to."""
    usual = {"choices": 1} if probe.generates else {}
    return usual | dict(msgspec.to_builtins(probe.expect))


class ProbeSender:
    def __init__(self, session: Session, metrics_path: str, context_tokens: int | None) -> None:
        self._session = session
        self._metrics_path = metrics_path
        self._context_tokens = context_tokens
        self._model_thinks = False

    def try_probe(self, probe: ApiProbe) -> ProbeResult:
        """Tries each of its prompts. With only one, a failure is tried again unless it is a plain refusal."""
        bodies = overflowing(probe, self._context_tokens).requests(self._session.common)
        replies: list[Reply] = []
        problems: list[str | None] = []
        for body in bodies if bodies[1:] else bodies * _TRIES:
            try:
                reply, problem = self._try_once(probe, body)
            except Inconclusive:
                if probe.times > 1:
                    break
                continue
            replies.append(reply)
            problems.append(problem)
            # What is slow to fail, or is refused, would do the same again.
            is_final = timed_out(reply) or reply.status in _REFUSALS or (probe.times > 1 and reply.status is not None)
            if (problem and is_final) or not (problem or bodies[1:]):
                break
        return _result(probe, replies, problems)

    def _try_once(self, probe: ApiProbe, body: dict[str, Any] | None) -> tuple[Reply, str | None]:
        expect = expectation_of(probe)
        if body and self._model_thinks and needs_an_answer(expect):
            body = with_more_tokens(probe.path, body, _TOKENS_TO_THINK)
        reply = self._send(probe, body)
        if not self._context_tokens and _took_it_all(probe, reply):
            raise Inconclusive
        try:
            problem = unmet(expect, reply, bool(probe.body.get("stream")))
        except Inconclusive:
            if self._model_thinks or not any(choice.only_thinks for choice in reply.choices.values()):
                raise
            self._model_thinks = True
            return self._try_once(probe, body)
        if not problem and body and (probe.expect.repeats or probe.expect.as_unstreamed):
            problem = unlike_its_twin(expect, reply, body, lambda twin: self._send(probe, twin))
        return reply, problem

    def _send(self, probe: ApiProbe, body: dict[str, Any] | None) -> Reply:
        path = probe.path_for(self._metrics_path)
        # Such a stream has no other end if the engine ignores its limit.
        most_events = probe.expect.most_tokens and probe.expect.most_tokens + 32
        return self._session.send(probe.name, path, body, most_events)


def _took_it_all(probe: ApiProbe, reply: Reply) -> bool:
    """Whether a prompt that was meant to be too long has fitted, by the engine's own count."""
    counted = reply.usage.get("prompt_tokens")
    return probe.expect.refused and probe.times > 1 and isinstance(counted, int) and counted >= probe.times


def is_pointless(probe: ApiProbe, results: Sequence[ProbeResult]) -> bool:
    """Whether the probe that it builds on was answered, and never honoured."""
    return any(each.name == probe.builds_on and each.status == 200 and not each.honoured for each in results)


def _in_brief(reply: Reply) -> str:
    """The start of a response. A stream's first events say little, so it is shown as a client would join it."""
    if reply.status is None:
        return excerpt(reply.body, _LONGEST_RESPONSE)
    if not reply.is_stream or reply.flaw:
        return excerpt(f"HTTP {reply.status} {reply.body}", _LONGEST_RESPONSE)
    joined = []
    for choice in reply.choices.values():
        parts = {"reasoning": choice.reasoning, "text": choice.text, "calls": [*choice.calls.values()]}
        joined.append({name: part for name, part in parts.items() if part} | {"finish": choice.finish})
    said = json.dumps(joined, ensure_ascii=False)
    return excerpt(f"HTTP {reply.status}, a stream of {len(reply.parts)} events, joined: {said}", _LONGEST_RESPONSE)


def _result(probe: ApiProbe, replies: list[Reply], problems: list[str | None]) -> ProbeResult:
    problem = next(filter(None, problems), None)
    # A probe that fails may still show which fields the server has.
    shown = [reply for reply, wrong in zip(replies, problems, strict=True) if not wrong or reply.status == 200]
    fields = {excerpt(path, 200): kind for reply in shown for path, kind in reply.fields().items()}
    families = metric_families(shown[-1].body) if probe.expect.metrics and shown else []
    choices = [choice for reply in reversed(shown) for choice in reply.choices.values()]
    # About four characters make a token.
    lengths = [len(choice.reasoning + choice.text) // 4 for choice in choices]
    return ProbeResult(
        name=probe.name,
        asked=fingerprint(probe),
        route=probe.path + (" streamed" if probe.body.get("stream") else ""),
        asks_for_usage=bool(probe.body.get("stream_options")),
        honoured=problems.count(None),
        broken=len(problems) - problems.count(None),
        problem=problem and excerpt(problem, 400),
        response=_in_brief(replies[0]) if replies else None,
        status=replies[-1].status if replies else None,
        fields=dict(list(fields.items())[:_MOST_FIELDS]),
        finish=next(
            (excerpt(str(choice.finish), 50) for choice in choices if choice.finish not in (None, "length")), None
        ),
        tokens=max(lengths, default=None) if probe.expect.answers else None,
        definition=None if shipped_probes().get(probe.name) == probe else msgspec.to_builtins(probe),
        metric_families=tuple(families[:_MOST_FAMILIES]),
    )
