"""Tells the kinds of answer that a working model rarely gives."""

from hotfire.records.load import Degeneracy

_LOOKED_AT_CHARACTERS = 200
_SHORTEST_LOOP_CHARACTERS = 4
_TOKENS_OF_NO_ANSWER = 2


def degeneracy_of(text: str, *, tokens: int, ended_itself: bool, only_thinks: bool) -> Degeneracy | None:
    if only_thinks:
        return Degeneracy.ONLY_REASONING
    # The limit on tokens may cut the last character.
    if "\N{REPLACEMENT CHARACTER}" in text[:-3]:
        return Degeneracy.BROKEN_UTF8
    if ended_itself and tokens <= _TOKENS_OF_NO_ANSWER:
        return Degeneracy.ENDS_AT_ONCE
    return Degeneracy.LOOP if _loops(text[len(text) // 3 :][-_LOOKED_AT_CHARACTERS:]) else None


def _loops(end: str) -> bool:
    """Whether this is one stretch, three times or more."""
    period = end.find(end[: len(end) * 2 // 3], 1)
    return len(end) >= _SHORTEST_LOOP_CHARACTERS and period > 0 and end[period:] == end[:-period]
