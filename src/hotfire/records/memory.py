"""Memory on the host and on each GPU, from before launch to after stop."""

from msgspec import Struct


class Usage(Struct, frozen=True, kw_only=True):
    ready_bytes: int | None = None
    peak_bytes: int | None = None
    peak_after_ready_bytes: int | None = None

    @property
    def growth_bytes(self) -> int | None:
        """How far the load took it above the ready level."""
        if self.ready_bytes is None or self.peak_after_ready_bytes is None:
            return None
        return max(0, self.peak_after_ready_bytes - self.ready_bytes)


class Host(Usage, frozen=True, kw_only=True):
    """Anonymous plus shared memory of the whole container or process tree."""

    measured_by: str | None = None
    cap_bytes: int | None = None
    # The cap, or with none set, what the runner could spare.
    ceiling_bytes: int | None = None
    oom_kills: int = 0


class GpuUsage(Usage, frozen=True, kw_only=True):
    """One GPU's use, above what it held before launch."""

    uuid: str
    name: str
    total_bytes: int | None = None
    held_before_bytes: int | None = None
    ballast_bytes: int = 0
    # The part of `held_before_bytes` that belonged to other processes, and not to the driver.
    strangers_bytes: int = 0
    least_free_bytes: int | None = None
    shares_host_memory: bool = False
    # On such a GPU, whether the engine was among its processes. None if the driver lists none.
    engine_is_listed: bool | None = None
    xids: tuple[int, ...] = ()

    @property
    def size_bytes(self) -> int | None:
        """The GPU as the engine had it: less any ballast."""
        return None if self.total_bytes is None else self.total_bytes - self.ballast_bytes


class Timeline(Struct, frozen=True, kw_only=True):
    """Memory over time, as columns of equal length. Each point is the most that was seen since the point before it."""

    time_s: list[float] = []
    requests_done: list[int] = []
    host_bytes: list[int | None] = []
    gpu_bytes: list[list[int | None]] = []
    # When each of launch, ready, load, after_load, died and stop came.
    marks_s: dict[str, float] = {}


class Memory(Struct, frozen=True, kw_only=True):
    host: Host = Host()
    gpus: tuple[GpuUsage, ...] = ()
    timeline: Timeline = Timeline()
