"""Decides what a container sees of this host: the weights, the caches and the hub's settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from hotfire.backends.docker.container import Share, run_container
from hotfire.backends.docker.reach import require_reach
from hotfire.backends.interface import Engine, Handle, StartRequest
from hotfire.backends.local import Invocation, LocalBackend, uses_cache
from hotfire.common.files import cache_dir
from hotfire.host import daemon
from hotfire.host.locks import lock_dir
from hotfire.matrix.cell import Cell
from hotfire.matrix.command import CACHE_IN_CONTAINER, HUB_IN_CONTAINER, weights_mount
from hotfire.sources import hub
from hotfire.sources.hub_cache import SHARED_IN_CONTAINER, own_cache, shared_cache
from hotfire.sources.hub_ownership import give_back_hub_cache


class DockerBackend(LocalBackend):
    def usual_port(self, cell: Cell) -> int:
        return cell.profile.port

    def inherited_variables(self) -> dict[str, str]:
        return {}

    @contextmanager
    def start(self, request: StartRequest) -> Iterator[Engine]:
        _require_reachable(request)
        try:
            with super().start(request) as engine:
                yield engine
        finally:
            give_back_hub_cache(str(request.prepared.source.image_id))

    @contextmanager
    def run(self, invocation: Invocation, request: StartRequest) -> Iterator[Handle]:
        cell, prepared = request.cell, request.prepared
        shares = []
        if uses_cache(cell):
            shares.append(Share(prepared.command.cache, CACHE_IN_CONTAINER, read_only=False))
        if prepared.weights.path and (mount := weights_mount(Path(prepared.weights.path))).target != HUB_IN_CONTAINER:
            shares.append(Share(mount.source, mount.target, read_only=True))

        env = hub.container_environment()
        if not (cell.deployed and cell.deployed.is_offline):
            own_cache().mkdir(parents=True, exist_ok=True)
            shares.append(Share(own_cache(), HUB_IN_CONTAINER, read_only=False))
            shares += (Share(path, SHARED_IN_CONTAINER, read_only=True) for path in _shared_hub())
            env |= dict.fromkeys(("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), str(HUB_IN_CONTAINER))

        invocation = replace(invocation, env=env | dict(invocation.env))
        image = str(prepared.source.image_id)
        with run_container(invocation, image, cell.settings.docker, shares, request.runner, cell.protects) as handle:
            yield handle


BACKEND = DockerBackend()


def _shared_hub() -> list[Path]:
    """The host's cache of the hub, if it has one that hotfire's own links to."""
    return [shared_cache()] if own_cache().with_name(SHARED_IN_CONTAINER.name).exists() else []


def _require_reachable(request: StartRequest) -> None:
    paths = [lock_dir(), cache_dir()]
    if weights := request.prepared.weights.path:
        paths.append(weights_mount(Path(weights)).source)
    with daemon.connect() as client:
        require_reach(client, dict.fromkeys([*paths, *_shared_hub()]))
