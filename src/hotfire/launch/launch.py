"""One start of an engine, and the order of the steps that are done to it.

    prepare, start | for each cell: start-up, load, liveness, after_load, after_figures | final steps | stop

Then each cell gets after_engine, the facts of the log, and the blame for any failure.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from hotfire.backends.interface import Engine
from hotfire.common import interruption
from hotfire.common.errors import RunnerError
from hotfire.common.vocabulary import Phase
from hotfire.launch.blame import assign_blame
from hotfire.launch.context import RunContext
from hotfire.launch.errors import record_of_error
from hotfire.launch.feature import FinalStep, Step, final_steps
from hotfire.launch.keys import trial_key
from hotfire.launch.ollama_pull import with_pulled_model
from hotfire.launch.start import prepare_engine, running_engine
from hotfire.launch.steps import privacy
from hotfire.launch.steps.liveness import probe_liveness
from hotfire.launch.steps.load import send_load
from hotfire.launch.steps.log_facts import add_log_facts
from hotfire.launch.steps.phase_end import end_phase
from hotfire.launch.steps.startup import await_ready
from hotfire.launch.trial_state import TrialState
from hotfire.load.driver import allow_open_files
from hotfire.records.folder import Trial
from hotfire.records.record import Record, timestamp
from hotfire.sources.prepare import Prepared


def prepare_trial(trial: Trial, context: RunContext) -> Prepared:
    """Fetches what the trial's engine needs, and shows that as the trial's progress."""
    return with_pulled_model(trial, prepare_engine(trial, context), context)


class Launch:
    """A running engine, which takes one trial after another."""

    # Of the latest trial.
    state: TrialState

    def __init__(self, engine: Engine, prepared: Prepared, context: RunContext) -> None:
        self._engine = engine
        self._prepared = prepared
        self._context = context
        self._has_served = False

    def start_up(self, trial: Trial) -> Record:
        """Begins the trial's record, and waits until the engine generates."""
        prepared = self._prepared
        self.state = TrialState(trial, self._engine, prepared, self._context, reused=self._has_served)
        record = Record(
            cell=trial.cell,
            trial=trial.number,
            started_at=timestamp(),
            key=trial_key(trial, prepared, self._context),
            environment=replace(self._engine.environment, engine_reused=self._has_served),
            may_be_timed_again=True,
            warnings=(*prepared.source.notes, *prepared.weights.notes),
        )
        return end_phase(self.state, await_ready(self.state, record), Phase.STARTUP)

    def send_load(self, trial: Trial) -> Record:
        """Takes the trial from start-up to the end of its load, for as long as the engine lasts."""
        record = self.start_up(trial)
        self._has_served = True
        after_load = [feature.after_load for feature in self._context.features]
        phases: dict[Phase, Sequence[Step | None]] = {
            Phase.LOAD: [privacy.hold_back_log, send_load],
            Phase.AFTER_LOAD: [probe_liveness, *after_load],
        }
        for phase, steps in phases.items():
            if record.exit or self.state.lost or not self.state.answers:
                break
            record = end_phase(self.state, self.run_steps(steps, record), phase)
        if self._engine.ballast.was_dropped:
            raise RunnerError("the memory held for simulate_card_size was lost during the test; run the cell again")
        return record

    def run_steps(self, steps: Iterable[Step | None], record: Record) -> Record:
        for step in filter(None, steps):
            interruption.raise_if_requested()
            record = step(self.state, record)
        return record

    def conclude(self, record: Record) -> Record:
        """Completes the latest trial's record, once the engine has stopped."""
        after_engine = [feature.after_engine for feature in self._context.features]
        record = replace(record, warnings=(*record.warnings, *self._engine.handle.notes))
        steps = [*after_engine, privacy.censor_log, add_log_facts, assign_blame, privacy.withhold_own_text]
        return self.run_steps(steps, record)

    def conclude_and_go_on(self, record: Record) -> Record:
        """The same while the engine runs, which can then take another trial."""
        self._engine.memory.stop()
        record = self.conclude(record)
        self._engine.memory = self._engine.memory.for_next_cell()
        return record


@contextmanager
def launched(trial: Trial, prepared: Prepared, context: RunContext) -> Iterator[Launch]:
    with running_engine(trial, prepared, context) as engine:
        yield Launch(engine, prepared, context)


def run_trials(
    trials: Sequence[Trial],
    prepare: Callable[[], Prepared],
    context: RunContext,
    on_served: Callable[[Trial, Record], None] = lambda trial, record: None,
) -> list[Record]:
    """Starts an engine for the first trial, and goes on with the others until one does not serve its whole load.

    Gives the records of the trials that were reached, and so of at least one. An error becomes the last of them.
    `on_served` gets each but the last as soon as its load has ended. Their final steps stay postponed if the engine
    then fails.
    """
    served: list[Record] = []
    try:
        allow_open_files(max(trial.cell.concurrency for trial in trials))
        with launched(trials[0], prepare(), context) as launch:
            for trial in trials:
                record = launch.send_load(trial)
                record = launch.run_steps((feature.after_figures for feature in context.features), record)
                if trial is trials[-1] or not _can_go_on(launch, record):
                    break
                record = _with_final_steps_postponed(launch.conclude_and_go_on(record), context)
                on_served(trial, record)
                served.append(record)
            finished = [*served, record]
            for step in final_steps(context):
                finished = _run_final_step(step, launch.state, finished)
        last = launch.conclude(finished.pop())
    except Exception as error:
        interruption.raise_if_requested()
        return [*served, record_of_error(trials[len(served)], error, context)]
    if last.trouble:
        return [*served, last]
    return [*(privacy.withhold_own_text(launch.state, each) for each in finished), last]


def _can_go_on(launch: Launch, record: Record) -> bool:
    return record.outlived_load and assign_blame(launch.state, record).served_whole_load


def _with_final_steps_postponed(record: Record, context: RunContext) -> Record:
    for step in final_steps(context):
        if step.is_wanted(record, context):
            record = step.with_part(record, step.postponed)
    return record


def _run_final_step(step: FinalStep, state: TrialState, records: Sequence[Record]) -> list[Record]:
    """An engine that has failed in its last load says nothing of the earlier cells, which stay postponed."""
    *served, last = records
    wanted = [record for record in served if step.is_postponed(record)]
    if wanted and not _is_sound(state, last):
        wanted = []
    if step.is_wanted(last, state.context):
        wanted.append(last)
    parts = step.run(state, wanted) if wanted else {}
    return [step.with_part(each, parts[each.cell.id]) if each.cell.id in parts else each for each in records]


def _is_sound(state: TrialState, last: Record) -> bool:
    if not last.outlived_load:
        return False
    blamed = assign_blame(state, last)
    return not (blamed.failure or blamed.trouble)
