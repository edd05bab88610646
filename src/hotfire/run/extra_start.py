"""Starts an engine again only to time loads that it has served before."""

import dataclasses
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from hotfire import interruption
from hotfire.matrix.cell import Cell
from hotfire.matrix.settings import Probes
from hotfire.progress import Activity
from hotfire.records.folder import ResultsFolder, Trial
from hotfire.records.record import Record
from hotfire.records.speed import Relaunch
from hotfire.run.launches import timing_key, weight_of
from hotfire.trial.context import Context
from hotfire.trial.run import prepare_trial, record_of_error, run_on_one_engine


class ExtraLoad(NamedTuple):
    cell: Cell
    # Which of the cell's extra starts this is, and the folder for its record and log.
    number: int
    folder: Path

    @property
    def trial(self) -> Trial:
        settings = replace(self.cell.settings, probes=Probes(enabled=False), repeat=1)
        return Trial(replace(self.cell, settings=settings), self.number)


def time_loads(loads: Sequence[ExtraLoad], context: Context, why: str) -> dict[str, Relaunch]:
    """By cell, how each load went, on as few engines as will do. Those that an engine does not reach get another."""
    launches: dict[str, list[ExtraLoad]] = {}
    for load in sorted(loads, key=lambda load: weight_of(load.trial)):
        launches.setdefault(timing_key(Trial(load.cell, 1)), []).append(load)
    timed: dict[str, Relaunch] = {}
    for launch in launches.values():
        while left := [load for load in launch if load.cell.id not in timed]:
            context.say(left[0].trial, Activity.AGAIN, why)
            timed |= _time_on_one_engine(left, context)
    return timed


def _time_on_one_engine(loads: Sequence[ExtraLoad], context: Context) -> dict[str, Relaunch]:
    running = ResultsFolder(loads[0].folder / "running")
    records = _run([load.trial for load in loads], dataclasses.replace(context, folder=running))
    for load, record in zip(loads, records, strict=False):
        folder = ResultsFolder(load.folder)
        log = record.log and folder.take_log(load.trial, running.path / record.log, is_final=True)
        folder.write(replace(record, run=context.run, log=log), context.redactor)
    shutil.rmtree(running.path, ignore_errors=True)
    return {record.cell.id: _summary(record) for record in records}


def _run(trials: Sequence[Trial], context: Context) -> list[Record]:
    """The records of the trials that were reached, and so of at least one."""
    first = trials[0]
    served: list[Record] = []
    try:
        prepared = prepare_trial(first, context)
        records = run_on_one_engine(trials, prepared, context, lambda _, record: served.append(record))
    except Exception as error:
        records = [*served, record_of_error(trials[len(served)], error, context)]
        context.say(first, Activity.IDLE)
    # Clean-up may have turned a signal's exception into another.
    if interruption.requested.is_set():
        raise KeyboardInterrupt
    return records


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
