"""NVIDIA's GPUs, as NVML shows them."""

import functools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import psutil
import pynvml

from hotfire.common.errors import RunnerError
from hotfire.host.gpus.gpu import HARDWARE_SLOWDOWN, ErrorListener, Gpu, GpuMemory
from hotfire.host.runner_profile import Runner

T = TypeVar("T")

_NO_DRIVER_FIX = "install the NVIDIA driver (nvidia-smi must work), use a GPU runner, or set gpus: 0"
# By NVML's bits. The power cap (0x4) is not among them: a healthy GPU reaches it whenever an engine works hard.
_THROTTLES = {0x08: HARDWARE_SLOWDOWN, 0x20 | 0x40: "heat", 0x80: "its power supply"}


def throttles_in(reasons: int) -> set[str]:
    return {why for bits, why in _THROTTLES.items() if reasons & bits}


def _if_supported(call: Callable[..., T], *arguments: Any) -> T | None:
    try:
        return call(*arguments)
    except pynvml.NVMLError:
        return None


@dataclass(frozen=True)
class NvidiaGpu(Gpu):
    handle: Any = field(default=None, compare=False, repr=False)
    # Why the driver gave no handle for it.
    error: str | None = None

    def memory(self) -> GpuMemory | None:
        if self.error:
            return None
        if self.shares_host_memory:
            host = psutil.virtual_memory()
            return GpuMemory(host.total, host.available)
        info = _if_supported(pynvml.nvmlDeviceGetMemoryInfo, self.handle)
        return GpuMemory(info.total, info.free) if info else None

    def reserved_bytes(self) -> int:
        info = self.handle and _if_supported(pynvml.nvmlDeviceGetMemoryInfo, self.handle, pynvml.nvmlMemory_v2)
        return int(info.reserved) if info else 0

    def holders(self) -> dict[int, int | None]:
        """A process that computes and draws is in both lists."""
        lists = (pynvml.nvmlDeviceGetGraphicsRunningProcesses, pynvml.nvmlDeviceGetComputeRunningProcesses)
        return {process.pid: process.usedGpuMemory for ask in lists for process in self._ask(ask) or ()}

    def lists_processes(self) -> bool:
        return self._ask(pynvml.nvmlDeviceGetComputeRunningProcesses) is not None

    def allows_one_context(self) -> bool:
        mode = self._ask(pynvml.nvmlDeviceGetComputeMode)
        return mode in (pynvml.NVML_COMPUTEMODE_EXCLUSIVE_THREAD, pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS)

    def throttles(self) -> set[str]:
        reasons = self._ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons)
        if reasons is None:
            # Its name in drivers before 535.
            reasons = self._ask(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons) or 0
        return throttles_in(reasons)

    def why_unusable(self) -> str | None:
        name, option = f"GPU {self.index}", f"sudo nvidia-smi -i {self.index}"
        if (mig := self._ask(pynvml.nvmlDeviceGetMigMode)) and mig[0]:
            return f"{name} is in MIG mode ({option} -mig 0 turns that off)"
        if self._ask(pynvml.nvmlDeviceGetComputeMode) == pynvml.NVML_COMPUTEMODE_PROHIBITED:
            return f"{name} prohibits compute ({option} -c DEFAULT allows it)"
        if self.memory() is None:
            return f"{name} does not answer ({self.error or 'its memory cannot be read'}; see nvidia-smi and dmesg)"
        return None

    def listen_for_errors(self) -> ErrorListener:
        return _XidListener(self)

    def _ask(self, call: Callable[[Any], T]) -> T | None:
        return _if_supported(call, self.handle) if self.handle else None


@functools.cache
def nvidia_gpus(runner: Runner) -> tuple[Gpu, ...]:
    try:
        pynvml.nvmlInit()
        return tuple(_gpu(index) for index in range(pynvml.nvmlDeviceGetCount()))
    except pynvml.NVMLError as error:
        if runner.shared_memory:
            # Before JetPack 6 a Jetson has no NVML, and its one GPU has no UUID.
            return (NvidiaGpu(0, "integrated", "integrated GPU", shares_host_memory=True),)
        raise RunnerError(f"no NVIDIA GPU was found ({error}); {_NO_DRIVER_FIX}") from None


def _gpu(index: int) -> Gpu:
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        uuid, name = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
    # The count includes GPUs that are lost, or that this user may not open.
    except pynvml.NVMLError as error:
        return NvidiaGpu(index, "", "", error=str(error))
    try:
        pynvml.nvmlDeviceGetMemoryInfo(handle)
        shared = False
    except pynvml.NVMLError as error:
        shared = error.value == pynvml.NVML_ERROR_NOT_SUPPORTED
    return NvidiaGpu(index, uuid, name, shared, handle)


def nvidia_driver() -> tuple[str | None, str | None]:
    """The driver's version, and the newest CUDA that it supports."""
    cuda = _if_supported(pynvml.nvmlSystemGetCudaDriverVersion)
    return _if_supported(pynvml.nvmlSystemGetDriverVersion), f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None


class _XidListener(ErrorListener):
    def __init__(self, gpu: NvidiaGpu) -> None:
        super().__init__()
        self._events = _if_supported(pynvml.nvmlEventSetCreate) if gpu.handle else None
        if self._events is not None:
            _if_supported(
                pynvml.nvmlDeviceRegisterEvents,
                gpu.handle,
                pynvml.nvmlEventTypeXidCriticalError,
                self._events,
            )

    def poll(self) -> None:
        for _ in range(100):
            event = self._events is not None and _if_supported(pynvml.nvmlEventSetWait, self._events, 0)
            if not event:
                return
            if event.eventData not in self.xids:
                self.xids.append(int(event.eventData))

    def close(self) -> None:
        if self._events is not None:
            with suppress(pynvml.NVMLError):
                pynvml.nvmlEventSetFree(self._events)
            self._events = None
