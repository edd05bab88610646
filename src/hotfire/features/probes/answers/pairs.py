"""Measures how two answers to one prompt differ, up to where they part. Nothing after that can be compared."""

import functools
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hotfire.records.probes import Answer, Token

# A token this unlikely is never chosen, and half-precision logits are coarse that far down.
_LEAST_LOGPROB = -10.0
# Some engines give a token as the vocabulary spells it.
_RAW_SPACES = str.maketrans({"\u0120": " ", "\u010a": "\n", "\u2581": " "})
_THINKING_TAGS = re.compile(r"</?think>")


@dataclass(frozen=True)
class AnswerPair:
    baseline: Answer
    candidate: Answer
    # The characters that they begin with in common, or None if neither text goes another way.
    common_characters: int | None
    # The rest needs logprobs. The mean change in the logprobs of the baseline's likeliest tokens.
    drift: float | None = None
    # Where their tokens part, and how much more likely each found its own choice there than the other's, at most.
    parting: int | None = None
    margin: float = 0.0


def said(answer: Answer) -> str:
    """Its text, whether or not the server has parsed the reasoning out."""
    text = _THINKING_TAGS.sub("", answer.reasoning + answer.text)
    return " ".join(text.split()).rstrip("\N{REPLACEMENT CHARACTER}")


def by_prompt(answers: Sequence[Answer]) -> dict[str, list[Answer]]:
    """The answers that came, in their order, by the fingerprint of their prompt."""
    known: dict[str, list[Answer]] = {}
    for answer in (answer for answer in answers if not answer.problem):
        known.setdefault(answer.asked, []).append(answer)
    return known


def has_logprobs(answer: Answer) -> bool:
    """Whether it has rivals for its tokens. TurboMind gives only the winner of a greedy choice."""
    return any(len(_top(token)) > 1 for token in answer.tokens)


def shortfall(token: Token) -> float:
    """How much less likely a token was than the likeliest. Only a sampler makes that more than 0."""
    return 0.0 if _is_pieced(token) else max(_top(token).values()) - token.logprob


def compare(baseline: Answer, candidate: Answer) -> AnswerPair:
    texts = [said(baseline), said(candidate)]
    common = next((at for at, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), min(map(len, texts)))
    shorter, longer = sorted((baseline, candidate), key=lambda answer: len(said(answer)))
    # One that the limit cut a little sooner has not gone another way.
    is_same = texts[0] == texts[1] or (
        common == len(said(shorter)) > len(said(longer)) / 2 and shorter.finish == "length"
    )
    pair = AnswerPair(baseline, candidate, None if is_same else common)
    if not (has_logprobs(baseline) and has_logprobs(candidate)):
        return pair
    places = list(zip(baseline.tokens, candidate.tokens, strict=False))
    parting = next((at for at, (old, new) in enumerate(places) if _plain(old.text) != _plain(new.text)), None)
    if parting is not None and (is_same or _only_spelt_apart(places[: parting + 1], common)):
        # The versions spell their tokens differently, so only the texts can be compared.
        return pair
    compared = places if parting is None else places[: parting + 1]
    drifts = [_drift(old, new) for old, new in compared if not (_is_pieced(old) or _is_pieced(new))]
    drift = statistics.fmean(drifts) if drifts else None
    if parting is not None and any(map(_is_pieced, places[parting])):
        return AnswerPair(baseline, candidate, pair.common_characters, drift, parting)
    if parting is not None:
        old, new = places[parting]
        margin = max(abs(old.logprob - _logprob_in(old, new.text)), abs(new.logprob - _logprob_in(new, old.text)))
        return AnswerPair(baseline, candidate, pair.common_characters, drift, parting, margin)
    if not is_same and shorter.finish != "length" and longer.tokens[len(places) :]:
        # The end of the text is often not listed, and was at best the second choice.
        first, second, *_ = sorted([*_top(longer.tokens[len(places)]).values(), -99.0], reverse=True)
        return AnswerPair(baseline, candidate, common, drift, len(places), first - second)
    return AnswerPair(baseline, candidate, pair.common_characters, drift)


def _only_spelt_apart(places: Sequence[tuple[Token, Token]], common_characters: int) -> bool:
    """Whether the last tokens, or all their rivals, differ only by a leading space that the texts do not differ by."""
    old, new = places[-1]
    bare_old, bare_new = ({text.lstrip() for text in _top(token)} for token in (old, new))
    if len(bare_old & bare_new) > 1 and _top(old).keys().isdisjoint(_top(new)):
        return True
    so_far = " ".join("".join(_plain(token.text) for token, _ in places).split())
    return _plain(old.text).lstrip() == _plain(new.text).lstrip() and common_characters >= len(so_far)


def spelt_apart(pair: AnswerPair) -> tuple[str, str] | None:
    """The baseline's text and the candidate's, if they differ by more than where they end."""
    if bool(pair.baseline.reasoning) != bool(pair.candidate.reasoning):
        return None
    for part in ("reasoning", "text"):
        old, new = (
            getattr(each, part).strip().rstrip("\N{REPLACEMENT CHARACTER}") for each in (pair.baseline, pair.candidate)
        )
        shorter, longer = sorted((old, new), key=len)
        if not longer.startswith(shorter) or len(longer) > 2 * len(shorter) + 8:
            return old, new
    return None


def _is_pieced(token: Token) -> bool:
    """Whether it is a character of several tokens. Engines then list one of those, which need not be the first."""
    text = _plain(token.text)
    return not text or "\N{REPLACEMENT CHARACTER}" in text or not (text.isascii() or token.text in token.top)


@functools.lru_cache(1 << 14)
def _plain(token: str) -> str:
    return token.translate(_RAW_SPACES)


def _top(token: Token) -> Mapping[str, float]:
    """Its rivals and itself, which lmdeploy leaves out. Parts of a character may all be spelt alike."""
    top: dict[str, float] = {}
    for text, logprob in (*token.top.items(), (token.text, token.logprob)):
        plain = _plain(text)
        if plain not in top or logprob > top[plain]:
            top[plain] = logprob
    return top


def _logprob_in(token: Token, other: str) -> float:
    """The logprob of another token in this one's place."""
    return _top(token).get(_plain(other), min(0.0, _least_listed(token)))


def _least_listed(token: Token) -> float:
    """A token that is not listed is no likelier than this."""
    return min(token.top.values(), default=token.logprob)


def _drift(old: Token, new: Token) -> float:
    listed, least = _top(new), _least_listed(new)
    changes = []
    for text, logprob in _top(old).items():
        if logprob > _LEAST_LOGPROB:
            now = listed.get(text, min(logprob, least))
            changes.append(abs(logprob - max(now, _LEAST_LOGPROB)))
    return statistics.fmean(changes or [0.0])
