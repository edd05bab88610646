"""Probes of the host. Each returns what it found, or raises `RunnerError` with the fix."""

import shutil
from pathlib import Path
from typing import Any

from hotfire.backends.docker.reach import require_reach
from hotfire.common.errors import RunnerError
from hotfire.common.files import cache_dir
from hotfire.common.units import GIB, format_size
from hotfire.host import daemon
from hotfire.host.gpus.holders import why_busy
from hotfire.host.gpus.inventory import (
    all_gpus,
    describe_gpus,
    driver_versions,
    limiting_variables,
    unusable_gpus,
    visible_gpus,
)
from hotfire.host.gpus.lease import gpu_lock
from hotfire.host.locks import allocating, is_held, lock_dir
from hotfire.host.runner_profile import Runner
from hotfire.sources.hub_ownership import ownership_fix

_TOOLKIT = "https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/install-guide.html"
_LEAST_DISK_BYTES = 2 * GIB


def docker() -> str:
    with daemon.connect(timeout_s=5) as client, daemon.docker_errors("describe itself"):
        info = client.info()
        require_reach(client, [lock_dir(), cache_dir()])
    if not info.get("MemoryLimit"):
        raise RunnerError("Docker cannot limit or measure memory; enable the memory cgroup, or delegate it if rootless")
    return f"version {info['ServerVersion']}, cgroup v{info.get('CgroupVersion', 1)}"


def toolkit(runner: Runner) -> str:
    with daemon.connect(timeout_s=5) as client, daemon.docker_errors("describe itself"):
        info = client.info()
    has_runtime = "nvidia" in (info.get("Runtimes") or {})
    if runner.gpu_access == "runtime" and not has_runtime:
        raise RunnerError("Docker has no nvidia runtime; run: sudo nvidia-ctk runtime configure --runtime=docker")
    if runner.gpu_access == "cdi":
        _require_cdi_devices(info, runner)
    elif not has_runtime and not shutil.which("nvidia-container-runtime-hook"):
        raise RunnerError(f"the NVIDIA Container Toolkit is missing; install it: {_TOOLKIT}")
    return f"GPUs reach containers by {runner.gpu_access}"


def _require_cdi_devices(info: dict[str, Any], runner: Runner) -> None:
    """Raises `RunnerError` unless Docker knows each GPU by the name that hotfire asks for, which is its UUID."""
    if not info.get("CDISpecDirs"):
        raise RunnerError(
            'Docker has CDI off; from Docker 25 on, put {"features": {"cdi": true}} in /etc/docker/daemon.json '
            "and restart it"
        )
    # Docker lists the devices from API 1.50.
    known = " ".join(device["ID"] for device in info.get("DiscoveredDevices") or ())
    specs = (spec for folder in info["CDISpecDirs"] for spec in Path(folder).glob("*.*"))
    known = known or " ".join(spec.read_text(errors="replace") for spec in specs)
    wanted = [gpu.uuid for gpu in visible_gpus(runner) if not gpu.shares_host_memory]
    if missing := next((name for name in ("nvidia.com/gpu", *wanted) if name not in known), None):
        raise RunnerError(
            f"Docker knows no CDI device for {missing}; with the NVIDIA Container Toolkit 1.15 or later, run: "
            "sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml"
        )


def driver(runner: Runner) -> str:
    all_gpus(runner)
    version, cuda = driver_versions(runner)
    return f"{version}, for CUDA up to {cuda}" if cuda else version or "no NVML, as on an older Jetson"


def gpus(runner: Runner) -> str:
    gpus, unusable = visible_gpus(runner), unusable_gpus(runner)
    if not gpus:
        hiding = " and ".join(limiting_variables(runner)) or "the driver"
        raise RunnerError("; ".join(unusable) or f"no GPU is visible; check {hiding}")
    with allocating():
        leased = [gpu for gpu in gpus if is_held(gpu_lock(gpu))]
    busy = [why for gpu in gpus if gpu not in leased and (why := why_busy(gpu, runner.busy_threshold))]
    if len(busy) == len(gpus):
        raise RunnerError(f"{'; '.join(busy)}; stop that, or raise the runner's busy_threshold")
    taken = (f"GPU {gpu.index} is leased by another run" for gpu in leased)
    return "; ".join([describe_gpus(gpus), *unusable, *busy, *taken])


def hub_ownership() -> str:
    if fix := ownership_fix():
        raise RunnerError(fix)
    return "no file in it belongs to root"


def disk(folder: Path) -> str:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if free < _LEAST_DISK_BYTES:
        raise RunnerError(
            f"only {format_size(free)} is free for {folder}; free some, for example by hotfire clean --prune"
        )
    return f"{format_size(free)} free for {folder}"


def docker_disk() -> str:
    with daemon.connect(timeout_s=5) as client, daemon.docker_errors("describe itself"):
        return disk(Path(client.info()["DockerRootDir"]))
