"""Keeps account of a session: which checks were selected, and how each turned out."""

from collections.abc import Iterable

import pytest

from hotfire.common.text import excerpt
from hotfire.common.vocabulary import Verdict, worst
from hotfire.decision.outcome import CheckOutcome, Subject
from hotfire.host.board import SharedFact
from hotfire.pytest_bridge.fixtures import Fixtures
from hotfire.pytest_bridge.items import subject_of, trial_of
from hotfire.pytest_bridge.outcomes import Outcomes, outcomes_in
from hotfire.run.open_run import OpenRun


class _Selected(SharedFact[list[Subject]], frozen=True):
    """The tests that were selected. Under xdist, only the workers see them."""


class Collection:
    """Orders the collected tests and posts which they are, in each process that collects."""

    def __init__(self, run: OpenRun) -> None:
        self._run = run
        self._a_file_is_broken = False

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._a_file_is_broken |= report.failed

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Puts each trial's checks together, and notes which are left after -k."""
        places = {trial_id: place for place, trial_id in enumerate(self._run.trials)}
        items.sort(key=lambda item: places[trial.id] if (trial := trial_of(item)) else -1)
        self._run.context.board.post(_Selected(), [subject for item in items if (subject := subject_of(item))])
        # Going on with the other files would spend GPU time on a run that has to be repeated.
        if self._a_file_is_broken:
            items.clear()


class Collector:
    """Gathers the outcomes, in the process that gets the reports."""

    def __init__(self, run: OpenRun) -> None:
        self.run = run
        self.broken_files: list[str] = []
        # Of tests that are no checks.
        self.other_failures = False
        self.judged: dict[Subject, CheckOutcome] = {}

    def selected(self) -> list[Subject]:
        return self.run.context.board.recall(_Selected()) or []

    def outcomes(self, why_missing: str) -> list[CheckOutcome]:
        """An outcome for each selected test. Those that did not run are `unknown`."""
        return [
            self.judged.get(subject) or CheckOutcome(subject, Verdict.UNKNOWN, why_missing)
            for subject in self.selected()
        ]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        found = outcomes_in(report)
        # xdist reports a crashed worker with this phase.
        self.other_failures |= report.failed and not found and report.when != "???"  # type: ignore[comparison-overlap]
        for outcome in (outcome for outcome in found if not outcome.provisional):
            earlier = self.judged.get(outcome.subject)
            if earlier is None or worst([earlier.verdict, outcome.verdict]) is not earlier.verdict:
                self.judged[outcome.subject] = outcome

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            lines = [line[1:] for line in report.longreprtext.splitlines() if line.startswith("E ")]
            self.broken_files.append(
                f"{report.fspath}: the checks cannot be loaded: {excerpt(' '.join(lines) or report.longreprtext)}"
            )


def judging_plugins(run: OpenRun, stored_checks: Iterable[str] = ()) -> list[object]:
    """What each process that runs checks needs."""
    return [Fixtures(run, set(stored_checks)), Outcomes(run), Collection(run)]
