"""A launch that makes the records of its trials. If it ends early, it gives the launches that have to follow it."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from hotfire.backends.environment import ran_on_this_host
from hotfire.common import interruption
from hotfire.common.errors import RunnerError
from hotfire.common.progress import Activity
from hotfire.common.text import in_a_row
from hotfire.host.board import SharedFact
from hotfire.launch.agreements import adopt_agreements
from hotfire.launch.context import RunContext
from hotfire.launch.errors import record_of_error
from hotfire.launch.feature import final_steps
from hotfire.launch.keys import launch_key, trial_key
from hotfire.launch.launch import prepare_trial, run_trials
from hotfire.records.folder import Trial
from hotfire.records.record import Record
from hotfire.run.second_records import after_second_try, after_shared_engine
from hotfire.sources.prepare import Prepared


class LoadLaunch(NamedTuple):
    trials: Sequence[Trial]
    # For a start that the plan does not show, as the end of "running again".
    why: str = ""
    # The trials whose records of an earlier run may stand. None in a later launch: this run has put those in doubt.
    resumable: frozenset[str] = frozenset()
    # A warning for its records, on why they were made again.
    note: str | None = None
    # For a second try, the kind of runner error that the first one met.
    suspected: str | None = None
    # It repeats a launch in which the engine failed, so a failure now is the second.
    is_replay: bool = False
    # By trial, the first record in which it served its load. Sending that again must not wipe out what it showed.
    first_served: Mapping[str, Record] = {}
    # By trial, a failure or a runner error on a shared engine that has been replayed or is about to be.
    first_failures: Mapping[str, Record] = {}


class Ended(NamedTuple):
    """The news that a trial has its record."""

    trial_id: str
    # The record, only if it could not be written.
    unwritten: Record | None = None


class _FailedLaunch(SharedFact[Record], frozen=True):
    """The record of a launch that never answered, and would not answer for another load either."""

    launch_key: str


def run_load_launch(launch: LoadLaunch, context: RunContext, on_end: Callable[[Ended], None]) -> list[LoadLaunch]:
    """Each trial is either passed to `on_end`, or is in one of the launches that this gives.

    An error becomes a trial's record; only an interrupt is raised.
    """
    attempt = _Attempt(launch, context, on_end)
    try:
        return attempt.run()
    except Exception as error:
        interruption.raise_if_requested()
        return attempt.after_error(error)


def end_with_error(trial: Trial, error: Exception, context: RunContext) -> Ended:
    """Gives a trial the record that says why it could not be run."""
    try:
        record = record_of_error(trial, error, context)
        context.store(record)
        context.say(trial, Activity.DONE, _in_brief(record))
    except (OSError, RunnerError) as unwritable:
        return Ended(trial.id, record_of_error(trial, unwritable, context))
    return Ended(trial.id)


def _in_brief(record: Record) -> str:
    if record.trouble:
        return "could not be tested"
    load = "did not start"
    if record.load:
        load = f"{record.load.complete} of {record.load.sent - record.load.hung_up} responses complete"
    return f"{load}, {record.failure.cause}" if record.failure else load


class _Attempt:
    def __init__(self, launch: LoadLaunch, context: RunContext, on_end: Callable[[Ended], None]) -> None:
        self._launch = launch
        self._context = context
        self._on_end = on_end
        self._unended = {trial.id: trial for trial in launch.trials}
        # The trials that the progress has shown as done.
        self._announced: set[str] = set()
        self._first_served = dict(launch.first_served)
        self._first_failures = dict(launch.first_failures)

    def run(self) -> list[LoadLaunch]:
        context, first = self._context, self._launch.trials[0]
        context.say(first, Activity.PREPARE)
        if self._launch.suspected:
            self._keep_first_log(first)
        prepared = prepare_trial(first, context)
        failed_launch = _FailedLaunch(launch_key(first, prepared.command))
        for trial, known in self._known_records(prepared, failed_launch):
            self._keep(trial, known, failed_launch)
        if not (trials := list(self._unended.values())):
            return []
        if self._launch.why:
            context.say(trials[0], Activity.AGAIN, self._launch.why)
        records = run_trials(trials, lambda: prepared, context, self._keep_for_now)
        return self._take(trials, records, failed_launch)

    def after_error(self, error: Exception) -> list[LoadLaunch]:
        """For an error outside the engine's life, such as a download that fails. It ends one trial."""
        if not self._unended:
            return []
        first, *others = self._unended.values()
        self._end(end_with_error(first, error, self._context))
        return self._following(others, why="")

    def _take(
        self, trials: Sequence[Trial], records: Sequence[Record], failed_launch: _FailedLaunch
    ) -> list[LoadLaunch]:
        """Keeps the records that are final, and gives new launches for the other trials."""
        *served, record = records
        last, *unreached = trials[len(served) :]
        if served and (record.failure or record.trouble) and not self._launch.is_replay:
            self._first_failures[last.id] = replace(record, log=self._keep_first_log(last))
            return self._following(trials, f"to see whether {last.id} fails again after the same loads", is_replay=True)

        unfinished, steps_left = [], []
        for trial, earlier in zip(trials, served, strict=False):
            concluded = self._concluded(trial, earlier, ())
            if postponed := [step.title for step in final_steps(self._context) if step.is_postponed(concluded)]:
                unfinished.append(trial)
                steps_left += postponed
            else:
                self._keep(trial, concluded, failed_launch)
        self._keep(last, self._concluded(last, record, served), failed_launch)
        return [
            *self._following(unreached, f"on a new engine, since the last one did not get through {last.id}"),
            *self._following(unfinished, f"for {in_a_row(steps_left)}, since its engine did not get through {last.id}"),
        ]

    def _following(self, trials: Sequence[Trial], why: str, *, is_replay: bool = False) -> list[LoadLaunch]:
        if not trials:
            return []
        following = LoadLaunch(
            trials, why, is_replay=is_replay, first_served=self._first_served, first_failures=self._first_failures
        )
        return [following]

    def _concluded(self, trial: Trial, record: Record, served_before: Sequence[Record]) -> Record:
        """The record with what earlier launches add to it."""
        if self._launch.suspected:
            record = after_second_try(record, self._launch.suspected)
        if record.served_whole_load and (first := self._first_served.get(trial.id)):
            for step in final_steps(self._context):
                if step.is_postponed(first):
                    first = step.with_part(first, step.part_of(record))
            record = first
        record = after_shared_engine(record, served_before, self._first_failures.get(trial.id))
        if self._launch.note:
            record = replace(record, warnings=(*record.warnings, self._launch.note))
        return record

    def _keep_first_log(self, trial: Trial) -> str | None:
        folder = self._context.folder
        log = folder.log_path(trial)
        kept = log.with_suffix(".first-try.log")
        if log.exists():
            log.replace(kept)
        return folder.name_of(kept)

    def _known_records(self, prepared: Prepared, failed_launch: _FailedLaunch) -> list[tuple[Trial, Record]]:
        """The trials that need no engine, with their records."""
        known = []
        for trial in self._launch.trials:
            if record := self._resumed(trial, prepared) or self._twin(trial, prepared, failed_launch):
                known.append((trial, record))
        for trial, record in known:
            adopt_agreements(trial.cell, record, self._context.board)
        if len(known) == len(self._launch.trials):
            return known
        # The engine starts anyway, and the others have to meet it as these loads leave it.
        self._first_served |= {trial.id: record for trial, record in known if record.served_whole_load}
        return [(trial, record) for trial, record in known if trial.id not in self._first_served]

    def _resumed(self, trial: Trial, prepared: Prepared) -> Record | None:
        """The record of an earlier run, if this trial would do the same again."""
        context, cell = self._context, trial.cell
        # Nothing tells whether a server that hotfire did not start is still the same.
        if trial.id not in self._launch.resumable or not cell.backend.can_be_started:
            return None
        stored = context.folder.read(trial)
        if stored is None or stored.trouble or stored.key != trial_key(trial, prepared, context):
            return None
        parts = (step.part_of(stored) for step in final_steps(context))
        if any(part and part.trouble for part in parts):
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
        key = trial_key(trial, prepared, self._context)
        note = f"not started again: the same command failed for {twin.cell.id}"
        return replace(twin, cell=trial.cell, key=key, log=log, warnings=(*twin.warnings, note))

    def _keep_for_now(self, trial: Trial, record: Record) -> None:
        """Stores a record while its engine goes on, so that an interrupt does not lose it."""
        if trial.id not in self._first_failures:
            self._context.store(self._first_served.setdefault(trial.id, record))
            self._context.say(trial, Activity.DONE, _in_brief(record))
            self._announced.add(trial.id)

    def _keep(self, trial: Trial, record: Record, failed_launch: _FailedLaunch) -> None:
        context = self._context
        context.store(record)
        if trial.id not in self._announced:
            context.say(trial, Activity.DONE, _in_brief(record))
        never_answered = record.failure and record.load is None and not record.environment.engine_reused
        if never_answered and not record.trouble and (masked := context.folder.read(trial)):
            context.board.once(failed_launch, lambda: masked)
        self._end(Ended(trial.id))

    def _end(self, ended: Ended) -> None:
        del self._unended[ended.trial_id]
        self._on_end(ended)
