"""The load of a server that does not generate: batches of inputs of mixed lengths."""

import dataclasses
import random
from typing import Any

import msgspec

from hotfire.common.units import MOST_TOKENS
from hotfire.load import pooled
from hotfire.load.prompts import Prompt
from hotfire.load.prose import filler, predict
from hotfire.load.request import Expectation, Request
from hotfire.load.workload import RequestSource
from hotfire.matrix.settings import Span, Workload
from hotfire.records.load import TokenRule
from hotfire.traffic.entry import Entry, plain_text

BATCH_INPUTS = 8
# Longer inputs would make one batch take minutes on a CPU.
LONGEST_TRIED_TOKENS = 8192
_SHORTEST_TOKENS = 8
_LEAST_SHARE_READ = 0.9


def as_pooled(workload: Workload, endpoint: str | None) -> Workload:
    """The workload on the endpoint that a server has turned out to serve. With no length, it goes to the limit."""
    if endpoint is None or workload.pooled:
        return workload
    has_length = workload.prompt_tokens != Workload().prompt_tokens
    lengths = workload.prompt_tokens if has_length else Span(LONGEST_TRIED_TOKENS, LONGEST_TRIED_TOKENS)
    return msgspec.structs.replace(workload, endpoint=endpoint, prompt_tokens=lengths)


def source_class(workload: Workload) -> type[RequestSource]:
    return BatchSource if workload.pooled else RequestSource


def text_of_length(rule: TokenRule, tokens: float, rng: random.Random) -> str:
    """An input that takes this many tokens, with those that the server adds."""
    return filler(rule, tokens - rule.fixed, rng).lstrip() or "Then"


def batch_request(endpoint: str, fields: dict[str, Any], texts: list[str], rule: TokenRule) -> Request:
    """`rule` is the engine's own, which its usage is held to."""
    body = {**fields, **pooled.input_fields(endpoint, texts)}
    tokens = max(1, round(sum(predict(rule, text) - rule.fixed for text in texts)))
    may_cut = not rule.measured or body.get("truncate_prompt_tokens")
    expectation = Expectation(
        max_tokens=tokens,
        prompt_tokens=tokens,
        least_prompt_tokens=0 if may_cut else int(_LEAST_SHARE_READ * tokens),
        streams=False,
        pooled=endpoint,
        results=pooled.results_due(body),
    )
    return Request(0, pooled.PATHS[endpoint], msgspec.json.encode(body), expectation)


class BatchSource(RequestSource):
    """Every batch has the same lengths in another order, so that each is the same work."""

    @property
    def longest_input(self) -> int | None:
        return None if self.traffic else self._lengths()[-1]

    def _lengths(self) -> list[int]:
        span, most = self.workload.prompt_tokens, self.sized_by.longest_input
        high = min(span.high, most or span.high)
        low = min(span.low if span.low < span.high else _SHORTEST_TOKENS, high)
        return [round(low * (high / low) ** (place / (BATCH_INPUTS - 1))) for place in range(BATCH_INPUTS)]

    def _turn(
        self, number: int, entry: Entry, turn: int = 0, so_far: Prompt | None = None, most_tokens: int = MOST_TOKENS
    ) -> Request:
        assert self.workload.pooled
        rng = random.Random(f"{self._seed}/{number}")
        if entry.messages:
            # A server may rightly cut the user's text, and the rule is for generated text only.
            texts, rule = [plain_text(entry.messages)], TokenRule()
        else:
            lengths = [entry.input_tokens] if entry.input_tokens else rng.sample(self._lengths(), BATCH_INPUTS)
            most = self.sized_by.longest_input or MOST_TOKENS
            texts = [text_of_length(self.sized_by, min(tokens, most), rng) for tokens in lengths]
            rule = self.counted_by
        request = batch_request(self.workload.pooled, self.fields, texts, rule)
        hangs_up = self._hang_up(number, 1, rng) is not None
        return dataclasses.replace(request, index=number, hang_up_after=0 if hangs_up else None)
