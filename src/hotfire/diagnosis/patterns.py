"""Loads patterns.yaml. RE2 matches all of them in one pass, in time that no log can make worse than linear."""

import functools
from pathlib import Path
from typing import Any

import re2
from msgspec import Struct

from hotfire.common.typed_yaml.read import read_table
from hotfire.common.vocabulary import Cause, Step

Texts = tuple[str, ...]


class Sign(Struct, frozen=True):
    cause: Cause
    patterns: Texts
    runner: str | None = None
    even_as_warning: bool = False
    fatal: bool = False
    lasting: bool = False
    only_first: bool = False


class Refinement(Struct, frozen=True, forbid_unknown_fields=True):
    line: str
    after: str | None = None
    at_startup: bool = False
    cause: Cause | None = None
    runner: str | None = None


class Patterns(Struct, frozen=True, forbid_unknown_fields=True):
    signs: tuple[Sign, ...]
    hints: tuple[Sign, ...]
    exceptions: Texts
    refusals: Texts
    refinements: tuple[Refinement, ...]
    deaths: Texts
    harmless: Texts
    guesses: Texts
    shutdowns: Texts
    missing_libraries: Texts
    notices: Texts
    echoes: Texts
    warnings: Texts
    recoveries: Texts
    asides: Texts
    tolerated: Texts
    serving: Texts
    at_work: Texts
    steps: dict[Step, Texts]
    sizes: dict[str, Texts]


@functools.cache
def patterns() -> Patterns:
    return read_table(Path(__file__).with_suffix(".yaml"), Patterns)


@functools.lru_cache(128)
def any_of(texts: Texts) -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.never_capture = True
    options.log_errors = False
    options.max_mem = 24 << 20
    return re2.compile(("(?m)" + "|".join(f"(?:{text})" for text in texts)).encode(), options)


def position(texts: Texts, data: bytes) -> int | None:
    """Where the first match starts."""
    match = any_of(texts).search(data)
    return int(match.start()) if match else None


def last_position(texts: Texts, data: bytes) -> int:
    return max((int(match.start()) for match in any_of(texts).finditer(data)), default=-1)
