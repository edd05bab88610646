"""Selectors: `{version: ">=0.6", concurrency: [1, 30]}` picks the cells that match on every axis."""

import functools
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from hotfire.common.text import suggest
from hotfire.common.typed_yaml.convert import text_of
from hotfire.common.typed_yaml.nodes import Node, Place, Problems
from hotfire.engines.versions import in_range, is_range, parse_range, release_of

AXES = ("version", "model", "concurrency", "workload", "matrix")

_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_NUMBER = re.compile(r"-?(?:\d+(?:\.\d*)?|\.\d+)")
_BOUND = re.compile(rf"({'|'.join(_COMPARISONS)})\s*({_NUMBER.pattern})")


@dataclass(frozen=True)
class Selector:
    wanted: Mapping[str, Sequence[str]]
    # The axes whose ranges compare releases. The others compare numbers.
    of_releases: frozenset[str] = frozenset()
    place: Place = field(default_factory=lambda: Place(""))

    def matches(self, axes: Mapping[str, str], release: str | None = None) -> bool:
        """Whether a cell with these axes is picked. `release` stands in for the version where a range is compared."""
        return all(
            axis in axes and any(self._matches(axis, axes[axis], value, release) for value in values)
            for axis, values in self.wanted.items()
        )

    def absent_values(self, axes: Mapping[str, Iterable[str]]) -> Iterator[tuple[str, str]]:
        """Each axis and plain value that it names, and that no cell has."""
        for axis, values in self.wanted.items():
            for value in (value for value in values if not is_range(value) and axis in axes):
                if not any(self._matches(axis, actual, value, None) for actual in axes[axis]):
                    yield axis, value

    def _matches(self, axis: str, actual: str, wanted: str, release: str | None) -> bool:
        if not is_range(wanted):
            # A selector that silently missed for want of a `v` would leave its limits unapplied.
            return actual == wanted or (
                bool(release_of(actual)) and actual.removeprefix("v") == wanted.removeprefix("v")
            )
        if axis in self.of_releases:
            return in_range((axis == "version" and release) or actual, wanted)
        return bool(_NUMBER.fullmatch(actual)) and all(holds(float(actual), bound) for holds, bound in _bounds(wanted))


@functools.cache
def _bounds(text: str) -> list[tuple[Callable[[float, float], bool], float]]:
    """The comparisons of a range of numbers. As versions, 0.9 would be less than 0.85."""
    if not re.fullmatch(rf"(\s*{_BOUND.pattern}\s*,?)+", text):
        raise ValueError(f'{text!r} is not a range of numbers; write it like ">=0.5" or ">=4,<32"')
    return [(_COMPARISONS[match[1]], float(match[2])) for match in _BOUND.finditer(text)]


def _validate(value: str, of_releases: bool) -> None:
    if is_range(value):
        (parse_range if of_releases else _bounds)(value)
    elif of_releases and (value.startswith("=") or value.endswith("*")):
        raise ValueError(f'{value!r} would match no version; write "=={value.lstrip("= ")}"')


def _is_only_a_release(value: str) -> bool:
    return release_of(value) is not None and not _NUMBER.fullmatch(value)


def read_selector(node: Node, params: Mapping[str, Iterable[str]], problems: Problems) -> Selector:
    if not isinstance(node.value, dict):
        problems.add(node.place, 'expected a selector, as in {version: ">=0.6", concurrency: 30}')
    axes = [*AXES, *params]
    of_releases = frozenset(
        ["version", *(name for name, values in params.items() if any(map(_is_only_a_release, values)))]
    )
    wanted = {}
    for axis, child in node.entries.items():
        try:
            if axis not in axes:
                raise ValueError(f"is not an axis; {suggest(axis, axes)}")
            wanted[axis] = [text_of(item) for item in child.items or [child]]
            for value in wanted[axis]:
                _validate(value, axis in of_releases)
        except ValueError as error:
            wanted[axis] = []
            problems.add(child.place, f"{axis!r} in a selector: {error}")
    return Selector(wanted, of_releases, node.place)
