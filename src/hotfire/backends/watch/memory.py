"""Samples the host and each GPU. GPUs are never added up: growth often sits on one of them."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from hotfire.backends.watch.timeline import TimelineBuilder, higher
from hotfire.host.gpus.gpu import HARDWARE_SLOWDOWN, Gpu
from hotfire.host.gpus.holders import OtherProcessWatch
from hotfire.host.meter import HostMeter
from hotfire.records.memory import GpuUsage, Host, Memory

INTERVAL_S = 0.045
# A load may be over in a second, and a leak can only be fitted to enough points.
_BURST_INTERVAL_S = 0.008
_BURST_S = 2.0
_SURVEY_INTERVAL_S = 0.3
# Three surveys in a row.
_LASTING_S = 0.55
_NEAR_THE_CAP = 0.9
# With no process on it, a GPU shows this much at most where the driver does not say what it keeps for itself.
_EMPTY_GPU_SHARE = 0.03


@dataclass
class _Levels:
    now: int | None = None
    ready: int | None = None
    peak: int | None = None
    peak_after_ready: int | None = None

    def add(self, value: int | None, is_ready: bool) -> None:
        self.now = value
        self.peak = higher(self.peak, value)
        if is_ready:
            self.peak_after_ready = higher(self.peak_after_ready, value)

    def fields(self) -> dict[str, int | None]:
        return {
            "ready_bytes": self.ready,
            "peak_bytes": self.peak,
            "peak_after_ready_bytes": self.peak_after_ready,
        }


class GpuWatch:
    """Watches one GPU. It is made before launch, so that it knows what others held."""

    def __init__(self, gpu: Gpu, ballast_bytes: int) -> None:
        self.device = gpu
        self.before = gpu.memory()
        self.ballast_bytes = ballast_bytes
        self.others = OtherProcessWatch(gpu)
        self.errors = gpu.listen_for_errors()
        self.was_unreadable = False
        self.engine_is_listed: bool | None = None
        # Since the last load began.
        self.throttles: set[str] = set()
        self._slowed_since: float | None = None

    @property
    def was_empty(self) -> bool:
        """Whether no other program had taken any of what the engine was meant to have."""
        before = self.before
        if before is None:
            return False
        # Ballast leaves the asked size free, whoever else is there.
        if self.ballast_bytes:
            return True
        held = before.used_bytes - self.device.reserved_bytes()
        return not self.others.held_before_bytes and held <= _EMPTY_GPU_SHARE * before.total_bytes

    def look_for_throttles(self) -> None:
        reasons, now = self.device.throttles(), time.monotonic()
        self._slowed_since = (self._slowed_since or now) if HARDWARE_SLOWDOWN in reasons else None
        if self._slowed_since and now - self._slowed_since < _LASTING_S:
            reasons.remove(HARDWARE_SLOWDOWN)
        self.throttles |= reasons

    def look_for_engine(self) -> None:
        """Notes whether the engine is on a GPU that has the host's memory, where its figures cannot show that."""
        if self.device.shares_host_memory:
            self.engine_is_listed = self.engine_is_listed or self.others.has_newcomer()

    def change_bytes(self) -> int | None:
        memory = self.device.memory()
        if memory is None or self.before is None:
            self.was_unreadable = True
            return None
        return self.before.free_bytes - memory.free_bytes

    def used_bytes(self) -> int | None:
        change = self.change_bytes()
        return change and max(0, change)

    def usage(self, levels: _Levels) -> GpuUsage:
        before = self.before
        return GpuUsage(
            uuid=self.device.uuid,
            name=self.device.name,
            total_bytes=before.total_bytes if before else None,
            held_before_bytes=before.used_bytes - self.ballast_bytes if before else None,
            ballast_bytes=self.ballast_bytes,
            # Ballast leaves the asked size free, whoever else is there.
            strangers_bytes=0 if self.ballast_bytes else self.others.held_before_bytes,
            least_free_bytes=before.free_bytes - levels.peak if before and levels.peak is not None else None,
            shares_host_memory=self.device.shares_host_memory,
            engine_is_listed=self.engine_is_listed,
            xids=tuple(self.errors.xids),
            **levels.fields(),
        )


def watch_gpus(gpus: Sequence[Gpu], ballast_bytes: Mapping[str, int]) -> list[GpuWatch]:
    return [GpuWatch(gpu, ballast_bytes.get(gpu.uuid, 0)) for gpu in gpus]


