"""The engine's own metrics: how hard the load pressed, and whether it let go afterwards."""

import math
import re
import threading
import time
from collections.abc import Callable

from prometheus_client.parser import text_string_to_metric_families

from hotfire.engines.profile import Metrics
from hotfire.load.control import call
from hotfire.load.target import Target
from hotfire.records.load import Pressure
from hotfire.records.record import Drain

Gauges = dict[str, float]

_FIRST_INTERVAL_S = 0.05
_IDLE_KV_USAGE = 0.02
_LATE_TIMER = 1.1
_COUNTERS = ("preemptions", "cached_tokens", "computed_tokens", "accepted_tokens")


def _names(metrics: Metrics) -> dict[str, tuple[str, ...]]:
    return {gauge: getattr(metrics, gauge) for gauge in ("running", "waiting", "kv_usage", *_COUNTERS)}


def parse_gauges(text: str, metrics: Metrics) -> Gauges:
    """Reads the gauges that the profile names.

    Over ranks and replicas, the KV use is the fullest and the rest are sums.
    """
    wanted = "|".join(re.escape(name) for names in _names(metrics).values() for name in names)
    # vLLM sends 50 KB of histograms; parsing only our lines keeps the watch cheap.
    lines = re.findall(rf"\n((?:{wanted})[{{ ].*)", "\n" + text)
    values: dict[str, list[float]] = {}
    try:
        for family in text_string_to_metric_families("\n".join(lines)):
            for sample in family.samples:
                if math.isfinite(sample.value):
                    values.setdefault(sample.name, []).append(sample.value)
    except (ValueError, IndexError):
        return {}
    gauges = {}
    for gauge, names in _names(metrics).items():
        if found := next((values[name] for name in names if name in values), None):
            gauges[gauge] = max(found) if gauge == "kv_usage" else sum(found)
    return gauges


class GaugeWatch:
    def __init__(self, target: Target, metrics: Metrics, longest_interval_s: float = 2.0) -> None:
        self._target = target
        self._longest_interval_s = longest_interval_s
        self._metrics = metrics
        self._exists = any(_names(metrics).values())
        self._stop = threading.Event()
        self._peaks: Gauges = {}
        self._at_ready = self.read()
        if self._exists:
            threading.Thread(target=self._run, daemon=True).start()

    @property
    def was_busy(self) -> bool:
        """Whether it had other clients' requests before the load."""
        return any(self._at_ready.get(gauge) for gauge in ("running", "waiting"))

    def read(self) -> Gauges:
        answer = call(self._target, self._metrics.path, timeout_s=2) if self._exists else None
        if answer is None or answer.status != 200:
            return {}
        gauges = parse_gauges(answer.body.decode(errors="replace"), self._metrics)
        self._peaks = self._peaks | {name: max(value, self._peaks.get(name, value)) for name, value in gauges.items()}
        return gauges

    def counted_since(self, earlier: Gauges | None = None) -> Gauges:
        """How far each counter has risen since that reading, by default the one before the load."""
        earlier = self._at_ready if earlier is None else earlier
        # Some counters appear only with their first count, but a reading that failed has no gauge at all.
        now = self.read() if earlier else {}
        return {name: now[name] - earlier.get(name, 0) for name in _COUNTERS if name in now}

    def _run(self) -> None:
        interval_s = _FIRST_INTERVAL_S
        while not self._stop.wait(interval_s):
            self.read()
            interval_s = min(interval_s * 1.2, self._longest_interval_s)

    def stop(self) -> None:
        self._stop.set()

    def await_idle(self, timeout_s: float, give_up: Callable[[], bool]) -> Drain | None:
        """Waits until the gauges are idle or the time is up.

        None if the engine has none, or does not give those that it should have.
        """
        started, misses = time.monotonic(), 0
        # Until then a reading may be from before the load.
        stale_s = self._metrics.refresh * _LATE_TIMER
        idle = {gauge: 0.0 for gauge in ("running", "waiting") if getattr(self._metrics, gauge)}
        if self._metrics.kv_usage and self._metrics.kv_drains:
            idle["kv_usage"] = self._at_ready.get("kv_usage", 0) + _IDLE_KV_USAGE
        while self._metrics.running and misses < 3 and not give_up():
            gauges = self.read()
            waited_s = time.monotonic() - started
            busy = {name: gauges[name] for name in idle if gauges.get(name, 0) > idle[name]}
            # A gauge that was renamed must not pass for an idle one.
            misses = 0 if busy or idle.keys() <= gauges.keys() else misses + 1
            if not misses and waited_s >= stale_s and (not busy or waited_s >= timeout_s):
                return Drain(round(waited_s, 2), busy)
            time.sleep(min(0.05 + waited_s / 10, 0.5))
        return None

    def pressure(self) -> Pressure:
        peaks = self._peaks
        preemptions = peaks["preemptions"] - self._at_ready.get("preemptions", 0) if "preemptions" in peaks else None
        if self._metrics.refresh and not peaks.get("running"):
            # The whole load fell between two updates.
            return Pressure(preemptions=preemptions)
        return Pressure(
            peak_kv_usage=peaks.get("kv_usage"),
            peak_running=peaks.get("running"),
            peak_waiting=peaks.get("waiting"),
            preemptions=preemptions,
        )
