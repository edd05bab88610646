"""When the clients have gone, the engine lets go of their requests."""

import pytest

from hotfire.checks import AlreadyFailed, Record, format_time, measured, only_if, require_started


@only_if(lambda cell: cell.profile.metrics.running, "this engine's version has no gauges")
def test_drain(record: Record) -> None:
    require_started(record)
    if record.failure or not record.after_load.generated:
        raise AlreadyFailed("the engine did not outlive the load")
    if not record.cell.backend.can_take_harm and record.drain is None:
        pytest.skip("it is already running at a url, and has other clients or does not show its gauges there")
    drain = measured(record.drain, f"one of the gauges in {record.cell.profile.metrics.path}")
    gauges = ", ".join(f"{name} {value:g}" for name, value in drain.busy.items())
    assert not drain.busy, (
        f"{record.cell.title} was still not idle {format_time(drain.waited_s)} after the load: {gauges}"
    )
