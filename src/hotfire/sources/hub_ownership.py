"""A container writes to hotfire's hub cache as root, after which the user could add nothing to that repository."""

import io
import os
import shlex
import tarfile
from contextlib import suppress
from pathlib import Path

from docker.types import Mount

from hotfire.common import interruption
from hotfire.common.errors import RunnerError
from hotfire.host import daemon, owner
from hotfire.host.disposable import disposable_container
from hotfire.matrix.command import HUB_IN_CONTAINER
from hotfire.sources.hub_cache import own_cache


def _taken_by_root(cache: Path) -> list[Path]:
    """Root's folders in another user's cache, and those of root's files that a download writes again."""
    taken: list[Path] = []
    with suppress(OSError):
        for folder, _, files in os.walk(cache) if cache.stat().st_uid else ():
            rewritten = files if {"refs", ".locks"} & set(Path(folder).relative_to(cache).parts) else []
            paths = (Path(folder, name) for name in ("", *rewritten))
            taken += [path for path in paths if not path.is_symlink() and path.stat().st_uid == 0]
    return taken


def ownership_fix() -> str | None:
    cache = own_cache()
    if not (taken := _taken_by_root(cache)):
        return None
    return f"{taken[0]} belongs to root; run: sudo chown -R {cache.stat().st_uid} {shlex.quote(str(cache))}"


def give_back_hub_cache(image: str) -> None:
    """Gives what root took to the cache's owner, if it can. What is left, the next trial or doctor finds.

    Only root may do that. The daemon does, when it unpacks an archive into a container, which is never started.
    """
    cache = own_cache()
    if interruption.requested.is_set() or not (taken := _taken_by_root(cache)):
        return
    mounts = [Mount(str(HUB_IN_CONTAINER), str(cache), "bind")]
    with (
        suppress(RunnerError, OSError),
        daemon.connect() as client,
        owner.owning() as owning,
        disposable_container(client, owning, image, entrypoint=["never-started"], mounts=mounts) as container,
        daemon.docker_errors("give the hub cache back"),
    ):
        container.put_archive(str(HUB_IN_CONTAINER), _as_the_owners(taken, cache))


def _as_the_owners(paths: list[Path], cache: Path) -> bytes:
    status, data = cache.stat(), io.BytesIO()

    def owned(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = status.st_uid, status.st_gid, "", ""
        return entry

    with tarfile.open(fileobj=data, mode="w") as archive:
        for path in paths:
            archive.add(path, str(path.relative_to(cache)), recursive=False, filter=owned)
    return data.getvalue()
