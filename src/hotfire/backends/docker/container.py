"""An engine in a Docker container."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from docker.models.containers import Container
from docker.types import DeviceRequest, LogConfig, Mount, Ulimit

from hotfire.backends.interface import Handle
from hotfire.backends.local import Invocation
from hotfire.common.errors import RunnerError, StartRefused
from hotfire.common.files import beside
from hotfire.common.units import GIB
from hotfire.deployment.container import Mount as DeployedMount
from hotfire.host import cgroup, daemon
from hotfire.host.copy_on_write import create_protected
from hotfire.host.disposable import cleaned_up, create_container
from hotfire.host.gpus.amd import AmdGpu
from hotfire.host.gpus.gpu import Gpu
from hotfire.host.runner_profile import Runner
from hotfire.host.tree import kernel_oom_kills
from hotfire.matrix.settings import Docker


class Share(NamedTuple):
    """A path of the host's that the container sees."""

    source: Path
    target: Path
    read_only: bool


@dataclass
class _Container(Handle):
    oom_killed: bool = False

    def oom_kills(self) -> int:
        return max(super().oom_kills(), int(self.oom_killed))


def default_shm_bytes() -> int:
    """A container's shared memory: as large as a host's own.

    Docker's 64 MiB breaks NCCL, and what is unused costs nothing.
    """
    return max(GIB, int(psutil.virtual_memory().total) // 2)


def gpu_options(runner: Runner, gpus: Sequence[Gpu]) -> tuple[dict[str, Any], dict[str, str]]:
    """Options and environment that give a container these GPUs and no others."""
    if devices := dict.fromkeys(device for gpu in gpus if isinstance(gpu, AmdGpu) for device in gpu.devices):
        # By number, since the image may lack a group of that name.
        groups = sorted({str(device.stat().st_gid) for device in devices} - {"0"})
        return {"devices": list(map(str, devices)), "group_add": groups}, {"NVIDIA_VISIBLE_DEVICES": "void"}
    uuids = ["all" if gpu.shares_host_memory else gpu.uuid for gpu in gpus]
    if not gpus:
        # CUDA images ask for every GPU, and get them where nvidia is the default runtime.
        return {}, {"NVIDIA_VISIBLE_DEVICES": "void"}
    if runner.gpu_access == "cdi":
        request = DeviceRequest(driver="cdi", device_ids=[f"nvidia.com/gpu={uuid}" for uuid in uuids])
        return {"device_requests": [request]}, {"NVIDIA_VISIBLE_DEVICES": "void"}
    visible = {"NVIDIA_VISIBLE_DEVICES": ",".join(uuids)}
    if runner.gpu_access == "runtime":
        return {"runtime": "nvidia"}, visible
    return {"device_requests": [DeviceRequest(device_ids=uuids, capabilities=[["gpu"]])]}, visible


def host_volume(volume: str, folder: Path) -> str:
    """A volume with its source as an absolute path. A source with no slash in it is a named volume, as in Docker."""
    source, _, rest = volume.partition(":")
    if "/" not in source and not source.startswith((".", "~")):
        return volume
    path = beside(folder, source)
    if not path.exists():
        raise RunnerError(f"the volume {path} does not exist on this host; create it, or correct docker.volumes")
    return f"{path}:{rest}"


def _options(invocation: Invocation, settings: Docker, runner: Runner) -> dict[str, Any]:
    gpus, gpu_env = gpu_options(runner, invocation.lease.gpus)
    limits = {name: [int(part) for part in value.split(":")] for name, value in settings.ulimits.items()}
    return {
        "command": list(invocation.words) or None,
        "entrypoint": None if settings.entrypoint is None else list(settings.entrypoint) or [""],
        "environment": {"PYTHONUNBUFFERED": "1", **invocation.env, **gpu_env},
        "ports": {f"{invocation.port}/tcp": ("127.0.0.1", None)},
        "mem_limit": invocation.cap_bytes,
        # Equal to the cap, which means no swap.
        "memswap_limit": invocation.cap_bytes,
        "shm_size": settings.shm_size or default_shm_bytes(),
        # Docker refuses more CPUs than the host has.
        "nano_cpus": settings.cpus and int(min(settings.cpus, os.cpu_count() or 1) * 1e9),
        "user": settings.user,
        "working_dir": settings.workdir,
        "ipc_mode": settings.ipc,
        "ulimits": [Ulimit(name=name, soft=values[0], hard=values[-1]) for name, values in limits.items()],
        # As process 1, an engine would not die of its own abort().
        "init": True,
        # Whatever the daemon's default, this one can be read back.
        "log_config": LogConfig(type="json-file"),
        **gpus,
    }


@contextmanager
def run_container(
    invocation: Invocation,
    image: str,
    settings: Docker,
    shares: Sequence[Share],
    runner: Runner,
    protects: Callable[[str], bool],
) -> Iterator[Handle]:
    """`protects` says of a volume's place in the container whether what is mounted there must not change."""
    volumes = [host_volume(volume, invocation.folder) for volume in settings.volumes]
    protected = [mount for mount in map(DeployedMount.parse, volumes) if protects(mount.target)]
    as_written = [volume for volume in volumes if not protects(DeployedMount.parse(volume).target)]
    shared = [Mount(str(each.target), str(each.source), "bind", read_only=each.read_only) for each in shares]
    options = _options(invocation, settings, runner) | {"volumes": as_written}

    def create(mounts: list[Mount]) -> Container:
        return create_container(client, invocation.owner, image, mounts=[*shared, *mounts], **options)

    with daemon.connect() as client, cleaned_up(client, invocation.owner, invocation.lease.descriptors):
        others = [
            *(DeployedMount.parse(volume).target for volume in as_written),
            *(str(each.target) for each in shares),
        ]
        container, notes = create_protected(client, invocation.owner, protected, others, create)
        kills_before = kernel_oom_kills()
        _start(container)
        with daemon.docker_errors("follow the container"):
            output = container.logs(stream=True, follow=True)
            container.reload()
        published = (container.ports or {}).get(f"{invocation.port}/tcp") or [{"HostPort": "0"}]
        handle = _Container(int(published[0]["HostPort"]), _meter(container), notes=notes)
        invocation.log.follow(_until_lost(output))
        threading.Thread(target=_await_exit, args=(handle, container, kills_before), daemon=True).start()
        yield handle
    invocation.log.wait_for_end(1)


def _start(container: Container) -> None:
    try:
        container.start()
    except daemon.DAEMON_ERRORS as error:
        raise StartRefused(daemon.describe_error(error, "start the container"), str(error)) from None


def _meter(container: Container) -> cgroup.CgroupMeter | None:
    folder = cgroup.memory_cgroup(container.attrs["State"]["Pid"])
    # In another PID namespace, that process id is some other process.
    return cgroup.CgroupMeter(folder) if folder and str(container.id) in str(folder) else None


def _until_lost(output: Iterator[bytes]) -> Iterator[bytes]:
    # `_await_exit` reports a daemon that went away.
    with suppress(*daemon.DAEMON_ERRORS, OSError):
        yield from output


def _was_stopped_from_outside(container: Container, since: float) -> bool:
    """Whether someone stopped the container through Docker.

    Only a signal that is sent through Docker is a `kill` event.
    """
    assert container.client
    # With a whole second that is still to come, the daemon would wait for it.
    span: dict[str, Any] = {"since": int(since), "until": f"{time.time():.6f}"}
    return any(container.client.api.events(**span, filters={"container": container.id, "event": "kill"}, decode=True))


def _await_exit(handle: _Container, container: Container, kills_before: int) -> None:
    started_at = time.time() - 1
    try:
        with daemon.docker_errors("watch the container"):
            code = container.wait(timeout=None)["StatusCode"]
            container.reload()
            if code == 128 + signal.SIGKILL and not container.attrs["State"]["OOMKilled"]:
                # Docker can learn of the kill after the exit, or never.
                time.sleep(0.2)
                container.reload()
                handle.oom_killed = kernel_oom_kills() > kills_before
            handle.oom_killed |= container.attrs["State"]["OOMKilled"]
            if _was_stopped_from_outside(container, started_at):
                raise RunnerError(
                    "someone, or a stopping Docker daemon, stopped the engine's container; run the cell again"
                )
            handle.exit_code = code
    except (RunnerError, OSError) as error:
        handle.lost = str(error)
    handle.exited.set()
