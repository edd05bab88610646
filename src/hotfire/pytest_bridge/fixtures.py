"""Makes a test of each check for each trial, and gives it the records. It only reads them: `loop` has them made."""

from collections.abc import Callable, Collection

import pytest

from hotfire.checks import BaselineFailed, probing_of, require_whole_load, unknown
from hotfire.features.speed.comparison import why_not_compared
from hotfire.matrix.cell import Cell
from hotfire.pytest_bridge.items import OWN_NAMES, TRIAL, WARNINGS, check_name, is_shipped, trial_of, why_not_applicable
from hotfire.records.comparable import differing_conditions, had_a_comparable_load
from hotfire.records.folder import Trial
from hotfire.records.probes import Probing
from hotfire.records.record import Record
from hotfire.run.open_run import OpenRun


class Fixtures:
    # The name that pytest registers it under, which suites/conftest.py looks for.
    __name__ = "hotfire"

    def __init__(self, run: OpenRun, stored_checks: Collection[str] = ()) -> None:
        self._run = run
        self._stored_checks = stored_checks

    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[OWN_NAMES] = set(self._stored_checks)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if TRIAL in metafunc.fixturenames:
            if not is_shipped(metafunc.definition.path):
                metafunc.config.stash[OWN_NAMES].add(check_name(metafunc.function.__name__))
            metafunc.parametrize(TRIAL, list(self._run.trials.values()), ids=list(self._run.trials))

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if (trial := trial_of(item)) and (reason := why_not_applicable(item, trial)) is not None:
            pytest.skip(reason)

    def _record(self, trial: Trial) -> Record:
        return self._run.records.of(trial) or unknown("the cell was not run")

    @pytest.fixture
    def cell(self, hotfire_trial: Trial) -> Cell:
        """The cell's axes and settings."""
        return hotfire_trial.cell

    @pytest.fixture
    def record(self, hotfire_trial: Trial) -> Record:
        """What happened in the cell's trial. The check is `unknown` if the runner could not test it."""
        __tracebackhide__ = True
        record = self._record(hotfire_trial)
        if record.trouble:
            unknown(record.trouble)
        return record

    @pytest.fixture(name="hotfire_probing")
    def probing(self, hotfire_trial: Trial, record: Record) -> Probing:
        """What the engine said after its load. Name it before `baseline`, so that an older record skips at once."""
        __tracebackhide__ = True
        if hotfire_trial.cell.settings.probes.enabled and (record.failure or not record.has_load_figures):
            require_whole_load(record)
        return probing_of(record)

    @pytest.fixture(name="hotfire_stored_trials")
    def stored_trials(self, hotfire_trial: Trial, record: Record) -> list[Record]:
        """Every trial of a baseline from another run. Name it before `baseline`, so that an older record skips."""
        __tracebackhide__ = True
        if reason := why_not_compared(record):
            pytest.skip(reason)
        return self._run.records.of_stored_baseline(hotfire_trial)

    @pytest.fixture(name="hotfire_warn")
    def warn(self, request: pytest.FixtureRequest) -> Callable[[str], None]:
        """Adds a warning to the cell's result, whatever the verdict."""
        request.node.stash[WARNINGS] = warnings = list[str]()
        return warnings.append

    @pytest.fixture
    def baseline(self, record: Record, baseline_for_any_load: Record) -> Record:
        """The first version's record for the same other axes. Skips the check where there is none."""
        __tracebackhide__ = True
        require_whole_load(record)
        return baseline_for_any_load

    @pytest.fixture
    def baseline_for_any_load(self, record: Record, hotfire_baseline: Record | None) -> Record:
        """The baseline's record, also when some of this version's responses broke.

        For a figure that such a load can only understate.
        """
        __tracebackhide__ = True
        if (baseline := hotfire_baseline) is None:
            pytest.skip("there is no baseline")
        # A version that failed too is not held up by a comparison that cannot be made.
        if record.failure or not record.started or not baseline.has_load_figures:
            require_whole_load(record)
        if not had_a_comparable_load(baseline, record):
            raise BaselineFailed(f"the baseline {baseline.cell.version} did not complete its load")
        return baseline

    @pytest.fixture(name="hotfire_baseline")
    def any_baseline(self, hotfire_trial: Trial, record: Record) -> Record | None:
        """The baseline's record, however its engine fared, or None where there is no baseline."""
        __tracebackhide__ = True
        if (trial := self._run.records.baseline_trial(hotfire_trial)) is None:
            if self._run.policy.gate and hotfire_trial.cell.baseline_is_excluded:
                unknown("exclude leaves its baseline out, so --gate has nothing to compare with; run it without --gate")
            return None
        baseline, name = self._record(trial), f"the baseline {trial.cell.version}"
        problem = differing_conditions(record, baseline)
        if baseline.trouble or problem:
            require_whole_load(record)
        if baseline.trouble:
            unknown(f"{name} could not be tested, so there is nothing to compare with: {baseline.trouble}")
        if problem:
            unknown(f"{name} {problem}")
        return baseline
