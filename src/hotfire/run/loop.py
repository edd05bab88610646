"""The one loop of a run: start the launches that are wanted, look at their records, and ask again."""

from collections.abc import Generator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Protocol

from hotfire.decision.outcome import CheckOutcome
from hotfire.decision.verdicts import known_reason
from hotfire.decision.wording import words_for
from hotfire.launch.feature import ExtraLaunch, SelectedTests
from hotfire.launch.sharing import launches_of
from hotfire.matrix.cell import Cell
from hotfire.records.folder import Trial, trials_of
from hotfire.run.features import all_features
from hotfire.run.load_launch import LoadLaunch
from hotfire.run.open_run import OpenRun
from hotfire.run.retries import failed_checks, fresh_engines, second_try
from hotfire.run.schedule import Scheduler


class Judge(Protocol):
    """Whatever applies the checks."""

    @property
    def needs(self) -> Mapping[str, Set[str]]:
        """For each trial that it is to judge, the trials whose records its checks read. All by id."""

    @property
    def selected(self) -> SelectedTests:
        """For each trial that it is to judge, the tests that read a record."""

    def preview(self, trial_id: str) -> Sequence[CheckOutcome]:
        """How a trial's checks turn out on the records as they are now. Nobody is told."""


@dataclass(eq=False)
class _Group:
    """Trials whose verdicts become final together: a whole row where engines are shared, and otherwise one trial."""

    shares_engines: bool
    trials: list[Trial] = field(default_factory=list)
    # The ids of the trials whose records they read.
    needs: set[str] = field(default_factory=set)


def healthy_starts(cells: Sequence[Cell]) -> int:
    """How many engines a run starts if nothing fails or looks slow."""
    started = [cell for cell in cells if cell.backend.can_be_started and not cell.is_stored]
    starts = len(launches_of(trial for cell in started for trial in trials_of(cell)))
    for feature in all_features():
        if feature.healthy_extra_starts:
            starts += feature.healthy_extra_starts(started)
    return starts


def run_launches(run: OpenRun, judge: Judge, workers: int) -> Generator[str, None, None]:
    """Runs the trials that the judge needs, and yields the id of each as soon as it can be judged for good.

    Close the iterator if you leave it early, since workers run on in the meantime.
    """
    groups, wishes = _groups(run, judge.needs), _Wishes(run, judge)
    readers: dict[str, list[_Group]] = {}
    for group in groups:
        for trial in _needed_in_turn(group, run):
            readers.setdefault(trial.id, []).append(group)

    with Scheduler(run, workers) as scheduler:
        scheduler.add_trials([run.trials[trial_id] for trial_id in readers])
        while True:
            for group in groups:
                if not group.needs.isdisjoint(scheduler.pending):
                    continue
                if launches := wishes.next_launches(group):
                    scheduler.add_next(launches)
                else:
                    yield from (trial.id for trial in group.trials)
            if not scheduler.pending:
                return
            ended = scheduler.advance()
            groups = list(dict.fromkeys(group for trial_id in ended for group in readers[trial_id]))


class _Wishes:
    """Asks what else has to be started for a group, now that it has its records."""

    def __init__(self, run: OpenRun, judge: Judge) -> None:
        self._run = run
        self._judge = judge
        self._planners = [each.planner(run.context, judge.selected) for each in run.context.features if each.planner]

    def next_launches(self, group: _Group) -> Sequence[LoadLaunch | ExtraLaunch]:
        """Those that replace a record come first, since they would undo what another had added to it."""
        if again := self._second_tries(group):
            return again
        outcomes = self._preview(group)
        if again := self._fresh_engines(group, outcomes):
            return again
        confirming: list[list[ExtraLaunch]] = []
        for planner in self._planners:
            wanted = (launch for trial in group.trials for launch in planner.wanted_for(trial))
            extra = [launch for launch in wanted if not self._is_moot(launch, outcomes)]
            if not all(launch.confirms for launch in extra):
                return extra
            confirming += [extra] if extra else []
        # The gravest suspicion goes first, since its failure makes the others moot.
        return min(confirming, key=lambda extra: words_for(str(extra[0].confirms)).rank, default=[])

    def _preview(self, group: _Group) -> list[CheckOutcome]:
        """Only where engines are shared may a check run more than once."""
        if not group.shares_engines:
            return []
        return [outcome for trial in group.trials for outcome in self._judge.preview(trial.id)]

    def _is_moot(self, launch: ExtraLaunch, outcomes: Sequence[CheckOutcome]) -> bool:
        """Whether it would only confirm a suspicion of a trial that fails the run anyway.

        The run that follows the fix would pay for those starts again.
        """
        trial, policy, records = launch.trial, self._run.policy, self._run.records
        record, baseline = records.of(trial), records.baseline_trial(trial)
        if not (launch.confirms and record and baseline) or policy.fail_on:
            return False
        shared = {
            failure.subject.check for each in trials_of(baseline.cell) for failure in failed_checks(each, outcomes)
        }
        own = (each for each in failed_checks(trial, outcomes) if each.subject.check not in (*shared, launch.confirms))
        return any(
            known_reason(trial.cell, each.subject.check, each.cause or record.cause, policy) is None for each in own
        )

    def _second_tries(self, group: _Group) -> list[LoadLaunch]:
        records, again = self._run.records, []
        for trial in group.trials:
            record = records.of(trial) if trial.id in group.needs else None
            if record and record.suspicion and (baseline := records.of_baseline(trial)):
                again.append(second_try(trial, record, baseline))
        return list(filter(None, again))

    def _fresh_engines(self, group: _Group, outcomes: Sequence[CheckOutcome]) -> list[LoadLaunch]:
        if not group.shares_engines:
            return []
        needed = _needed_in_turn(group, self._run)
        row = [(trial, record) for trial in needed if (record := self._run.records.of(trial))]
        return fresh_engines(row, outcomes)


def _groups(run: OpenRun, needs: Mapping[str, Set[str]]) -> list[_Group]:
    sharing_rows = {cell.reference_id for cell in run.cells if cell.settings.reuse_engine}
    groups: dict[tuple[bool, str], _Group] = {}
    for trial_id, read in needs.items():
        trial = run.trials[trial_id]
        shares_engines = trial.cell.reference_id in sharing_rows
        name = trial.cell.reference_id if shares_engines else trial_id
        group = groups.setdefault((shares_engines, name), _Group(shares_engines))
        group.trials.append(trial)
        group.needs |= read
        # Whose fault a runner error is depends on the baseline, so wait for it if it runs at all.
        if read and (baseline := run.records.baseline_trial(trial)) and needs.get(baseline.id):
            group.needs.add(baseline.id)
    return list(groups.values())


def _needed_in_turn(group: _Group, run: OpenRun) -> list[Trial]:
    """The trials that a group needs: the baseline's first, and then in the judge's order."""
    ids = dict.fromkeys([*(trial.id for trial in group.trials), *sorted(group.needs)])
    trials = (run.trials[trial_id] for trial_id in ids if trial_id in group.needs)
    return sorted(trials, key=lambda trial: not trial.cell.is_baseline)
