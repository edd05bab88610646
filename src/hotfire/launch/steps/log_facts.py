"""Keeps the engine's log, and adds what it says of the KV cache, of a fall back and of a broken response."""

from typing import IO

from msgspec.structs import replace

from hotfire.common.units import MIB
from hotfire.common.vocabulary import Phase
from hotfire.diagnosis.figures import find_fallback, first_line, read_capacity
from hotfire.diagnosis.log_file import line_with
from hotfire.diagnosis.settings import read_settings
from hotfire.launch.trial_state import TrialState
from hotfire.records.load import Fault
from hotfire.records.record import Record

_SETTINGS_WINDOW_BYTES = MIB


def add_log_facts(state: TrialState, record: Record) -> Record:
    cell, folder = state.cell, state.context.folder
    startup_log = state.engine.log.head(state.log_sizes[Phase.STARTUP])
    with state.engine.log.open() as log:
        fault_line = _fault_line(log, record)
    # Settings are cut out of their lines, and a secret could be cut in two.
    shown = state.context.redactor.data(startup_log[:_SETTINGS_WINDOW_BYTES])
    capacity = read_capacity(startup_log, cell.profile, state.prepared.command.given.get)
    fallback = find_fallback(startup_log, cell.profile, has_gpus=cell.gpus > 0)
    warnings = [f"the engine fell back, so this may not test what you meant: {fallback}"] if fallback else []
    return replace(
        record,
        log=folder.take_log(state.trial, state.engine.log.path),
        environment=replace(
            record.environment,
            settings=read_settings(shown, cell.profile.settings.lines, state.info),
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
