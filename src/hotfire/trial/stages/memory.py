"""Adds what was sampled of the host and of each card, from before launch until now."""

from msgspec.structs import replace

from hotfire.records.record import Record
from hotfire.trial.visit import Visit


def add_memory(visit: Visit, record: Record) -> Record:
    engine = visit.engine
    memory = engine.memory.result(visit.cell.settings.memory, engine.cap_bytes, visit.oom_kills)
    return replace(record, memory=memory, warnings=(*record.warnings, *engine.handle.notes, *engine.notes))
