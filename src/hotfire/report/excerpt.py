"""The lines of a log around a failure."""

from collections import deque
from contextlib import suppress
from pathlib import Path

from hotfire.common.text import printable

_LONGEST_LINE_BYTES = 500


def log_excerpt(path: Path, line: int | None, before: int = 12, after: int = 6) -> list[tuple[int, str]]:
    """The numbered lines around this one, or with no line to point at, the end of the log."""
    kept: deque[tuple[int, bytes]] = deque(maxlen=before + 1 + after)
    with suppress(OSError), path.open("rb") as log:
        number = 0
        while (line is None or number < line + after) and (start := log.readline(_LONGEST_LINE_BYTES)):
            number += 1
            rest = start
            while rest and not rest.endswith(b"\n"):
                rest = log.readline(1 << 20)
            kept.append((number, start if rest is start else start + b"..."))
    return [(number, printable(text.rstrip().rpartition(b"\r")[2].decode(errors="replace"))) for number, text in kept]
