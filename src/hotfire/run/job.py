"""A job is the trials that one worker runs in a row, on one engine if all goes well. Each ends with a record."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from hotfire import interruption
from hotfire.errors import RunnerError
from hotfire.host.board import Question
from hotfire.judge.retrials import after_second_try, after_shared_engine
from hotfire.progress import Activity
from hotfire.records.folder import Trial
from hotfire.records.record import Record
from hotfire.sources.prepare import Prepared
from hotfire.trial.agreements import adopt_agreements
from hotfire.trial.context import Context
from hotfire.trial.environment import ran_on_this_host
from hotfire.trial.keys import launch_key, trial_key
from hotfire.trial.run import NOT_YET_PROBED, prepare_trial, record_of_error, run_on_one_engine


class Job(NamedTuple):
    trials: Sequence[Trial]
    # The trials whose records of an earlier run may stand, if nothing has changed.
    resumable: frozenset[str] = frozenset()
    # By trial, a warning for its record.
    notes: Mapping[str, str] = {}
    # For a second try, the kind of trouble that the first one met.
    suspected: str | None = None
    # Why its trials are run again, if they are.
    why: str = ""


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
        record = record_of_error(trial, error, context)
        _store(trial, record, context)
        context.say(trial, Activity.DONE, _in_brief(record))
    except (OSError, RunnerError) as unwritable:
        return Ended(trial.id, record_of_error(trial, unwritable, context))
    return Ended(trial.id)


def _store(trial: Trial, record: Record, context: Context) -> None:
    context.folder.write(replace(record, run=context.run), context.redactor)


def _in_brief(record: Record) -> str:
    if record.trouble:
        return "could not be tested"
    load = "did not start"
    if record.load:
        load = f"{record.load.complete} of {record.load.sent - record.load.hung_up} responses complete"
    return f"{load}, {record.failure.cause}" if record.failure else load


class _Launch(NamedTuple):
    """The trials for one start of an engine."""

    trials: Sequence[Trial]
    # For a start that the plan does not show.
    why: str = ""
    # It repeats a launch in which the engine failed, so a failure now is the second.
    is_replay: bool = False
    # Only for a job's first launch: an earlier run's record must not answer what this run has put in doubt.
    resumable: frozenset[str] = frozenset()


class _Work:
    """A job's launches. A failure or a trouble ends one early, and the trials that are left get new ones."""

    def __init__(self, job: Job, context: Context, on_end: Callable[[Ended], None]) -> None:
        self._job = job
        self._context = context
        self._on_end = on_end
        self._launches = deque([_Launch(job.trials, job.why, resumable=job.resumable)])
        self._unended = {trial.id for trial in job.trials}
        # The trials that the engine at hand has served.
        self._served: set[str] = set()
        # By trial, the first record in which it served its load. Sending that again must not wipe out what it showed.
        self._first_served: dict[str, Record] = {}
        # By trial, a failure or a trouble on a shared engine that is being replayed.
        self._first_failures: dict[str, Record] = {}

    def run(self) -> None:
        while self._launches:
            # Clean-up may have turned a signal's exception into another.
            if interruption.requested.is_set():
                raise KeyboardInterrupt
            launch = self._launches.popleft()
            self._served.clear()
            try:
                self._run(launch)
            except Exception as error:
                self._after_error(launch, error)

    def _run(self, launch: _Launch) -> None:
        context, first = self._context, launch.trials[0]
        context.say(first, Activity.PREPARE)
        if self._job.suspected:
            self._keep_first_log(first)
        prepared = prepare_trial(first, context)
        failed_launch = _FailedLaunch(launch_key(first, prepared.command))
        for trial, known in self._known_records(launch, prepared, failed_launch):
            self._keep(trial, known, failed_launch)
        if not (trials := self._left_of(launch)):
            return
        if launch.why:
            context.say(trials[0], Activity.AGAIN, launch.why)
        records = run_on_one_engine(trials, prepared, context, self._keep_for_now)
        self._take(launch._replace(trials=trials), records, failed_launch)

    def _left_of(self, launch: _Launch) -> list[Trial]:
        return [trial for trial in launch.trials if trial.id in self._unended]

    def _take(self, launch: _Launch, records: Sequence[Record], failed_launch: _FailedLaunch) -> None:
        """Keeps the records that are final, and gives the launch's other trials new ones."""
        *served, record = records
        last, *unreached = launch.trials[len(served) :]
        if served and (record.failure or record.trouble) and not launch.is_replay:
            self._first_failures[last.id] = replace(record, log=self._keep_first_log(last))
            why = f"to see whether {last.id} fails again after the same loads"
            self._launches.appendleft(_Launch(launch.trials, why, is_replay=True))
            return

        unprobed = []
        for trial, earlier in zip(launch.trials, served, strict=False):
            concluded = self._concluded(trial, earlier, ())
            if concluded.probing == NOT_YET_PROBED:
                unprobed.append(trial)
            else:
                self._keep(trial, concluded, failed_launch)
        self._keep(last, self._concluded(last, record, served), failed_launch)
        self._add_launch(unreached, f"on a new engine, since the last one did not get through {last.id}")
        self._add_launch(unprobed, f"for the probes, since its engine did not get through {last.id}")

    def _add_launch(self, trials: Sequence[Trial], why: str) -> None:
        if trials:
            self._launches.append(_Launch(trials, why))

    def _after_error(self, launch: _Launch, error: Exception) -> None:
        """Ends the trial that the error is of. On an engine that others have used, it gets a new one first."""
        left = self._left_of(launch)
        served = [trial for trial in left if trial.id in self._served]
        others = [trial for trial in left if trial.id not in self._served]
        if served and others:
            why = f"on a new engine, since the runner failed in {others[0].id}"
            self._add_launch(others, why)
            self._add_launch(served, why)
        elif left:
            self._end(end_with_error(left[0], error, self._context))
            self._add_launch(left[1:], "")

    def _concluded(self, trial: Trial, record: Record, served_before: Sequence[Record]) -> Record:
        """The record with what this job's earlier launches add to it."""
        if self._job.suspected:
            record = after_second_try(record, self._job.suspected)
        if record.served_whole_load and (first := self._first_served.get(trial.id)):
            record = replace(first, probing=record.probing) if first.probing == NOT_YET_PROBED else first
        record = after_shared_engine(record, served_before, self._first_failures.get(trial.id))
        if note := self._job.notes.get(trial.id):
            record = replace(record, warnings=(*record.warnings, note))
        return record

    def _keep_first_log(self, trial: Trial) -> str | None:
        folder = self._context.folder
        log = folder.log_path(trial)
        kept = log.with_suffix(".first-try.log")
        if log.exists():
            log.replace(kept)
        return folder.name_of(kept)

    def _known_records(
        self, launch: _Launch, prepared: Prepared, failed_launch: _FailedLaunch
    ) -> list[tuple[Trial, Record]]:
        """The trials that need no engine, with their records."""
        known = []
        for trial in launch.trials:
            resumed = self._resumed(trial, prepared) if trial.id in launch.resumable else None
            if record := resumed or self._twin(trial, prepared, failed_launch):
                known.append((trial, record))
        for trial, record in known:
            adopt_agreements(trial.cell, record, self._context.board)
        if len(known) == len(launch.trials):
            return known
        # The engine starts anyway, and the others have to meet it as these loads leave it.
        self._first_served |= {trial.id: record for trial, record in known if record.served_whole_load}
        return [(trial, record) for trial, record in known if trial.id not in self._first_served]

    def _resumed(self, trial: Trial, prepared: Prepared) -> Record | None:
        """The record of an earlier run, if this trial would do the same again."""
        context, cell = self._context, trial.cell
        stored = context.folder.read(trial)
        # Nothing tells whether a server elsewhere is still the same.
        if stored is None or cell.settings.url or stored.trouble or stored.key != trial_key(trial, prepared):
            return None
        if stored.probing and stored.probing.trouble:
            return None
        wants_fresh = stored.environment.engine_reused and not cell.settings.reuse_engine
        if wants_fresh or not ran_on_this_host(stored, cell, context.runner):
            return None
        return replace(stored, cell=cell)

    def _twin(self, trial: Trial, prepared: Prepared, failed_launch: _FailedLaunch) -> Record | None:
        """A copy of the record of the same launch, if that has failed in this run."""
        folder = self._context.folder
        if (twin := self._context.board.recall(failed_launch)) is None:
            return None
        log = twin.log and folder.take_log(trial, folder.path / twin.log)
        note = f"not started again: the same launch failed for {twin.cell.id}"
        return replace(twin, cell=trial.cell, key=trial_key(trial, prepared), log=log, warnings=(*twin.warnings, note))

    def _keep_for_now(self, trial: Trial, record: Record) -> None:
        """Stores a record while its engine goes on, so that an interrupt does not lose it."""
        if trial.id not in self._first_failures:
            _store(trial, self._first_served.setdefault(trial.id, record), self._context)
            self._context.say(trial, Activity.DONE, _in_brief(record))
        self._served.add(trial.id)

    def _keep(self, trial: Trial, record: Record, failed_launch: _FailedLaunch) -> None:
        context = self._context
        _store(trial, record, context)
        if trial.id not in self._served or trial.id in self._first_failures:
            context.say(trial, Activity.DONE, _in_brief(record))
        never_answered = record.failure and record.load is None and not record.environment.engine_reused
        if never_answered and not record.trouble and (masked := context.folder.read(trial)):
            context.board.once(failed_launch, lambda: masked)
        self._end(Ended(trial.id))

    def _end(self, ended: Ended) -> None:
        self._unended.remove(ended.trial_id)
        self._on_end(ended)
