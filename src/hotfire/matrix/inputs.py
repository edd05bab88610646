"""The files on this host that decide how a cell's engine runs."""

import os
from pathlib import Path

from msgspec.structs import replace

from hotfire.common.command_line import CommandLine
from hotfire.common.files import beside
from hotfire.deployment.config_file import on_the_host
from hotfire.deployment.tree import Tree
from hotfire.matrix.cell import Cell
from hotfire.matrix.named_files import mounts_of

# Not every file: one that an engine writes, such as its log, changes on each run.
CODE_AND_SETTINGS = (
    *(".py", ".sh", ".js", ".yaml", ".yml", ".toml", ".ini", ".conf", ".cfg", ".env", ".json", ".txt"),
    *(".jinja", ".jinja2", ".j2", ".tmpl", ".tpl", ".template", ".gbnf", ".gguf", ".safetensors", ".bin", ".model"),
)


def value_files(cell: Cell) -> list[Path]:
    """Its env files and its engine's settings file."""
    settings = cell.settings
    files = [beside(cell.folder, name) for name in settings.docker.env_file]
    if config := CommandLine(settings.args).get(cell.profile.config_flags):
        files.append(on_this_host(cell, config) or beside(cell.folder, config))
    return files


def mounted(cell: Cell) -> list[Path]:
    return [Path(mount.source) for mount in mounts_of(cell) if "/" in mount.source]


def named_files(cell: Cell) -> list[Path]:
    """The programs, templates and settings that its command and its variables name. No log is among them."""
    settings = cell.settings
    words = [*(settings.docker.entrypoint or ()), *(settings.command or ()), *settings.args]
    named = [*zip(["", *words], words, strict=False), *settings.env.items()]
    files = []
    for name, word in named:
        flag, _, value = word.rpartition("=")
        path = on_this_host(cell, value) if "/" in value or "." in value else None
        if path and os.path.isfile(path) and not _names_an_output(flag or name):  # noqa: PTH113 (Path's raises)
            is_template = "template" in (flag or name).lower()
            files += [path] if is_template or path.suffix in CODE_AND_SETTINGS or os.access(path, os.X_OK) else []
    return files


def is_code(path: Path) -> bool:
    return path.suffix in (".py", ".sh", ".js") or os.access(path, os.X_OK)


def with_named_files_of(cell: Cell, tree: Tree) -> Cell:
    """A process, given its templates and settings as they are in this tree. Code may need the files beside it."""
    files = () if cell.settings.image else (path for path in named_files(cell) if not is_code(path))
    copies = {path: copy for path in files if (copy := tree.current(path)) != path}
    if not copies:
        return cell

    def naming_the_copy(word: str) -> str:
        flag, equals, value = word.rpartition("=")
        return f"{flag}{equals}{copies.get(beside(cell.folder, value), value)}"

    settings = replace(
        cell.settings,
        command=cell.settings.command and tuple(map(naming_the_copy, cell.settings.command)),
        args=tuple(map(naming_the_copy, cell.settings.args)),
        env={name: naming_the_copy(value) for name, value in cell.settings.env.items()},
    )
    return replace(cell, settings=settings)


def _names_an_output(flag: str) -> bool:
    words = flag.lower().replace("_", "-").split("-")
    return "config" not in words and not {"log", "logfile", "journal", "output", "out"}.isdisjoint(words)


def on_this_host(cell: Cell, name: str) -> Path | None:
    """Where the file is that the engine knows by this name."""
    if not cell.settings.image:
        return beside(cell.folder, name)
    return on_the_host(str(Path(cell.settings.docker.workdir or "/", name)), mounts_of(cell))


def all_inputs(cell: Cell) -> list[Path]:
    """Every file or folder whose change is a change of the test. Some may not be there."""
    settings, weights = cell.settings, cell.located_model.path
    own = [*settings.probes.files, *filter(None, [settings.workload.prompts])]
    own += [settings.engine] if settings.engine.endswith((".yaml", ".yml")) else []
    return [
        Path(cell.file).absolute(),
        *map(Path, cell.deployed.files if cell.deployed else ()),
        *value_files(cell),
        *mounted(cell),
        *named_files(cell),
        *filter(None, [weights]),
        *(beside(cell.folder, name) for name in own),
    ]
