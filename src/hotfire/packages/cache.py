"""Fills a place in hotfire's cache once, whichever run gets there first."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from hotfire.common.files import cache_dir, fingerprint


@contextmanager
def cache_lock(*key: object) -> Iterator[None]:
    """Keeps two runs from filling the same place in the cache."""
    path = cache_dir() / "locks" / fingerprint(*key)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path):
        yield


def finished(folder: Path) -> Path:
    """The file that marks a folder as fully made. It is written last."""
    return folder / ".hotfire-finished"
