"""Whether memory grew against the baseline by more than its limit and more than noise."""

from collections.abc import Iterator

from hotfire.common.units import MIB, format_size
from hotfire.records.memory import GpuUsage, Usage


def card_noise_bytes(card: GpuUsage) -> int:
    return max(256 * MIB, (card.size_bytes or 0) // 100)


def host_noise_bytes(baseline_peak_bytes: int) -> int:
    return max(64 * MIB, baseline_peak_bytes // 10)


def increases(usage: Usage, baseline: Usage, limit: float, noise_bytes: int) -> Iterator[str]:
    """A phrase for each figure that rose past the limit and the noise.

    Engines preallocate, so a regression may leave the peak alone and show only in the growth under load.
    """
    figures = {
        "the peak": (usage.peak_bytes, baseline.peak_bytes),
        "the growth under load": (usage.growth_bytes, baseline.growth_bytes),
    }
    for name, (now, before) in figures.items():
        assert now is not None and before is not None, "compare only what was measured"  # noqa: PT018
        if now - before >= noise_bytes and now > before * (1 + limit):
            share = f" (+{now / before - 1:.0%})" if now < 10 * before else ""
            yield f"{name} rose from {format_size(before)} to {format_size(now)}{share}"
