"""Notes how long the log is at the end of a phase, and whether the engine exited or lost a process in it."""

from msgspec.structs import replace

from hotfire.common.vocabulary import Phase
from hotfire.launch.trial_state import TrialState
from hotfire.records.record import Exit, Record


def end_phase(state: TrialState, record: Record, phase: Phase) -> Record:
    engine = state.engine
    # Where the load already broke and the engine never recovered, that is when it failed.
    never_recovered = record.load and record.load.broken and record.after_load and not record.after_load.generated
    blamed = Phase.LOAD if never_recovered else phase
    has_ended = engine.handle.has_ended()
    state.log_sizes[phase] = engine.log.settled_size()
    if has_ended or engine.handle.exited.is_set():
        engine.memory.mark("died")
        engine.log.wait_for_end(0.5)
        state.log_sizes[phase] = engine.log.size_bytes
        state.lost = engine.handle.lost
        if engine.handle.exit_code is not None:
            record = replace(record, exit=Exit(engine.handle.exit_code, blamed))
    state.oom_kills = engine.handle.oom_kills()
    if state.oom_kills and not state.oom_phase:
        state.oom_phase = blamed
    return record
