"""Measures an engine's host memory: anonymous plus shared, and never the page cache."""

from typing import Protocol


class HostMeter(Protocol):
    name: str

    def used_bytes(self) -> int | None:
        """The memory in use, or None once the engine is gone. Called many times a second, from one thread."""

    def oom_kills(self) -> int:
        """How many of the engine's processes were killed for memory. The last count stands after the engine is gone."""

    def pids(self) -> set[int]: ...
