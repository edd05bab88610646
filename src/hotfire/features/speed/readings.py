"""One figure over pairs of launches, and the words for it."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from hotfire.features.speed.figures import SpeedFigure
from hotfire.features.speed.ratios import Ratio, may_be_luck
from hotfire.records.load import Timing

_CLOCK_S = 1e-5
_MOST_NAMED = 3
# A busy neighbour on the same core doubles a step of a millisecond, and has done so for three pairs in a row.
_LEAST_TO_FAIL_IF_SMALL = 5


class TimingPair(NamedTuple):
    now: Timing
    before: Timing


class Reading(NamedTuple):
    figure: SpeedFigure
    ratio: Ratio
    before_s: float
    # One of the baseline's launches, for the size of the work.
    work: Timing
    may_be_luck: bool = False

    def would_show(self, ratio: float) -> bool:
        """Whether that ratio is over the limit, by enough for a person to notice."""
        return ratio > self.figure.limit and self.figure.is_noticeable(self.before_s, ratio, self.work.tokens)

    @property
    def is_over(self) -> bool:
        return self.would_show(self.ratio.estimate)

    def is_confirmed(self, cells_per_suspect: float) -> bool:
        is_large = self.figure.is_large(self.before_s, self.ratio.estimate, self.work.tokens)
        has_enough_pairs = is_large or self.ratio.pairs >= _LEAST_TO_FAIL_IF_SMALL
        return self.ratio.is_confirmed(cells_per_suspect) and has_enough_pairs and not self.may_be_luck

    @property
    def phrase(self) -> str:
        if self.ratio.pairs == 1:
            return self.figure.phrase.format(self._times(self.ratio.estimate))
        low, high = map(self._times, self.ratio.interval)
        phrase = self.figure.phrase.format(self._times(self.ratio.estimate))
        return f"{phrase} ({low} to {high}; {self.ratio.pairs} starts each)"

    @property
    def values(self) -> str:
        return self.figure.show(self.before_s * self.ratio.estimate, self.before_s, self.work.peak_open)

    def _times(self, ratio: float) -> str:
        return f"{ratio:,.{max(0, 2 - math.floor(math.log10(self.ratio.estimate) + 0.85))}f}"


def values_of(figure: SpeedFigure, timings: Iterable[Timing]) -> list[float]:
    return [max(value, _CLOCK_S) for timing in timings if (value := figure.read(timing)) is not None]


def read_all(
    figures: Mapping[str, SpeedFigure], pairs: Sequence[TimingPair], earlier: Sequence[TimingPair] = ()
) -> dict[str, Reading]:
    """A reading of each figure that both launches of some pair have. `earlier` pairs only show two speeds."""
    readings = {}
    busy_share = max((timing.others_cpu_share for pair in pairs for timing in pair), default=0.0)
    for name, figure in figures.items():
        if both := _values_of_pairs(figure, pairs):
            ratio = Ratio.of([now / before for now, before in both], figure.limit, figure.usual_spread, busy_share)
            before_s = statistics.geometric_mean(before for _, before in both)
            is_unsure = may_be_luck(both, figure.limit, _values_of_pairs(figure, earlier))
            readings[name] = Reading(figure, ratio, before_s, pairs[0].before, is_unsure)
    return readings


def _values_of_pairs(figure: SpeedFigure, pairs: Sequence[TimingPair]) -> list[list[float]]:
    return [values for pair in pairs if len(values := values_of(figure, pair)) == 2]


def suspects_in(figures: Mapping[str, SpeedFigure], pairs: Sequence[TimingPair]) -> dict[str, Reading]:
    """The figures that look slow in one launch of a version, which each pair has beside another of its baseline.

    That is against the mean of those, or twice over the limit against any one: the other may have been slow by chance.
    """
    suspects = _over_limit(figures, pairs, power=1)
    for pair in pairs:
        suspects = _over_limit(figures, [pair], power=2) | suspects
    return {name: suspects[name] for name in figures if name in suspects}


def _over_limit(figures: Mapping[str, SpeedFigure], pairs: Sequence[TimingPair], power: int) -> dict[str, Reading]:
    over = {}
    for name, reading in read_all(figures, pairs).items():
        figure = reading.figure
        if not reading.is_over or reading.ratio.estimate <= figure.limit**power:
            continue
        if witness := figure.witness:
            before = statistics.geometric_mean(max(witness(pair.before), _CLOCK_S) for pair in pairs)
            if witness(pairs[0].now) <= figure.limit * before:
                continue
        over[name] = reading._replace(ratio=reading.ratio._replace(pairs=1))
    return over


def describe(readings: Mapping[str, Reading], how: str = "") -> str:
    """The first reading as a sentence, then the values of the first few and the limits that they broke."""
    first, *_ = named = list(readings.values())
    shown = [each for place, each in enumerate(named) if place < _MOST_NAMED or each.figure.set_by]
    keys = " and ".join(dict.fromkeys(each.figure.set_by for each in named if each.figure.set_by))
    return f"{first.phrase}{how}. Measured: {'; '.join(each.values for each in shown)}{keys and f', over {keys}'}"
