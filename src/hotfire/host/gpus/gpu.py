"""A GPU, whoever made it and wherever it is. It is known by its UUID, since indexes change with reboots."""

from dataclasses import dataclass
from typing import NamedTuple

# An ordinary change of clocks shows as this one for a moment.
HARDWARE_SLOWDOWN = "a hardware slowdown"


class GpuMemory(NamedTuple):
    total_bytes: int
    free_bytes: int

    @property
    def used_bytes(self) -> int:
        return self.total_bytes - self.free_bytes


class ErrorListener:
    """The driver's error reports for one GPU, from now on. This one is for a driver that has none to give."""

    def __init__(self) -> None:
        self.xids: list[int] = []

    def poll(self) -> None:
        pass

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class Gpu:
    """Each method's answer here is that of a driver that does not tell."""

    index: int
    uuid: str
    name: str
    shares_host_memory: bool = False

    def memory(self) -> GpuMemory | None:
        return None

    def reserved_bytes(self) -> int:
        """What the driver keeps for itself, which nobody can be asked to free."""
        return 0

    def holders(self) -> dict[int, int | None]:
        """Bytes by process id."""
        return {}

    def lists_processes(self) -> bool:
        return False

    def allows_one_context(self) -> bool:
        return False

    def throttles(self) -> set[str]:
        """Why its clocks are slowed now."""
        return set()

    def why_unusable(self) -> str | None:
        """Why no engine could run or be measured on it, with the fix."""
        return None

    def listen_for_errors(self) -> ErrorListener:
        return ErrorListener()
