"""The files that a cell's keys name and that change how it starts: `docker.env_file`, and the engine's `--config`."""

from pathlib import Path

from msgspec.structs import replace

from hotfire.common.command_line import CommandLine
from hotfire.common.files import beside
from hotfire.deployment.config_file import on_the_host, read_config
from hotfire.deployment.container import Mount, Outside
from hotfire.deployment.shared_services import joins_production
from hotfire.deployment.tree import Tree
from hotfire.matrix.cell import Cell
from hotfire.matrix.document import UNNAMED
from hotfire.matrix.model import ModelKind
from hotfire.matrix.secrets import with_secrets

_CONFIG_IN_CONTAINER = "/hotfire/config"


def with_env_files(cell: Cell, tree: Tree) -> Cell:
    """The files' variables go under the cell's own `env`."""
    env: dict[str, str] = {}
    for name in cell.settings.docker.env_file:
        env |= tree.variables(beside(cell.folder, name))
    if not env:
        return cell
    # Such a file is most often production's own.
    env = {name: value for name, value in env.items() if not joins_production(name, value)}
    outside = {name: Outside(value) for name, value in env.items()}
    return with_secrets(replace(cell, settings=replace(cell.settings, env=env | cell.settings.env)), outside)


def with_config(cell: Cell, tree: Tree, *, matrix_sets_gpus: bool) -> Cell:
    """The cell with its settings file in reach of the engine, and with what that sets. The address stays hotfire's."""
    settings, profile = cell.settings, cell.profile
    args = CommandLine(settings.args)
    if not (profile.config_flags and (name := args.get(profile.config_flags))):
        return cell
    mounted = on_the_host(name, mounts_of(cell)) if settings.image else None
    path = mounted or beside(cell.folder, name)
    if not mounted and tree.has(path):
        inner = f"{_CONFIG_IN_CONTAINER}/{path.name}"
        args.replace(profile.config_flags, inner if settings.image else str(tree.current(path)))
        volumes = (*settings.docker.volumes, *([f"{path}:{inner}:ro"] if settings.image else []))
        settings = replace(settings, args=tuple(args.words), docker=replace(settings.docker, volumes=volumes))
    if not tree.has(path) and not (cell.pod_template and cell.pod_template.mounts(name)):
        cell = replace(cell, doubts=(f"{name}, which args name, is not on this host, so what it sets is not known",))
    config = {flag: value for flag, value in read_config(path, tree).items() if flag not in ("--host", "--port")}
    sizes = (
        config.get(each.replace("_", "-"), "")
        for names, value in profile.flags.items()
        if value == ("{gpus}",)
        for each in names.split()
    )
    gpus = cell.gpus if matrix_sets_gpus else next((int(size) for size in sizes if size.isdecimal()), cell.gpus)
    # The profile names the model on the command line, which wins over the file.
    named = config.pop("--model", None) or config.pop("--model-path", None)
    model = named if named and cell.model == UNNAMED else cell.model
    return replace(cell, settings=settings, config=config | cell.config, gpus=gpus, model=model)


def with_mounts_of(cell: Cell, tree: Tree) -> Cell:
    """The cell with its weights and mounted files as they are in this tree."""
    kind, weights = cell.located_model
    if kind is ModelKind.LOCAL and weights:
        old, *untracked = tree.mounts(Mount(str(weights), "/"))
        if old.source != str(weights) and not untracked:
            cell = replace(cell, model=old.source, row_model=cell.model)
    docker, volumes = cell.settings.docker, list[str]()
    for volume, mount in zip(docker.volumes, mounts_of(cell), strict=True):
        then = tree.mounts(mount)
        volumes += [volume] if then == [mount] else map(str, then)
    return replace(cell, settings=replace(cell.settings, docker=replace(docker, volumes=tuple(volumes))))


def mounts_of(cell: Cell) -> list[Mount]:
    mounts = map(Mount.parse, cell.settings.docker.volumes)
    return [
        each._replace(source=str(beside(cell.folder, each.source))) if _is_path(each.source) else each
        for each in mounts
    ]


def _is_path(source: str) -> bool:
    return Path(source).name != source or source.startswith((".", "~"))
