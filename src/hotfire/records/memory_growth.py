"""Fits memory against the number of finished requests, to tell a leak from a cache and from noise."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from hotfire.common.units import MIB, format_size, format_time
from hotfire.matrix.settings import Limits
from hotfire.records.memory import GpuUsage, Host

# Allocators take memory in steps, so less than this over a stretch of requests says nothing.
_STEP_BYTES = MIB
_LEAST_POINTS = 4
_LEAST_REQUESTS = 24
_WARM_UP_SHARE = 0.25


class Slope(NamedTuple):
    bytes_per_request: float
    margin: float

    @property
    def least(self) -> float:
        return self.bytes_per_request - self.margin

    @property
    def most(self) -> float:
        return self.bytes_per_request + self.margin


class Growth(NamedTuple):
    """How memory rose after warm-up: over all of it, and over its last third, where a cache that has filled is flat."""

    overall: Slope
    lately: Slope
    last_bytes: int

    def exceeds(self, limit_bytes: int) -> bool | None:
        """Whether it leaks more than this for each request. None when the run is too short or too noisy to tell."""
        if self.overall.least > limit_bytes and self.lately.least > limit_bytes:
            return True
        steady = self.overall.most <= limit_bytes and self.lately.least <= limit_bytes
        return False if steady or self.lately.most <= limit_bytes else None


def fit_growth(requests_done: Sequence[int], levels: Sequence[int | None], concurrency: int) -> Growth | None:
    total = max(requests_done, default=0)
    # The first wave fills buffers, and during the last the streams thin out.
    first, last = max(concurrency, total * _WARM_UP_SHARE), total - concurrency
    by_count: dict[int, int] = {}
    for done, level in zip(requests_done, levels, strict=True):
        if level is not None and first <= done <= last:
            by_count[done] = max(level, by_count.get(done, 0))
    points = sorted(by_count.items())
    late = [point for point in points if point[0] >= last - (last - first) / 3]
    if last - first < _LEAST_REQUESTS or len(late) < _LEAST_POINTS:
        return None
    return Growth(_slope(points), _slope(late), points[-1][1])


def until_full(growth: Growth, usage: Host | GpuUsage, limits: Limits, request_s: float) -> str:
    """How long a load that ends a request every `request_s` could go on, as the end of a sentence."""
    if isinstance(usage, Host):
        ceilings = [limits.host_peak, usage.ceiling_bytes]
    else:
        ceilings = [
            (usage.peak_bytes or 0) + (usage.least_free_bytes or 0),
            limits.gpu_peak.of(usage.size_bytes or 0) if limits.gpu_peak else None,
        ]
    ceiling = min((size for size in ceilings if size and size > growth.last_bytes), default=None)
    if ceiling is None:
        return ""
    requests = (ceiling - growth.last_bytes) / growth.overall.bytes_per_request
    time = format_time(requests * request_s)
    return f"; at this rate it reaches {format_size(ceiling)} in {time} ({requests:,.0f} more requests)"


def _slope(points: list[tuple[int, int]]) -> Slope:
    counts, levels = zip(*points, strict=True)
    slope, intercept = statistics.linear_regression(counts, levels)
    scatter = statistics.stdev(level - intercept - slope * count for count, level in points)
    # Neighbouring samples are not independent, so more of them do not shrink the margin: only more requests do.
    return Slope(slope, max(2 * scatter, _STEP_BYTES) / (counts[-1] - counts[0]))
