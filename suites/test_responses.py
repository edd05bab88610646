"""Every response is whole, and is its own."""

import pytest

from hotfire.checks import AlreadyFailed, Record, describe_faults, only_if, require_started, require_whole_load


def test_complete(record: Record) -> None:
    load = record.load
    if load is None:
        raise AlreadyFailed("the engine died before the load")
    assert not load.broken and not load.unsent, f"{record.cell.title}: {describe_faults(load)}"
    if not load.complete:
        pytest.skip("every client hung up, as workload.disconnect asks")


@only_if(lambda cell: cell.settings.workload.markers, "workload.markers is false, so a mix-up could not show")
def test_isolation(record: Record) -> None:
    require_started(record)
    if record.load and (example := record.load.crossed_example):
        pytest.fail(
            f"{record.cell.title} mixed up requests in {record.load.crossed_markers} responses: {example.detail}"
        )
    require_whole_load(record)
    if record.pooled:
        pytest.skip("it does not generate; answers compares each input of a batch with the same one alone")
    if not record.load.own_markers:
        pytest.skip("no response repeated the marker in its prompt, so a mix-up could not have shown")
