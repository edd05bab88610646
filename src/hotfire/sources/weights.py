"""Makes a cell's model available."""

import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from hotfire.common.errors import RunnerError
from hotfire.common.files import fingerprint
from hotfire.common.progress import Activity, Say
from hotfire.deployment.server import runs_offline
from hotfire.engines.profile import Download
from hotfire.host.board import Board, SharedFact
from hotfire.matrix.cell import Cell
from hotfire.matrix.command import CommandTemplate, GivenFlags
from hotfire.matrix.model import ModelKind
from hotfire.sources.hub_cache import link_shared_cache


class ModelUnavailable(RunnerError):
    pass


class Weights(Struct, frozen=True, kw_only=True):
    id: str = ""
    # None where the engine is given the model's name.
    path: str | None = None
    revision: str | None = None
    notes: tuple[str, ...] = ()


class _HubWeights(SharedFact[Weights], frozen=True):
    model: str
    revision: str | None
    gguf: bool
    needs: Download
    is_offline: bool


class _LinkedCache(SharedFact[bool], frozen=True):
    with_its_refs: bool


def prepare_weights(cell: Cell, command: CommandTemplate, board: Board, say: Say) -> Weights:
    kind, path = command.model
    if cell.backend.is_on_this_host:
        _link_cache(cell, board)
    if kind is ModelKind.BUILTIN and path:
        if not path.exists():
            from hotfire.sources.builtin_models import write_model  # Brings in numpy.

            write_model(cell.model, path)
        return Weights(id=cell.model, path=str(path))
    if path:
        if not path.exists():
            raise ModelUnavailable(f"the model {path} does not exist on this host; check its path")
        return Weights(id=stamp(path), path=str(path))
    if kind is ModelKind.HUB and cell.fetches_weights:
        return _from_hub(cell, command.given, board, say)
    return Weights(id=cell.model)


def _is_offline(cell: Cell) -> bool:
    """Whether the engine gets only the weights that this host has. A container of a deployment has its own."""
    return runs_offline(cell.settings.args, cell.settings.env) and not (cell.deployed and cell.settings.image)


def _link_cache(cell: Cell, board: Board) -> None:
    """Any engine may ask the hub for something, if only for a tokenizer."""
    with_its_refs = _is_offline(cell) or runs_offline((), os.environ)

    def link() -> bool:
        link_shared_cache(with_its_refs=with_its_refs)
        return True

    board.once(_LinkedCache(with_its_refs), link)


def stamp(path: Path) -> str:
    """A fingerprint that changes when a file, or a file directly in a folder, does.

    Weights are too large to read for that.
    """
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return fingerprint(
        [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files if os.access(file, os.F_OK)]
    )


def _from_hub(cell: Cell, given: GivenFlags, board: Board, say: Say) -> Weights:
    from hotfire.sources import hub  # Slow to import.

    gguf, needs = cell.profile.weights == "gguf", cell.profile.download
    revision = given.get(cell.profile.revision_flag or "--revision")
    if (load_format := given.get("--load-format")) not in (None, "auto"):
        needs = replace(needs, consolidated=load_format == "mistral")

    def download() -> Weights:
        if _is_offline(cell):
            path, commit = hub.cached(cell.model, revision, gguf=gguf)
            return Weights(id=commit, path=str(path) if gguf else None, revision=commit)
        say(Activity.DOWNLOAD, cell.model)
        path, commit, notes = hub.download(cell.model, revision, gguf=gguf, needs=needs)
        return Weights(id=commit, path=str(path) if gguf else None, revision=commit, notes=notes)

    try:
        return board.once(_HubWeights(cell.model, revision, gguf, needs, _is_offline(cell)), download)
    except RunnerError as error:
        raise ModelUnavailable(str(error)) from None
