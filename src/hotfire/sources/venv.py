"""pip packages in a cached virtual environment, for hosts with no Docker and versions with no image."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from hotfire.common.command_line import flags_in
from hotfire.common.errors import RunnerError
from hotfire.common.files import cache_dir, fingerprint
from hotfire.common.progress import Activity, Say
from hotfire.common.text import excerpt
from hotfire.host.inherited import inherited_environment
from hotfire.host.task import run_task
from hotfire.matrix.cell import Cell
from hotfire.packages.cache import cache_lock, finished
from hotfire.packages.conda import conda_environment
from hotfire.packages.source import Source
from hotfire.sources.pip import PipInstall, Python, installed_packages, run_pip


def pip_environment(cell: Cell, say: Say) -> Source:
    say(Activity.INSTALL, ", ".join(cell.settings.pip))
    folder = Path(cell.folder)
    interpreter = _interpreter(cell.settings.python, folder, say)
    install = PipInstall.of(cell)

    identity, notes = install.identity(
        interpreter, lambda arguments: run_pip(_bare_python(interpreter, install, folder), *arguments)
    )
    prefix = cache_dir() / "environments" / f"pip-{identity}"
    with cache_lock(prefix.name):
        if not finished(prefix).exists():
            python = _create(prefix, interpreter, folder)
            install.upgrade_pip(python)
            install.install(python, [str(path) for path in install.archives])
            finished(prefix).touch()
    packages = installed_packages(python_of(prefix, cache_dir()))
    return Source(id=identity, prefix=str(prefix), packages=packages, notes=notes)


def index_versions(cell: Cell, name: str) -> list[str]:
    """Every release that the index has, as pip sees it with the matrix's `pip_args`."""
    folder, install = Path(cell.folder), PipInstall((), (name,), cell.settings.pip_args, None)
    python = _bare_python(_interpreter(cell.settings.python, folder, lambda *_: None), install, folder)
    listing = run_pip(python, "index", "versions", "--pre", *_index_options(install.arguments), name)
    return listing.partition("Available versions: ")[2].partition("\n")[0].split(", ")


def _index_options(arguments: Sequence[str]) -> list[str]:
    """The options that say where the index is. `pip index` refuses the options that only `pip install` has."""
    with_values = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--trusted-host")
    options = [word for flag in flags_in(arguments) if flag.name in with_values for word in (flag.name, flag.value)]
    return options + ["--no-index"] * ("--no-index" in arguments)


def _bare_python(interpreter: str, install: PipInstall, folder: Path) -> Python:
    """An environment with only pip in it, for asking the index."""
    bare = cache_dir() / "environments" / f"pip-bare-{fingerprint(interpreter)}"
    with cache_lock(bare.name):
        python = python_of(bare, folder) if finished(bare).exists() else _create(bare, interpreter, folder)
        install.upgrade_pip(python)
        finished(bare).touch()
    return python


def _interpreter(wanted: str | None, folder: Path, say: Say) -> str:
    """The path of the Python that the matrix asks for. A version that the host lacks comes from conda-forge."""
    if wanted is None:
        return os.path.realpath(sys.executable)
    version = re.fullmatch(r"(?:python)?(\d\.\d+)(\.\d+)?", wanted)
    name = f"python{version[1]}" if version else wanted
    if found := shutil.which(str(folder / name) if "/" in name else name):
        code, output = _run(found, ["-c", "import ensurepip, platform; print(platform.python_version())"], folder)
        if not code and (not version or not version[2] or output.strip() == version[1] + version[2]):
            return found
    if version is None:
        raise RunnerError(f"python: {wanted!r} is no working Python; give a version like 3.10, or a path")
    return f"{conda_environment([f'python ={version[1]}{version[2] or str()}'], say).prefix}/bin/python"


def _create(prefix: Path, interpreter: str, folder: Path) -> Python:
    code, output = _run(interpreter, ["-m", "venv", "--clear", str(prefix)], folder)
    if code:
        raise RunnerError(f"no virtual environment could be made ({excerpt(output)}); install python3-venv")
    return python_of(prefix, folder)


def python_of(prefix: Path, folder: Path) -> Python:
    return lambda arguments: _run(str(prefix / "bin" / "python"), arguments, folder)


def _run(program: str, arguments: Sequence[str], folder: Path) -> tuple[int, str]:
    # With PYTHONPATH, pip would take hotfire's packages for installed ones.
    env = {name: value for name, value in inherited_environment().items() if name != "PYTHONPATH"}
    with tempfile.TemporaryFile() as output:
        code = run_task([program, *arguments], folder, env, output)
        output.seek(0)
        return code, output.read().decode(errors="replace")
