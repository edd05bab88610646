"""Finds out what a server that does not generate serves, and the longest input that it takes."""

import random
import re
from collections.abc import Callable
from typing import Any

from hotfire.load import control, pooled
from hotfire.load.batches import text_of_length
from hotfire.load.request import Outcome
from hotfire.load.target import Target
from hotfire.records.load import TokenRule

_NO_SUCH_ROUTE = (404, 405, 501)
_NOT_ITS_TASK = re.compile(r"(?i)not support|logits computation|embedding model|is.embedding")
_SAME_VECTOR = 0.99
_FEWEST_DIMENSIONS = 16
_CLOSE_ENOUGH = 0.97
_TRAINED_CONTEXT = {"/v1/models": "data.meta.n_ctx_train"}


def is_not_offered(outcome: Outcome) -> bool:
    """Whether the server says that it does not do this at all, which is not the same as failing at it."""
    return outcome.status in _NO_SUCH_ROUTE or bool(not outcome.text and _NOT_ITS_TASK.search(outcome.said))


def embeds_in_earnest(target: Target, fields: dict[str, Any], timeout_s: float) -> bool:
    """Whether its vectors are an embedder's: dense, the same for one text, and others for another.

    Both routes may answer. vLLM and SGLang rerank with an embedder, and llama.cpp embeds with a reranker.
    """
    texts = ["The old king built the bridge.", "How long should I boil an egg?", "The old king built the bridge."]
    body = fields | pooled.input_fields(pooled.EMBEDDINGS, texts)
    answer = control.call(target, pooled.PATHS[pooled.EMBEDDINGS], body, timeout_s=timeout_s)
    try:
        first, other, again = pooled.read_pooled(pooled.EMBEDDINGS, answer.body, len(texts)).vectors
    except ValueError:
        return False
    is_dense = sum(map(bool, first)) >= max(_FEWEST_DIMENSIONS, 0.9 * len(first))
    return is_dense and pooled.cosine(first, again) > _SAME_VECTOR > pooled.cosine(first, other)


def stated_limit(target: Target, model: str, context_tokens: int | None) -> int | None:
    """llama.cpp has stated a context beyond the model's positions, and aborts on an input that long."""
    trained = control.context_tokens(target, _TRAINED_CONTEXT, model)
    return min(filter(None, (context_tokens, trained)), default=None)


def longest_taken(takes: Callable[[str], bool], rule: TokenRule, most: int) -> int:
    """The most tokens, up to `most`, of an input that the server reads whole. A batch size may be the real limit."""
    taken, refused, tokens = 0, most, int(_CLOSE_ENOUGH * most)
    while tokens > taken:
        if takes(text_of_length(rule, tokens, random.Random(tokens))):
            taken = tokens
        else:
            refused = tokens
        tokens = (taken + refused) // 2 if taken < int(_CLOSE_ENOUGH * refused) else taken
    return taken
