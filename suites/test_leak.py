"""Memory does not climb with each request, on the host or on any GPU."""

from hotfire.checks import (
    Cell,
    Record,
    fit_growth,
    format_size,
    measured,
    needs_host,
    needs_limit,
    project,
    require_whole_load,
    unknown,
)


@needs_limit("leak")
@needs_host
def test_leak(cell: Cell, record: Record) -> None:
    require_whole_load(record)
    memory, limit = record.memory, cell.limits.leak
    places = [("host memory", memory.host, memory.timeline.host_bytes)]
    places += [(f"memory on GPU {n}", gpu, memory.timeline.gpu_bytes[n]) for n, gpu in enumerate(memory.gpus)]
    undecided = []
    for name, usage, levels in places:
        measured(usage.peak_bytes, name)
        growth = fit_growth(memory.timeline.requests_done, levels, cell.concurrency)
        leaks = growth.exceeds(limit) if growth else None
        assert not leaks, (
            f"{cell.title} leaks {format_size(growth.overall.bytes_per_request)} of {name} per request, "
            f"over the limit of {format_size(limit)}{project(growth, usage, record)}"
        )
        if leaks is None:
            undecided.append(name)
    if undecided:
        unknown(
            f"{record.load.sent} requests are too short a run to tell a leak of {format_size(limit)} per request "
            f"from noise in {' and '.join(undecided)}; raise workload.requests or workload.duration"
        )
