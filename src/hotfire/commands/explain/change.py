"""One thing to try on the bad version, and a cell with several of them made."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from hotfire.common.command_line import CommandLine
from hotfire.matrix.cell import Cell
from hotfire.records.searches import Workaround


@dataclass(frozen=True)
class Change:
    # The flag, variable or package that it sets. Two changes of one subject rule each other out.
    subject: str
    args: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    pip: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    # Other spellings of its flag, which give way to it.
    replaces: tuple[str, ...] = field(default=(), compare=False)
    # What about the bad version makes it worth a try, as the end of a sentence.
    why: str = field(default="", compare=False)

    def reaches(self, cell: Cell) -> bool:
        """Whether it can be made. A script gives up no flag and may take none, and a pod takes no package."""
        is_a_script = cell.deployed and cell.deployed.runs_as_it_is
        if self.pip and not cell.backend.is_on_this_host:
            return False
        return not (self.remove and is_a_script) and (cell.takes_flags or not self.args)


def as_workaround(changes: Sequence[Change]) -> Workaround:
    return Workaround(
        args=tuple(word for change in changes for word in change.args),
        env={name: value for change in changes for name, value in change.env},
        pip=tuple(pin for change in changes for pin in change.pip),
        remove=tuple(name for change in changes for name in change.remove),
    )


def changed(cell: Cell, changes: Sequence[Change]) -> Cell:
    settings, made = cell.settings, as_workaround(changes)
    args, command = CommandLine(settings.args, settings.env), CommandLine(settings.command or ())
    args.remove([*made.remove, *(name for change in changes for name in change.replaces)])
    command.remove(made.remove)
    settings = replace(
        settings,
        command=settings.command and tuple(command.words),
        args=(*args.words, *made.args),
        env=args.env | made.env,
        pip_force=(*settings.pip_force, *made.pip),
    )
    flags = {names: value for names, value in cell.profile.flags.items() if set(made.remove).isdisjoint(names.split())}
    return replace(cell, settings=settings, profile=replace(cell.profile, flags=flags))
