"""Waits for the engine's gauges to return to idle."""

from msgspec.structs import replace

from hotfire.launch.feature import Feature
from hotfire.launch.trial_state import TrialState
from hotfire.records.record import Record


def await_drain(state: TrialState, record: Record) -> Record:
    if not (record.after_load and record.after_load.generated):
        return record
    has_other_clients = not state.cell.backend.can_take_harm and state.gauges.was_busy
    if has_other_clients:
        return record
    drain = state.gauges.await_idle(state.cell.settings.timeouts.drain, state.engine.handle.exited.is_set)
    # These readings have the last of the load's preemptions.
    return replace(record, drain=drain, pressure=state.gauges.pressure())


FEATURE = Feature(after_load=await_drain)
