"""Measures and caps a process tree, where hotfire may not make a cgroup.

Adding up resident sizes is cheap but counts a shared page once for each process. Proportional sizes count it
once, but the kernel walks every page to give them. So the cheap sum is taken at each sample, less an overlap
that is measured again now and then, and always before the sum may set a new peak.
"""

import os
import re
import signal
import threading
import time
from contextlib import suppress

from hotfire.common.files import read_small
from hotfire.common.units import KIB, MIB
from hotfire.host.meter import HostMeter

_RESIDENT = re.compile(rb"\nRss(?:Anon|Shmem):\s+(\d+)")
_ALL_RESIDENT = re.compile(rb"\nVmRSS:\s+(\d+)")
_PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem):\s+(\d+)", re.M)
_MOST_TIME_IN_PAGE_WALKS = 0.003
_LONGEST_WITHOUT_SCAN_S = 0.25


def kernel_oom_kills() -> int:
    """How many processes the kernel has killed for memory, on the whole host, since it booted."""
    # gVisor has no such file.
    match = re.search(rb"^oom_kill (\d+)", read_small("/proc/vmstat"), re.M)
    return int(match[1]) if match else 0


def _read(pid: int, name: str) -> bytes:
    return read_small(f"/proc/{pid}/{name}")


def _sum(pattern: re.Pattern[bytes], text: bytes) -> int:
    return sum(map(int, pattern.findall(text))) * KIB


def _resident_bytes(status: bytes) -> int:
    """Anonymous and shared memory. gVisor gives only the sum of all that is resident."""
    return _sum(_RESIDENT if b"\nRssAnon:" in status else _ALL_RESIDENT, status)


def _tolerance(size: int) -> int:
    return max(4 * MIB, size // 50)


class TreeMeter(HostMeter):
    name = "process tree"

    def __init__(self, watchdog_pid: int, cap_bytes: int) -> None:
        """Measures the watchdog's descendants. It adopts every orphan, so they are all of the engine."""
        self._watchdog_pid = watchdog_pid
        self._cap_bytes = cap_bytes
        self._lock = threading.Lock()
        self._seen: set[str] = set()
        self._ours: set[int] = set()
        self._last_pid = b""
        self._scan_again_at = 0.0
        self._overlap = 0
        self._walked: set[int] = set()
        self._walk_again_at = 0.0
        self._walked_peak = 0
        self._kills = 0
        self._kernel_kills = kernel_oom_kills()
        self._killed: set[int] = set()

    def pids(self) -> set[int]:
        with self._lock:
            last_pid = read_small("/proc/loadavg").rpartition(b" ")[2]
            # Under gVisor that file never changes.
            if last_pid != self._last_pid or time.monotonic() >= self._scan_again_at:
                self._scan_again_at = time.monotonic() + _LONGEST_WITHOUT_SCAN_S
                # Twice for each change: a process shows in /proc a moment after it gets its id.
                self._last_pid = last_pid if self._last_pid == last_pid + b"?" else last_pid + b"?"
                self._adopt_new_processes()
            return set(self._ours)

    def _adopt_new_processes(self) -> None:
        listed = set(os.listdir("/proc"))  # noqa: PTH208
        stats = {int(name): _read(int(name), "stat") for name in listed - self._seen if name.isdigit()}
        parents = {pid: int(stat.rpartition(b")")[2].split()[1]) for pid, stat in stats.items() if stat}
        self._seen = listed
        while (
            adopted := {pid for pid in parents if parents[pid] in self._ours or parents[pid] == self._watchdog_pid}
            - self._ours
        ):
            self._ours |= adopted

    def used_bytes(self) -> int | None:
        statuses = {pid: _read(pid, "status") for pid in self.pids()}
        resident = {pid: size for pid, status in statuses.items() if (size := _resident_bytes(status))}
        if self._walked - resident.keys():
            self._note_kernel_kill()
        with self._lock:
            self._ours -= {pid for pid, status in statuses.items() if not status}
        used = self._count_once(resident)
        if used > self._cap_bytes and not self._killed & resident.keys():
            self._kill(max(resident, key=lambda pid: resident[pid]))
        return used or None

    def _count_once(self, resident: dict[int, int]) -> int:
        changed = self._walked != resident.keys()
        self._walked = set(resident)
        if len(resident) < 2:
            self._overlap = 0
            return sum(resident.values())
        estimate = sum(resident.values()) - self._overlap
        # Against a peak that estimates could raise, small steps would add up without ever being checked.
        matters = estimate > min(self._walked_peak + _tolerance(self._walked_peak), self._cap_bytes)
        if changed or matters or time.monotonic() >= self._walk_again_at:
            return self._walk(resident)
        return estimate

    def _walk(self, resident: dict[int, int]) -> int:
        started = time.monotonic()
        walked = sum(_sum(_PROPORTIONAL, _read(pid, "smaps_rollup")) or size for pid, size in resident.items())
        # A page that a process maps or lets go of during the walk can be counted again, so such pages are left out.
        moved = sum(abs(_resident_bytes(_read(pid, "status")) - size) for pid, size in resident.items())
        used = max(walked - moved, *resident.values())
        self._overlap = max(0, sum(resident.values()) - used)
        self._walked_peak = max(self._walked_peak, used)
        pause_s = max(0.25, (time.monotonic() - started) / _MOST_TIME_IN_PAGE_WALKS)
        self._walk_again_at = started + (0 if moved > _tolerance(used) else pause_s)
        return used

    def _kill(self, pid: int) -> None:
        """Kills a process at the cap. The caller picks the largest, as the kernel would."""
        self._killed.add(pid)
        self._kills += 1
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    def _note_kernel_kill(self) -> None:
        """Counts a process that has just gone as killed if the host's count rose. There is no other evidence."""
        now = kernel_oom_kills()
        self._kills += now > self._kernel_kills
        self._kernel_kills = now

    def oom_kills(self) -> int:
        if any(not _resident_bytes(_read(pid, "status")) for pid in tuple(self._walked)):
            self._note_kernel_kill()
        self._kernel_kills = kernel_oom_kills()
        return self._kills
