"""`$NAME` and `${NAME:-default}`, as Compose and a shell fill them in."""

import os
import re
from collections.abc import Mapping

from hotfire.common.text import excerpt
from hotfire.deployment.container import Need, Outside

_START = re.compile(r"\$(?:(\$)|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(:?[-?+=]|(?=\}))|(\{))")
_DEEPEST = 20
# Forty variables that each hold the last one twice would fill any memory.
MOST_FILLED_CHARACTERS = 2 << 20
TOO_LARGE = "its variables come to over 2 MiB when they are filled in; write their values out"


def of_the_shell() -> dict[str, Outside]:
    return {name: Outside(value) for name, value in os.environ.items()}


class Variables:
    """A variable that is not set reads as nothing, and is noted until `take_unset`."""

    def __init__(self, values: Mapping[str, str], outside: Mapping[str, Outside] | None = None) -> None:
        """`values` are the file's own, and go before those from `outside`."""
        self._outside = outside or {}
        self.values = {name: each.value for name, each in self._outside.items()} | dict(values)
        self.marks_unset = False
        self._unset: dict[str, None] = {}
        self._used: dict[str, Outside] = {}
        self._filled_characters = 0

    def get(self, name: str) -> str | None:
        value = self.values.get(name)
        if name in self._outside and self._outside[name].value == value:
            self._used[name] = self._outside[name]
        self._filled_characters += len(value or "")
        if self._filled_characters > MOST_FILLED_CHARACTERS:
            raise ValueError(TOO_LARGE)
        return value

    def take_used(self) -> dict[str, Outside]:
        """The variables from outside that were read since the last call."""
        used, self._used = self._used, {}
        return used

    def take_unset(self) -> list[str]:
        names, self._unset = list(self._unset), {}
        return names

    def take_needs(self) -> list[Need]:
        return [Need("variable", name, f"the variable {name}: export it") for name in self.take_unset()]

    def fill(self, text: str, depth: int = 0) -> str:
        filled, position = [], 0
        while found := _START.search(text, position):
            value, end = self.read(text, found.start(), depth)
            filled += [text[position : found.start()], value]
            position = end
        return "".join(filled) + text[position:]

    def read(self, text: str, start: int, depth: int = 0) -> tuple[str, int]:
        """The value of the reference at this `$`, and where it ends. Raises `ValueError` with the fix."""
        found = _START.match(text, start)
        if found is None or found[1]:
            return "$", found.end() if found else start + 1
        if found[5] or depth > _DEEPEST:
            raise ValueError(f"{excerpt(text[start:], 30)!r} is not understood; write it like ${{NAME:-default}}")
        name, operator = found[2] or found[3], found[4] or ""
        end = found.end() if found[2] else _closing_brace(text, found.end()) + 1
        value, rest = self.get(name), text[found.end() : end - 1]
        is_set = bool(value) if operator.startswith(":") else value is not None
        if operator.endswith("+"):
            return self.fill(rest, depth + 1) if is_set else "", end
        if not is_set and operator.endswith("?"):
            raise ValueError(f"the variable {name} is required{f' ({excerpt(rest, 80)})' if rest else ''}; export it")
        if not is_set and operator:
            return self.fill(rest, depth + 1), end
        if value is None:
            self._unset[name] = None
            value = f"unset-{name}" if self.marks_unset else ""
        return value or "", end


def _closing_brace(text: str, position: int) -> int:
    depth = 1
    for place in range(position, len(text)):
        depth += (text[place] == "{") - (text[place] == "}")
        if not depth:
            return place
    raise ValueError("a ${ is never closed; add its }")
