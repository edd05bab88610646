"""Keeps a test engine out of production's cluster, KV store, discovery and tracing."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from hotfire.common.command_line import CommandLine, flag_name, values_by_name
from hotfire.common.typed_yaml.read import read_table


class _Patterns(Struct, frozen=True):
    flags: str
    variables: str
    values: str
    local: str
    with_lists: tuple[str, ...]


@functools.cache
def _patterns() -> _Patterns:
    return read_table(Path(__file__).with_suffix(".yaml"), _Patterns)


def joins_production(name: str, value: str) -> bool:
    """Whether a flag or a variable with this value would connect the engine to a shared service."""
    known = _patterns()
    if re.search(known.local, value):
        return False
    # vLLM also takes the keys of a JSON flag one by one, after a dot.
    flag = flag_name(name).partition(".")[0]
    is_named = re.fullmatch(known.flags, flag, re.VERBOSE) if flag else re.fullmatch(known.variables, name, re.VERBOSE)
    return bool(is_named or re.search(known.values, value))


def leave_production(flags: CommandLine) -> list[str]:
    """Takes out all that would join it, and gives the names."""
    joining = [name for name, value in flags.env.items() if joins_production(name, value)]
    joining += [name for name, value in values_by_name(flags.words).items() if joins_production(name, value)]
    return flags.remove(joining, _patterns().with_lists)


def joining_settings(config: Mapping[str, str]) -> list[str]:
    return [name for name, value in config.items() if joins_production(name, value)]
