"""Combines layers into one cell's settings: `args` add up, mappings merge and the rest replace."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from hotfire.common.typed_yaml.convert import field_converters
from hotfire.common.typed_yaml.nodes import Node, Problems, merge
from hotfire.common.typed_yaml.words import split_command
from hotfire.matrix.document import Layer
from hotfire.matrix.placeholders import AT_LAUNCH, BUILT_IN, PLACEHOLDER, fill, fill_node, names_in
from hotfire.matrix.settings import Settings

_CONVERTERS = field_converters(Settings)
_LAUNCH_KEYS = ("command", "args", "env")


class Stack:
    """The layers of some cells. Each key is read once for each set of values that it depends on."""

    def __init__(self, layers: Sequence[Layer], problems: Problems) -> None:
        self._problems = problems
        self._nodes: dict[str, list[Node]] = {}
        for layer in layers:
            for key, node in layer.keys.items():
                self._nodes.setdefault(key, []).append(node)
        self._uses = {key: _names_in(tuple(nodes)) for key, nodes in self._nodes.items()}

    def node(self, key: str) -> Node | None:
        return self._nodes[key][-1] if key in self._nodes else None

    def get(self, key: str, values: Mapping[str, str]) -> Any:
        """A key's value for a cell, or None when it is not set or is wrong."""
        if key not in self._nodes:
            return None
        used = tuple((name, values[name]) for name in self._uses[key] if name in values)
        return _read(key, tuple(self._nodes[key]), used, self._problems)

    def read_constants(self) -> None:
        """Reports the mistakes that do not depend on a cell."""
        for key, names in self._uses.items():
            if not names:
                self.get(key, {})

    def everything(self, values: Mapping[str, str]) -> dict[str, Any]:
        return {key: value for key in self._nodes if (value := self.get(key, values)) is not None}


@functools.lru_cache(4096)
def _names_in(nodes: tuple[Node, ...]) -> tuple[str, ...]:
    return tuple({name: None for node in nodes for name in names_in(node)})


@functools.lru_cache(4096)
def _read(key: str, nodes: tuple[Node, ...], used: tuple[tuple[str, str], ...], problems: Problems) -> Any:
    values = {name: value for name, value in used if key not in _LAUNCH_KEYS or name not in AT_LAUNCH}
    if key == "args":
        return tuple(word for node in nodes for word in _words(key, node, values, problems))
    if key == "command":
        return _words(key, nodes[-1], values, problems)
    filled = fill_node(functools.reduce(merge, nodes), values)
    unfilled = set(names_in(filled)) - set(values)
    if key not in _LAUNCH_KEYS and (late := unfilled & {"host", "port"}):
        problems.add(
            filled.place, f"{key}: {{{min(late)}}} is chosen when the engine starts; use it in command, args or env"
        )
    if unfilled - set(BUILT_IN) and key not in _LAUNCH_KEYS:
        return None  # Already reported as an unknown placeholder.
    return _CONVERTERS[key](filled, problems)


@functools.lru_cache(4096)
def _split(key: str, node: Node, problems: Problems) -> tuple[str, ...]:
    return _CONVERTERS[key](node, problems) or ()


def _words(key: str, node: Node, values: Mapping[str, str], problems: Problems) -> tuple[str, ...]:
    """The words of a command.

    They are split first and filled afterwards, so that a value with a space or a quote stays one word.
    """
    words: list[str] = []
    for word in _split(key, node, problems):
        alone = PLACEHOLDER.fullmatch(word)
        if alone and alone[1] in values and alone[1] not in BUILT_IN:
            try:
                words += _split_param(values[alone[1]])
            except ValueError as error:
                problems.add(node.place, f"{key}: in the value of {word}, {error}")
        else:
            words.append(fill(word, values))
    return tuple(words)


_split_param = functools.lru_cache(4096)(split_command)
