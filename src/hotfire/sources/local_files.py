"""The files on this host that an install reads, so that editing one makes it another install."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from hotfire.common.command_line import flags_in
from hotfire.common.files import beside, fingerprint

READS_REQUIREMENTS = ("-r", "--requirement")
_NAMES_A_PATH = (*READS_REQUIREMENTS, "-c", "--constraint", "-f", "--find-links", "-e", "--editable")
# What building or using a checkout leaves in it.
_NO_SOURCE = re.compile(r"^(build|hotfire-\w+)/|(^|/)(\.git|\.venv|__pycache__|[^/]+\.egg-info)/")


def stamp_local_files(requirements: Sequence[str], arguments: Sequence[str], folder: Path) -> str:
    projects = (re.sub(r"^[\w.\[\],-]+ *@ *|\[[\w,-]*\]$", "", entry) for entry in requirements)
    names = [
        *(name for name in projects if "/" in name or name.startswith(".")),
        *(flag.value for flag in flags_in(arguments) if flag.name in _NAMES_A_PATH),
    ]
    paths = (beside(folder, unquote(name[7:]) if name.startswith("file://") else name) for name in names)
    return fingerprint([(str(file), file.stat().st_mtime_ns) for path in paths for file in _files(path)])


def _files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for file in sorted(path.rglob("*")):
        if not _NO_SOURCE.search(str(file.relative_to(path))) and file.is_file():
            yield file
