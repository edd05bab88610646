"""Marks what a trial starts, so that it can be told from everything else, and a live trial from a dead one."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hotfire.common.files import fingerprint
from hotfire.host import locks

VARIABLE = "HOTFIRE_OWNER"


def _boot() -> str:
    return fingerprint(Path("/proc/sys/kernel/random/boot_id").read_text())[:8]


def folder_id(folder: Path) -> str:
    """An id for a folder that is the same through any mount of it."""
    status = folder.stat()
    return fingerprint(status.st_dev, status.st_ino)[:8]


def scratch_roots() -> list[Path]:
    """Where folders named after an owner are made. The first is in memory, if the host has such a place."""
    return [Path(folder) for folder in ("/dev/shm", tempfile.gettempdir()) if os.access(folder, os.W_OK)]


@dataclass(frozen=True)
class Owner:
    id: str
    # The lock that says "alive". A watchdog inherits it.
    descriptor: int


@contextmanager
def owning() -> Iterator[Owner]:
    name = f"{_boot()}-{folder_id(locks.lock_dir())}-{uuid.uuid4().hex[:12]}"
    path = locks.lock_dir() / f"owner-{name}"
    # `sweep_dead_owners` must not find the file between its creation and its lock.
    with locks.allocating():
        descriptor = locks.try_lock(path)
    assert descriptor is not None
    try:
        yield Owner(name, descriptor)
    finally:
        path.unlink(missing_ok=True)
        os.close(descriptor)


def is_dead(owner_id: str) -> bool:
    """Whether an owner's run has ended.

    False where it cannot be told: for a run that keeps its locks in another folder.
    """
    parts = owner_id.split("-")
    if len(parts) != 3 or not all(part.isalnum() for part in parts):
        return False
    if parts[0] != _boot():
        return True
    return parts[1] == folder_id(locks.lock_dir()) and not locks.is_held(locks.lock_dir() / f"owner-{owner_id}")


def has_ended_here(owner_id: str) -> bool:
    """As `is_dead`, for what is in a cluster: there, an owner of another boot may be a live run on another host."""
    return owner_id.startswith(f"{_boot()}-") and is_dead(owner_id)


def sweep_dead_owners() -> None:
    folder = locks.lock_dir()
    with locks.allocating():
        for path in folder.glob("owner-*"):
            with suppress(OSError):
                if not locks.is_held(path):
                    path.unlink()
