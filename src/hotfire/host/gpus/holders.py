"""Who else is on a GPU."""

from collections.abc import Mapping, Set
from contextlib import suppress
from pathlib import Path

import psutil

from hotfire.common.text import excerpt
from hotfire.common.units import MIB, format_size
from hotfire.host.gpus.gpu import Gpu

_HOST_PID_NAMESPACE = "pid:[4026531836]"
# A program that only looks at the GPU, or a desktop that redraws, moves less than this.
_SMALLEST_INTRUSION_BYTES = 128 * MIB
_SMALLEST_SHIFT_BYTES = 256 * MIB


def describe_holders(holders: Mapping[int, int | None]) -> str:
    described = []
    for pid, size in holders.items():
        name = "process"
        with suppress(psutil.Error, OverflowError):
            name = excerpt(psutil.Process(pid).name(), 40)
        described.append(f"{name} (pid {pid}{f', {format_size(size)}' if size else ''})")
    return ", ".join(described) or "a program that the driver does not name"


def why_busy(gpu: Gpu, threshold: float) -> str | None:
    memory = gpu.memory()
    # Where the GPU's memory is the host's, the system itself is always on it.
    if memory is None or gpu.shares_host_memory:
        return None
    held = memory.used_bytes - gpu.reserved_bytes()
    if held <= threshold * memory.total_bytes:
        return None
    return f"GPU {gpu.index} has {format_size(held)} held by {describe_holders(gpu.holders())}"


class OtherProcessWatch:
    """Notices a process that is not the engine's taking or freeing memory on a leased GPU.

    The engine's figures are what the GPU holds above its level before launch, so either would falsify them.
    """

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._before = gpu.holders()
        self._ours: set[int] = set()
        self._suspects: set[int] = set()
        self._was_freed = False
        # NVML gives the host's process ids, which mean nothing inside another namespace.
        self._ids_are_ours = str(Path("/proc/self/ns/pid").readlink()) == _HOST_PID_NAMESPACE
        self.found: str | None = None

    @property
    def held_before_bytes(self) -> int:
        return sum(size or 0 for size in self._before.values())

    def has_newcomer(self) -> bool | None:
        """Whether the GPU has a process that it had not before launch. None if the driver lists no processes."""
        return bool(self._gpu.holders().keys() - self._before.keys()) if self._gpu.lists_processes() else None

    def does_not_know(self, holders: Mapping[int, int | None]) -> bool:
        return not holders.keys() <= self._ours

    def poll(self, holders: Mapping[int, int | None], engine_pids: Set[int]) -> None:
        """Takes one look at the GPU's processes.

        `engine_pids` must be read after `holders`, or a new worker would pass for a stranger.
        """
        self._ours |= engine_pids
        self._ids_are_ours |= bool(self._ours & holders.keys())
        suspects = {
            pid: size
            for pid, size in holders.items()
            if pid not in self._ours
            and (size - (self._before.get(pid) or 0) >= _SMALLEST_INTRUSION_BYTES if size else pid not in self._before)
        }
        # A worker of the engine's that lived only between two looks is gone by the next.
        confirmed = {pid: suspects[pid] for pid in suspects.keys() & self._suspects}
        self._suspects = set(suspects)
        if confirmed and self._ids_are_ours and not self.found:
            self._note_taken(confirmed)
        # Also on two looks, since a list that the driver fails to give is an empty one.
        freed = self.held_before_bytes - sum(holders.get(pid) or 0 for pid in self._before)
        if freed >= _SMALLEST_SHIFT_BYTES and self._was_freed:
            self._note_freed(freed)
        self._was_freed = freed >= _SMALLEST_SHIFT_BYTES

    def _note_taken(self, holders: Mapping[int, int | None]) -> None:
        self._note(f"{describe_holders(holders)} took memory")

    def _note_freed(self, size: int) -> None:
        self._note(f"another program freed {format_size(size)}")

    def _note(self, what: str) -> None:
        self.found = self.found or f"{what} on GPU {self._gpu.index} during the test"

    def look_after_the_engine(self, change_bytes: int) -> None:
        """Takes a last look once the engine is gone.

        A new holder is then a stranger in any namespace; with none, the driver is only slow.
        """
        holders = self._gpu.holders()
        grown = {pid: size for pid, size in holders.items() if pid not in self._before or size != self._before[pid]}
        if change_bytes <= -_SMALLEST_SHIFT_BYTES:
            self._note_freed(-change_bytes)
        elif change_bytes >= _SMALLEST_SHIFT_BYTES and grown and not grown.keys() & self._ours:
            self._note_taken(grown)
