"""Adds what was sampled of the host and of each GPU, from before launch until now."""

from msgspec.structs import replace

from hotfire.launch.feature import Feature
from hotfire.launch.trial_state import TrialState
from hotfire.records.record import Record


def add_memory(state: TrialState, record: Record) -> Record:
    engine = state.engine
    memory = engine.memory.result(state.cell.settings.memory, engine.cap_bytes, state.oom_kills)
    return replace(record, memory=memory)


FEATURE = Feature(after_engine=add_memory)
