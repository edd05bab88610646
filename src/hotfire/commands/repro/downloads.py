"""The lines of a start script that fetch what hotfire had fetched for the trial: wheels and GGUF files."""

import re
import shlex
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from hotfire.commands.repro.shell import Quoter
from hotfire.common.files import beside, slug
from hotfire.matrix.cell import Cell
from hotfire.matrix.model import gguf_parts
from hotfire.sources.wheels import is_archive, is_remote, path_of, repaired_name

WHEELS = "wheels"
HUB_FILE = re.compile(r"(?P<snapshot>/.*/snapshots/(?P<commit>[0-9a-f]{40}))/(?P<file>.+\.gguf)")
_CURL = "curl --fail --location --create-dirs"


def archives_of(cell: Cell) -> dict[str, str]:
    """For each wheel of the matrix, its place in the reproduction, under a name that pip accepts."""
    folder = f"{WHEELS}/{slug(cell.version)}"
    return {entry: f"{folder}/{_acceptable_name(cell, entry)}" for entry in cell.settings.pip if is_archive(entry)}


def local_archive(cell: Cell, entry: str) -> Path | None:
    path = beside(cell.folder, path_of(entry))
    return path if not is_remote(entry) and path.is_file() else None


def _acceptable_name(cell: Cell, entry: str) -> str:
    name = Path(path_of(entry)).name
    if name.endswith(".whl") and (wheel := local_archive(cell, entry)):
        with suppress(zipfile.BadZipFile):
            return repaired_name(name, wheel)
    # Without the wheel to look into, only the usual faults of a name can be mended.
    public, plus, rest = re.sub(r" ?\(\d+\)(?=\.whl$)", "", name).partition("+")
    return public + plus + rest.replace("+", ".")


def fetch_archives(cell: Cell, quoter: Quoter) -> Iterator[str]:
    for entry, place in archives_of(cell).items():
        if is_remote(entry):
            yield f"{_CURL} --output {shlex.quote(place)} {quoter.word(entry)}"


def fetch_hub_file(cell: Cell, found: re.Match[str]) -> Iterator[str]:
    yield 'MODEL=${MODEL:-"$PWD/model"}'
    for part in gguf_parts(found["file"]):
        path = shlex.quote(quote(f"/{cell.model.partition(':')[0]}/resolve/{found['commit']}/{part}"))
        file = f'"$MODEL"/{shlex.quote(part)}'
        yield (
            f'[ -f {file} ] || {_CURL} ${{HF_TOKEN:+--oauth2-bearer "$HF_TOKEN"}} --output {file} '
            f'"${{HF_ENDPOINT:-https://huggingface.co}}"{path}'
        )
