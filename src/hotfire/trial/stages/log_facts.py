"""Keeps the engine's log, and adds what it says of the KV cache, of a fall back and of a broken response."""

from typing import IO

from msgspec.structs import replace

from hotfire.diagnosis.figures import find_fallback, first_line, read_capacity
from hotfire.diagnosis.log_file import line_with
from hotfire.diagnosis.settings import read_settings
from hotfire.records.load import Fault
from hotfire.records.record import Record
from hotfire.trial.visit import Visit
from hotfire.units import MIB
from hotfire.vocabulary import Phase

_SETTINGS_WINDOW_BYTES = MIB


def add_log_facts(visit: Visit, record: Record) -> Record:
    cell, folder = visit.cell, visit.context.folder
    startup_log = visit.engine.log.head(visit.log_sizes[Phase.STARTUP])
    with visit.engine.log.open() as log:
        fault_line = _fault_line(log, record)
    # Settings are cut out of their lines, and a secret could be cut in two.
    shown = visit.context.redactor.data(startup_log[:_SETTINGS_WINDOW_BYTES])
    capacity = read_capacity(startup_log, cell.profile, visit.prepared.command.given.get)
    fallback = find_fallback(startup_log, cell.profile, has_gpus=cell.gpus > 0)
    warnings = [f"the engine fell back, so this may not test what you meant: {fallback}"] if fallback else []
    return replace(
        record,
        log=folder.take_log(visit.trial, visit.engine.log.path),
        environment=replace(
            record.environment,
            settings=read_settings(shown, cell.profile.settings.lines, visit.info),
        ),
        fault_line=fault_line,
        on_the_cpu=first_line(startup_log, cell.profile.cpu_only) if cell.gpus else None,
        capacity=replace(capacity, context_tokens=record.capacity.context_tokens),
        warnings=(*warnings, *record.warnings),
    )


def _fault_line(log: IO[bytes], record: Record) -> int | None:
    """The line that holds the error which the engine sent to a client."""
    examples = record.load.examples if record.load else {}
    example = examples.get(Fault.ERROR_EVENT) or examples.get(Fault.HTTP_STATUS)
    # A shorter message would be found anywhere.
    if example is None or len(example.said) <= 10:
        return None
    log.seek(0)
    return line_with(log, example.said[:80])
