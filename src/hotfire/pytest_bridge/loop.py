"""Has the trials run before their tests do. A session with neither of these plugins starts nothing."""

from collections.abc import Iterable, Iterator
from contextlib import closing

import pytest

from hotfire.common import interruption
from hotfire.host.board import SharedFact
from hotfire.pytest_bridge.selected import PytestJudge
from hotfire.records.record import Record
from hotfire.run.lifecycle import note_own_checks
from hotfire.run.loop import run_launches
from hotfire.run.open_run import OpenRun

# Of the 7 s that a cancelled job has, the rest is for the reports.
_JUDGING_S = 3.0
_LEAST_JUDGED = 16


def _has_tests_to_run(session: pytest.Session) -> bool:
    """Whether this process will run any test. xdist's controller, which has no items, will not."""
    option = session.config.option
    return bool(getattr(session, "items", None)) and not option.collectonly and not option.setupplan


class RecordAndJudge:
    """Judges each trial as soon as its records are final, so that `-x` and an interrupt lose nothing."""

    def __init__(self, run: OpenRun, workers: int) -> None:
        self._run = run
        self._workers = workers

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if not _has_tests_to_run(session):
            return None
        tests = PytestJudge(session, self._run)
        note_own_checks(self._run, tests.own_checks)
        try:
            tests.run_strays()
            tests.set_up_fixtures()
            with closing(run_launches(self._run, tests, self._workers)) as final:
                tests.run(final)
        except KeyboardInterrupt:
            if interruption.requested.is_set():
                tests.recover()
                tests.run(self._most_urgent(tests.unjudged()))
            raise
        return True

    def _most_urgent(self, trial_ids: Iterable[str]) -> Iterator[str]:
        """Of these trials, those that have a record: failures first, and only for as long as there is time."""
        run = self._run
        records = ((name, run.records.of(run.trials[name])) for name in trial_ids)
        went_well = {name: record.served_whole_load for name, record in records if record}
        for number, name in enumerate(sorted(went_well, key=went_well.__getitem__)):
            if number >= _LEAST_JUDGED and interruption.seconds_since_signal() > _JUDGING_S:
                return
            yield name


class _Recorded(SharedFact[dict[str, Record]], frozen=True):
    """That all trials have run, with the records that could not be written."""


class RecordFirst:
    """Has all trials run before an xdist worker takes any test.

    The first worker to get here does it, on as many processes as xdist has.
    """

    def __init__(self, run: OpenRun, workers: int) -> None:
        self._run = run
        self._workers = workers

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        run = self._run

        def record() -> dict[str, Record]:
            tests = PytestJudge(session, run)
            note_own_checks(run, tests.own_checks)
            tests.set_up_fixtures()
            list(run_launches(run, tests, self._workers))
            return run.records.unwritten

        if _has_tests_to_run(session):
            run.records.unwritten = run.context.board.once(_Recorded(), record)
