"""Compares embeddings and the scores of a reranker. A vector that is as good, but another, no longer fits an index."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from hotfire.common.text import excerpt
from hotfire.load.pooled import cosine
from hotfire.records.probes import AskMode, Embedding, Ranking
from hotfire.records.record import Record

# Between what healthy changes and faults give: docs/performance.md has the figures.
_LEAST_COSINE = 0.995
_MOST_SCORE_SHIFT = 0.04
# For a model that generates, whose vectors pass through its KV cache. No noise lowers the limit further.
_LOOSEST_COSINE = 0.98
_LOOSEST_SCORE_SHIFT = 0.15
_NOISE_FACTOR = 4
_MOST_LENGTH_RATIO = 1.1
# Half precision says little of a probability beyond these.
_LEAST_PROBABILITY, _MOST_PROBABILITY = 1e-5, 0.999


class Moved(NamedTuple):
    what: str
    # The mode in which the candidate shows it, and an input or a query that does.
    mode: AskMode
    text: str


def moved_embeddings(record: Record, baseline: Record) -> Moved | None:
    now, before = (each.probing.embeddings if each.probing else () for each in (record, baseline))
    # A route that is gone altogether is for `api` to report.
    if not (now or record.pooled):
        return None
    own = {(new.input, new.mode): new for new in now}
    if lost := next((old for old in before if (old.input, old.mode) not in own), None):
        return Moved(f"it gives no embedding for {_quoted(lost.input)}{_where([lost.mode])}", lost.mode, lost.input)

    known: dict[str, list[Embedding]] = {}
    for old in before:
        known.setdefault(old.input, []).append(old)
    compared = [new for new in now if new.input in known]
    for new in compared:
        old = known[new.input][0]
        if old.dimensions != new.dimensions:
            return Moved(
                f"its embeddings have {new.dimensions} dimensions, and had {old.dimensions}", new.mode, new.input
            )

    limit = record.cell.limits.min_cosine
    if limit is None:
        limit = _cosine_limit(list(known.values())) if baseline.pooled else _LOOSEST_COSINE
    # Agreeing with any vector of the baseline's will do, so that mending one mode is no failure.
    closeness = [(max(cosine(old.vector, new.vector) for old in known[new.input]), new) for new in compared]
    if moved := sorted(((value, new) for value, new in closeness if value < limit), key=lambda each: each[0]):
        value, new = moved[0]
        where = _where([each.mode for _, each in moved])
        what = (
            f"{len(moved)} of {len(compared)} embeddings have changed{where}: that of {_quoted(new.input)} has a "
            f"cosine of {value:.3f} to the one before, and the least allowed is {limit:.3f}. To accept that, embed "
            f"your index again and set limits.min_cosine: {max(0, value - 0.015):.2f}"
        )
        return Moved(what, new.mode, new.input)
    return next(filter(None, (_rescaled(new, known[new.input]) for new in compared if limit)), None)


def _cosine_limit(by_input: Sequence[Sequence[Embedding]]) -> float:
    noise = max((1 - cosine(each[0].vector, each[-1].vector) for each in by_input), default=0.0)
    return max(_LOOSEST_COSINE, min(_LEAST_COSINE, 1 - _NOISE_FACTOR * noise))


def _rescaled(new: Embedding, olds: Sequence[Embedding]) -> Moved | None:
    lengths = [old.length for old in olds if old.length]
    if not (new.length and lengths):
        return None
    if any(max(length, new.length) <= _MOST_LENGTH_RATIO * min(length, new.length) for length in lengths):
        return None
    what = (
        f"its embeddings have another length, which changes a dot product or a distance: {new.length:.3g} against "
        f"{lengths[0]:.3g} for {_quoted(new.input)}. Look for a setting that normalises them"
    )
    return Moved(what, new.mode, new.input)


def moved_scores(record: Record, baseline: Record) -> Moved | None:
    now, before = (each.probing.rankings if each.probing else () for each in (record, baseline))
    # An embedder that no longer reranks fails `api`.
    if not before or (not now and record.pooled == "embeddings"):
        return None
    own = {(new.query, new.mode) for new in now}
    if lost := next((old for old in before if (old.query, old.mode) not in own), None):
        return Moved(f"it gives no scores for {_quoted(lost.query)}{_where([lost.mode])}", lost.mode, lost.query)

    scale = _Scale(before, are_cosines=baseline.pooled == "embeddings")
    known: dict[tuple[str, tuple[str, ...]], list[Ranking]] = {}
    for old in before:
        known.setdefault((old.query, old.documents), []).append(old)
    noise = max(scale.shift(olds[0], olds[-1]) for olds in known.values())
    limit = min(_LOOSEST_SCORE_SHIFT, max(_MOST_SCORE_SHIFT, _NOISE_FACTOR * noise))
    limits = record.cell.limits
    if limits.score_shift is not None:
        limit = limits.score_shift
    elif limits.min_cosine is not None and baseline.pooled == "embeddings":
        # The scores come from the vectors whose change has been accepted.
        return None
    pairs = [
        (min(olds, key=lambda old: scale.shift(old, new)), new)
        for new in now
        if (olds := known.get((new.query, new.documents)))
    ]
    if not (moved := [pair for pair in pairs if scale.shift(*pair) > limit]):
        return None
    old, new = max(moved, key=lambda pair: (_swapped(*pair) is not None, scale.shift(*pair)))
    most = max(scale.shift(*pair) for pair in moved)
    what = (
        f"its scores move by up to {most:.0%} of their range"
        f"{_where([each.mode for _, each in moved])}, where {limit:.0%} is allowed. For {_quoted(new.query)} they are "
        f"{_listed(new.scores)}, and were {_listed(old.scores)}. "
    )
    order = _swapped(old, new) or "The order is the same, but a threshold on them no longer holds"
    return Moved(f"{what}{order}. To accept that, set limits.score_shift: {1.2 * most + 0.01:.0%}", new.mode, new.query)


class _Scale:
    """Measures scores as logits, in shares of the baseline's range. A probability would hide the order of low ones."""

    def __init__(self, before: Sequence[Ranking], *, are_cosines: bool) -> None:
        scores = [score for ranking in before for score in ranking.scores]
        self._are_probabilities = not are_cosines and all(0 <= score <= 1 for score in scores)
        self._range = self._logit(max(scores)) - self._logit(min(scores)) or 1.0

    def _logit(self, score: float) -> float:
        if not self._are_probabilities:
            return score
        probability = min(max(score, _LEAST_PROBABILITY), _MOST_PROBABILITY)
        return math.log(probability / (1 - probability))

    def shift(self, old: Ranking, new: Ranking) -> float:
        scores = zip(old.scores, new.scores, strict=True)
        return max(abs(self._logit(one) - self._logit(other)) for one, other in scores) / self._range


def _swapped(old: Ranking, new: Ranking) -> str | None:
    """The clearest change of order, if there is one."""
    places = itertools.permutations(range(len(old.scores)), 2)
    swaps = [(a, b) for a, b in places if old.scores[a] > old.scores[b] and new.scores[a] <= new.scores[b]]
    if not swaps:
        return None
    first, second = max(swaps, key=lambda swap: old.scores[swap[0]] - old.scores[swap[1]])
    return f"It no longer ranks {_quoted(new.documents[first])} above {_quoted(new.documents[second])}"


def _where(modes: Sequence[AskMode]) -> str:
    return "" if AskMode.ALONE in modes else " in a batch"


def _quoted(text: str) -> str:
    words = len(text.split())
    return f'"{excerpt(text, 80)}"' + (f" ({words:,} words)" if words > 30 else "")


def _listed(scores: Sequence[float]) -> str:
    return ", ".join(f"{score:.3g}" for score in scores)
