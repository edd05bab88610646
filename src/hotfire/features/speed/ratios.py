"""The statistics of a slowdown. A whole launch is slow or fast, so each pair of launches is one sample.

The constants were chosen on the noise in tests/data/speed-noise; `python -m benchmarks.speed_odds` shows their effect.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from hotfire.common.chance import binomial_tail, t_quantile

# One-sided.
_SURE_TO_FAIL = 0.995
_SURE_TO_CLEAR = 0.9
LEAST_TO_FAIL = 3
LEAST_TO_CLEAR = 2
# A few pairs may agree by luck, so the spread is taken as if this many more had shown this share of the usual.
_ASSUMED_PAIRS = 3
_ASSUMED_SHARE = 0.7
_TIGHTNESS = 4
# That much more of it for each share of the CPUs that other programs took.
_SPREAD_WHEN_BUSY = 0.3
# A pair counts as at most this far from the median, in logarithms.
_OUTLIER = 0.5
_FAR = 3
# One version's launches are this far apart only if it has two speeds.
_TWO_SPEEDS = 2.3
_LUCK = 0.02


class Ratio(NamedTuple):
    """How many times slower, as the geometric mean of the pairs, to be held against a limit."""

    estimate: float
    pairs: int
    limit: float
    # Of its logarithm.
    error: float
    # With every pair at its full weight.
    plain_mean: float

    @classmethod
    def of(cls, ratios: Sequence[float], limit: float, usual_spread: float, busy_share: float = 0.0) -> "Ratio":
        middle = statistics.median(map(math.log, ratios))
        # A pair that speaks for the version is overruled only by many.
        low = middle - _OUTLIER if len(ratios) > LEAST_TO_FAIL + 1 else -math.inf
        high = middle + _OUTLIER if len(ratios) > LEAST_TO_CLEAR else math.inf
        logs = [min(max(math.log(ratio), low), high) for ratio in ratios]
        mean = statistics.fmean(logs)
        # Whoever sets a tight limit has a steady runner.
        assumed = usual_spread * min(_ASSUMED_SHARE, _TIGHTNESS * math.log(limit)) + _SPREAD_WHEN_BUSY * busy_share
        squares = sum((each - mean) ** 2 for each in logs) + _ASSUMED_PAIRS * assumed**2
        error = math.sqrt(squares / (len(logs) - 1 + _ASSUMED_PAIRS) / len(logs))
        return cls(math.exp(mean), len(logs), limit, error, statistics.geometric_mean(ratios))

    def bound(self, confidence: float) -> float:
        """The true ratio is under this, with that confidence."""
        return self.estimate * math.exp(t_quantile(confidence, self.pairs - 1 + _ASSUMED_PAIRS) * self.error)

    @property
    def interval(self) -> tuple[float, float]:
        """With 95% confidence."""
        return self.bound(0.025), self.bound(0.975)

    @property
    def highest(self) -> float:
        return self.bound(_SURE_TO_CLEAR)

    # Each side has to be sure only of half of the limit, or one that is just at the limit would never be decided.
    def is_confirmed(self, cells_per_suspect: float) -> bool:
        """A lone suspect among many cells needs more evidence, as in the Benjamini-Hochberg procedure."""
        is_sure = self.bound((1 - _SURE_TO_FAIL) / cells_per_suspect) > self.limit**0.5
        return self.pairs >= LEAST_TO_FAIL and self.estimate > self.limit and is_sure

    @property
    def is_cleared(self) -> bool:
        return self.pairs >= LEAST_TO_CLEAR and self.estimate <= self.limit and self.highest < self.limit**1.5


def may_be_luck(launches: Sequence[Sequence[float]], limit: float, earlier: Sequence[Sequence[float]] = ()) -> bool:
    """Whether a version has shown two speeds, and too few of these pairs speak against it to rule out luck.

    Where each launch is fast or three times slower by chance, most pairs can speak against an equal version. Their
    mean then looks sure, since it takes the others for outliers.
    """
    own, baselines = zip(*launches, *earlier, strict=True)
    if all(max(each) < _TWO_SPEEDS * min(each) for each in (own, baselines)):
        return False
    # Neither of its speeds is near one of the baseline's.
    if min(own) > _TWO_SPEEDS * max(baselines):
        return False
    against = sum(now > limit * before for now, before in launches)
    return binomial_tail(against, len(launches), 0.5) > _LUCK


def goes_first(round_number: int) -> bool:
    """Whether the version starts before its baseline: ABBA BAAB and so on, counting the first pair as round 0.

    That evens out a drift, and never repeats, so a disturbance with a rhythm cannot keep falling on one side.
    """
    return round_number.bit_count() % 2 == 1


def far_beyond_noise(stored: Sequence[float], usual_spread: float) -> float:
    """The ratio to these launches' geometric mean that one more launch of the same engine next to never shows.

    Launches of one hour agree better than those of two days, so their own spread can only add to the usual one.
    """
    spread = statistics.stdev(map(math.log, stored)) if stored[1:] else 0.0
    return math.exp(_FAR * max(spread, usual_spread) * math.sqrt(1 + 1 / len(stored)))
