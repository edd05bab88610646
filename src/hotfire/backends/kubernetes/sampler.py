"""Measures a pod's memory and its GPUs from inside, through commands that run for as long as the engine does."""

import asyncio
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hotfire.backends.kubernetes.node import FIND_THE_DRIVER, Node, SeenGpu, nvidia_gpus_in
from hotfire.backends.kubernetes.pod import Pod
from hotfire.cluster.client import ClusterError
from hotfire.cluster.loop import finish
from hotfire.common.units import KIB, MIB
from hotfire.host.gpus.gpu import Gpu, GpuMemory
from hotfire.host.gpus.nvml import throttles_in
from hotfire.host.meter import HostMeter

_SAMPLE = ["sh", "-c", Path(__file__).with_name("sample.sh").read_text(), "sh"]
_QUERY = "--query-gpu=uuid,memory.used,clocks_throttle_reasons.active --format=csv,noheader,nounits"
_WHOLE_GPUS = ["sh", "-c", f"{FIND_THE_DRIVER}exec nvidia-smi {_QUERY} -lms 100"]
# Only the full report has a slice's memory, and it is slow to make.
_SLICES = ["sh", "-c", f"{FIND_THE_DRIVER}while nvidia-smi -q -x; do sleep 0.3; done"]
# A peak may hide in a longer gap.
_LONGEST_GAP_S = 5
_SLOWEST_GPU_S = 20
_LONGEST_RECORD_BYTES = 4 * MIB


@dataclass
class _GpuReading:
    used_bytes: int | None
    throttles: int = 0
    at: float = field(default_factory=time.monotonic)


class Sampler(HostMeter):
    name = "cgroup, in the pod"

    def __init__(self, pod: Pod, node: Node, gpus: Sequence[SeenGpu]) -> None:
        self._pod = pod
        self._gpus = gpus
        self._amd = [gpu.id for gpu in gpus if node.is_amd]
        self._used_bytes = self._kills = self._samples = 0
        self._available_bytes: int | None = None
        self.readings = {gpu.id: _GpuReading(gpu.used_bytes) for gpu in gpus}
        self.sampled_at = time.monotonic()
        self.has_ended = self._was_cut = False
        # A stream was cut, and for too long.
        self.was_blind = False

    async def run(self) -> None:
        streams = [self._follow([*_SAMPLE, *self._amd], b"\n", self._take_sample)]
        if any(gpu.is_a_slice for gpu in self._gpus):
            streams.append(self._follow(_SLICES, b"</nvidia_smi_log>", self._take_report))
        elif self._gpus and not self._amd:
            streams.append(self._follow(_WHOLE_GPUS, b"\n", self._take_gpu))
        await asyncio.gather(*streams)

    async def _follow(self, words: Sequence[str], end: bytes, take: Callable[[str], None]) -> None:
        held = bytearray()

        def on_output(data: bytes) -> None:
            *records, rest = (held + data).split(end)
            held[:] = rest[-_LONGEST_RECORD_BYTES:]
            for record in records:
                take((record + end).decode(errors="replace"))

        while not self.has_ended:
            held.clear()
            # A proxy before the API server may cut a long stream.
            with suppress(ClusterError):
                await self._pod.cluster.follow(self._pod.name, self._pod.engine, words, on_output)
            self._was_cut = True
            await asyncio.sleep(0.5)

    def _take_sample(self, line: str) -> None:
        if not re.fullmatch(r"\d+ \d+ \d+( -?\d+)*\n", line):
            return
        self._used_bytes, kills, available_kib, *gpus = map(int, line.split())
        self._kills, self._available_bytes = max(self._kills, kills), available_kib * KIB
        self.readings |= {
            id: _GpuReading(used if used >= 0 else None) for id, used in zip(self._amd, gpus, strict=False)
        }
        oldest = min([self.sampled_at, *(each.at for each in self.readings.values())])
        self.sampled_at = time.monotonic()
        self.was_blind |= self._was_cut and self.sampled_at - oldest > _LONGEST_GAP_S
        self._samples += 1

    def _take_gpu(self, line: str) -> None:
        if found := re.match(r"([\w-]+), (\d+), (?:0x([\da-fA-F]+))?", line):
            self.readings[found[1]] = _GpuReading(int(found[2]) * MIB, int(found[3] or "0", 16))

    def _take_report(self, report: str) -> None:
        self.readings |= {gpu.id: _GpuReading(gpu.used_bytes) for gpu in nvidia_gpus_in(report)}

    async def sample_again(self, patience_s: float) -> bool:
        """Waits for a sample that is taken after this call, and says whether one came. One may be on its way."""
        wanted, deadline = self._samples + 2, time.monotonic() + patience_s
        while self._samples < wanted and time.monotonic() < deadline and not self.has_ended:
            await asyncio.sleep(0.02)
        return self._samples >= wanted

    def catch_up(self) -> None:
        finish(self._catch_up())

    async def _catch_up(self) -> None:
        now = time.monotonic()
        is_alive = await self.sample_again(2)
        while is_alive and not self.has_ended and any(each.at < now for each in self.readings.values()):
            if time.monotonic() - now > _SLOWEST_GPU_S:
                return
            await asyncio.sleep(0.02)

    def used_bytes(self) -> int | None:
        return None if self.has_ended else self._used_bytes or None

    def available_bytes(self) -> int | None:
        return self._available_bytes

    def oom_kills(self) -> int:
        return self._kills

    def pids(self) -> set[int]:
        return set()


@dataclass(frozen=True, kw_only=True)
class PodGpu(Gpu):
    seen: SeenGpu
    sampler: Sampler

    def with_in_use(self, used_bytes: int) -> GpuMemory:
        return GpuMemory(self.seen.total_bytes, self.seen.total_bytes - self.seen.reserved_bytes - used_bytes)

    def memory(self) -> GpuMemory | None:
        reading = self.sampler.readings[self.seen.id]
        if reading.used_bytes is None or self.sampler.sampled_at - reading.at > _SLOWEST_GPU_S:
            return None
        return self.with_in_use(reading.used_bytes)

    def reserved_bytes(self) -> int:
        return self.seen.reserved_bytes

    def throttles(self) -> set[str]:
        return throttles_in(self.sampler.readings[self.seen.id].throttles)
