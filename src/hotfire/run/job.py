"""A job is the trials that one worker runs in a row, on one engine if all goes well. Each ends with a record."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from hotfire import interruption
from hotfire.errors import RunnerError
from hotfire.host.board import Question
from hotfire.judge.retrials import after_second_try
from hotfire.progress import Activity
from hotfire.records.folder import Trial
from hotfire.records.record import Record
from hotfire.sources.prepare import Prepared, prepare
from hotfire.trial.agreements import adopt_agreements
from hotfire.trial.context import Context
from hotfire.trial.environment import ran_on_this_host
from hotfire.trial.keys import launch_key, trial_key
from hotfire.trial.ollama_pull import with_pulled_model
from hotfire.trial.run import record_of_error, run_on_one_engine


class Job(NamedTuple):
    trials: Sequence[Trial]
    # The trials whose records of an earlier run may stand, if nothing has changed.
    resumable: frozenset[str] = frozenset()
    # By trial, a warning for its record.
    notes: Mapping[str, str] = {}
    # For a second try, the kind of trouble that the first one met.
    suspected: str | None = None


class Ended(NamedTuple):
    """The news that a trial has its record."""

    trial_id: str
    # The record, only if it could not be written.
    unwritten: Record | None = None


class _FailedLaunch(Question[Record], frozen=True):
    """The record of a launch that never answered, and would not answer for another load either."""

    launch_key: str


def run_job(job: Job, context: Context, on_end: Callable[[Ended], None]) -> None:
    """Runs a job, and calls `on_end` once for each trial.

    An error becomes a trial's record; only an interrupt is raised.
    """
    _Work(job, context, on_end).run()


def end_with_error(trial: Trial, error: Exception, context: Context) -> Ended:
    """Gives a trial the record that says why it could not be run."""
    try:
        _store(trial, record_of_error(trial, error, context), context)
    except (OSError, RunnerError) as unwritable:
        return Ended(trial.id, record_of_error(trial, unwritable, context))
    return Ended(trial.id)


def _store(trial: Trial, record: Record, context: Context) -> None:
    context.folder.write(replace(record, run=context.run), context.redactor)
    context.say(trial, Activity.DONE, _in_brief(record))


def _in_brief(record: Record) -> str:
    if record.trouble:
        return "could not be tested"
    load = "did not start"
    if record.load:
        load = f"{record.load.complete} of {record.load.sent - record.load.hung_up} responses complete"
    return f"{load}, {record.failure.cause}" if record.failure else load


class _Work:
    def __init__(self, job: Job, context: Context, on_end: Callable[[Ended], None]) -> None:
        self._context = context
        self._on_end = on_end
        self._resumable = job.resumable
        self._notes = dict(job.notes)
        self._suspected = job.suspected
        self._pending = {trial.id: trial for trial in job.trials}

    def run(self) -> None:
        while first := next(iter(self._pending.values()), None):
            # Clean-up may have turned a signal's exception into another.
            if interruption.requested.is_set():
                raise KeyboardInterrupt
            try:
                self._advance(first)
            except Exception as error:
                if first.id in self._pending:
                    self._end(end_with_error(first, error, self._context))

    def _advance(self, first: Trial) -> None:
        """Ends at least the first pending trial."""
        context = self._context
        context.say(first, Activity.PREPARE)
        if self._suspected and (log := context.folder.log_path(first)).exists():
            log.replace(log.with_suffix(".first-try.log"))
        prepared = prepare(first.cell, context.board, lambda activity, detail: context.say(first, activity, detail))
        prepared = with_pulled_model(first, prepared, context)
        launch = _FailedLaunch(launch_key(first, prepared.command))
        for trial in list(self._pending.values()):
            if known := self._resumed(trial, prepared) or self._twin(trial, prepared, launch):
                self._keep(trial, known, launch)
        if first.id in self._pending:
            trials = list(self._pending.values())
            run_on_one_engine(trials, prepared, context, lambda trial, record: self._take(trial, record, launch))

    def _resumed(self, trial: Trial, prepared: Prepared) -> Record | None:
        """The record of an earlier run, if this trial would do the same again."""
        context, cell = self._context, trial.cell
        stored = context.folder.read(trial) if trial.id in self._resumable else None
        # Nothing tells whether a server elsewhere is still the same.
        if stored is None or cell.settings.url or stored.trouble or stored.key != trial_key(trial, prepared):
            return None
        if stored.probing and stored.probing.trouble:
            return None
        wants_fresh = stored.environment.engine_reused and not cell.settings.reuse_engine
        if wants_fresh or not ran_on_this_host(stored, cell, context.runner):
            return None
        adopt_agreements(cell, stored, context.board)
        return replace(stored, cell=cell)

    def _twin(self, trial: Trial, prepared: Prepared, launch: _FailedLaunch) -> Record | None:
        """A copy of the record of the same launch, if that has failed in this run."""
        folder = self._context.folder
        if (twin := self._context.board.recall(launch)) is None:
            return None
        log = twin.log and folder.take_log(trial, folder.path / twin.log)
        note = f"not started again: the same launch failed for {twin.cell.id}"
        return replace(twin, cell=trial.cell, key=trial_key(trial, prepared), log=log, warnings=(*twin.warnings, note))

    def _take(self, trial: Trial, record: Record, launch: _FailedLaunch) -> None:
        """Keeps a new record, unless earlier cells on its engine may be to blame. The trial then stays pending."""
        if self._suspected:
            record = after_second_try(record, self._suspected)
        if record.served_whole_load or not record.environment.engine_reused:
            notes = [self._notes[trial.id]] if trial.id in self._notes else []
            self._keep(trial, replace(record, warnings=(*record.warnings, *notes)), launch)
        elif not record.trouble:
            what = f"{record.cause}: {record.failure.evidence}" if record.failure else "broken responses"
            self._notes[trial.id] = f"it first failed on an engine that other cells had used ({what})"

    def _keep(self, trial: Trial, record: Record, launch: _FailedLaunch) -> None:
        context = self._context
        _store(trial, record, context)
        if record.failure and record.load is None and not record.trouble and (masked := context.folder.read(trial)):
            context.board.once(launch, lambda: masked)
        self._end(Ended(trial.id))

    def _end(self, ended: Ended) -> None:
        del self._pending[ended.trial_id]
        self._on_end(ended)
