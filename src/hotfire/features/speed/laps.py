"""How often one extra start sends a load that looks slow, and the one timing that stands for those laps.

Among many loads some look slow by chance. Sending those few several times evens that out with no further start.
"""

import statistics
from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from hotfire.records.load import Latency, Timing

T = TypeVar("T", Timing, Latency)

_MOST_LAPS = 9


def laps_within(all_loads_s: float, slow_loads_s: float) -> int:
    """As many as take no longer than all the version's loads did in its first start."""
    if slow_loads_s <= 0:
        return 1
    return max(1, min(_MOST_LAPS, int(all_loads_s / slow_loads_s)))


def median_timing(laps: Sequence[Timing]) -> Timing:
    """The median of each figure. What hampered one lap counts for all."""
    token_times = [lap.token_time for lap in laps if lap.token_time]
    return replace(
        _medians(laps),
        first_token=_medians([lap.first_token for lap in laps]),
        token_time=_medians(token_times) if token_times else None,
        driver_was_bottleneck=any(lap.driver_was_bottleneck for lap in laps),
        throttled=next((lap.throttled for lap in laps if lap.throttled), None),
    )


def _medians(laps: Sequence[T]) -> T:
    """The first of these, with the median in each field that holds a float."""
    medians = {}
    for name in laps[0].__struct_fields__:
        values = [getattr(lap, name) for lap in laps]
        if figures := [value for value in values if isinstance(value, float)]:
            medians[name] = statistics.median(figures)
    return replace(laps[0], **medians)
