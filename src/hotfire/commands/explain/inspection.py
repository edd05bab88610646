"""Asks a version for its --help, where it would run: some engines need a GPU even for that."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from hotfire.commands.explain.help_text import Help
from hotfire.common.errors import RunnerError
from hotfire.common.units import MIB
from hotfire.decision.verdicts import Policy
from hotfire.host.runner_profile import Runner
from hotfire.launch.context import RunContext
from hotfire.launch.readiness import Health
from hotfire.launch.start import prepare_engine, running_engine
from hotfire.matrix.cell import Cell
from hotfire.records.folder import ResultsFolder, Trial
from hotfire.run.lifecycle import new_run

_PATIENCE_S = 180
_FEWEST_OPTIONS = 2


class Inspected(NamedTuple):
    help: Help
    # All of them. A record keeps only a few of an image's.
    packages: dict[str, str]


def inspect(cell: Cell, folder: Path, runner: Runner) -> Inspected:
    """Its help is empty if it gives none."""
    found = Inspected(Help(), {})
    # Without the matrix's flags first, since it may reject one before it comes to --help.
    attempts = dict.fromkeys((*args, flag) for args in ((), cell.settings.args) for flag in cell.profile.help_flags)
    if not cell.takes_flags:
        return found
    with new_run([cell], ResultsFolder(folder), runner, Policy()) as run, suppress(RunnerError):
        for args in attempts:
            found, serves = _ask(cell, args, run.context)
            if serves or len(found.help.options) >= _FEWEST_OPTIONS:
                break
    return found


def _ask(cell: Cell, args: tuple[str, ...], context: RunContext) -> tuple[Inspected, bool]:
    """Also says whether it took no notice, and began to serve."""
    timeouts = replace(cell.settings.timeouts, startup=min(_PATIENCE_S, cell.settings.timeouts.startup))
    env = cell.settings.env | {"COLUMNS": "200", "NO_COLOR": "1"}
    cell = replace(
        cell, settings=replace(cell.settings, args=args, env=env, timeouts=timeouts, simulate_card_size=None)
    )
    trial = Trial(cell, 1)
    prepared = prepare_engine(trial, context)
    with running_engine(trial, prepared, context) as engine:
        Health(cell, engine).wait()
        serves = not engine.handle.exited.is_set()
    text = "" if serves else engine.log.head(MIB).decode(errors="replace")
    return Inspected(Help(text), prepared.source.packages), serves
