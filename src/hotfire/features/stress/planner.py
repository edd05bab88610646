"""Asks for the starts that a stress needs: to replay a suspicion, or to go on after a death that is no regression."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from hotfire.common import interruption
from hotfire.common.errors import RunnerError
from hotfire.common.progress import Activity
from hotfire.features.stress.carriers import is_carrier
from hotfire.features.stress.confirmation import Fate, Inquiry
from hotfire.features.stress.harms import Comparison
from hotfire.features.stress.judgement import comparison_of, inquiries, is_finished, was_killed_by_a_probe
from hotfire.features.stress.replay import BaselineReplay, OwnReplay
from hotfire.features.stress.step import go_on, open_sender
from hotfire.launch.context import RunContext
from hotfire.launch.errors import record_of_error
from hotfire.launch.feature import ExtraLaunch, SelectedTests
from hotfire.launch.launch import launched, prepare_trial
from hotfire.launch.trial_state import TrialState
from hotfire.records.comparable import differing_conditions
from hotfire.records.folder import ResultsFolder, Trial
from hotfire.records.record import Record
from hotfire.records.stress import Replay, Stressing


class StressPlanner:
    def __init__(self, context: RunContext, selected: SelectedTests) -> None:
        self._context = context
        self._records = context.records
        self._selected = selected

    def wanted_for(self, trial: Trial) -> list[ExtraLaunch]:
        return [ExtraLaunch(trial, self._start, confirms="stress")] if self._next_start(trial) else []

    def _start(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            if start := self._next_start(trial):
                start()

    def _next_start(self, trial: Trial) -> Callable[[], None] | None:
        tests = self._selected.get(trial.id, ())
        is_judged = any(test.check == "stress" and "hotfire_baseline" in test.fixtures for test in tests)
        if not is_judged or trial.cell.is_baseline or not is_carrier(trial, self._records):
            return None
        record, baseline = self._records.of(trial), self._records.of_baseline(trial)
        if record is None or not record.served_whole_load or was_killed_by_a_probe(record, baseline):
            return None
        if baseline and (baseline.trouble or not baseline.started or differing_conditions(record, baseline)):
            return None

        comparison = comparison_of(record, baseline)
        if not comparison.had_the_same_waves and record.cell.backend.can_be_started:
            anew = replace(record, stress=Stressing(is_sent_again=True))
            return None if comparison.own.is_sent_again else partial(self._go_on, anew, baseline)
        for inquiry in inquiries(comparison):
            if _wants_a_start(inquiry, record):
                return partial(self._replay, comparison, inquiry)
            if inquiry.fate is Fate.CONFIRMED:
                return None
        if baseline and _can_go_on(baseline):
            return partial(self._go_on, baseline, record)
        return partial(self._go_on, record, baseline) if _can_go_on(record) else None

    def _go_on(self, record: Record, other: Record | None) -> None:
        """Whatever happens, the record then has a further death, its last step, or trouble."""
        trial = Trial(record.cell, record.trial)
        stressing = replace(record.stress or Stressing(), elsewhere=None)
        try:
            with self._fresh_engine(trial, record, "for the stress that is still to come") as (state, fresh):
                stressing = go_on(state, fresh, stressing, other)
        except RunnerError as error:
            stressing = replace(stressing, trouble=str(error))
        self._context.store(replace(record, stress=stressing))

    def _replay(self, comparison: Comparison, inquiry: Inquiry) -> None:
        suspect, record, baseline = inquiry.suspect, comparison.record, comparison.baseline
        key = baseline.key if baseline else None
        replay = inquiry.replay or Replay(harm=suspect.harm, wave=comparison.wave_to_replay(suspect), baseline_key=key)
        replaying: type[OwnReplay | BaselineReplay] = OwnReplay
        replayed, why = record, f"to replay and shrink what went wrong in the stress step {replay.wave.step}"
        if baseline and inquiry.fate is Fate.AWAITS_BASELINE:
            replaying, replayed, why = BaselineReplay, baseline, f"to replay what {record.cell.version} failed"
        assert replayed.stress
        try:
            with self._fresh_engine(Trial(replayed.cell, replayed.trial), replayed, why) as (state, fresh):
                sender = open_sender(state, fresh, replayed.stress)
                with state.engine.memory.paused():
                    replay = replaying(sender, comparison, suspect, replay).run()
        except RunnerError as error:
            replay = replace(replay, trouble=str(error))
        others = (each for each in comparison.replays if each != inquiry.replay)
        stressing = replace(comparison.own, replays=(*others, replay))
        if replay.trouble and inquiry.fate is not Fate.CONFIRMED:
            # So that --resume tries again.
            stressing = replace(stressing, trouble=replay.trouble)
        self._context.store(replace(record, stress=stressing))

    @contextmanager
    def _fresh_engine(self, trial: Trial, first: Record, why: str) -> Iterator[tuple[TrialState, Record]]:
        """Raises `RunnerError` for whatever keeps it from being used."""
        # Its log must not replace the first engine's.
        folder = self._context.folder.cell_path(trial.cell) / "stress"
        aside = ResultsFolder(folder / f"start-{len(list(folder.glob('start-*'))) + 1}")
        gpu_uuids = frozenset(gpu.uuid for gpu in first.memory.gpus)
        context = dataclasses.replace(self._context, folder=aside, gpu_uuids=gpu_uuids)
        context.say(trial, Activity.AGAIN, why)
        try:
            with launched(trial, prepare_trial(trial, context), context) as launch:
                record = launch.start_up(trial)
                if not record.started:
                    raise RunnerError(launch.conclude(record).trouble or "it did not start this time")
                yield launch.state, replace(record, probing=first.probing)
        except Exception as error:
            interruption.raise_if_requested()
            context.say(trial, Activity.IDLE)
            raise RunnerError(record_of_error(trial, error, context).trouble or str(error)) from error


def _wants_a_start(inquiry: Inquiry, record: Record) -> bool:
    if inquiry.fate is not Fate.CONFIRMED:
        return inquiry.fate in (Fate.AWAITS_OWN_REPLAY, Fate.AWAITS_BASELINE)
    replay, most = inquiry.replay, record.cell.settings.stress.replay_starts
    return replay is not None and replay.starts < most and not (replay.is_shrunk or replay.trouble)


def _can_go_on(record: Record) -> bool:
    cell, stressing = record.cell, record.stress
    if cell.is_stored or not (cell.is_stressed and cell.backend.can_be_started):
        return False
    return not is_finished(record) and not (stressing and stressing.trouble)
