"""Starts versions afresh, in turn with their baseline, until their speed is settled. Nothing else may run meanwhile."""

import dataclasses
import shutil
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from hotfire.judge.comparable import bore_a_like_load, unlike_conditions
from hotfire.judge.speed.caps import judge_caps
from hotfire.judge.speed.comparison import judge_slowdown, rounds_against
from hotfire.judge.speed.ratios import goes_first
from hotfire.matrix.cell import Cell
from hotfire.records.folder import Trial, trials_of
from hotfire.records.record import Record
from hotfire.records.speed import Relaunch, Round
from hotfire.run.extra_start import ExtraLoad, time_loads
from hotfire.run.job import Ended, end_with_error
from hotfire.run.order import Order
from hotfire.vocabulary import Verdict


class Timed(NamedTuple):
    """A trial whose speed is to be judged, and by what."""

    trial: Trial
    by_caps: bool
    by_baseline: bool


class _Wants(NamedTuple):
    """The starts that a trial's speed asks for next. One that `has_failed` asks for none."""

    second_start: bool = False
    own: bool = False
    baseline: bool = False
    has_failed: bool = False


def is_in_doubt(timed: Timed, order: Order) -> bool:
    if (record := order.records.of(timed.trial)) is None:
        return False
    wants = _wants(timed, record, order)
    return wants.second_start or wants.own


def _baseline_of(trial: Trial, order: Order) -> Record | None:
    return (baseline := order.baseline_of(trial)) and order.records.of(baseline)


def _wants(timed: Timed, record: Record, order: Order) -> _Wants:
    if not record.served_whole_load:
        return _Wants()
    findings = [judge_caps(record)] if timed.by_caps else []
    baseline = _baseline_of(timed.trial, order) if timed.by_baseline else None
    if baseline and bore_a_like_load(baseline, record) and not unlike_conditions(record, baseline):
        findings.append(judge_slowdown(record, baseline, order.fixed_baseline_of(timed.trial)))
    return _Wants(
        second_start=any(each.wants_second_start for each in findings),
        own=any(each.wants_round for each in findings),
        baseline=any(each.wants_baseline for each in findings),
        has_failed=any(each.verdict is Verdict.FAIL for each in findings),
    )


def confirm(doubts: Sequence[Timed], order: Order) -> list[Ended]:
    """Runs extra starts until none of these trials of one launch asks for more. Each start serves all that do."""
    try:
        _Confirmation(doubts, order).run()
    except OSError as error:
        return [end_with_error(timed.trial, error, order.context) for timed in doubts]
    return [Ended(timed.trial.id) for timed in doubts]


class _Confirmation:
    """Every start is stored at once, for `--resume`."""

    def __init__(self, doubts: Sequence[Timed], order: Order) -> None:
        self._order = order
        self._folder = order.context.folder
        self._doubts = doubts
        self._cells_of_the_launch = list(order.timing_keys.values()).count(order.timing_keys[doubts[0].trial.id])
        self._records = {timed.trial.id: _with_known_rounds(timed.trial, order) for timed in doubts}

    def run(self) -> None:
        for record in self._records.values():
            if not (record.speed_rounds or record.second_start):
                shutil.rmtree(self._folder.speed_path(record.cell), ignore_errors=True)
            self._store(record)
        self._time_baselines_again([trial for trial, wants in self._wishes() if wants.second_start])
        while True:
            wishes = self._wishes()
            if not (in_doubt := [trial for trial, wants in wishes if wants.own]):
                return
            suspects = sum(wants.own or wants.has_failed for _, wants in wishes)
            compared = [trial for trial, wants in wishes if wants.baseline]
            self._run_round(in_doubt, compared, self._cells_of_the_launch / suspects)

    def _wishes(self) -> list[tuple[Trial, _Wants]]:
        return [(timed.trial, _wants(timed, self._records[timed.trial.id], self._order)) for timed in self._doubts]

    def _store(self, record: Record) -> None:
        self._folder.write(record, self._order.context.redactor)
        self._order.records.refresh()

    def _time_baselines_again(self, trials: Sequence[Trial]) -> None:
        planned = list(filter(None, map(self._order.baseline_of, trials)))
        if not (baselines := list(filter(None, map(self._order.records.of, planned)))):
            return
        loads = [ExtraLoad(each.cell, 1, self._folder.speed_path(each.cell) / "second-start") for each in planned]
        why = f"to be timed after {trials[0].cell.version} as well as before it"
        # It stands beside first starts, which have no warm-up.
        context = dataclasses.replace(self._order.context, cards=_cards_of(baselines[0]))
        timed = time_loads(loads, context, why)
        for baseline in baselines:
            self._store(replace(baseline, second_start=timed[baseline.cell.id]))

    def _run_round(self, trials: Sequence[Trial], compared: Sequence[Trial], cells_per_suspect: float) -> None:
        """One start of the version for all of `trials`, and one of its baseline for those that are `compared`."""
        furthest = max((self._records[trial.id] for trial in trials), key=lambda record: len(record.speed_rounds))
        sides = [[self._extra_load(trial, trial.cell) for trial in trials]]
        baselines = [(trial, baseline) for trial in compared if (baseline := self._order.baseline_of(trial))]
        if baselines:
            place = 1 if goes_first(len(furthest.speed_rounds) + 1) else 0
            sides.insert(place, [self._extra_load(trial, baseline.cell) for trial, baseline in baselines])

        context = dataclasses.replace(self._order.context, is_relaunch=True, cards=_cards_of(furthest))
        version, most = furthest.cell.version, trials[0].cell.limits.speed_starts
        timed: dict[str, Relaunch] = {}
        for start, loads in enumerate(sides, furthest.extra_starts + 1):
            why = f"since {version} looks slow (extra start {start} of at most {most})"
            timed |= time_loads(loads, context, why)

        for trial in trials:
            record = self._records[trial.id]
            another = Round(timed[trial.cell.id], cells_per_suspect=cells_per_suspect)
            if before := _baseline_of(trial, self._order):
                another = replace(another, baseline=timed.get(before.cell.id), baseline_key=before.key)
            self._records[trial.id] = replace(record, speed_rounds=(*record.speed_rounds, another))
            self._store(self._records[trial.id])

    def _extra_load(self, trial: Trial, cell: Cell) -> ExtraLoad:
        number = len(self._records[trial.id].speed_rounds) + 1
        return ExtraLoad(cell, number, self._folder.speed_path(trial.cell))


def _cards_of(record: Record) -> frozenset[str]:
    return frozenset(card.uuid for card in record.memory.gpus)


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
