"""Record, then judge: gets a judge the records that it needs, and more of them if its verdicts ask for that."""

from collections.abc import Generator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Protocol

from hotfire.judge.outcome import CheckOutcome
from hotfire.judge.retrials import Retrial, may_ask_for_retrials, retrials, second_try, unfinished_probes
from hotfire.records.folder import Trial
from hotfire.run.order import Order
from hotfire.run.relaunch import Timed, is_in_doubt
from hotfire.run.schedule import Scheduler


class Judge(Protocol):
    """Whatever applies the checks."""

    @property
    def needs(self) -> Mapping[str, Set[str]]:
        """For each trial that it is to judge, the trials whose records its checks read. All by id."""

    @property
    def timed(self) -> Mapping[str, Timed]:
        """By id, the trials whose speed it is to judge."""

    @property
    def probed(self) -> Set[str]:
        """The ids of the trials whose answers or API it is to judge."""

    def preview(self, trial_id: str) -> Sequence[CheckOutcome]:
        """How a trial's checks turn out on the records as they are now. Nobody is told."""


@dataclass(eq=False)
class _Case:
    """Trials whose verdicts become final together: a whole row where retrials can come, and otherwise one trial."""

    can_be_retried: bool
    trial_ids: list[str] = field(default_factory=list)
    needs: set[str] = field(default_factory=set)


def settle(order: Order, judge: Judge, workers: int) -> Generator[str, None, None]:
    """Runs the trials that the judge needs, and yields the id of each as soon as it can be judged for good.

    Close the iterator if you leave it early, since workers run on in the meantime.
    """
    cases = _cases(order, judge.needs)
    readers: dict[str, list[_Case]] = {}
    for case in cases:
        for trial in _in_turn(case, order):
            readers.setdefault(trial.id, []).append(case)
    with Scheduler(order, workers) as scheduler:
        scheduler.add([order.trials[trial_id] for trial_id in readers])
        while True:
            for case in (case for case in cases if case.needs.isdisjoint(scheduler.pending)):
                if again := _second_tries(case, order) or (case.can_be_retried and _retrials(case, order, judge)):
                    scheduler.add_again(again)
                elif unfinished := _unfinished_probes(case, order, judge):
                    scheduler.add_probes(unfinished)
                elif doubts := _doubts(case, order, judge):
                    scheduler.add_rounds(doubts)
                else:
                    yield from case.trial_ids
            if not scheduler.pending:
                return
            cases = list(dict.fromkeys(case for trial_id in scheduler.advance() for case in readers[trial_id]))


def _cases(order: Order, needs: Mapping[str, Set[str]]) -> list[_Case]:
    open_rows = {cell.reference_id for cell in order.cells if may_ask_for_retrials(cell)}
    cases: dict[tuple[bool, str], _Case] = {}
    for trial_id, read in needs.items():
        row = order.trials[trial_id].cell.reference_id
        is_open = row in open_rows
        case = cases.setdefault((is_open, row if is_open else trial_id), _Case(is_open))
        case.trial_ids.append(trial_id)
        case.needs |= read
        # Whose fault a trouble is depends on the baseline, so wait for it if it runs at all.
        if read and (baseline := order.baseline_of(order.trials[trial_id])) and needs.get(baseline.id):
            case.needs.add(baseline.id)
    return list(cases.values())


def _in_turn(case: _Case, order: Order) -> list[Trial]:
    """The trials that a case needs: the baseline's first, and then in the judge's order."""
    trials = (
        order.trials[name] for name in dict.fromkeys([*case.trial_ids, *sorted(case.needs)]) if name in case.needs
    )
    return sorted(trials, key=lambda trial: not trial.cell.is_baseline)


def _second_tries(case: _Case, order: Order) -> list[Retrial]:
    again = []
    for trial in (order.trials[name] for name in case.trial_ids if name in case.needs):
        record, baseline = order.records.of(trial), order.baseline_of(trial)
        if record and record.suspicion and baseline and (before := order.records.of(baseline)):
            again.append(second_try(trial, record, before))
    return list(filter(None, again))


def _unfinished_probes(case: _Case, order: Order, judge: Judge) -> list[Trial]:
    unfinished = {}
    for trial in (order.trials[name] for name in case.trial_ids if name in judge.probed):
        record, baseline = order.records.of(trial), order.baseline_of(trial)
        if record and baseline and (before := order.records.of(baseline)):
            for each in unfinished_probes(record, before):
                died = trial if each is record else baseline
                unfinished[died.id] = died
    return list(unfinished.values())


def _doubts(case: _Case, order: Order, judge: Judge) -> list[Timed]:
    return [timed for name in case.trial_ids if (timed := judge.timed.get(name)) and is_in_doubt(timed, order)]


def _retrials(case: _Case, order: Order, judge: Judge) -> list[Retrial]:
    recorded = [(trial, record) for trial in _in_turn(case, order) if (record := order.records.of(trial))]
    return retrials(recorded, [outcome for trial_id in case.trial_ids for outcome in judge.preview(trial_id)])
