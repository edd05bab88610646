"""Takes the user's text out of what an engine said. Engines repeat requests in their errors and their logs."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from hotfire.traffic.entry import Entry

WITHHELD = "[withheld]"
# In letters and digits. A shorter stretch in common is chance, unless it is a whole text.
STRETCH = 14
SHORTEST_TEXT = 6
_LETTER = re.compile(r"\\[nrt]|([^\W_])")
_ESCAPED_LETTERS = re.compile(r"(\\u[0-9a-fA-F]{4})+|(\\x[89a-f][0-9a-f])+")
_NOT_LETTERS = re.compile(r"[\W_]+")
# After these, pydantic, llama.cpp and vLLM go on with a request or an answer.
_QUOTE = re.compile(
    r"""(at pos \d+: |last read: |(?:model |raw )output: |['"]input['"]: """
    r"""|input_value=|\bprompt(?:: |=)(?=['"])).+|(\\u\w{4})+"""
)
# A list of them, or llama.cpp's line for each.
_TOKEN_IDS = re.compile(
    r"(?:(?<=_ids: )|(?<=_ids=)|(?<=_ids['\"]: ))\[[\d, .]+]?|\b\d+(?:, ?\d+){7,}|(?<=prompt token ) *\d+: .*"
)


def texts_of(entry: Entry) -> Iterator[str]:
    return _strings([entry.messages, entry.fields])


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings([item for key, item in value.items() if key not in ("role", "type", "tool_choice")])
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)


def unescaped(said: str) -> str:
    """With the letters that JSON, or Python's bytes, spell as escapes. A text is found only in its own letters."""

    def letters(escapes: re.Match[str]) -> str:
        digits = bytes.fromhex(re.sub(r"\\[ux]", "", escapes[0]))
        text = digits.decode("utf-16-be" if escapes[0][1] == "u" else "utf-8", "replace")
        return text if text.isprintable() else " "

    return _ESCAPED_LETTERS.sub(letters, said)


def without_quotes(said: str) -> str:
    """`said`, less what is a request or an answer by its form: escaped text, and the ids of tokens."""
    said = _TOKEN_IDS.sub(WITHHELD, said)
    return _QUOTE.sub(lambda quote: f"{quote[1] or ''}{WITHHELD}", said)


def without(said: str, private: Iterable[str]) -> str:
    """`said`, less everything from the first to the last stretch that it shares with any of these texts."""
    plain = unescaped(said)
    cleaned = _without_shared(plain, private)
    return without_quotes(said if cleaned == plain else cleaned)


def _without_shared(said: str, private: Iterable[str]) -> str:
    places = [letter.start() for letter in _LETTER.finditer(said) if letter[1]]
    letters = "".join(said[place] for place in places)
    stretches = [letters[start : start + STRETCH] for start in range(len(letters) - STRETCH + 1)]
    shared = []
    for text in private if letters else ():
        own = _NOT_LETTERS.sub("", text)
        if SHORTEST_TEXT <= len(own) < STRETCH and own in letters:
            shared += [letters.find(own), letters.rfind(own) + len(own) - 1]
        found = [start for start, stretch in enumerate(stretches) if stretch in own]
        shared += [found[0], found[-1] + STRETCH - 1] if found else []
    return f"{said[: places[min(shared)]]}{WITHHELD}{said[places[max(shared)] + 1 :]}" if shared else said
