"""`pip_force`: packages laid over an install, whatever its own requirements say. The install itself stays as it is."""

import shutil
from importlib import metadata
from pathlib import Path

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from hotfire.common.files import cache_dir, fingerprint
from hotfire.common.progress import Activity, Say
from hotfire.matrix.cell import Cell
from hotfire.packages.cache import cache_lock, finished
from hotfire.packages.source import Source
from hotfire.sources.pip import install_arguments, run_pip
from hotfire.sources.venv import python_of


def with_forced(base: Source, cell: Cell, say: Say) -> Source:
    settings = cell.settings
    if base.image_id:
        from hotfire.sources.overlay import overlay

        forced = replace(settings, pip=settings.pip_force, pip_args=("--no-deps", *settings.pip_args))
        return overlay(base, replace(cell, settings=forced), say)
    say(Activity.INSTALL, ", ".join(settings.pip_force))
    identity = fingerprint(base.id, settings.pip_force)
    folder = cache_dir() / "environments" / f"forced-{identity}"
    with cache_lock(folder.name):
        if not finished(folder).exists():
            shutil.rmtree(folder, ignore_errors=True)
            python = python_of(Path(str(base.prefix)), Path(cell.folder))
            run_pip(
                python, "install", "--no-deps", "--target", str(folder), *install_arguments(cell), *settings.pip_force
            )
            finished(folder).touch()
    packages = {str(canonicalize_name(each.name)): each.version for each in metadata.distributions(path=[str(folder)])}
    return replace(base, id=identity, python_path=str(folder), packages=base.packages | packages)
