"""Each GPU, on its own: used, within its limits, and not much fuller than under the baseline."""

import pytest

from hotfire.checks import (
    MIB,
    Cell,
    Failed,
    Record,
    card_noise_bytes,
    format_size,
    increases,
    measured,
    needs_host,
    needs_limit,
    only_if,
    require_host,
    require_started,
    require_whole_load,
    unknown,
)

pytestmark = [needs_host, only_if(lambda cell: cell.gpus, "it was given no GPU")]

# A bare CUDA context takes several times this.
NOTHING_BYTES = 16 * MIB


def require_sight_of_the_engine(record: Record) -> None:
    """Withholds a pass where the GPU has the host's memory and lists no processes: a CPU would look the same."""
    if any(gpu.shares_host_memory and gpu.engine_is_listed is None for gpu in record.memory.gpus):
        pytest.skip("this GPU shares the host's memory and lists no processes, so nothing shows that it was used")


def why_unused(record: Record, gpu, number: int) -> str | None:
    unused = f"{record.cell.title} was given GPU {number} and did not use it"
    if gpu.shares_host_memory and record.on_the_cpu:
        return f"{unused}: {record.on_the_cpu}"
    peak = measured(gpu.peak_bytes, f"the memory of GPU {number}")
    is_used = gpu.engine_is_listed is not False if gpu.shares_host_memory else peak > NOTHING_BYTES
    return None if is_used else f"{unused}; is it on the CPU?"


def test_gpu_memory__used(record: Record) -> None:
    require_whole_load(record)
    unused = [why for number, gpu in enumerate(record.memory.gpus) if (why := why_unused(record, gpu, number))]
    if unused and (record.cell.profile.uses_every_gpu or len(unused) == len(record.memory.gpus)):
        raise Failed("unused", unused[0])
    require_sight_of_the_engine(record)


@needs_limit("gpu_peak")
def test_gpu_memory__peak(cell: Cell, record: Record) -> None:
    require_started(record)
    for number, gpu in enumerate(record.memory.gpus):
        peak = measured(gpu.peak_bytes, f"the memory of GPU {number}")
        limit = cell.limits.gpu_peak.of(gpu.size_bytes)
        assert peak <= limit, (
            f"{cell.title} peaked at {format_size(peak)} on GPU {number}, over gpu_peak of {format_size(limit)}"
        )
    require_whole_load(record)
    require_sight_of_the_engine(record)


@needs_limit("gpu_headroom")
def test_gpu_memory__headroom(cell: Cell, record: Record) -> None:
    require_started(record)
    for number, gpu in enumerate(record.memory.gpus):
        free = measured(gpu.least_free_bytes, f"the free memory of GPU {number}")
        limit = cell.limits.gpu_headroom.of(gpu.size_bytes)
        if free < limit <= free + gpu.strangers_bytes:
            unknown(
                f"GPU {number} had only {format_size(free)} free, but without the {format_size(gpu.strangers_bytes)} "
                "that other programs held it would have been enough; stop them"
            )
        assert free >= limit, (
            f"{cell.title} left only {format_size(free)} free on GPU {number}, "
            f"under gpu_headroom of {format_size(limit)}"
        )
    require_whole_load(record)
    require_sight_of_the_engine(record)


def test_gpu_memory__against_baseline(cell: Cell, record: Record, baseline_for_any_load: Record) -> None:
    require_host(baseline := baseline_for_any_load)
    if baseline.cell.gpus != cell.gpus:
        pytest.skip("the baseline has another number of GPUs")
    gpus = list(zip(record.memory.gpus, baseline.memory.gpus, strict=True))
    for number, (gpu, before) in enumerate(gpus):
        for usage in (gpu, before):
            measured(usage.growth_bytes, f"the memory of GPU {number}")
        risen = list(increases(gpu, before, cell.limits.gpu_increase, card_noise_bytes(gpu)))
        assert not risen, (
            f"{cell.title} uses more memory on GPU {number} than {baseline.cell.version}: {' and '.join(risen)}, "
            f"over gpu_increase of {cell.limits.gpu_increase:.0%}"
        )
    require_whole_load(record)
    for number, (gpu, before) in enumerate(gpus):
        fall = before.peak_bytes - gpu.peak_bytes
        if fall > before.peak_bytes / 2 and fall >= card_noise_bytes(gpu):
            raise Failed(
                "fall",
                f"{cell.title} uses far less memory on GPU {number} than {baseline.cell.version} "
                f"({format_size(gpu.peak_bytes)} against {format_size(before.peak_bytes)}); "
                "has part of the model moved to the CPU?",
            )
    require_sight_of_the_engine(record)
