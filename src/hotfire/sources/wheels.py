"""Wheels and source archives that a matrix names by path or URL, fetched and given a name that pip accepts."""

import hashlib
import re
import shutil
import zipfile
from email.parser import BytesParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

import requests
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from hotfire.common.errors import RunnerError
from hotfire.common.files import beside, cache_dir, partial_file
from hotfire.common.text import excerpt

_ARCHIVES = (".whl", ".tar.gz", ".zip")


def is_archive(requirement: str) -> bool:
    is_url = requirement.startswith(("http://", "https://", "file://"))
    return (urlsplit(requirement).path if is_url else requirement).endswith(_ARCHIVES) and " @ " not in requirement


def is_remote(archive: str) -> bool:
    return urlsplit(archive).scheme in ("http", "https")


def path_of(archive: str) -> str:
    """An archive's path as it was given, or the path of its URL."""
    address = urlsplit(archive)
    return unquote(address.path) if address.scheme else archive


def fetch_archive(requirement: str, folder: Path) -> Path:
    """A copy in the cache, in a folder named after its content."""
    location = path_of(requirement)
    name = Path(location).name
    with partial_file(cache_dir() / "wheels") as partial:
        try:
            if is_remote(requirement):
                _download(requirement, partial)
            else:
                shutil.copyfile(beside(folder, location), partial)
            with partial.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()[:16]
            path = partial.with_name(content) / (repaired_name(name, partial) if name.endswith(".whl") else name)
            path.parent.mkdir(exist_ok=True)
            return partial.replace(path)
        except (OSError, zipfile.BadZipFile) as error:
            why = excerpt(str(getattr(error, "strerror", None) or error), 200)
            raise RunnerError(f"{name} could not be fetched ({why}); check its path or URL") from None


def _download(url: str, path: Path) -> None:
    with requests.get(url, stream=True, timeout=60) as response, path.open("wb") as file:
        response.raise_for_status()
        file.writelines(response.iter_content(1 << 20))


def repaired_name(name: str, wheel: Path) -> str:
    """A name for the wheel that pip accepts.

    Nightly builds come as `pkg-0.5.0+cu121+49208aa-...whl`, and browsers save `...(1).whl`.
    """
    with zipfile.ZipFile(wheel) as archive:
        headers = [
            BytesParser().parsebytes(archive.read(member))
            for member in sorted(archive.namelist())
            if re.fullmatch(r"[^/]+\.dist-info/(METADATA|WHEEL)", member)
        ]
    if len(headers) != 2:
        raise zipfile.BadZipFile("it is no wheel")
    metadata, tags = headers[0], [tag.split("-") for tag in headers[1].get_all("Tag", [])]
    try:
        if (
            parse_wheel_filename(name)[:2] == (canonicalize_name(metadata["Name"]), Version(metadata["Version"]))
            and " " not in name
        ):
            return name
    except (InvalidWheelFilename, InvalidVersion):
        pass
    public, plus, local = str(metadata["Version"]).partition("+")
    project = canonicalize_name(metadata["Name"]).replace("-", "_")
    compatibility = "-".join(".".join(dict.fromkeys(parts)) for parts in zip(*tags, strict=True))
    return re.sub(r"[^\w.+!-]", "_", f"{project}-{public}{plus}{local.replace('+', '.')}-{compatibility}.whl")
