"""What installing with pip means, whether into a virtual environment or on top of an image."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from hotfire.common.command_line import flags_in
from hotfire.common.errors import RunnerError
from hotfire.common.files import cache_dir, fingerprint, write_atomically
from hotfire.common.text import excerpt
from hotfire.matrix.cell import Cell
from hotfire.sources.local_files import READS_REQUIREMENTS, stamp_local_files
from hotfire.sources.wheels import fetch_archive, is_archive

# Runs the target's Python with these arguments, and returns its exit code and output.
Python = Callable[[Sequence[str]], tuple[int, str]]

LIST_PACKAGES = (
    "import json, importlib.metadata as m; "
    "print('packages', json.dumps({d.metadata['Name']: "
    "d.version for d in reversed(list(m.distributions())) if d.metadata['Name']}))"
)
OFFLINE_NOTE = "the package index could not be reached, so the last install was used"
_PIP = ("-m", "pip", "--disable-pip-version-check", "--no-input")
# An environment that uv made, as in TGI's image, has no pip, and Debian's Python no ensurepip.
ADD_PIP = (
    "import importlib.util as u, subprocess as s, sys; u.find_spec('pip') "
    "or s.call([sys.executable, '-m', 'ensurepip']) and s.call(['uv', 'pip', 'install', '-p', sys.executable, 'pip'])"
)
_WHAT_IT_WOULD_INSTALL = ("install", "--quiet", "--dry-run", "--no-deps", "--ignore-installed", "--report", "-")
# An index that does not answer looks to pip like one with no versions.
_UNREACHABLE = re.compile(
    r"from versions: none|Could not resolve host|Failed to connect|Max retries exceeded|Read timed out"
)
_TELLING = re.compile(r"(?i)\s*error|\s+(The user requested|\S+ \S+ depends on) |\s*Failed to build")
_NOT_TELLING = re.compile(r"Ignored the following|ResolutionImpossible")
_VERSIONS = re.compile(r" \(from versions: (?!none).*\)")


class IndexUnreachable(RunnerError):
    """The package index did not answer.

    Only then may an earlier install stand in. After any other error it would pass for one that is broken.
    """


def run_pip(python: Python, *arguments: str) -> str:
    code, output = python([*_PIP, *arguments])
    if code:
        raise (IndexUnreachable if _UNREACHABLE.search(output) else RunnerError)(
            f"pip failed ({_why_it_failed(output)}); check pip, pip_args and python in the matrix", log=output
        )
    return output


def _why_it_failed(output: str) -> str:
    """pip's errors, less its long lists of versions, and with the requirements that are in conflict."""
    lines = [line for line in output.splitlines() if _TELLING.match(line)] or output.splitlines()[-3:]
    lines = [_VERSIONS.sub("", line) for line in lines if not _NOT_TELLING.search(line)]
    return excerpt(" ".join(excerpt(line, 300) for line in dict.fromkeys(lines)), 900)


def installed_packages(python: Python) -> dict[str, str]:
    match = re.search(r"^packages (\{.*\})", python(["-c", LIST_PACKAGES])[1], re.M)
    found = json.loads(match[1]) if match else {}
    return {canonicalize_name(name): found[name] for name in sorted(found, key=str.lower)}


def install_arguments(cell: Cell) -> tuple[str, ...]:
    before = cell.settings.pip_before
    return (*cell.settings.pip_args, *(("--uploaded-prior-to", before) if before else ()))


def install_steps(
    arguments: Sequence[str], archives: Sequence[str], requirements: Sequence[str]
) -> Iterator[list[str]]:
    if archives:
        # A nightly often has the release's version number, and pip would call it already installed.
        yield ["install", "--force-reinstall", "--no-deps", *arguments, *archives]
    yield ["install", "--upgrade", *arguments, *archives, *requirements]


@dataclass(frozen=True)
class PipInstall:
    archives: tuple[Path, ...]
    requirements: tuple[str, ...]
    arguments: tuple[str, ...]
    before: str | None
    local_files: str = ""

    @classmethod
    def of(cls, cell: Cell) -> "PipInstall":
        settings, folder = cell.settings, Path(cell.folder)
        archives = tuple(fetch_archive(entry, folder) for entry in settings.pip if is_archive(entry))
        requirements = tuple(entry for entry in settings.pip if not is_archive(entry))
        local_files = stamp_local_files(requirements, settings.pip_args, folder)
        return cls(archives, requirements, install_arguments(cell), settings.pip_before, local_files)

    @property
    def moving(self) -> list[str]:
        return [entry for entry in self.requirements if not re.fullmatch(r"[\w.\[\],-]+\s*===?\s*[\w.+!-]+", entry)]

    @property
    def can_move(self) -> bool:
        return bool(self.moving) or any(flag.name in READS_REQUIREMENTS for flag in flags_in(self.arguments))

    def identity(self, base: object, resolve: Callable[[Sequence[str]], str]) -> tuple[str, tuple[str, ...]]:
        """A key that changes when a moving requirement does, and a note if that could not be asked."""
        archives = [path.parent.name for path in self.archives]
        fixed = fingerprint(base, archives, self.requirements, self.arguments, self.local_files)
        if not self.can_move:
            return fixed, ()
        last = cache_dir() / "pip" / fixed
        try:
            report = resolve([*_WHAT_IT_WOULD_INSTALL, *self.arguments, *self.moving])
        except IndexUnreachable:
            if not last.exists():
                raise
            return last.read_text(), (OFFLINE_NOTE,)
        chosen = json.JSONDecoder().raw_decode(report, report.index("{\n"))[0]["install"]
        downloads = [entry["download_info"] for entry in chosen]
        # Only pip knows of the local projects that a requirements file names.
        projects = stamp_local_files([download["url"] for download in downloads if "dir_info" in download], (), Path())
        identity = fingerprint(fixed, downloads, projects)
        write_atomically(last, identity.encode())
        return identity, ()

    def upgrade_pip(self, python: Python) -> None:
        """Adds pip if the target has none, and upgrades it if this install needs that.

        An old pip can neither report what it would install nor keep to a date.
        """
        python(["-c", ADD_PIP])
        match = re.match(r"pip (\d+)", run_pip(python, "--version"))
        needed = 26 if self.before else 23 if self.can_move else 0
        if match and int(match[1]) < needed:
            run_pip(python, "install", "--quiet", f"pip>={needed}")

    def install(self, python: Python, archives: Sequence[str]) -> None:
        """Installs it all. `archives` are where the target sees them."""
        for step in install_steps(self.arguments, archives, self.requirements):
            run_pip(python, *step)
