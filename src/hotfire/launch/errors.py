"""Turns an error into a record, so that every trial ends with one."""

import traceback
from contextlib import suppress

from hotfire.common.debug import show_where
from hotfire.common.errors import RunnerError, StartRefused, UserError
from hotfire.common.files import write_atomically
from hotfire.common.text import excerpt
from hotfire.common.vocabulary import Cause, Phase
from hotfire.diagnosis.advice import advise
from hotfire.diagnosis.scan import Scan
from hotfire.launch.context import RunContext
from hotfire.records.failure import Failure
from hotfire.records.folder import Trial
from hotfire.records.record import Probe, Record, timestamp
from hotfire.sources.weights import ModelUnavailable


def record_of_error(trial: Trial, error: Exception, context: RunContext) -> Record:
    """The record of a trial that an error ended.

    Nothing that goes wrong in hotfire or on the runner is held against the engine.
    """
    if isinstance(error, StartRefused) and (failure := _unfit_for_the_gpu(trial, error)):
        startup = Probe(False, "its container could not be started")
        return Record(cell=trial.cell, trial=trial.number, started_at=timestamp(), failure=failure, startup=startup)
    failure = None
    trouble = str(error) if isinstance(error, RunnerError | UserError) else _unexpected(error, context)
    if isinstance(error, ModelUnavailable):
        advice = advise(trial.cell.profile, Cause.MODEL_UNAVAILABLE, None, None)
        failure = Failure(cause=Cause.MODEL_UNAVAILABLE, phase=Phase.STARTUP, evidence=trouble, advice=advice)
    if isinstance(error, RunnerError) and error.log:
        with suppress(OSError):
            write_atomically(context.folder.log_path(trial), context.redactor.text(error.log).encode())
    log = context.folder.name_of(context.folder.log_path(trial))
    return Record(
        cell=trial.cell, trial=trial.number, started_at=timestamp(), trouble=trouble, failure=failure, log=log
    )


def _unexpected(error: Exception, context: RunContext) -> str:
    show_where(error, context.redactor)
    if isinstance(error, OSError):
        return f"the runner failed ({excerpt(str(error))}); check its disk space and permissions"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{excerpt(repr(error))} in {frame.name}, line {frame.lineno}"
    return f"hotfire itself failed ({where}); please report this. HOTFIRE_DEBUG=1 shows where"


def _unfit_for_the_gpu(trial: Trial, error: StartRefused) -> Failure | None:
    """An image that needs a newer driver is refused before it can log anything, and would break the upgrade."""
    scan = Scan()
    scan.read([error.said.encode()])
    found = scan.first_cause()
    if found is None or found.runner or found.cause is not Cause.UNSUPPORTED_GPU:
        return None
    return found.failure(trial.cell.profile, Phase.STARTUP, in_log=False)
