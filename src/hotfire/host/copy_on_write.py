"""Gives a container production's mounts so that it can write to them, and production's files do not change.

A folder or a named volume becomes the lower layer of an overlay, whose upper layer goes with the container. A file
is copied into the container. What cannot be had in either way is mounted read-only.
"""

import io
import os
import stat
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import docker
import psutil
from docker.models.containers import Container
from docker.types import Mount

from hotfire.common.units import GIB
from hotfire.deployment import container as deployed
from hotfire.host import daemon
from hotfire.host import owner as owners
from hotfire.host.disposable import labels_of

_WEIGHTS = (".gguf", ".safetensors", ".bin", ".pt")
_LARGEST_COPY_BYTES = GIB


class Created(NamedTuple):
    container: Container
    notes: list[str]


def find_volume(client: docker.DockerClient, name: str) -> dict[str, Any] | None:
    with daemon.docker_errors(f"look at the volume {name}"):
        try:
            return dict(client.api.inspect_volume(name))
        except docker.errors.NotFound:
            return None


def create_protected(
    client: docker.DockerClient,
    owner: owners.Owner,
    mounts: Sequence[deployed.Mount],
    other_targets: Sequence[str],
    create: Callable[[list[Mount]], Container],
) -> Created:
    """`create` makes the container with these further mounts. Call this where the owner's volumes are cleaned up.

    `other_targets` are the places of its mounts that are not protected.
    """
    layers = _Layers(client, owner, mounts, other_targets)
    with daemon.docker_errors("make a layer over a mount"):
        writable = layers.writable()
    container = create(writable)
    try:
        layers.fill(container)
    except docker.errors.APIError as error:
        with daemon.docker_errors("replace the container"):
            container.remove(v=True, force=True)
        note = f"the deployment's mounts are read-only here, since Docker made no overlay ({daemon.explain(error)})"
        return Created(create(layers.read_only()), [note])
    return Created(container, [])


class _Layers:
    def __init__(
        self,
        client: docker.DockerClient,
        owner: owners.Owner,
        mounts: Sequence[deployed.Mount],
        other_targets: Sequence[str],
    ) -> None:
        self._targets = [*other_targets, *(each.target for each in mounts)]
        self._client = client
        self._owner = owner
        self._mounts = [each for mount in mounts for each in _with_inner_mounts(mount, mounts)]
        self._volumes = {each.source: find_volume(client, each.source) for each in mounts if "/" not in each.source}
        self._made = 0
        # By their places in the container: the files to copy, and the folders under each overlay.
        self._to_fill: dict[str, Path] = {}

    def writable(self) -> list[Mount]:
        return [made for mount in sorted(self._mounts, key=lambda each: each.target) if (made := self._writable(mount))]

    def read_only(self) -> list[Mount]:
        return list(map(self._read_only, self._mounts))

    def _read_only(self, mount: deployed.Mount) -> Mount:
        if mount.source not in self._volumes:
            return Mount(mount.target, mount.source, "bind", read_only=True)
        if self._volumes[mount.source] is None:
            # Production would start with an empty one too. Under that name, it would be left for production to find.
            return Mount(mount.target, None, "volume")
        return Mount(mount.target, mount.source, "volume", read_only=True, no_copy=True)

    def _writable(self, mount: deployed.Mount) -> Mount | None:
        source = self._source_of(mount)
        if mount.read_only or source is None:
            return self._read_only(mount)
        if mount.source in self._volumes or source.is_dir():
            self._to_fill[mount.target] = source
            # As Docker does, an empty volume is filled from the image, and a folder is not.
            return Mount(mount.target, self._overlay(source), "volume", no_copy=mount.source not in self._volumes)
        is_small = source.is_file() and source.stat().st_size <= _LARGEST_COPY_BYTES and source.suffix not in _WEIGHTS
        if not (is_small and os.access(source, os.R_OK) and self._takes_a_copy(mount.target)):
            return self._read_only(mount)
        self._to_fill[mount.target] = source
        return None

    def _takes_a_copy(self, target: str) -> bool:
        """Whether a file put there lands in the container or an overlay. In any other mount it would reach the host."""
        around = [each for each in self._targets if Path(each) in Path(target).parents]
        return not around or max(around, key=len) in self._to_fill

    def _source_of(self, mount: deployed.Mount) -> Path | None:
        """Where its files are on this host. Only its driver knows that of a volume on the network."""
        if mount.source not in self._volumes:
            return Path(mount.source).resolve()
        volume = self._volumes[mount.source]
        if volume is None or volume["Driver"] != "local":
            return None
        options = volume.get("Options") or {}
        if "bind" in options.get("o", "").split(","):
            return Path(options["device"])
        return None if options else Path(volume["Mountpoint"])

    def _overlay(self, lower: Path) -> str:
        """The name of a new volume. Its layers are volumes too, since only the daemon may remove root's files."""
        upper, work = (self._new_volume({})["Mountpoint"] for _ in range(2))
        escaped = str(lower).replace("\\", "\\\\").replace(",", "\\,").replace(":", "\\:")
        options = {"type": "overlay", "device": "overlay", "o": f"lowerdir={escaped},upperdir={upper},workdir={work}"}
        return str(self._new_volume(options)["Name"])

    def _new_volume(self, options: dict[str, str]) -> dict[str, Any]:
        self._made += 1
        name = f"hotfire-{self._owner.id}-{self._made}"
        return dict(self._client.api.create_volume(name, "local", options, labels_of(self._owner, "volume")))

    def fill(self, container: Container) -> None:
        """Copies the files in, and gives each overlay its folder's owner and mode. Fails if one cannot be mounted."""
        if not self._to_fill:
            return
        with tempfile.TemporaryFile() as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                for target, source in sorted(self._to_fill.items()):
                    _add(archive, source, target)
            file.seek(0)
            container.put_archive("/", file)


def _add(archive: tarfile.TarFile, source: Path, target: str) -> None:
    entry = tarfile.TarInfo(target.lstrip("/"))
    try:
        status = source.stat()
    except PermissionError:
        # Only root sees into a volume. Whoever may write there in production may then do so here.
        entry.type, entry.mode = tarfile.DIRTYPE, 0o777
        archive.addfile(entry)
        return
    entry.uid, entry.gid, entry.mode = status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)
    entry.mtime = int(status.st_mtime)
    if stat.S_ISDIR(status.st_mode):
        entry.type = tarfile.DIRTYPE
        archive.addfile(entry)
        return
    # Production may be writing to it, so its size is that of what was read.
    content = source.read_bytes()
    entry.size = len(content)
    archive.addfile(entry, io.BytesIO(content))


def _with_inner_mounts(mount: deployed.Mount, mounts: Sequence[deployed.Mount]) -> Iterator[deployed.Mount]:
    """The mount, and each file system that is mounted inside it. An overlay does not show those."""
    yield mount
    if "/" not in mount.source:
        return
    source, taken = Path(mount.source).resolve(), {each.target for each in mounts}
    points = sorted({Path(each.mountpoint) for each in psutil.disk_partitions(all=True)})
    for point in (point for point in points if source in point.parents and os.access(point, os.F_OK)):
        if (target := f"{mount.target}/{point.relative_to(source)}") not in taken:
            yield deployed.Mount(str(point), target, mount.read_only)
