"""Starts a version afresh, in turn with its baseline, until its speed is settled. Nothing else may run meanwhile."""

import dataclasses
import shutil
from typing import NamedTuple

from msgspec.structs import replace

from hotfire import interruption
from hotfire.judge.comparable import bore_a_like_load, unlike_conditions
from hotfire.judge.speed.caps import judge_caps
from hotfire.judge.speed.comparison import judge_slowdown, rounds_against
from hotfire.judge.speed.ratios import goes_first
from hotfire.matrix.cell import Cell
from hotfire.matrix.settings import Probes
from hotfire.progress import Activity, Confirming
from hotfire.records.folder import ResultsFolder, Trial, trials_of
from hotfire.records.record import Record
from hotfire.records.speed import Relaunch, Round
from hotfire.run.job import Ended, end_with_error
from hotfire.run.order import Order
from hotfire.sources.prepare import prepare
from hotfire.text import counted
from hotfire.trial.context import Context
from hotfire.trial.ollama_pull import with_pulled_model
from hotfire.trial.run import record_of_error, run_on_one_engine


class Timed(NamedTuple):
    """A trial whose speed is to be judged, and by what."""

    trial: Trial
    by_caps: bool
    by_baseline: bool


def is_in_doubt(timed: Timed, order: Order) -> bool:
    record = order.records.of(timed.trial)
    return record is not None and any(_wants(timed, record, order))


def _baseline_of(trial: Trial, order: Order) -> Record | None:
    return (baseline := order.baseline_of(trial)) and order.records.of(baseline)


def _wants(timed: Timed, record: Record, order: Order) -> tuple[bool, bool]:
    """Whether another round with the baseline is asked for, and whether any round is."""
    if not record.served_whole_load:
        return False, False
    findings = [judge_caps(record)] if timed.by_caps else []
    baseline = _baseline_of(timed.trial, order) if timed.by_baseline else None
    if baseline and bore_a_like_load(baseline, record) and not unlike_conditions(record, baseline):
        findings.append(judge_slowdown(record, baseline, order.fixed_baseline_of(timed.trial)))
    return any(each.wants_baseline for each in findings), any(each.wants_round for each in findings)


def confirm(timed: Timed, order: Order) -> Ended:
    """Adds rounds to the trial's record until none is asked for. Each is stored at once, for `--resume`."""
    trial, context = timed.trial, order.context
    try:
        record = _with_known_rounds(trial, order)
        had = record.extra_starts
        if not had:
            shutil.rmtree(context.folder.speed_path(trial.cell), ignore_errors=True)
        while True:
            context.folder.write(record, context.redactor)
            with_baseline, is_wanted = _wants(timed, record, order)
            if not is_wanted:
                break
            another = _round(trial, record, order, with_baseline=with_baseline)
            record = replace(record, speed_rounds=(*record.speed_rounds, another))
    except OSError as error:
        return end_with_error(trial, error, context)
    if record.extra_starts > had:
        context.say(trial, Activity.DONE, f"{counted(record.extra_starts, 'extra start')} to judge its speed")
    return Ended(trial.id)


def _with_known_rounds(trial: Trial, order: Order) -> Record:
    """The trial's record with the most rounds that any trial of its cell has: under `repeat` they are run once."""
    record, baseline = order.records.of(trial), _baseline_of(trial, order)
    assert record
    known: list[list[Round]] = []
    for other in trials_of(trial.cell):
        if own := order.records.of(other):
            theirs = _baseline_of(other, order)
            current = rounds_against(own, theirs) if theirs else []
            known.append([each for each in own.speed_rounds if each.baseline is None or each in current])
    rounds = max(known, key=len)
    key = baseline.key if baseline else None
    return replace(record, speed_rounds=tuple(replace(each, baseline_key=key) for each in rounds))


def _round(trial: Trial, record: Record, order: Order, *, with_baseline: bool) -> Round:
    number, folder = len(record.speed_rounds) + 1, order.context.folder
    cells = [trial.cell]
    if with_baseline and (baseline := order.baseline_of(trial)):
        cells.insert(1 if goes_first(number) else 0, baseline.cell)
    launches = {}
    for start, cell in enumerate(cells, record.extra_starts + 1):
        detail = f"with {cell.version}, extra start {start} of at most {trial.cell.limits.speed_starts}"
        context = dataclasses.replace(
            order.context,
            folder=ResultsFolder(folder.speed_path(trial.cell)),
            progress=Confirming(order.context.progress, trial.id, order.context.redactor.text(detail)),
            is_relaunch=True,
            cards=frozenset(card.uuid for card in record.memory.gpus),
        )
        launches[cell.id] = _relaunch(cell, number, context)
    own, before = launches.pop(trial.cell.id), _baseline_of(trial, order)
    return Round(own, next(iter(launches.values()), None), before.key if before else None)


def _relaunch(cell: Cell, number: int, context: Context) -> Relaunch:
    trial = Trial(replace(cell, settings=replace(cell.settings, probes=Probes(enabled=False))), number)
    records: list[Record] = []
    try:
        prepared = prepare(trial.cell, context.board, lambda activity, detail: context.say(trial, activity, detail))
        prepared = with_pulled_model(trial, prepared, context)
        run_on_one_engine([trial], prepared, context, lambda _, record: records.append(record))
    except Exception as error:
        records.append(record_of_error(trial, error, context))
    # Clean-up may have turned a signal's exception into another.
    if interruption.requested.is_set():
        raise KeyboardInterrupt
    record = replace(records[-1], run=context.run)
    context.folder.write(record, context.redactor)
    return _summary(record)


def _summary(record: Record) -> Relaunch:
    load, failure = record.load, record.failure
    if record.trouble:
        return Relaunch(trouble=record.trouble)
    # What is wrong with a baseline must not keep its fix from being timed.
    if record.cell.is_baseline and record.served_most_of_load and load and load.timing:
        return Relaunch(load.timing)
    if failure:
        return Relaunch(failure=": ".join(filter(None, [failure.cause, failure.evidence])))
    if record.served_whole_load and load and load.timing:
        return Relaunch(load.timing)
    return Relaunch(failure=load.first_fault.detail if load and load.first_fault else "no response was complete")
