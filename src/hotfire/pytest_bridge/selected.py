"""The tests that pytest has selected, as the judge of a run: what they need, and running them trial by trial."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from hotfire.common.shipped_checks import FIRST_CHECKS
from hotfire.common.vocabulary import Verdict
from hotfire.decision.outcome import CheckOutcome
from hotfire.launch.feature import SelectedTest
from hotfire.pytest_bridge.items import check_name, is_shipped, lasting_fixtures, trial_of, trials_read
from hotfire.pytest_bridge.outcomes import PREVIEW, make_final
from hotfire.records.folder import Trial
from hotfire.run.open_run import OpenRun


def _empty_test(parent: Any) -> pytest.Function:
    test = pytest.Function.from_parent(parent, name="hotfire", callobj=lambda: None)
    test.fixturenames = []
    return test


class PytestJudge:
    def __init__(self, session: pytest.Session, run: OpenRun) -> None:
        self._session = session
        self._strays = [item for item in session.items if trial_of(item) is None]
        self._items: dict[str, list[pytest.Item]] = {}
        self.needs: dict[str, set[str]] = {}
        self.selected: dict[str, list[SelectedTest]] = {}
        for item in session.items:
            if trial := trial_of(item):
                self._add(item, trial, run)
        self._checks = [item for items in self._items.values() for item in items]
        self._not_run = set(session.items)
        self._previewed: dict[pytest.Item, list[pytest.TestReport]] = {}
        # Which test is next depends on which trial ends next. This one stands in, and keeps what all checks share.
        chains = zip(
            *(parent.listchain() for parent in {item.parent or session for item in self._checks}), strict=False
        )
        shared = [session, *(nodes[0] for nodes in itertools.takewhile(lambda nodes: len(set(nodes)) == 1, chains))]
        self._any_next = _empty_test(shared[-1])

    def _add(self, item: pytest.Item, trial: Trial, run: OpenRun) -> None:
        self._items.setdefault(trial.id, []).append(item)
        read = trials_read(item, trial, run.records.baseline_trial(trial))
        self.needs.setdefault(trial.id, set()).update(read)
        tests = self.selected.setdefault(trial.id, [])
        if read:
            tests.append(SelectedTest(check_name(item.name), frozenset(getattr(item, "fixturenames", ()))))

    def set_up_fixtures(self) -> None:
        """Sets up the checks' lasting fixtures, since one may prepare the host or the environment for the engines."""
        wanted: dict[object, dict[str, None]] = {}
        for item in self._checks:
            wanted.setdefault(item.parent, {}).update(dict.fromkeys(lasting_fixtures(item)))
        for parent, names in wanted.items():
            if names:
                test = _empty_test(parent)
                test.fixturenames = list(names)
                runtestprotocol(test, False, self._any_next)

    def recover(self) -> None:
        """Tears down a test that an interrupt cut short, so that others can run."""
        runtestprotocol(_empty_test(self._any_next.parent), False, self._any_next)

    @property
    def own_checks(self) -> set[str]:
        return {check_name(item.name) for item in self._checks if not is_shipped(item.path)} - set(FIRST_CHECKS)

    def preview(self, trial_id: str) -> list[CheckOutcome]:
        """Runs a trial's tests without reporting them. One that holds is not run again unless its records change."""
        outcomes: list[CheckOutcome] = []
        for item, following in self._with_next(self._items[trial_id]):
            own = item.stash[PREVIEW] = []
            self._previewed.pop(item, None)
            try:
                reports = runtestprotocol(item, False, following)
            finally:
                del item.stash[PREVIEW]
            if all(outcome.verdict in (Verdict.PASS, Verdict.SKIP) for outcome in own):
                self._previewed[item] = reports
            outcomes += own
        return outcomes

    def run_strays(self) -> None:
        """Runs the tests that are no checks."""
        self._run(self._strays)

    def run(self, trial_ids: Iterable[str]) -> None:
        """Runs each trial's tests as it comes. This takes the place of pytest's loop."""
        for trial_id in trial_ids:
            self._run(self._items[trial_id])

    def unjudged(self) -> list[str]:
        """The trials that have tests left to run. Their previews may be out of date, and are dropped."""
        self._previewed.clear()
        return [trial_id for trial_id, items in self._items.items() if not self._not_run.isdisjoint(items)]

    def _run(self, items: Sequence[pytest.Item]) -> None:
        session = self._session
        for item in (item for item in items if item in self._previewed):
            self._replay(item)
        for item, following in self._with_next([item for item in items if item in self._not_run]):
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following if len(self._not_run) > 1 else None)
            self._not_run.remove(item)
            if session.shouldfail:
                raise session.Failed(session.shouldfail)
            if session.shouldstop:
                raise session.Interrupted(session.shouldstop)

    def _replay(self, item: pytest.Item) -> None:
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in self._previewed.pop(item):
            make_final(report)
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        self._not_run.remove(item)

    def _with_next(self, items: Sequence[pytest.Item]) -> Iterator[tuple[pytest.Item, pytest.Item]]:
        return itertools.pairwise([*items, self._any_next])