class MemoryWatch:
    """Samples memory for one cell. Set `meter` once the engine exists, and `requests_done` as the load goes."""

    def __init__(self, gpus: Sequence[GpuWatch], meter: HostMeter | None = None) -> None:
        self.meter = meter
        self.requests_done = 0
        self.error: Exception | None = None
        self._gpus = gpus
        self._levels = [_Levels() for _ in range(1 + len(gpus))]
        self._timeline = TimelineBuilder()
        self._apart: TimelineBuilder | None = None
        self._is_ready = self._is_paused = self._has_ended = False
        self._burst_until = 0.0
        self._least_room_bytes: int | None = None
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._started_at = time.monotonic()
        self.mark("launch")
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def levels_now(self) -> list[int | None]:
        return [levels.now for levels in self._levels]

    def for_next_cell(self) -> "MemoryWatch":
        """A new watch on the same engine.

        Allocators keep what earlier cells made them take, so growth still counts from the first ready level.
        """
        watch = MemoryWatch(self._gpus, self.meter)
        for levels, earlier in zip(watch._levels, self._levels, strict=True):
            levels.ready = earlier.ready
        return watch

    def host_ran_short_of(self, cap_bytes: int) -> bool:
        """Whether the engine stayed below its cap while the host could not have given it that much."""
        peak, room = self._levels[0].peak or 0, self._least_room_bytes
        return room is not None and max(peak, room) < _NEAR_THE_CAP * cap_bytes

    def mark(self, name: str) -> None:
        if self.meter and name in ("ready", "after_load"):
            self.meter.catch_up()
        with self._lock:
            self._is_ready |= name == "ready"
            self._timeline.mark(name, time.monotonic() - self._started_at)
            self._sample()
            if name == "ready":
                for levels in self._levels:
                    levels.ready = levels.now if levels.ready is None else levels.ready
            for gpu in self._gpus if name in ("ready", "after_load") else ():
                gpu.look_for_engine()
            if name == "load":
                self._burst_until = time.monotonic() + _BURST_S
                for gpu in self._gpus:
                    gpu.throttles = set()
                    gpu.look_for_throttles()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Ends the figures here. The timeline leaves the block out, and then shows the memory coming back."""
        with self._lock:
            self._sample()
            self._is_paused = self._has_ended = True
        try:
            yield
        finally:
            self._is_paused = False

    @contextmanager
    def apart(self) -> Iterator[TimelineBuilder]:
        """Within `paused`, samples the block into a timeline of its own."""
        timeline = self._apart = TimelineBuilder()
        done_before, self.requests_done = self.requests_done, 0
        self.sample_now()
        try:
            yield timeline
        finally:
            with self._lock:
                self._sample()
                self._apart, self.requests_done = None, done_before

    def sample_now(self) -> None:
        with self._lock:
            self._sample()

    def stop(self) -> None:
        if self._stop.is_set():
            return
        self._stop.set()
        self._thread.join(2)
        with self._lock:
            self._sample()

    def result(self, cap_bytes: int | None, ceiling_bytes: int, oom_kills: int) -> Memory:
        host, *gpus = self._levels
        return Memory(
            host=Host(
                measured_by=self.meter.name if self.meter else None,
                cap_bytes=cap_bytes,
                ceiling_bytes=ceiling_bytes,
                oom_kills=oom_kills,
                **host.fields(),
            ),
            gpus=tuple(watch.usage(levels) for watch, levels in zip(self._gpus, gpus, strict=True)),
            timeline=self._timeline.build(len(gpus)),
        )

    def _run(self) -> None:
        survey_at = 0.0
        try:
            while not self._stop.wait(_BURST_INTERVAL_S if time.monotonic() < self._burst_until else INTERVAL_S):
                with self._lock:
                    self._sample()
                if time.monotonic() >= survey_at:
                    survey_at = time.monotonic() + _SURVEY_INTERVAL_S
                    self._survey()
        # Figures from a watch that stopped early would understate the peak, so the trial has to hear of it.
        except Exception as error:
            self.error = error

    def _sample(self) -> None:
        if self._is_paused and self._apart is None:
            return
        values = [
            self.meter.used_bytes() if self.meter else None,
            *(gpu.used_bytes() for gpu in self._gpus),
        ]
        for levels, value in () if self._has_ended else zip(self._levels, values, strict=True):
            levels.add(value, self._is_ready)
        (self._apart or self._timeline).add(time.monotonic() - self._started_at, self.requests_done, values)

    def _survey(self) -> None:
        if self.meter is None:
            return
        # A container's cgroup goes when it does, and its count of kills with it.
        with self._lock:
            self.meter.oom_kills()
            if (used := self._levels[0].now) is not None and (available := self.meter.available_bytes()) is not None:
                room = used + available
                self._least_room_bytes = min(room, self._least_room_bytes or room)
        holders = [gpu.device.holders() for gpu in self._gpus]
        # Listing the engine's processes costs more than the rest, and matters only for a holder that is new.
        is_new = any(gpu.others.does_not_know(held) for gpu, held in zip(self._gpus, holders, strict=True))
        pids = self.meter.pids() if is_new else set()
        for gpu, held in zip(self._gpus, holders, strict=True):
            gpu.others.poll(held, pids)
            gpu.errors.poll()
            gpu.look_for_throttles()
