"""From a cell's keys to an engine and a model that are ready to start."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from hotfire.common.errors import RunnerError
from hotfire.common.files import beside, fingerprint
from hotfire.common.progress import Say
from hotfire.deployment.container import Build
from hotfire.host.board import Board, SharedFact
from hotfire.matrix.cell import Cell
from hotfire.matrix.command import CommandTemplate
from hotfire.packages.source import Source
from hotfire.sources.mounted_files import stamp_inputs
from hotfire.sources.weights import Weights, prepare_weights, stamp

# These only start the engine, so they may come from the host.
_WRAPPERS = ("sh", "bash", "env", "nice", "numactl", "taskset", "stdbuf", "timeout")
_CODE = (".py", ".sh", ".js")


class Prepared(NamedTuple):
    """All that a launch needs but its GPUs."""

    command: CommandTemplate
    source: Source
    weights: Weights
    # Changes when a file that it mounts or names does.
    inputs_id: str = ""


class _Image(SharedFact[Source], frozen=True):
    name: str
    keeps_tag: bool


class _BuiltImage(SharedFact[Source], frozen=True):
    base: str
    build: Build


class _CondaEnvironment(SharedFact[Source], frozen=True):
    specs: tuple[str, ...]


class _PipEnvironment(SharedFact[Source], frozen=True):
    # None for a virtual environment.
    image: str | None
    requirements: tuple[str, ...]
    arguments: tuple[str, ...]
    before: str | None
    python: str | None
    folder: str
    build: Build | None


def prepare(cell: Cell, board: Board, say: Say) -> Prepared:
    source = _source(cell, board, say)
    if cell.settings.pip_force:
        from hotfire.sources.forced import with_forced

        source = with_forced(source, cell, say)
    command = CommandTemplate(cell, source.entrypoint)
    if source.image_id:
        from hotfire.sources.hub_ownership import give_back_hub_cache

        # A run that was killed could not.
        give_back_hub_cache(source.image_id)
    else:
        source = replace(source, id=fingerprint(source.id, _stamp_of_command(cell, command, source)))
    return Prepared(command, source, prepare_weights(cell, command, board, say), stamp_inputs(cell))


def _source(cell: Cell, board: Board, say: Say) -> Source:
    """Pulls or installs the engine. A kind of source is imported only when it is used, since it is slow to load."""
    settings = cell.settings
    pip = _PipEnvironment(
        settings.image, settings.pip, settings.pip_args, settings.pip_before, settings.python, cell.folder, cell.build
    )
    if name := settings.image:
        from hotfire.sources.image import pull_image
        from hotfire.sources.overlay import overlay, packages_in

        keeps_tag = cell.deployed is not None
        pulled = base = board.once(_Image(name, keeps_tag), lambda: pull_image(name, say, keeps_tag=keeps_tag))
        if build := cell.build:
            from hotfire.sources.build import build_image

            base = board.once(_BuiltImage(name, build), lambda: build_image(build, name, pulled, say))
        source = board.once(pip, lambda: overlay(base, cell, say)) if settings.pip else base
        if source.image_id and (settings.pip or cell.profile.packages):
            source = replace(source, packages=packages_in(source.image_id, settings.python or "python3"))
        return source
    if settings.conda:
        from hotfire.packages.conda import conda_environment

        return board.once(_CondaEnvironment(settings.conda), lambda: conda_environment(settings.conda, say))
    if settings.pip:
        from hotfire.sources.venv import pip_environment

        return board.once(pip, lambda: pip_environment(cell, say))
    return Source()


def search_path(cell: Cell, source: Source) -> str:
    path = cell.settings.env.get("PATH") or os.environ.get("PATH", os.defpath)
    return f"{source.prefix}/bin{os.pathsep}{path}" if source.prefix else path


def find_program(cell: Cell, source: Source, name: str) -> str:
    """The path of the program to start.

    A program of the same name on the host must not stand in for the version under test.
    """
    own_only = source.prefix and "/" not in name and name not in _WRAPPERS
    path = f"{source.prefix}/bin" if own_only else search_path(cell, source)
    found = shutil.which(str(beside(cell.folder, name)) if "/" in name else name, path=path)
    if found is None:
        where = "among the installed packages" if own_only else "on this host, or is not executable"
        raise RunnerError(f"{name!r} is not {where}; correct the command, or name a source: image, conda or pip")
    return found


def _stamp_of_command(cell: Cell, command: CommandTemplate, source: Source) -> list[str]:
    """Stamps of the programs and scripts that the command names.

    A rebuilt program or an edited script is another engine.
    """
    words = command.planned.words
    if not words:
        raise RunnerError("the command is empty; name the program to run")
    files = [find_program(cell, source, words[0])]
    for word in words[1:]:
        wrapped = shutil.which(word, path=search_path(cell, source)) if Path(words[0]).name in _WRAPPERS else None
        path = wrapped or str(beside(cell.folder, word.rpartition("=")[2]))
        if os.access(path, os.X_OK) or path.endswith(_CODE):
            files.append(path)
    return [stamp(path) for path in map(Path, files) if os.access(path, os.F_OK) and path.is_file()]
