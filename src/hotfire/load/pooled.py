"""The requests and responses of a server that does not generate: embeddings, and the scores of a reranker.

It needs only the standard library, since a reproduction gets a copy of it.
"""

from __future__ import annotations

import base64
import json
import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

EMBEDDINGS, RERANK = "embeddings", "rerank"
PATHS = {EMBEDDINGS: "/v1/embeddings", RERANK: "/v1/rerank"}
USUAL_QUERY = "Who built the bridge?"
_KEPT_COMPONENTS = 256


class Pooled(NamedTuple):
    # For each input, in the order of the request: its vector, or its score as a vector of one.
    vectors: list[list[float]]
    prompt_tokens: int | None


def input_fields(endpoint: str, texts: Sequence[str], query: str = USUAL_QUERY) -> dict[str, Any]:
    return {"input": list(texts)} if endpoint == EMBEDDINGS else {"query": query, "documents": list(texts)}


def results_due(request: Any) -> int:
    """How many vectors or scores the body of a request asks for."""
    inputs = len(request.get("documents") or request["input"])
    top = request.get("top_n")
    return min(inputs, top) if isinstance(top, int) and top > 0 else inputs


def read_pooled(endpoint: str, body: str | bytes, due: int) -> Pooled:
    """Raises `ValueError`, with what a client would find wrong."""
    try:
        parsed = json.loads(body)
        by_index = _by_index(endpoint, parsed)
        usage = (parsed.get("usage") if isinstance(parsed, dict) else None) or {}
        tokens = usage.get("prompt_tokens") or usage.get("total_tokens")
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError, OverflowError, struct.error):
        what = "vectors" if endpoint == EMBEDDINGS else "scores"
        raise ValueError(f"the body is no list of {what} in JSON, each of numbers and with its index") from None
    vectors = [by_index[index] for index in sorted(by_index)]
    if len(vectors) != due:
        raise ValueError(f"it holds results for {len(vectors)} of {due} inputs")
    if not all(math.isfinite(number) for vector in vectors for number in vector):
        raise ValueError("it holds NaN or an infinite number")
    if len(set(map(len, vectors))) > 1:
        raise ValueError("its vectors differ in their dimensions")
    if endpoint == EMBEDDINGS and not all(map(any, vectors)):
        raise ValueError("a vector is empty or all zeros")
    return Pooled(vectors, tokens if isinstance(tokens, int) and 0 < tokens < 2**32 else None)


def _by_index(endpoint: str, parsed: Any) -> dict[int, list[float]]:
    if endpoint == EMBEDDINGS:
        return {int(each.get("index", at)): _vector(each["embedding"]) for at, each in enumerate(parsed["data"])}
    # SGLang sends a bare list.
    results = parsed if isinstance(parsed, list) else parsed["results"]
    return {int(each["index"]): [float(each.get("relevance_score", each.get("score")))] for each in results}


def _vector(given: Any) -> list[float]:
    if isinstance(given, str):
        return [number for (number,) in struct.iter_unpack("<f", base64.b64decode(given))]
    return [float(number) for number in given]


def thinned(vector: Sequence[float]) -> tuple[float, ...]:
    """Evenly spaced components, few enough to store."""
    return tuple(float(f"{number:.4g}") for number in vector[:: math.ceil(len(vector) / _KEPT_COMPONENTS)])


def cosine(one: Sequence[float], other: Sequence[float]) -> float:
    lengths = math.hypot(*one) * math.hypot(*other)
    dot = sum(a * b for a, b in zip(one, other))  # noqa: B905 (Python 3.9)
    return dot / lengths if lengths else float(one == other)
