"""The version takes requests as long as its baseline does, and has as large a KV cache.

Engines fill the GPU with KV cache, so more overhead shows as a smaller cache at the same peak.
"""

import pytest

from hotfire.checks import (
    BaselineFailed,
    Cell,
    Failed,
    Record,
    Warn,
    format_size,
    measured,
    needs_host,
    needs_limit,
    only_if,
    require_host,
    require_whole_load,
    unknown,
)

UNITS = {"kv_tokens": "{:,} tokens".format, "kv_bytes": format_size}


def logged_units(cell: Cell) -> set[str]:
    return {unit for unit in UNITS if getattr(cell.profile.figures, unit)}


def is_read_differently(cell: Cell, baseline: Cell) -> bool:
    """Whether the engine's profile has changed since the baseline was stored. Two log lines may mean two things."""
    now, before = cell.profile, baseline.profile
    return baseline.is_stored and now.name == before.name and now.figures.kv_tokens != before.figures.kv_tokens


def started_baseline(record: Record, baseline: Record | None) -> Record:
    """These sizes are set at start-up, so it does not matter what became of the baseline's load."""
    if baseline is None:
        pytest.skip("there is no baseline")
    if record.failure or not record.started or not baseline.started:
        require_whole_load(record)
    if not baseline.started:
        raise BaselineFailed(f"the baseline {baseline.cell.version} did not start")
    return baseline


def test_capacity__context(cell: Cell, record: Record, hotfire_baseline: Record | None, hotfire_warn: Warn) -> None:
    baseline = started_baseline(record, hotfire_baseline)
    now, before, old = record.capacity.context_tokens, baseline.capacity.context_tokens, baseline.cell.version
    if not before:
        pytest.skip("the baseline does not state its context")
    if not now:
        unknown(f"{cell.title} does not state its context, as {old} does, so it may have shrunk")
    shrunk = f"{cell.title} has a context of {now:,} tokens, {1 - now / before:.0%} less than the {before:,} of {old}"
    if now < before * (1 - cell.limits.capacity_drop):
        raise Failed("context", f"{shrunk}, over capacity_drop of {cell.limits.capacity_drop:.0%}")
    if now < before:
        hotfire_warn(shrunk)


@only_if(logged_units, "this engine's version does not log the size of its KV cache")
@needs_host
def test_capacity__against_baseline(cell: Cell, record: Record, hotfire_baseline: Record | None) -> None:
    require_host(baseline := started_baseline(record, hotfire_baseline))
    if record.pooled:
        pytest.skip("a server that does not generate keeps nothing in a KV cache")
    if not logged_units(cell) & logged_units(baseline.cell):
        pytest.skip("the baseline's version does not log the size of its KV cache")
    if is_read_differently(record.cell, baseline.cell):
        unknown(f"the KV cache of the stored {baseline.cell.version} was read by other log patterns; store it again")
    for unit, show in UNITS.items():
        now, before = getattr(record.capacity, unit), getattr(baseline.capacity, unit)
        if now is not None and before is not None:
            holds = now >= before * (1 - cell.limits.capacity_drop)
            doubtful = baseline.cell if holds else cell
            if unit == "kv_bytes" and doubtful.profile.figures.kv_bytes_is_a_floor:
                pytest.skip(f"{doubtful.title} logs too low a size for its KV cache, so a drop cannot be told")
        if now is not None and before:
            assert holds, (
                f"{cell.title} has a KV cache of {show(now)}, {1 - now / before:.0%} less than the {show(before)} "
                f"of {baseline.cell.version}, over capacity_drop of {cell.limits.capacity_drop:.0%}"
            )
            return
    unknown("the size of the KV cache is not in the log of both versions; was the log level changed?")


@needs_limit("min_kv_usage")
@only_if(lambda cell: cell.profile.metrics.kv_usage, "this engine's version does not report its KV use")
def test_capacity__pressed(cell: Cell, record: Record) -> None:
    require_whole_load(record)
    usage = measured(record.pressure.peak_kv_usage, "the use of the KV cache")
    if usage < cell.limits.min_kv_usage:
        unknown(
            f"the load filled only {usage:.0%} of the KV cache, under min_kv_usage of "
            f"{cell.limits.min_kv_usage:.0%}, so a pass says little; raise the concurrency or the lengths"
        )
