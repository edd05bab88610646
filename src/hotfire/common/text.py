"""Wording and cleaning of text that is shown to people."""

import difflib
import re
from collections.abc import Iterable, Sequence

_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Drop what a terminal would obey. Line feeds and tabs stay."""
    return _CONTROLS.sub("", _TERMINAL_CODES.sub("", text))


def inert(text: str) -> str:
    """The text as it is safe to print. GitHub Actions obeys a line that starts with `::` or holds `##[`."""
    return re.sub(r"(?m)^(\s*):(?=:)", r"\1: ", printable(text)).replace("##[", "## [")


def excerpt(text: str | bytes, limit: int = 400) -> str:
    """Someone else's words as one printable line."""
    if isinstance(text, bytes):
        text = text[: limit * 4].decode(errors="replace")
    line = " ".join(printable(text[: limit * 4]).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def suggest(word: str, known: Iterable[str]) -> str:
    names = list(known)
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(names)}"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def in_a_row(phrases: Iterable[str]) -> str:
    """As in "a, b and c", each once."""
    *first, last = list(dict.fromkeys(phrases)) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def and_more(names: Sequence[str]) -> str:
    """The first name, and how many follow it."""
    return names[0] + (f" and {len(names) - 1} more" if names[1:] else "")
