"""The variables of a script that is being followed."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from hotfire.common.redaction.origins import is_harmless
from hotfire.deployment.container import Outside
from hotfire.deployment.gaps import unknown

# Forty variables that each hold the last one twice would fill any memory.
MOST_FILLED_CHARACTERS = 2 << 20
TOO_LARGE = "its variables come to over 2 MiB when they are filled in; write their values out"


def of_the_shell() -> dict[str, Outside]:
    return {name: Outside(value) for name, value in os.environ.items()}


@dataclass
class Reads:
    """What has been read, in any branch."""

    from_outside: dict[str, Outside] = field(default_factory=dict)
    not_set: set[str] = field(default_factory=set)
    characters: int = 0


@dataclass
class Variables:
    # The script's own. A plain variable is an array of one, and an unset one an array of none.
    arrays: dict[str, list[str]] = field(default_factory=dict)
    outside: Mapping[str, Outside] = field(default_factory=dict)
    exported: set[str] = field(default_factory=set)
    # From $0.
    arguments: list[str] = field(default_factory=lambda: ["sh"])
    reads: Reads = field(default_factory=Reads)

    @classmethod
    def exporting(cls, values: Mapping[str, str]) -> "Variables":
        return cls({name: [value] for name, value in values.items()}, exported=set(values))

    def items_of(self, name: str) -> list[str]:
        if name in ("@", "*"):
            items = self.arguments[1:]
        elif name == "#":
            items = [str(len(self.arguments) - 1)]
        elif name.isdecimal():
            items = self.arguments[int(name) :][:1]
        elif name in self.arrays:
            items = self.arrays[name]
        elif name in self.outside:
            self.reads.from_outside[name] = self.outside[name]
            items = [self.outside[name].value]
        elif name in ("?", "!", "$", "-", "RANDOM", "SECONDS"):
            items = [unknown(name)]
        else:
            self.reads.not_set.add(name)
            items = []
        self.spend(sum(map(len, items)) + len(items))
        return items

    def note_derived(self, whole: str, parts: Sequence[str]) -> None:
        """What is made of a value that may not be shown may not be shown either."""
        known = self.reads.from_outside
        for name, each in list(known.items()):
            if each.value and each.value in whole and not is_harmless(name, each.value):
                known |= {f"{name} ({len(known) + at})": each._replace(value=part) for at, part in enumerate(parts)}
                return

    def spend(self, characters: int) -> None:
        self.reads.characters += characters
        if self.reads.characters > MOST_FILLED_CHARACTERS:
            raise ValueError(TOO_LARGE)

    def get(self, name: str) -> str | None:
        return next(iter(self.items_of(name)), None)

    def set(self, name: str, value: str) -> None:
        self.arrays[name] = [value]

    @property
    def folder(self) -> str:
        return self.arrays.get("PWD", ["/"])[0]

    def environment(self) -> dict[str, str]:
        """What the script itself has exported."""
        return {name: items[0] for name, items in self.arrays.items() if items and name in self.exported}

    def copy(self) -> "Variables":
        self.spend(len(self.arrays) // 10)
        return replace(self, arrays=dict(self.arrays), exported=set(self.exported), arguments=list(self.arguments))

    def become(self, first: "Variables", second: "Variables") -> None:
        """Takes on what holds after either of two branches."""
        self.arrays = {
            name: items if first.arrays.get(name) == second.arrays.get(name) else self._undecided(name)
            for name, items in (first.arrays | second.arrays).items()
        }
        self.exported = first.exported | second.exported
        self.arguments = first.arguments

    def _undecided(self, name: str) -> list[str]:
        """The user settles it by exporting it."""
        if name not in self.outside or name == "PWD":
            return [unknown(name)]
        self.reads.from_outside[name] = self.outside[name]
        return [self.outside[name].value]
