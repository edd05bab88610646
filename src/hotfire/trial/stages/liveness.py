"""Asks for one more short answer, to see whether the engine still generates after the load."""

import dataclasses

from msgspec.structs import replace

from hotfire.progress import Activity
from hotfire.records.load import Fault
from hotfire.records.record import Record
from hotfire.trial.readiness import probe_of
from hotfire.trial.remote import require_admission
from hotfire.trial.visit import Visit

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


def probe_liveness(visit: Visit, record: Record) -> Record:
    assert record.load
    visit.say(Activity.PROBE)
    visit.engine.memory.mark("after_load")
    patience_s = visit.cell.settings.timeouts.stall
    outcome = visit.client.probe(patience_s)
    for _ in range(2):
        # An empty answer may be the model's choice. Any other failure is the engine's, and is not retried.
        if not outcome.text and outcome.fault is Fault.EMPTY:
            outcome = visit.client.probe(patience_s)
    require_admission(outcome.status, visit.cell)
    if outcome.fault in _BREAKDOWNS and not record.load.broken:
        # It served the whole load, so breaking off now is new, however it began.
        outcome = dataclasses.replace(outcome, text="")
    probe = probe_of(outcome)
    if not probe.generated and record.started and not probe.timed_out:
        visit.engine.handle.exited.wait(_DYING_S)
    return replace(record, after_load=probe)
