"""A YAML document as a tree of text that remembers where each piece came from.

Scalars stay text until a type asks for something else, so `0.10` and `no` survive as typed.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from hotfire.common.errors import UserError

_MOST_PROBLEMS_SHOWN = 30


@dataclass(frozen=True, slots=True, order=True)
class Place:
    source: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    value: "str | list[Node] | dict[str, Node] | None"
    place: Place
    quoted: bool = False
    # A `|` block. In any other form, YAML joins the lines.
    keeps_lines: bool = False

    @property
    def entries(self) -> "dict[str, Node]":
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> "list[Node]":
        """The items of a list. A single value counts as a list of one."""
        if isinstance(self.value, list):
            return self.value
        return [] if self.value is None else [self]

    def scalars(self) -> "Iterator[Node]":
        if isinstance(self.value, str):
            yield self
        elif self.value:
            for child in self.value.values() if isinstance(self.value, dict) else self.value:
                yield from child.scalars()


def merge(base: Node | None, top: Node) -> Node:
    """Lays one node over another. Mappings merge key by key; anything else is replaced."""
    if base is None or not isinstance(base.value, dict) or not isinstance(top.value, dict):
        return top
    merged = {key: merge(base.value.get(key), node) for key, node in top.value.items()}
    return Node(base.value | merged, top.place)


class Problems:
    """Collects mistakes, so that one attempt shows them all."""

    def __init__(self) -> None:
        self._found: set[tuple[Place, str]] = set()

    def add(self, place: Place, message: str) -> None:
        self._found.add((place, message))

    @property
    def count(self) -> int:
        return len(self._found)

    def raise_if_any(self) -> None:
        lines = [f"{place}: {message}" for place, message in sorted(self._found)]
        if len(lines) > _MOST_PROBLEMS_SHOWN:
            lines[_MOST_PROBLEMS_SHOWN:] = [f"and {len(lines) - _MOST_PROBLEMS_SHOWN} more"]
        if lines:
            raise UserError("\n".join(lines))
