"""Leases GPUs, all or none, across workers, runs and users.

Nobody waits while holding a GPU, so there is no deadlock. Waiters queue by ticket, and a GPU that an
earlier ticket could use is left for it, so a stream of narrow cells cannot starve a wide one.
"""

import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hotfire.common.errors import RunnerError
from hotfire.common.files import slug
from hotfire.common.text import counted
from hotfire.common.units import format_size, format_time
from hotfire.host import locks
from hotfire.host.gpus.amd import AmdGpu, amd_gpus
from hotfire.host.gpus.cuda_order import cuda_order
from hotfire.host.gpus.gpu import Gpu
from hotfire.host.gpus.holders import why_busy
from hotfire.host.gpus.inventory import all_gpus, describe_gpus, limiting_variables, unusable_gpus, visible_gpus
from hotfire.host.runner_profile import Runner, is_large_enough

_POLL_S = 0.05


@dataclass(frozen=True)
class GpuNeed:
    count: int
    least_bytes: int | None
    patience_s: float
    # The model of GPU that the cell's other versions got, if any has run; and a way to tell them ours.
    agreed_model: Callable[[], str | None] = lambda: None
    agree_on_model: Callable[[str], object] = lambda name: None
    # The UUIDs of the GPUs to wait for, where this host has them.
    among: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Lease:
    gpus: tuple[Gpu, ...] = ()
    # Whoever cleans up after a killed run inherits these, so that the GPUs stay leased until it is done.
    descriptors: tuple[int, ...] = ()
    # CUDA numbers the GPUs as NVML does, since the host has none that it would leave out.
    indexes_agree: bool = True

    def variables(self) -> dict[str, str]:
        """Those that give a process these GPUs and no others. Indexes, since vLLM rejects UUIDs."""
        if any(isinstance(gpu, AmdGpu) for gpu in self.gpus):
            # HIP numbers what ROCr leaves, and Ray and vLLM want these set and alike.
            left = ",".join(map(str, range(len(self.gpus))))
            own = ",".join(str(gpu.index) for gpu in self.gpus)
            hips = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
            # Some releases of Ray refuse ROCr's variable, so it is set only where it hides something.
            hides = len(self.gpus) < len(amd_gpus()) or own != left
            return dict.fromkeys(hips, left) | ({"ROCR_VISIBLE_DEVICES": own} if hides else {})
        own = ",".join(map(str, self._cuda_indexes()))
        return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": own}

    def _cuda_indexes(self) -> list[int]:
        order = [] if self.indexes_agree else cuda_order()
        digits = {gpu: gpu.uuid.removeprefix("GPU-").replace("-", "") for gpu in self.gpus}
        return [order.index(digits[gpu]) if digits[gpu] in order else gpu.index for gpu in self.gpus]


def gpu_lock(gpu: Gpu) -> Path:
    return locks.lock_dir() / f"GPU-{slug(gpu.uuid)}"


def suitable_gpus(runner: Runner, count: int, least_bytes: int | None) -> dict[str, list[Gpu]]:
    """The GPUs that would do, by model, where there are enough of it.

    Raises `RunnerError` when there never will be.
    """
    visible = visible_gpus(runner)
    models: dict[str, list[Gpu]] = {}
    for gpu in visible:
        memory = gpu.memory()
        if is_large_enough(memory.total_bytes if memory else None, least_bytes):
            models.setdefault(gpu.name, []).append(gpu)
    if enough := {name: gpus for name, gpus in models.items() if len(gpus) >= count}:
        return enough
    size = f" of at least {format_size(least_bytes)}" if least_bytes else ""
    hidden = "".join(f" that {name} allows" for name in limiting_variables(runner)[-1:])
    left_out = "".join(f"{why}; " for why in unusable_gpus(runner))
    raise RunnerError(
        f"the cell needs {counted(count, 'GPU')}{size}{' of one model' if count > 1 else ''}, and this host has "
        f"{describe_gpus(visible) or 'none'}{hidden}; {left_out}"
        "use a runner that has them, or change gpus or min_card_size"
    )


@contextmanager
def lease(runner: Runner, need: GpuNeed, on_wait: Callable[[str], None] = lambda awaited: None) -> Iterator[Lease]:
    if not need.count:
        yield Lease()
        return
    leased = _Waiter(runner, need).wait(on_wait)
    try:
        yield leased
    finally:
        for descriptor in leased.descriptors:
            os.close(descriptor)


class _Waiter:
    def __init__(self, runner: Runner, need: GpuNeed) -> None:
        self._runner = runner
        self._need = need
        self._models = suitable_gpus(runner, need.count, need.least_bytes)
        named = {name: [gpu for gpu in gpus if gpu.uuid in need.among] for name, gpus in self._models.items()}
        self._models = {name: gpus for name, gpus in named.items() if len(gpus) >= need.count} or self._models
        self._folder = locks.lock_dir()
        self._ticket = self._folder / f"ticket-{time.time_ns():020}-{uuid.uuid4().hex[:8]}"
        self._busy: list[str] = []

    def wait(self, on_wait: Callable[[str], None]) -> Lease:
        with locks.allocating():
            ticket = locks.try_lock(self._ticket)
        assert ticket is not None
        # Waiting behind other trials is bounded by their own timeouts, so only strangers use up the patience.
        blocked_s = 0.0
        try:
            while True:
                started = time.monotonic()
                with locks.allocating():
                    if leased := self._try():
                        return leased
                if self._busy and blocked_s >= self._need.patience_s:
                    raise RunnerError(
                        f"no idle GPU after {format_time(self._need.patience_s)}: {'; '.join(self._busy)}. Stop "
                        "that, run hotfire clean if a killed run left it, or raise the runner's busy_threshold"
                    )
                on_wait("a busy GPU" if self._busy else "a GPU")
                time.sleep(_POLL_S)
                blocked_s += time.monotonic() - started if self._busy else 0
        finally:
            self._ticket.unlink(missing_ok=True)
            os.close(ticket)

    def _try(self) -> Lease | None:
        agreed = self._need.agreed_model()
        models = {agreed: self._models[agreed]} if agreed in self._models else self._models
        reserved = self._reserved_by_earlier_tickets()
        threshold = self._runner.busy_threshold
        wanted: list[str] = []
        self._busy = []
        for name, gpus in models.items():
            free = [gpu for gpu in gpus if not locks.is_held(gpu_lock(gpu))]
            busy = {gpu: why for gpu in free if (why := gpu.why_unusable() or why_busy(gpu, threshold))}
            usable = [gpu for gpu in free if gpu not in busy and gpu.uuid not in reserved][: self._need.count]
            if len(usable) == self._need.count:
                descriptors = [locks.try_lock(gpu_lock(gpu)) for gpu in usable]
                assert None not in descriptors, "GPUs are only locked under the allocator's lock"
                self._need.agree_on_model(name)
                agree = not any(gpu.why_unusable() for gpu in all_gpus(self._runner))
                return Lease(tuple(usable), tuple(filter(None, descriptors)), agree)
            if len(gpus) - len(busy) >= self._need.count:
                wanted += [gpu.uuid for gpu in gpus]
            self._busy += busy.values()
        if wanted:
            self._busy = []
        self._ticket.write_text("\n".join(wanted))
        return None

    def _reserved_by_earlier_tickets(self) -> set[str]:
        reserved: set[str] = set()
        for ticket in self._folder.glob("ticket-*"):
            with suppress(OSError):
                if ticket.name < self._ticket.name and locks.is_held(ticket):
                    reserved.update(ticket.read_text().split())
                elif ticket.name < self._ticket.name:
                    ticket.unlink()
        return reserved
