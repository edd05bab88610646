"""Runs trials on one engine and turns what was seen into records."""

import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from typing import Self

from msgspec.structs import replace

from hotfire.debug import show_where
from hotfire.diagnosis.advice import advise
from hotfire.diagnosis.scan import Scan
from hotfire.errors import RunnerError, StartRefused, UserError
from hotfire.files import write_atomically
from hotfire.load.driver import allow_open_files
from hotfire.records.folder import Trial
from hotfire.records.probes import Probing
from hotfire.records.record import Failure, Probe, Record
from hotfire.sources.prepare import Prepared, prepare
from hotfire.sources.weights import ModelUnavailable
from hotfire.text import excerpt
from hotfire.trial.blame import assign_blame
from hotfire.trial.context import Context
from hotfire.trial.engine import Engine, require_reachable, running_engine
from hotfire.trial.keys import trial_key
from hotfire.trial.observe import complete, finish_with, observe, start_only
from hotfire.trial.ollama_pull import with_pulled_model
from hotfire.trial.remote import running_elsewhere
from hotfire.trial.stages import probes
from hotfire.trial.stages.privacy import withhold_own_text
from hotfire.trial.visit import Visit
from hotfire.vocabulary import Cause, Phase

# In the record of a cell whose probes have to wait for its engine's last load.
NOT_YET_PROBED = Probing(trouble="its engine had other loads to serve first, and the run ended; go on with --resume")


def prepare_trial(trial: Trial, context: Context) -> Prepared:
    """Fetches what the trial's engine needs, and shows that as the trial's progress."""
    prepared = prepare(trial.cell, context.board, lambda activity, detail: context.say(trial, activity, detail))
    return with_pulled_model(trial, prepared, context)


def run_on_one_engine(
    trials: Sequence[Trial],
    prepared: Prepared,
    context: Context,
    on_served: Callable[[Trial, Record], None],
) -> list[Record]:
    """Starts an engine for the first trial, and goes on with the others until one does not serve its whole load.

    Gives the records of the trials that were reached. `on_served` gets each but the last as soon as its load has
    ended. Those keep `NOT_YET_PROBED` if the engine then fails.
    """
    require_reachable(trials[0].cell, prepared)
    allow_open_files(max(trial.cell.concurrency for trial in trials))
    is_elsewhere = trials[0].cell.settings.url
    served: list[Record] = []
    with (
        running_elsewhere(trials[0], context)
        if is_elsewhere
        else running_engine(trials[0], prepared, context) as engine
    ):
        for trial in trials:
            visit = Visit(trial, engine, prepared, context, reused=bool(served))
            record = finish_with(visit, observe(visit, _blank_record(visit)))
            if trial is trials[-1] or not (record.outlived_load and assign_blame(visit, record).served_whole_load):
                break
            engine.memory.stop()
            record = complete(visit, record)
            served.append(replace(record, probing=NOT_YET_PROBED) if probes.wants_probes(record) else record)
            on_served(trial, served[-1])
            engine.memory = engine.memory.for_next_cell()
        probings = _probe(visit, record, served)
    last = complete(visit, replace(record, probing=probings.pop(record.cell.id, None)))
    if last.trouble:
        return [*served, last]
    probed = (replace(each, probing=probings.get(each.cell.id, each.probing)) for each in served)
    return [*(withhold_own_text(visit, each) for each in probed), last]


def _probe(visit: Visit, last: Record, served: Sequence[Record]) -> dict[str, Probing]:
    """By cell, what the engine says after its last load. One that has failed in that says nothing of earlier cells."""
    wanted = [last] if probes.wants_probes(last) else []
    waiting = [record for record in served if record.probing is NOT_YET_PROBED]
    if waiting and last.outlived_load:
        blamed = assign_blame(visit, last)
        if not (blamed.failure or blamed.trouble):
            wanted = waiting + wanted
    return probes.probe(visit, wanted) if wanted else {}


