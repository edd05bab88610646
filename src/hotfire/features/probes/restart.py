"""Finishes the probes of an engine that died, so that its version can still be compared."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from hotfire.common import interruption
from hotfire.common.errors import RunnerError
from hotfire.common.progress import Activity
from hotfire.features.probes.step import PROBES, resume
from hotfire.launch.context import RunContext
from hotfire.launch.errors import record_of_error
from hotfire.launch.feature import ExtraLaunch, SelectedTests
from hotfire.launch.keys import probed_key
from hotfire.launch.launch import launched, prepare_trial
from hotfire.records.folder import ResultsFolder, Trial
from hotfire.records.probes import Probing
from hotfire.records.record import Record


class RestartPlanner:
    def __init__(self, context: RunContext, selected: SelectedTests) -> None:
        self._context = context
        self._records = context.records
        self._selected = selected

    def wanted_for(self, trial: Trial) -> list[ExtraLaunch]:
        """For the version or its baseline, if its engine died before the two could be compared.

        A version that died where its baseline did not has failed, and then nobody needs the rest.
        """
        baseline_trial = self._records.baseline_trial(trial)
        if baseline_trial is None or not self._compares_probes(trial):
            return []
        record, baseline = self._records.of(trial), self._records.of(baseline_trial)
        if record is None or record.probing is None or not record.served_whole_load:
            return []
        if baseline is None or baseline.trouble or not baseline.started:
            return []

        if _is_unfinished(baseline):
            return [ExtraLaunch(baseline_trial, self._finish)]
        dies_alike = baseline.probing and record.probing.deaths.keys() <= baseline.probing.deaths.keys()
        if dies_alike and _is_unfinished(record):
            return [ExtraLaunch(trial, self._finish)]
        return []

    def _compares_probes(self, trial: Trial) -> bool:
        tests = self._selected[trial.id]
        return any(test.check in ("answers", "api") and "hotfire_probing" in test.fixtures for test in tests)

    def _finish(self, trials: Sequence[Trial]) -> None:
        """Whatever happens, their records then ask for no further start."""
        for trial in trials:
            record = self._records.of(trial)
            assert record
            probing = self._from_another_load(trial, record.probing) or self._on_a_fresh_engine(trial, record)
            self._context.store(replace(record, probing=replace(probing, is_resumed=True)))

    def _from_another_load(self, trial: Trial, own: Probing | None) -> Probing | None:
        """What the same engine said to the same probes under another load, which saves a start."""
        key = probed_key(trial)
        for other in self._records.trials.values():
            if other.cell.version != trial.cell.version or probed_key(other) != key:
                continue
            record = self._records.of(other)
            if record is None or record.probing is None or PROBES.is_postponed(record):
                continue
            theirs = record.probing
            if theirs.death and not theirs.is_resumed:
                continue
            if own is None:
                return theirs
            if own.death and theirs.death and own.death.probe == theirs.death.probe:
                has_its_answers = own.death.probe is not None
                return replace(theirs, answers=own.answers) if has_its_answers else theirs
        return None

    def _on_a_fresh_engine(self, trial: Trial, died: Record) -> Probing:
        # Its log must not replace the one that shows how the first engine died.
        aside = ResultsFolder(self._context.folder.cell_path(trial.cell) / "probes")
        context = dataclasses.replace(self._context, folder=aside)
        context.say(trial, Activity.AGAIN, "for the probes, since it had died")
        try:
            return _probe_afresh(trial, context, died)
        except Exception as error:
            interruption.raise_if_requested()
            context.say(trial, Activity.IDLE)
            trouble = record_of_error(trial, error, context).trouble or str(error)
            return replace(died.probing or Probing(), trouble=trouble)


def _is_unfinished(record: Record) -> bool:
    cell, probing = record.cell, record.probing
    if cell.is_stored or not cell.backend.can_be_started or not cell.settings.probes.enabled:
        return False
    if probing is None:
        return not record.outlived_load
    return bool(probing.death and probing.untried) and not probing.is_resumed


def _probe_afresh(trial: Trial, context: RunContext, died: Record) -> Probing:
    with launched(trial, prepare_trial(trial, context), context) as launch:
        record = launch.start_up(trial)
        probing = resume(launch.state, record, died) if record.started else None
    if launch.state.lost:
        raise RunnerError(launch.state.lost)
    if probing is None:
        raise RunnerError(launch.conclude(record).trouble or "it did not start this time")
    return probing
