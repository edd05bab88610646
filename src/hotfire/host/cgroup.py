"""Memory cgroups, v1 and v2: the most exact meter, and a cap that the kernel enforces."""

import os
import re
from contextlib import suppress
from pathlib import Path

from hotfire.common.files import read_small
from hotfire.host.meter import HostMeter

ROOT = Path("/sys/fs/cgroup")


def memory_cgroup(pid: int | str, root: Path = ROOT, proc: Path = Path("/proc")) -> Path | None:
    try:
        entries = [line.split(":", 2) for line in (proc / str(pid) / "cgroup").read_text().splitlines()]
    except OSError:
        return None
    candidates = [root / "memory" / path.lstrip("/") for _, names, path in entries if "memory" in names.split(",")]
    candidates += [root / path.lstrip("/") for _, names, path in entries if not names]
    return next((folder for folder in candidates if (folder / "memory.stat").exists()), None)


def _is_v1(folder: Path) -> bool:
    return (folder / "memory.limit_in_bytes").exists()


def own_room_bytes() -> int | None:
    """What hotfire's own cgroup and those above it still allow, if any has a limit."""
    own = memory_cgroup("self")
    rooms = []
    for folder in (own, *own.parents) if own else ():
        with suppress(OSError, ValueError):
            limit = int((folder / ("memory.limit_in_bytes" if _is_v1(folder) else "memory.max")).read_text())
            rooms.append(limit - (CgroupMeter(folder).used_bytes() or 0))
    return min(rooms, default=None)


def create_capped(name: str, cap_bytes: int) -> Path | None:
    """A cgroup below hotfire's own, so that limits on the runner still hold. None where that is not allowed."""
    parent = memory_cgroup("self")
    if parent is None or os.environ.get("HOTFIRE_NO_CGROUP"):
        return None
    folder = parent / name
    try:
        folder.mkdir()
        if _is_v1(folder):
            cap, no_swap = (
                "memory.limit_in_bytes",
                {"memory.memsw.limit_in_bytes": cap_bytes, "memory.swappiness": 0},
            )
        else:
            cap, no_swap = "memory.max", {"memory.swap.max": 0}
        with (folder / cap).open("r+") as file:
            file.write(str(cap_bytes))
        for file_name, value in no_swap.items():
            if (folder / file_name).exists():
                (folder / file_name).write_text(str(value))
    except OSError:
        with suppress(OSError):
            folder.rmdir()
        return None
    return folder


class CgroupMeter(HostMeter):
    def __init__(self, folder: Path) -> None:
        v1 = _is_v1(folder)
        self.name = "cgroup v1" if v1 else "cgroup v2"
        self._folder = folder
        self._stat = folder / "memory.stat"
        self._events = folder / ("memory.oom_control" if v1 else "memory.events")
        self._counted = re.compile(rb"\ntotal_(?:rss|shmem) (\d+)" if v1 else rb"\n(?:anon|shmem) (\d+)")
        self._kills = 0

    def used_bytes(self) -> int | None:
        return sum(map(int, self._counted.findall(b"\n" + read_small(self._stat)))) or None

    def oom_kills(self) -> int:
        if match := re.search(rb"^oom_kill (\d+)", read_small(self._events), re.M):
            self._kills = max(self._kills, int(match[1]))
        return self._kills

    def pids(self) -> set[int]:
        try:
            return {int(pid) for file in self._folder.rglob("cgroup.procs") for pid in file.read_bytes().split()}
        except OSError:
            return set()
