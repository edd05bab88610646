"""The requests whose embeddings or scores have changed, for a reproduction to send again."""

from collections.abc import Iterator, Sequence
from typing import Any

from hotfire.features.probes.answers.pooled_changes import Moved, moved_embeddings, moved_scores
from hotfire.load import pooled
from hotfire.records.probes import AskMode, Embedding, Probing, Ranking
from hotfire.records.record import Record


def pooled_entries(record: Record, baseline: Record) -> Iterator[dict[str, Any]]:
    now, before = (each.probing or Probing() for each in (record, baseline))
    model = {"model": now.common_fields.get("model")}
    if moved := moved_embeddings(record, baseline):
        right, wrong = (_request_with(moved, each.embeddings) for each in (before, now))
        yield {
            "endpoint": pooled.EMBEDDINGS,
            "body": model | pooled.input_fields(pooled.EMBEDDINGS, [each.input for each in right or wrong]),
            "right": [number for each in right for number in each.vector],
            "wrong": [number for each in wrong for number in each.vector],
        }
    if moved := moved_scores(record, baseline):
        old, new = (_ranking_of(moved, each.rankings) for each in (before, now))
        # Scores that were asked for one by one are those of a batch too, unless the batch is the fault.
        yield {
            "endpoint": pooled.RERANK,
            "body": model | pooled.input_fields(pooled.RERANK, (old or new)[0].documents, moved.text),
            "right": [score for each in old for score in each.scores],
            "wrong": [score for each in new for score in each.scores],
        }


def _request_with(moved: Moved, embeddings: Sequence[Embedding]) -> list[Embedding]:
    """Those that came in one response with the one that has moved."""
    in_mode = (each for each in embeddings if each.mode is moved.mode)
    return [each for each in in_mode if moved.mode is AskMode.CROWD or each.input == moved.text]


def _ranking_of(moved: Moved, rankings: Sequence[Ranking]) -> list[Ranking]:
    return [each for each in rankings if (each.query, each.mode) == (moved.text, moved.mode)]
