"""Where hotfire keeps things, and how it writes them."""

import functools
import hashlib
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import platformdirs

from hotfire.common.errors import RunnerError

_PACKAGE = Path(__file__).parents[1]


def bundled(name: str) -> Path:
    """A shipped folder: inside the package when installed from a wheel, else in the checkout."""
    installed = _PACKAGE / "_bundled" / name
    return installed if installed.is_dir() else _PACKAGE.parents[1] / name


def cache_dir() -> Path:
    return _absolute(os.environ.get("HOTFIRE_CACHE") or _usual_cache())


def _usual_cache() -> str:
    try:
        return platformdirs.user_cache_dir("hotfire")
    except RuntimeError:
        raise no_home("HOTFIRE_CACHE") from None


def no_home(variable: str) -> RunnerError:
    """The error for a uid that has neither an entry in /etc/passwd nor HOME, as in some containers."""
    return RunnerError(f"the user {os.getuid()} has no home folder; set HOME or {variable} to a writable folder")


@functools.cache
def _absolute(path: str) -> Path:
    return Path(path).absolute()


def beside(folder: str | Path, name: str) -> Path:
    """A path as a matrix gives it: relative to the matrix's folder, or starting with `~`."""
    return Path(os.path.normpath(Path(folder, os.path.expanduser(name))))  # noqa: PTH111 (Path's raises on ~nobody)


def read_small(path: str | Path) -> bytes:
    """A file of the kernel's, or nothing if it has gone. A file object would cost more than the read."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, 1 << 15)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


@contextmanager
def partial_file(folder: Path) -> Iterator[Path]:
    """A name to write to, and then to rename. Whatever is left under it is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f".{uuid.uuid4().hex}.partial"
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    """Writes a file so that readers see all of it or none."""
    with partial_file(path.parent) as partial:
        partial.write_bytes(data)
        partial.replace(path)


def fingerprint(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="deterministic")).hexdigest()[:16]


def slug(text: str) -> str:
    """A file name that is readable, safe, and different for different texts."""
    safe = re.sub(r"[^A-Za-z0-9._=-]+", "_", text).lstrip(".-")[:100]
    return safe if safe == text else f"{safe}-{fingerprint(text)[:6]}"