def probe_afresh(trial: Trial, prepared: Prepared, context: Context, died: Record) -> Probing:
    """Starts an engine only to finish the probes that the trial's own did not live to answer."""
    require_reachable(trial.cell, prepared)
    with running_engine(trial, prepared, context) as engine:
        visit = Visit(trial, engine, prepared, context, reused=False)
        record = start_only(visit, _blank_record(visit))
        probing = probes.resume(visit, record, died) if record.started else None
    if visit.lost:
        raise RunnerError(visit.lost)
    if probing is None:
        raise RunnerError(complete(visit, record).trouble or "it did not start this time")
    return probing


class KeptEngine:
    """Puts one load after another on an engine, and starts another only when it has failed. For `with`."""

    def __init__(self, context: Context, on_start: Callable[[], None]) -> None:
        self._context = context
        self._on_start = on_start
        self._stack = ExitStack()
        self._running: tuple[Engine, Prepared] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._running = None
        self._stack.close()

    def load(self, trial: Trial) -> Record:
        context, is_reused = self._context, self._running is not None
        if self._running is None:
            self._on_start()
            prepared = with_pulled_model(trial, prepare(trial.cell, context.board, lambda *_: None), context)
            self._running = self._stack.enter_context(running_engine(trial, prepared, context)), prepared
        engine, prepared = self._running
        visit = Visit(trial, engine, prepared, context, reused=is_reused)
        observed = observe(visit, _blank_record(visit))
        engine.memory.stop()
        record = complete(visit, observed)
        if record.outlived_load and not (record.failure or record.trouble):
            engine.memory = engine.memory.for_next_cell()
        else:
            self.__exit__()
        return record


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _blank_record(visit: Visit) -> Record:
    """The record before any stage: what runs, and what preparing it had to say."""
    prepared = visit.prepared
    return Record(
        cell=visit.cell,
        trial=visit.trial.number,
        started_at=_now(),
        key=trial_key(visit.trial, prepared),
        environment=replace(visit.engine.environment, engine_reused=visit.reused),
        may_be_timed_again=True,
        warnings=(*prepared.source.notes, *prepared.weights.notes),
    )


def record_of_error(trial: Trial, error: Exception, context: Context) -> Record:
    """The record of a trial that an error ended.

    Nothing that goes wrong in hotfire or on the runner is held against the engine.
    """
    if isinstance(error, StartRefused) and (failure := _unfit_for_the_card(trial, error)):
        startup = Probe(False, "its container could not be started")
        return Record(cell=trial.cell, trial=trial.number, started_at=_now(), failure=failure, startup=startup)
    failure = None
    trouble = str(error) if isinstance(error, RunnerError | UserError) else _unexpected(error, context)
    if isinstance(error, ModelUnavailable):
        advice = advise(trial.cell.profile, Cause.MODEL_UNAVAILABLE, None, None)
        failure = Failure(cause=Cause.MODEL_UNAVAILABLE, phase=Phase.STARTUP, evidence=trouble, advice=advice)
    if isinstance(error, RunnerError) and error.log:
        with suppress(OSError):
            write_atomically(context.folder.log_path(trial), context.redactor.text(error.log).encode())
    log = context.folder.name_of(context.folder.log_path(trial))
    return Record(cell=trial.cell, trial=trial.number, started_at=_now(), trouble=trouble, failure=failure, log=log)


def _unexpected(error: Exception, context: Context) -> str:
    show_where(error, context.redactor)
    if isinstance(error, OSError):
        return f"the runner failed ({excerpt(str(error))}); check its disk space and permissions"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{excerpt(repr(error))} in {frame.name}, line {frame.lineno}"
    return f"hotfire itself failed ({where}); please report this. HOTFIRE_DEBUG=1 shows where"


def _unfit_for_the_card(trial: Trial, error: StartRefused) -> Failure | None:
    """An image that needs a newer driver is refused before it can log anything, and would break the upgrade."""
    scan = Scan()
    scan.read([error.said.encode()])
    found = scan.first_cause()
    if found is None or found.runner or found.cause is not Cause.UNSUPPORTED_GPU:
        return None
    return found.failure(trial.cell.profile, Phase.STARTUP, in_log=False)
