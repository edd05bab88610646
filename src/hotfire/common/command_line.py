"""The one reader of command lines: which words are flags, and what each is given. `_` and `-` in a name are alike."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

# Not a negative number, which is a value.
_FLAG = re.compile(r"-[A-Za-z]|--\w")


def is_flag(word: str) -> bool:
    return bool(_FLAG.match(word))


def flag_name(word: str) -> str:
    """The name of the flag that this word is, or nothing."""
    return word.partition("=")[0].replace("_", "-") if is_flag(word) else ""


class Flag(NamedTuple):
    spelling: str
    # What follows its `=`, or else the next word. That may be another flag, since a key can begin with a dash.
    value: str
    # What follows its `=`, and the words up to the next flag.
    values: tuple[str, ...]
    place: int
    has_equals: bool

    @property
    def name(self) -> str:
        return flag_name(self.spelling)


def flags_in(words: Sequence[str]) -> list[Flag]:
    places = [place for place, word in enumerate(words) if is_flag(word)]
    flags = []
    for place, end in zip(places, [*places[1:], len(words)], strict=False):
        spelling, equals, joined = words[place].partition("=")
        following = tuple(words[place + 1 : end])
        if equals:
            flags.append(Flag(spelling, joined, (joined, *following), place, has_equals=True))
        else:
            next_word = "".join(words[place + 1 : place + 2])
            flags.append(Flag(spelling, next_word, following, place, has_equals=False))
    return flags


def values_by_name(words: Sequence[str]) -> dict[str, str]:
    """Of a flag that is given twice, the later value."""
    return {flag.name: flag.value for flag in flags_in(words)}


class CommandLine:
    """Words and variables that can be edited. Each method takes all the names of one setting, flags and variables."""

    def __init__(self, words: Iterable[str], env: Mapping[str, str] = {}) -> None:
        self.words = list(words)
        self.env = dict(env)

    def _last_first(self, names: Sequence[str]) -> list[Flag]:
        wanted = set(map(flag_name, names))
        return [flag for flag in reversed(flags_in(self.words)) if flag.name in wanted]

    def get(self, names: Sequence[str]) -> str | None:
        """A flag wins over a variable."""
        if flags := self._last_first(names):
            return flags[0].value
        return next((self.env[name] for name in names if self.env.get(name)), None)

    def replace(self, names: Sequence[str], value: str) -> None:
        for flag in self._last_first(names):
            end = flag.place + (1 if flag.has_equals else 2)
            self.words[flag.place : end] = [flag.spelling, value]
        self.env.update({name: value for name in names if name in self.env})

    def remove(self, names: Sequence[str], with_lists: Sequence[str] = ()) -> list[str]:
        """Takes these out, and gives those that were there. A flag in `with_lists` takes several values along."""
        removed = [name for name in names if self.env.pop(name, None) is not None]
        for flag in self._last_first(names):
            values = flag.values if flag.name in with_lists else flag.values[:1]
            length = 1 if flag.has_equals else 1 + len(values)
            del self.words[flag.place : flag.place + length]
            removed.append(flag.spelling)
        return removed
