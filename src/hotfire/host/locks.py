"""Locks that every run and every user on a host shares. The kernel frees one when its last holder dies.

These are raw `flock` descriptors rather than `filelock` objects, because a watchdog has to inherit them and
because another user's file can only be opened for reading.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hotfire.common.errors import RunnerError


def lock_dir() -> Path:
    # Not the temporary folder of the environment: CI gives each job its own.
    folder = Path(os.environ.get("HOTFIRE_LOCKS") or "/tmp/hotfire-locks")
    try:
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o1777)
    except OSError as error:
        raise _unusable(folder, error) from None
    return folder


def _unusable(path: Path, error: OSError) -> RunnerError:
    return RunnerError(f"{path} cannot be used for locks ({error.strerror}); set HOTFIRE_LOCKS to a shared folder")


def try_lock(path: Path, *, create: bool = True) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if someone else has it."""
    try:
        if create:
            with suppress(FileExistsError):
                created = os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY)
                os.fchmod(created, 0o644)
                os.close(created)
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    except OSError as error:
        if not create and isinstance(error, FileNotFoundError):
            raise
        raise _unusable(path, error) from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def is_held(path: Path) -> bool:
    try:
        descriptor = try_lock(path, create=False)
    except FileNotFoundError:
        return False
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None


@contextmanager
def allocating() -> Iterator[None]:
    """Holds the lock around taking or probing the other locks, since a probe itself holds a lock for a moment."""
    path = lock_dir() / "allocator"
    while (descriptor := try_lock(path)) is None:
        time.sleep(0.005)
    try:
        yield
    finally:
        os.close(descriptor)
