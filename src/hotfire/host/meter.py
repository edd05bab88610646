"""Measures an engine's host memory: anonymous plus shared, and never the page cache."""

from abc import ABC, abstractmethod

import psutil


class HostMeter(ABC):
    name: str

    @abstractmethod
    def used_bytes(self) -> int | None:
        """The memory in use, or None once the engine is gone. Called many times a second, from one thread."""

    @abstractmethod
    def oom_kills(self) -> int:
        """How many of the engine's processes were killed for memory. The last count stands after the engine is gone."""

    @abstractmethod
    def pids(self) -> set[int]: ...

    def available_bytes(self) -> int | None:
        """What the engine's host has left."""
        return int(psutil.virtual_memory().available)

    def catch_up(self) -> None:  # noqa: B027 (most meters have nothing to do)
        """Waits until the figures are of now, for a meter whose samples come from afar."""
