"""A timeline of bounded length. When it is full, neighbours merge and keep the larger value, so no peak is lost."""

from collections.abc import Sequence

from hotfire.records.memory import Timeline

MOST_POINTS = 1200

Levels = Sequence[int | None]
_Point = tuple[float, int, Levels]


def higher(one: int | None, other: int | None) -> int | None:
    return other if one is None else one if other is None or one >= other else other


def _merged(earlier: _Point, later: _Point) -> _Point:
    return later[0], later[1], list(map(higher, earlier[2], later[2]))


class TimelineBuilder:
    def __init__(self) -> None:
        self._points: list[_Point] = []
        self._point_s = 0.0
        self._last_began_s = self._marked_s = 0.0
        self._sealed = True
        self._marks: dict[str, float] = {}

    def mark(self, name: str, time_s: float) -> None:
        self._marks.setdefault(name, round(time_s, 3))
        # A short load after a long start-up is still kept in full detail.
        self._sealed, self._point_s, self._marked_s = True, 0.0, time_s

    def add(self, time_s: float, requests_done: int, levels: Levels) -> None:
        """Adds a sample. `levels` is the host, then each GPU."""
        points, point = self._points, (time_s, requests_done, levels)
        if not self._sealed and time_s - self._last_began_s < self._point_s:
            points[-1] = _merged(points[-1], point)
            return
        points.append(point)
        self._last_began_s, self._sealed = time_s, False
        if len(points) >= MOST_POINTS:
            points[:] = map(_merged, points[::2], points[1::2])
            self._point_s = 2 * (time_s - self._marked_s) / MOST_POINTS

    def build(self, gpus: int) -> Timeline:
        return Timeline(
            time_s=[round(time_s, 3) for time_s, _, _ in self._points],
            requests_done=[done for _, done, _ in self._points],
            host_bytes=[levels[0] for _, _, levels in self._points],
            gpu_bytes=[[levels[1 + gpu] for _, _, levels in self._points] for gpu in range(gpus)],
            marks_s=dict(self._marks),
        )
