"""Takes the user's prompts out of an engine's log, and keeps its lines where they were.

It does for a whole log what `privacy.without` does for one message. Stretches of letters are compared by their
hashes, so the work grows with the sum of the log and the prompts, and not with their product.
"""

import re
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING

from hotfire.common.units import MIB
from hotfire.traffic.privacy import SHORTEST_TEXT, STRETCH, WITHHELD, unescaped, without_quotes

if TYPE_CHECKING:
    from numpy import bool_, uint64
    from numpy.typing import NDArray

# Of a longer log, the middle is withheld unread.
_KEPT_BYTES_AT_EACH_END = 2 * MIB
_BATCH_CHARACTERS = 1 << 20
_NOT_LETTERS = re.compile(r"[\W_]+")
_ESCAPE = re.compile(r"\\[nrt]")
_MULTIPLIER = 0x9E3779B97F4A7C15


def censored(log: IO[bytes], size_bytes: int, private: Iterable[str]) -> Iterator[bytes]:
    """That much of the log, with each line withheld from the first to the last stretch that it shares with a text."""
    kept = _both_ends(log, size_bytes).decode(errors="replace")
    lines = kept.split("\n")
    letters = [_letters(_ESCAPE.sub("  ", unescaped(line))) for line in lines]
    if not any(letters):
        yield kept.encode()
        return
    is_shared, start = _shared("".join(letters), private), 0
    for number, own in enumerate(letters):
        (places,) = is_shared[start : start + len(own)].nonzero()
        if len(places):
            lines[number] = _withheld(unescaped(lines[number]), places[0], places[-1])
        start += len(own)
    yield "\n".join(map(without_quotes, lines)).encode()


def _both_ends(log: IO[bytes], size_bytes: int) -> bytes:
    middle_bytes = size_bytes - 2 * _KEPT_BYTES_AT_EACH_END
    if middle_bytes <= 0:
        return log.read(size_bytes)
    head, lines = log.read(_KEPT_BYTES_AT_EACH_END), 0
    while middle_bytes and (piece := log.read(min(middle_bytes, MIB))):
        lines += piece.count(b"\n")
        middle_bytes -= len(piece)
    # The lines that these cuts go through are left out whole.
    whole_head, line_end, _ = head.rpartition(b"\n")
    _, tail_start, whole_tail = log.read(_KEPT_BYTES_AT_EACH_END).partition(b"\n")
    return whole_head + line_end + WITHHELD.encode() + b"\n" * lines + tail_start + whole_tail


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text)


def _withheld(line: str, first_letter: int, last_letter: int) -> str:
    places = [letter.start() for letter in re.finditer(r"[^\W_]", _ESCAPE.sub("  ", line))]
    return f"{line[: places[first_letter]]}{WITHHELD}{line[places[last_letter] + 1 :]}"


def _shared(letters: str, private: Iterable[str]) -> "NDArray[bool_]":
    """For each letter, whether it is in a stretch that one of these texts has too, or in a whole short one."""
    import numpy  # Slow to import.

    is_shared = numpy.zeros(len(letters), bool)
    known, place_in_known = numpy.unique(_hashes(letters), return_inverse=True)
    is_found = numpy.zeros(len(known), bool)
    short: set[str] = set()
    for batch in _batches(private, short):
        if len(known):
            hashes = numpy.sort(_hashes(batch))
            places = numpy.searchsorted(known, hashes).clip(max=len(known) - 1)
            is_found[places[known[places] == hashes]] = True
    (starts,) = is_found[place_in_known].nonzero()
    for offset in range(STRETCH):
        is_shared[starts + offset] = True
    for text in short:
        for found in re.finditer(re.escape(text), letters):
            is_shared[found.start() : found.end()] = True
    return is_shared


def _batches(private: Iterable[str], short: set[str]) -> Iterator[str]:
    """The letters of the texts, many at once. Those that are shorter than a stretch go to `short`."""
    batch, size = list[str](), 0
    for letters in map(_letters, private):
        if SHORTEST_TEXT <= len(letters) < STRETCH:
            short.add(letters)
        batch.append(letters)
        size += len(letters)
        if size > _BATCH_CHARACTERS:
            yield " ".join(batch)
            batch, size = [], 0
    yield " ".join(batch)


def _hashes(letters: str) -> "NDArray[uint64]":
    """One for the stretch that begins at each letter."""
    import numpy

    codes = numpy.frombuffer(letters.encode("utf-32-le"), numpy.uint32).astype(numpy.uint64)
    hashes = numpy.zeros(max(0, len(codes) - STRETCH + 1), numpy.uint64)
    for offset in range(STRETCH if len(hashes) else 0):
        hashes = (hashes + codes[offset : offset + len(hashes)]) * numpy.uint64(_MULTIPLIER)
    return hashes
