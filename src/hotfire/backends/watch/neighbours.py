"""Measures how much of the host's CPUs other programs take while an engine is timed."""

import time
from contextlib import suppress

import psutil

from hotfire.host.meter import HostMeter


class Neighbours:
    def __init__(self, meter: HostMeter | None = None) -> None:
        self._meter = meter
        self._before = self._read()

    def cpu_share(self) -> float:
        """Their share of all CPU time since this was made. What a hypervisor took counts as theirs."""
        total_s, others_s = (now - before for now, before in zip(self._read(), self._before, strict=True))
        return round(min(1.0, max(0.0, others_s / total_s)), 3) if total_s > 0 else 0.0

    def _read(self) -> tuple[float, float]:
        ours_s = time.process_time()
        for pid in self._meter.pids() if self._meter else ():
            with suppress(psutil.Error):
                ours_s += sum(psutil.Process(pid).cpu_times()[:4])
        host = psutil.cpu_times()
        busy_s = host.user + host.nice + host.system + host.steal
        return busy_s + host.idle + host.iowait + host.irq + host.softirq, busy_s - ours_s


class UnseenNeighbours(Neighbours):
    """For an engine on another host, whose CPUs this host's programs do not take."""

    def _read(self) -> tuple[float, float]:
        return 0, 0
