"""The table of names.yaml, and a row's values by what they mean."""

import functools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from hotfire.common.typed_yaml.read import read_table


class Unreadable(Struct):
    starts: list[str]
    fix: str


class Names(Struct):
    columns: dict[str, list[str]]
    wrappers: list[str]
    roles: dict[str, list[str]]
    request_fields: frozenset[str]
    unreadable: list[Unreadable]


@functools.cache
def names() -> Names:
    return read_table(Path(__file__).with_suffix(".yaml"), Names)


@functools.lru_cache(1024)
def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).lower()


@functools.lru_cache(256)
def _keys_by_meaning(keys: tuple[str, ...]) -> dict[str, list[str]]:
    own = {plain_name(key): key for key in reversed(keys)}
    known = {meaning: [own[name] for name in each if name in own] for meaning, each in names().columns.items()}
    return {name: [key] for name, key in own.items()} | known


def is_header(cells: Iterable[str]) -> bool:
    """Whether a table with these columns holds requests."""
    has = _keys_by_meaning(tuple(cells))
    return any(has[each] for each in ("conversation", "messages", "instruction", "prompt", "input_tokens"))


class Named:
    """A row. Its values are found by a meaning of `columns`, or by any other plain name."""

    def __init__(self, row: Mapping[str, Any]) -> None:
        self.row = row
        self._keys = _keys_by_meaning(tuple(row))

    def has(self, name: str) -> bool:
        return bool(self._keys.get(name))

    def key(self, name: str) -> str:
        """The row's own name for the first such value that is not empty."""
        return next((key for key in self._keys.get(name, ()) if self.row[key] not in (None, "", [], {})), "")

    def get(self, name: str) -> Any:
        return self.row[key] if (key := self.key(name)) else None
