"""Starts an engine again only to time loads that it has served before."""

import dataclasses
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from hotfire.common import interruption
from hotfire.common.files import fingerprint
from hotfire.common.progress import Activity
from hotfire.features.speed.laps import median_timing
from hotfire.launch.context import RunContext
from hotfire.launch.keys import engine_key
from hotfire.launch.launch import prepare_trial, run_trials
from hotfire.launch.sharing import weight_of
from hotfire.matrix.cell import Cell
from hotfire.matrix.settings import Probes, Stress
from hotfire.records.folder import ResultsFolder, Trial
from hotfire.records.record import Record
from hotfire.records.speed import Relaunch


class ExtraLoad(NamedTuple):
    cell: Cell
    # Which of the cell's extra starts this is, and the folder for its record and log.
    number: int
    folder: Path

    def trial(self, lap: int = 0, *, is_probed: bool = False) -> Trial:
        """Each lap has other prompts, or the engine's cache would lighten it."""
        settings = self.cell.settings
        workload = replace(settings.workload, seed=settings.workload.seed + lap)
        probes = settings.probes if is_probed and settings.probes.asks_questions else Probes(enabled=False)
        settings = replace(settings, workload=workload, probes=probes, stress=Stress(enabled=False), repeat=1)
        return Trial(replace(self.cell, settings=settings), self.number)


def timing_key(trial: Trial) -> str:
    """Equal for the trials that one extra start times again. Those share it also without `reuse_engine`."""
    if trial.cell.settings.reuse_engine:
        return engine_key(trial)
    return fingerprint(engine_key(trial), trial.cell.params)


def time_loads(loads: Sequence[ExtraLoad], context: RunContext, why: str, laps: int = 1) -> dict[str, Relaunch]:
    """By cell, how each load went, on as few engines as will do. Those that an engine does not reach get another."""
    launches: dict[str, list[ExtraLoad]] = {}
    for load in sorted(loads, key=lambda load: weight_of(load.trial())):
        launches.setdefault(timing_key(Trial(load.cell, 1)), []).append(load)
    timed: dict[str, Relaunch] = {}
    for launch in launches.values():
        while left := [load for load in launch if load.cell.id not in timed]:
            context.say(left[0].trial(), Activity.AGAIN, why)
            timed |= _time_on_one_engine(left, laps, context)
    return timed


def _time_on_one_engine(loads: Sequence[ExtraLoad], laps: int, context: RunContext) -> dict[str, Relaunch]:
    running = ResultsFolder(loads[0].folder / "running")
    aside = dataclasses.replace(context, folder=running)
    trials = [load.trial(lap, is_probed=context.repeats_baseline) for lap in range(laps) for load in loads]
    records = run_trials(trials, lambda: prepare_trial(trials[0], aside), aside)
    interruption.raise_if_requested()
    context.say(trials[0], Activity.IDLE)

    timed = {}
    for load in loads[: len(records)]:
        own = [record for record in records if record.cell.id == load.cell.id]
        folder, last = ResultsFolder(load.folder), own[-1]
        log = last.log and folder.take_log(load.trial(), running.path / last.log, is_final=True)
        folder.write(replace(last, run=context.run, log=log), context.redactor)
        timed[load.cell.id] = replace(
            _of_all_laps([_summary(record) for record in own]), answers=last.probing.answers if last.probing else ()
        )
    shutil.rmtree(running.path, ignore_errors=True)
    return timed


def _of_all_laps(laps: Sequence[Relaunch]) -> Relaunch:
    """A lap that fails is the last, and speaks for them all."""
    if laps[-1].timing is None:
        return laps[-1]
    return Relaunch(median_timing([lap.timing for lap in laps if lap.timing]))


def _summary(record: Record) -> Relaunch:
    load, failure = record.load, record.failure
    if record.trouble:
        return Relaunch(trouble=record.trouble)
    # What is wrong with a baseline must not keep its fix from being timed.
    if record.cell.is_baseline and record.served_most_of_load and load and load.timing:
        return Relaunch(load.timing)
    if failure:
        return Relaunch(failure=failure.in_brief)
    if record.served_whole_load and load and load.timing:
        return Relaunch(load.timing)
    return Relaunch(failure=load.first_fault.detail if load and load.first_fault else "no response was complete")
