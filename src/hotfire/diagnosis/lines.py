"""Finds the lines of a log that match a changing pattern, in bounded memory whatever the log holds."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from hotfire.common.units import KIB

_CONTEXT_BYTES = 128 * KIB
# Of a longer line, only its head and this much around the match are read.
_REACH_BYTES = 4 * KIB
_COLOURS = re.compile(rb"\x1b\[[0-9;]*[A-Za-z]")


class LogLine(NamedTuple):
    number: int
    offset: int
    text: bytes
    block: bytes
    start: int
    end: int
    earlier_blocks: bytes

    def before(self) -> bytes:
        """What led up to this line, and the line itself."""
        return (self.earlier_blocks + self.block[max(0, self.end - _CONTEXT_BYTES) : self.end])[-_CONTEXT_BYTES:]

    def after(self) -> bytes:
        return self.block[self.end : self.end + _REACH_BYTES]


def _blocks(pieces: Iterable[bytes]) -> Iterator[tuple[bytes, int]]:
    """Blocks that end with a line, each with the length that the next one repeats of it."""
    rest = b""
    for piece in pieces:
        data = rest + piece
        end = data.rfind(b"\n") + 1
        if len(data) - end <= _CONTEXT_BYTES:
            rest = data[end:]
            yield data[:end], 0
        else:
            rest = data[-_REACH_BYTES:]
            yield data, len(rest)
    yield rest, 0


class LineFinder:
    """Finds matching lines, and keeps count of where it is. `find` may be called again with the pieces that follow."""

    def __init__(self) -> None:
        self._number = 1
        self._offset = 0
        self._earlier = b""
        self._head_of_cut_line = b""

    @property
    def recent(self) -> bytes:
        return self._earlier

    def find(self, pieces: Iterable[bytes], wanted: Callable[[], Any]) -> Iterator[LogLine]:
        for block, repeated in _blocks(pieces):
            at = counted_to = 0
            while at < len(block) and (match := wanted().search(block, at)):
                found = match.start() + block.startswith(b"\n", match.start())
                if found >= len(block) - repeated:
                    break  # The next block has it, with what follows.
                start = block.rfind(b"\n", 0, found) + 1
                end = block.find(b"\n", found)
                end = len(block) if end < 0 else end
                self._number += block.count(b"\n", counted_to, start)
                counted_to = start
                seen_to = min(end, found + _REACH_BYTES)
                text = self._text(block, start, found, seen_to)
                yield LogLine(self._number, self._offset + found, text, block, start, seen_to, self._earlier)
                at = end + 1 if seen_to == end else seen_to - KIB
            self._leave(block, repeated, counted_to)

    def _text(self, block: bytes, start: int, found: int, end: int) -> bytes:
        head = self._head_of_cut_line if start == 0 else b""
        if found - start > 2 * _REACH_BYTES:
            head, start = head or block[start : start + _REACH_BYTES], found - _REACH_BYTES
        text = head + b" ... " + block[start:end] if head else block[start:end]
        return _COLOURS.sub(b"", text) if 27 in text else text

    def _leave(self, block: bytes, repeated: int, counted_to: int) -> None:
        self._number += block.count(b"\n", counted_to)
        self._offset += len(block) - repeated
        self._earlier = (self._earlier + block[-_CONTEXT_BYTES:])[-_CONTEXT_BYTES:]
        last_start = block.rfind(b"\n") + 1
        if not repeated:
            self._head_of_cut_line = b"" if block else self._head_of_cut_line
        elif last_start or not self._head_of_cut_line:
            self._head_of_cut_line = block[last_start : last_start + _REACH_BYTES]
