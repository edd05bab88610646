"""The GPUs of this host that are of the runner's vendor."""

import os
from collections.abc import Iterable

from hotfire.common.errors import RunnerError
from hotfire.common.units import format_size
from hotfire.host.gpus.amd import amd_driver, amd_gpus
from hotfire.host.gpus.gpu import Gpu
from hotfire.host.gpus.nvml import nvidia_driver, nvidia_gpus
from hotfire.host.runner_profile import Runner

_HIDES = {
    "nvidia": [["CUDA_VISIBLE_DEVICES"]],
    "amd": [["ROCR_VISIBLE_DEVICES"], ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]],
}


def all_gpus(runner: Runner) -> tuple[Gpu, ...]:
    if runner.gpu_vendor == "amd":
        if gpus := amd_gpus():
            return gpus
        raise RunnerError(
            "no AMD GPU was found; load the amdgpu driver (/dev/kfd must exist), or use a runner with one"
        )
    try:
        return nvidia_gpus(runner)
    except RunnerError as error:
        if amd_gpus():
            raise RunnerError(f"{error}. If the engine is built for this host's AMD GPU, set gpu_vendor: amd") from None
        raise


def driver_versions(runner: Runner) -> tuple[str | None, str | None]:
    """The driver's version, and the newest CUDA that it supports."""
    return (amd_driver(), None) if runner.gpu_vendor == "amd" else nvidia_driver()


def visible_gpus(runner: Runner) -> list[Gpu]:
    """The GPUs that hotfire may lease."""
    return [gpu for gpu in _allowed_gpus(runner) if not gpu.why_unusable()]


def unusable_gpus(runner: Runner) -> list[str]:
    """Why each of the other allowed GPUs is left out."""
    return [why for gpu in _allowed_gpus(runner) if (why := gpu.why_unusable())]


def _allowed_gpus(runner: Runner) -> list[Gpu]:
    gpus = list(all_gpus(runner))
    for variable in limiting_variables(runner):
        gpus = _named_in(os.environ[variable], gpus)
    return gpus


def limiting_variables(runner: Runner) -> list[str]:
    """Those of hotfire's environment that hide GPUs. Each picks among what the one before it leaves."""
    groups = _HIDES[runner.gpu_vendor]
    return [name for group in groups for name in [name for name in group if name in os.environ][:1]]


def _named_in(allowed: str, gpus: list[Gpu]) -> list[Gpu]:
    """As in CUDA and ROCm, an entry that names no GPU ends the list."""
    chosen: dict[Gpu, None] = {}
    for entry in map(str.strip, allowed.split(",")):
        named = [
            gpu for at, gpu in enumerate(gpus) if entry == str(at) or (len(entry) > 4 and gpu.uuid.startswith(entry))
        ]
        if len(named) != 1:
            break
        chosen[named[0]] = None
    return list(chosen)


def describe_gpus(gpus: Iterable[Gpu]) -> str:
    memories = {gpu: gpu.memory() for gpu in gpus}
    return ", ".join(
        f"{gpu.name} ({format_size(memory.total_bytes) if memory else 'unreadable'})"
        for gpu, memory in memories.items()
    )
