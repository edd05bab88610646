"""Asks for one more short answer, to see whether the engine still generates after the load."""

import dataclasses

from msgspec.structs import replace

from hotfire.common.progress import Activity
from hotfire.launch.readiness import probe_of
from hotfire.launch.trial_state import TrialState
from hotfire.records.load import Fault
from hotfire.records.record import Record

# An engine that has stopped answering is often about to exit, and its last lines say why.
_DYING_S = 1.5
_BREAKDOWNS = (
    Fault.ERROR_EVENT,
    Fault.CUT_OFF,
    Fault.BAD_FINISH_REASON,
    Fault.STALLED,
    Fault.TIMEOUT,
    Fault.ENGINE_DIED,
)


def probe_liveness(state: TrialState, record: Record) -> Record:
    assert record.load
    state.say(Activity.PROBE)
    state.engine.memory.mark("after_load")
    patience_s = state.cell.settings.timeouts.stall
    outcome = state.client.probe(patience_s)
    for _ in range(2):
        # An empty answer may be the model's choice. Any other failure is the engine's, and is not retried.
        if not outcome.text and outcome.fault is Fault.EMPTY:
            outcome = state.client.probe(patience_s)
    state.engine.handle.require_admission(outcome.status)
    if outcome.fault in _BREAKDOWNS and not record.load.broken:
        # It served the whole load, so breaking off now is new, however it began.
        outcome = dataclasses.replace(outcome, text="")
    probe = probe_of(outcome)
    if not probe.generated and record.started and not probe.timed_out:
        state.engine.handle.has_ended(_DYING_S)
    return replace(record, after_load=probe)
