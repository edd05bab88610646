"""Finds out what a server that does not generate serves, and the longest input that it takes."""

import dataclasses
import math
import random
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from hotfire.common.units import MOST_TOKENS
from hotfire.load import control, pooled
from hotfire.load.batches import batch_request, text_of_length
from hotfire.load.request import Outcome, Request
from hotfire.load.target import Target
from hotfire.records.load import TokenRule

_NO_SUCH_ROUTE = (404, 405, 501)
_NOT_ITS_TASK = re.compile(r"(?i)not support|logits computation|embedding model|is.embedding")
_SAME_VECTOR = 0.99
_FEWEST_DIMENSIONS = 16
_CLOSE_ENOUGH = 0.97
# Another text of the same length may take a few tokens more.
_SAFE_SHARE = 0.95
_TEXTS = ("The old king built the bridge.", "How long should I boil an egg?", "The old king built the bridge.")
_TRAINED_CONTEXT = {"/v1/models": "data.meta.n_ctx_train"}


def is_not_offered(outcome: Outcome) -> bool:
    """Whether the server says that it does not do this at all, which is not the same as failing at it."""
    return outcome.status in _NO_SUCH_ROUTE or bool(not outcome.text and _NOT_ITS_TASK.search(outcome.said))


class Limit(NamedTuple):
    # For the load, by the rule that sizes its inputs.
    longest_input: int
    context_tokens: int | None


class PoolingServer:
    """`fields` are in every request."""

    def __init__(
        self, target: Target, fields: dict[str, Any], send: Callable[[Request], Outcome], timeout_s: float
    ) -> None:
        self._target = target
        self._fields = fields
        self._send = send
        self._timeout_s = timeout_s

    def _ask(self, endpoint: str, text: str, rule: TokenRule) -> Outcome:
        return self._send(batch_request(endpoint, self._fields, [text], rule))

    def served(self) -> tuple[str | None, Outcome | None]:
        """The endpoint that it is there for. If none works, the failure of one that it does not refuse outright."""
        outcomes = {each: self._ask(each, _TEXTS[0], TokenRule()) for each in (pooled.RERANK, pooled.EMBEDDINGS)}
        served = [endpoint for endpoint, outcome in outcomes.items() if outcome.text]
        if served:
            return pooled.EMBEDDINGS if served[1:] and self._is_an_embedder() else served[0], None
        for endpoint, outcome in outcomes.items():
            if not is_not_offered(outcome):
                return None, dataclasses.replace(
                    outcome, detail=f"{pooled.PATHS[endpoint]} fails too: {outcome.detail}"
                )
        return None, None

    def _is_an_embedder(self) -> bool:
        """Whether its vectors are dense, the same for one text, and others for another.

        Both routes may answer. vLLM and SGLang rerank with an embedder, and llama.cpp embeds with a reranker.
        """
        body = self._fields | pooled.input_fields(pooled.EMBEDDINGS, _TEXTS)
        answer = control.call(self._target, pooled.PATHS[pooled.EMBEDDINGS], body, timeout_s=self._timeout_s)
        try:
            first, other, again = pooled.read_pooled(pooled.EMBEDDINGS, answer.body, len(_TEXTS)).vectors
        except ValueError:
            return False
        is_dense = sum(map(bool, first)) >= max(_FEWEST_DIMENSIONS, 0.9 * len(first))
        return is_dense and pooled.cosine(first, again) > _SAME_VECTOR > pooled.cosine(first, other)

    def limit(self, endpoint: str, rule: TokenRule, context_tokens: int | None, wanted: int) -> Limit:
        """By trying inputs of up to about `wanted` tokens, since a batch size may be lower than the stated context."""
        # llama.cpp has stated a context beyond the model's positions, and aborts on an input that long.
        trained = control.stated_limit(self._target, _TRAINED_CONTEXT, str(self._fields.get("model")))
        stated = min(filter(None, (context_tokens, trained)), default=None)
        most = min(stated or MOST_TOKENS, math.ceil(wanted / _CLOSE_ENOUGH / _SAFE_SHARE) + 2)
        taken, counted, refused, tokens = 0, None, most, int(_CLOSE_ENOUGH * most)
        while tokens > taken:
            outcome = self._ask(endpoint, text_of_length(rule, tokens, random.Random(tokens)), rule)
            if outcome.fault:
                refused = tokens
            else:
                taken, counted = tokens, outcome.prompt_tokens
            tokens = (taken + refused) // 2 if taken < int(_CLOSE_ENOUGH * refused) else taken
        has_met_a_limit = 0 < taken < 0.9 * most
        context = (None if has_met_a_limit else stated) or counted or taken or None
        return Limit(int(_SAFE_SHARE * (taken or most)), context)
