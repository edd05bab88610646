"""Asks for embeddings and for the scores of a reranker, one input at a time and in a batch."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence

from hotfire.features.probes.answers.questions import Prompts
from hotfire.features.probes.session import Session
from hotfire.load import pooled
from hotfire.load.batches import text_of_length
from hotfire.load.prose import predict
from hotfire.records.load import TokenRule
from hotfire.records.probes import AskMode, Embedding, Ranking

# A long input of prose alone would hardly change if its end were lost.
_ENDING = " Bake the bread with salt and yeast in a hot oven."


def embed_one_by_one(session: Session, inputs: Sequence[str]) -> Iterator[Embedding]:
    """The vectors, if the engine gives one for the first input."""
    for text in inputs:
        embeddings = _embed(session, [text], AskMode.ALONE)
        if not embeddings and text == inputs[0]:
            return
        yield from embeddings


def embed_in_every_mode(session: Session, prompts: Prompts, rule: TokenRule) -> Iterator[Embedding]:
    inputs = [*prompts.embeddings, *_long_inputs(rule)]
    yield from embed_one_by_one(session, inputs)
    # Long ones among short ones show a fault in the padding or the order.
    yield from _embed(session, random.Random(0).sample(inputs, len(inputs)), AskMode.CROWD)


def rank_in_every_mode(session: Session, prompts: Prompts, rule: TokenRule) -> Iterator[Ranking]:
    for query, documents in {**prompts.rankings, "bake bread": _long_inputs(rule)}.items():
        scored = (_ask(session, pooled.RERANK, [text], query) for text in documents)
        alone = [score for ((score,),) in itertools.takewhile(bool, scored)]
        if not alone and query == next(iter(prompts.rankings)):
            return
        if documents and len(alone) == len(documents):
            yield Ranking(query, tuple(documents), tuple(alone), AskMode.ALONE)
        if documents and (together := _ask(session, pooled.RERANK, documents, query)):
            yield Ranking(query, tuple(documents), tuple(score for (score,) in together), AskMode.CROWD)


def _long_inputs(rule: TokenRule) -> list[str]:
    """Up to the longest that the load may have, each with another subject in its last quarter."""
    inputs = []
    for share in (0.25, 0.5, 1) if rule.longest_input else ():
        tokens = share * (rule.longest_input or 0)
        # Its words may take more tokens than those of the prose.
        ending_tokens = 1.5 * (predict(rule, _ENDING) - rule.fixed)
        endings = int(tokens / 4 / ending_tokens)
        inputs.append(text_of_length(rule, tokens - endings * ending_tokens, random.Random(share)) + _ENDING * endings)
    return inputs


def _embed(session: Session, inputs: Sequence[str], mode: AskMode) -> list[Embedding]:
    return [
        Embedding(text, len(vector), pooled.thinned(vector), mode, float(f"{math.hypot(*vector):.5g}"))
        for text, vector in zip(inputs, _ask(session, pooled.EMBEDDINGS, inputs), strict=False)
    ]


def _ask(session: Session, endpoint: str, inputs: Sequence[str], query: str = "") -> list[list[float]]:
    """A vector for each input, or none. An error of the server's is tried again."""
    body = {"model": session.common.get("model"), **pooled.input_fields(endpoint, inputs, query)}
    reply = session.send("answers", pooled.PATHS[endpoint], body)
    if reply.status in (None, 500, 502, 503):
        reply = session.send("answers", pooled.PATHS[endpoint], body)
    try:
        return pooled.read_pooled(endpoint, reply.body, len(inputs)).vectors
    except ValueError:
        return []
