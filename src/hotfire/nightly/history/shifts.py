"""Finds steps and slow creep in a series of figures, and nothing in noise.

Steps are found by splitting where two levels fit best, for as long as a split stands far out of the noise. A ramp
takes their place if it fits as well, since a staircase can follow any ramp. All is done on logarithms.
"""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[numpy.float64]

# In standard errors. A page tests some hundred series, each at every run.
_THRESHOLD = 4.6
LEAST_POINTS, _LEAST_STRETCH, _LEAST_RAMP = 6, 2, 6
_LEAST_CHANGE = 0.01
# For a figure that is the same every night.
_LEAST_NOISE = 0.001
_SPIKE = 4


class Shift(NamedTuple):
    kind: Literal["step", "creep"]
    # The first point that has moved, and the stretch in which the two levels hold.
    at: int
    start: int
    end: int
    before: float
    after: float


def find_shifts(values: Sequence[float]) -> list[Shift]:
    """The values are above 0, in the order of time."""
    if len(values) < LEAST_POINTS:
        return []
    logs = numpy.log(numpy.asarray(values, dtype=float))
    noise = _noise(logs)
    logs = _without_spikes(logs, noise)
    # The noise itself is known only roughly from a few points.
    least_gain = (_THRESHOLD * (1 + 12 / len(logs)) * noise) ** 2
    cuts = _settled(logs, _cuts(logs, 0, len(logs), least_gain), least_gain)
    edges = [0, *cuts, len(logs)]
    levels = [math.exp(numpy.median(logs[start:end])) for start, end in itertools.pairwise(edges)]
    steps = [Shift("step", at, edges[n], edges[n + 2], levels[n], levels[n + 1]) for n, at in enumerate(cuts)]
    shifts = _as_creep(logs, edges, least_gain, noise) or [
        shift for stairs in _staircases(steps) for shift in _staircase_as_creep(logs, stairs, least_gain, noise)
    ]
    return [shift for shift in shifts if abs(math.log(shift.after / shift.before)) >= _LEAST_CHANGE]


def _as_creep(logs: Array, edges: list[int], least_gain: float, noise: float) -> list[Shift]:
    """One ramp from the first edge to the last, if it fits as well as steps at the others do."""
    start, end = edges[0], edges[-1]
    foot, gain, low, high = _best_ramp(logs[start:end])
    steps_gain = _squares(logs[start:end]) - sum(_squares(logs[a:b]) for a, b in itertools.pairwise(edges))
    fits = gain > least_gain and gain > steps_gain - least_gain * max(0, len(edges) - 3) + 2 * noise**2
    return [Shift("creep", start + foot + 1, start, end, math.exp(low), math.exp(high))] if fits else []


def _staircases(steps: list[Shift]) -> Iterator[list[Shift]]:
    """Neighbours that go the same way. A step that is far larger than the others stands alone."""
    for _, group in itertools.groupby(steps, lambda step: step.after > step.before):
        sizes = {step: abs(math.log(step.after / step.before)) for step in group}
        most = 2.5 * statistics.median_low(sizes.values())
        are_large = {step: size > most for step, size in sizes.items()}
        for is_large, part in itertools.groupby(are_large, are_large.__getitem__):
            stairs = list(part)
            yield from ([step] for step in stairs) if is_large else [stairs]


def _staircase_as_creep(logs: Array, stairs: list[Shift], least_gain: float, noise: float) -> list[Shift]:
    """The creep may have ended soon after the last step."""
    if len(stairs) < 2:
        return stairs
    cuts, last = [step.at for step in stairs], stairs[-1]
    for end in (last.end, min(last.end, cuts[-1] + (cuts[-1] - cuts[-2]) // 2 + 1)):
        if creep := _as_creep(logs, [stairs[0].start, *cuts, end], least_gain, noise):
            return [creep[0]._replace(end=last.end)]
    return stairs


def _squares(logs: Array) -> float:
    return float(((logs - logs.mean()) ** 2).sum())


def _noise(logs: Array) -> float:
    """From the changes between neighbours, which a step or a ramp hardly touches."""
    changes = numpy.diff(logs)
    sizes = numpy.abs(changes - numpy.median(changes))
    usual = sizes[sizes <= 3 * numpy.quantile(sizes, 0.75, method="lower")]
    return max(_LEAST_NOISE, math.sqrt((usual**2).mean() / 2))


def _without_spikes(logs: Array, noise: float) -> Array:
    """An odd night, or two that have passed, are the runner's. A change counts from its second night."""
    padded = numpy.concatenate([logs[2:3], logs, logs[-3:-2]])
    middle = numpy.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)
    middle[2:-2] = numpy.median(sliding_window_view(logs, 5), axis=1)
    return numpy.where(numpy.abs(logs - middle) > _SPIKE * noise, middle, logs)


def _best_cut(logs: Array, start: int, end: int) -> tuple[int, float]:
    count = end - start
    before = numpy.arange(_LEAST_STRETCH, count - _LEAST_STRETCH + 1)
    if not len(before):
        return start, 0.0
    sums = numpy.cumsum(logs[start:end] - logs[start:end].mean())[before - 1]
    gains = sums**2 * count / (before * (count - before))
    return start + int(before[gains.argmax()]), float(gains.max())


def _cuts(logs: Array, start: int, end: int, least_gain: float) -> list[int]:
    at, gain = _best_cut(logs, start, end)
    # A rise and its fall each hide the other, so a weak split is followed up, and weeded out later.
    if gain <= least_gain / 3:
        return []
    return [*_cuts(logs, start, at, least_gain), at, *_cuts(logs, at, end, least_gain)]


def _settled(logs: Array, cuts: list[int], least_gain: float) -> list[int]:
    """Places each cut anew between its neighbours, and drops the weakest until all stand out."""
    while cuts:
        edges, gains = [0, *cuts, len(logs)], []
        for number in range(1, len(edges) - 1):
            edges[number], gain = _best_cut(logs, edges[number - 1], edges[number + 1])
            gains.append(gain)
        cuts = edges[1:-1]
        if min(gains) > least_gain:
            break
        del cuts[gains.index(min(gains))]
    return cuts


def _best_ramp(logs: Array) -> tuple[int, float, float, float]:
    """Level until a point and straight from there: that point, what the fit explains, and its first and last value."""
    count, centred = len(logs), logs - logs.mean()
    lengths = count - 1.0 - numpy.arange(max(1, count - _LEAST_RAMP))
    means = lengths * (lengths + 1) / 2 / count
    squares = lengths * (lengths + 1) * (2 * lengths + 1) / 6 - count * means**2
    products = numpy.cumsum(numpy.cumsum(centred[::-1]))[::-1][1 : len(lengths) + 1]
    foot = int((products**2 / squares).argmax())
    slope = products[foot] / squares[foot]
    low = float(logs.mean() - slope * means[foot])
    return foot, float(slope * products[foot]), low, low + float(slope * lengths[foot])
