"""Starts a version afresh, in turn with its baseline, until its speed is clear. Each start serves all its loads."""

import dataclasses
import functools
import shutil
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from hotfire.common.vocabulary import Verdict
from hotfire.features.speed.caps import judge_caps
from hotfire.features.speed.comparison import judge_slowdown, rounds_against
from hotfire.features.speed.extra_start import ExtraLoad, time_loads, timing_key
from hotfire.features.speed.laps import laps_within
from hotfire.features.speed.ratios import goes_first
from hotfire.launch.context import RunContext
from hotfire.launch.feature import ExtraLaunch, SelectedTests
from hotfire.matrix.cell import Cell
from hotfire.records.comparable import differing_conditions, had_a_comparable_load
from hotfire.records.folder import Trial, trials_of
from hotfire.records.record import Record
from hotfire.records.speed import Relaunch, Round


class _Wants(NamedTuple):
    """The starts that a trial's speed asks for next. One that `has_failed` asks for none."""

    second_start: bool = False
    own: bool = False
    baseline: bool = False
    has_failed: bool = False


class SpeedPlanner:
    """It keeps nothing between starts but what the records hold, so `--resume` goes on where a run ended."""

    def __init__(self, context: RunContext, selected: SelectedTests) -> None:
        self._context = context
        self._records = context.records
        self._selected = selected

    @functools.cached_property
    def _sharing(self) -> dict[str, list[Trial]]:
        """By the id of each trial, all those that share its extra starts."""
        by_key: dict[str, list[Trial]] = {}
        for trial in self._records.trials.values():
            by_key.setdefault(timing_key(trial), []).append(trial)
        return {trial.id: trials for trials in by_key.values() for trial in trials}

    def wanted_for(self, trial: Trial) -> list[ExtraLaunch]:
        wants = self._wants(trial)
        if not (wants.second_start or wants.own):
            return []
        shared_by = frozenset(each.id for each in self._sharing[trial.id])
        return [ExtraLaunch(trial, self._start, shared_by, confirms=None if wants.second_start else "speed")]

    def _wants(self, trial: Trial) -> _Wants:
        tests = [test for test in self._selected.get(trial.id, ()) if test.check == "speed"]
        record = self._records.of(trial) if tests else None
        if record is None or not record.served_whole_load:
            return _Wants()

        findings = []
        if any("hotfire_baseline" not in test.fixtures for test in tests):
            findings.append(judge_caps(record))
        is_compared = any("hotfire_baseline" in test.fixtures for test in tests)
        baseline = self._records.of_baseline(trial) if is_compared else None
        if baseline and had_a_comparable_load(baseline, record) and not differing_conditions(record, baseline):
            findings.append(judge_slowdown(record, baseline, self._records.of_stored_baseline(trial)))
        return _Wants(
            second_start=any(each.wants_second_start for each in findings),
            own=any(each.wants_round for each in findings),
            baseline=any(each.wants_baseline for each in findings),
            has_failed=any(each.verdict is Verdict.FAIL for each in findings),
        )

    def _record(self, trial: Trial) -> Record:
        record = self._records.of(trial)
        assert record
        return record

    def _start(self, trials: Sequence[Trial]) -> None:
        """The baseline's second start if that is still to come, and otherwise one round."""
        for trial in trials:
            self._take_over_known_rounds(trial)
        wants = {trial.id: self._wants(trial) for trial in self._sharing[trials[0].id]}
        if waiting := [trial for trial in trials if wants[trial.id].second_start]:
            self._time_baselines_again(waiting)
        elif in_doubt := [trial for trial in trials if wants[trial.id].own]:
            compared = [trial for trial in trials if wants[trial.id].baseline]
            suspects = sum(each.own or each.has_failed for each in wants.values())
            self._run_round(in_doubt, compared, cells_per_suspect=len(wants) / suspects)

    def _take_over_known_rounds(self, trial: Trial) -> None:
        """Gives the trial the most rounds that any trial of its cell has: under `repeat` they are run once."""
        most = max((self._current_rounds(other) for other in trials_of(trial.cell)), key=len)
        record, baseline = self._record(trial), self._records.of_baseline(trial)
        key = baseline.key if baseline else None
        rounds = tuple(replace(each, baseline_key=key) for each in most)
        if rounds != record.speed_rounds:
            self._context.store(replace(record, speed_rounds=rounds))
        if not (rounds or record.second_start):
            shutil.rmtree(self._context.folder.speed_path(trial.cell), ignore_errors=True)

    def _current_rounds(self, trial: Trial) -> list[Round]:
        """Its rounds, less those against a baseline's record that has since been replaced."""
        record, baseline = self._records.of(trial), self._records.of_baseline(trial)
        if record is None:
            return []
        current = rounds_against(record, baseline) if baseline else []
        return [each for each in record.speed_rounds if each.baseline is None or each in current]

    def _time_baselines_again(self, trials: Sequence[Trial]) -> None:
        baselines = list(filter(None, map(self._records.baseline_trial, trials)))
        folder = self._context.folder
        loads = [ExtraLoad(each.cell, 1, folder.speed_path(each.cell) / "second-start") for each in baselines]
        why = f"to be timed after {trials[0].cell.version} as well as before it"
        # It is compared with first starts, so like those it gets no warm-up.
        gpu_uuids = _gpu_uuids(self._record(baselines[0]))
        context = dataclasses.replace(self._context, gpu_uuids=gpu_uuids, repeats_baseline=True)
        timed = time_loads(loads, context, why)
        for baseline in baselines:
            self._context.store(replace(self._record(baseline), second_start=timed[baseline.cell.id]))

    def _run_round(self, trials: Sequence[Trial], compared: Sequence[Trial], *, cells_per_suspect: float) -> None:
        """One start of the version for all of `trials`, and one of its baseline for those that are `compared`."""
        furthest = max(map(self._record, trials), key=lambda record: len(record.speed_rounds))
        sides = [[self._extra_load(trial, trial.cell) for trial in trials]]
        baselines = [(trial, baseline) for trial in compared if (baseline := self._records.baseline_trial(trial))]
        if baselines:
            place = 1 if goes_first(len(furthest.speed_rounds) + 1) else 0
            sides.insert(place, [self._extra_load(trial, baseline.cell) for trial, baseline in baselines])

        context = dataclasses.replace(self._context, warms_up=True, gpu_uuids=_gpu_uuids(furthest))
        version, most = furthest.cell.version, trials[0].cell.limits.speed_starts
        laps = laps_within(self._load_time_s(self._sharing[trials[0].id]), self._load_time_s(trials))
        timed: dict[str, Relaunch] = {}
        for start, loads in enumerate(sides, furthest.extra_starts + 1):
            why = f"since {version} looks slow (extra start {start} of at most {most})"
            timed |= time_loads(loads, context, why, laps)

        for trial in trials:
            record = self._record(trial)
            another = Round(timed[trial.cell.id], cells_per_suspect=cells_per_suspect)
            if before := self._records.of_baseline(trial):
                another = replace(another, baseline=timed.get(before.cell.id), baseline_key=before.key)
            self._context.store(replace(record, speed_rounds=(*record.speed_rounds, another)))

    def _load_time_s(self, trials: Sequence[Trial]) -> float:
        records = filter(None, map(self._records.of, trials))
        return sum(record.load.duration_s for record in records if record.load and record.served_whole_load)

    def _extra_load(self, trial: Trial, cell: Cell) -> ExtraLoad:
        number = len(self._record(trial).speed_rounds) + 1
        return ExtraLoad(cell, number, self._context.folder.speed_path(trial.cell))


def _gpu_uuids(record: Record) -> frozenset[str]:
    return frozenset(gpu.uuid for gpu in record.memory.gpus)
