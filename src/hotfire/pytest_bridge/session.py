"""A run that pytest itself started, with `--matrix`."""

import os
import tempfile
from collections.abc import Generator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec
import psutil
import pytest

from hotfire.common import interruption
from hotfire.common.errors import RunnerError, UserError
from hotfire.common.vocabulary import ExitCode
from hotfire.decision.verdicts import Policy
from hotfire.host.runner_profile import Runner, choose_runner
from hotfire.matrix.cell import Cell
from hotfire.matrix.plan import plan
from hotfire.pytest_bridge.collector import Collector, judging_plugins
from hotfire.pytest_bridge.loop import RecordAndJudge, RecordFirst
from hotfire.records.results import Results
from hotfire.report.terminal import results_as_text
from hotfire.run.lifecycle import DEFAULT_OUT, open_run, publish
from hotfire.run.open_run import OpenRun
from hotfire.run.schedule import automatic_workers
from hotfire.run.worker import follow_parent


def _plan(config: pytest.Config) -> tuple[list[Cell], Runner]:
    option = config.option
    try:
        cells = plan(
            option.hotfire_matrix,
            versions=option.hotfire_versions,
            sets=option.hotfire_set,
            only=option.hotfire_only,
            to_run=True,
            against=option.hotfire_against,
        )
        return cells, choose_runner(option.hotfire_runner)
    except UserError as error:
        raise pytest.UsageError(str(error)) from None


def count_workers(config: pytest.Config) -> int:
    """What `-n auto` means."""
    return automatic_workers(*_plan(config))


def start_worker(config: pytest.Config, run_json: str, controller_pid: int) -> None:
    follow_parent(controller_pid)
    run = msgspec.json.decode(run_json, type=OpenRun)
    workers = config.workerinput["workercount"]  # type: ignore[attr-defined]
    for plugin in (*judging_plugins(run), RecordFirst(run, workers)):
        config.pluginmanager.register(plugin)


def start_controller(config: pytest.Config) -> None:
    """Opens the run in the process that the user started, with or without xdist."""
    option, (cells, runner), stack = config.option, _plan(config), ExitStack()
    config.add_cleanup(stack.close)
    # Listing the tests must not move an earlier run's results aside.
    out = stack.enter_context(tempfile.TemporaryDirectory()) if option.collectonly else option.hotfire_out
    policy = Policy(strict=option.hotfire_strict, gate=option.hotfire_gate)
    try:
        run = stack.enter_context(
            open_run(cells, Path(out or DEFAULT_OUT), runner, policy, resume=option.hotfire_resume)
        )
    except UserError as error:
        raise pytest.UsageError(str(error)) from None
    except RunnerError as error:
        pytest.exit(str(error), ExitCode.UNTESTED)
    interruption.install()
    running = [] if option.collectonly else [RecordAndJudge(run, workers=1), _XdistWorkers(run), _Concluder(run)]
    for plugin in (*judging_plugins(run), *running):
        config.pluginmanager.register(plugin)


class _XdistWorkers:
    """Tells xdist's workers of the run, and minds them."""

    def __init__(self, run: OpenRun) -> None:
        self._run = run
        self._has_workers = False
        self._crashed: set[str] = set()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._has_workers = True
        node.workerinput["hotfire"] = (msgspec.json.encode(self._run).decode(), os.getpid())

    def pytest_keyboard_interrupt(self) -> None:
        """Passes the signal on to the workers, since one from CI reaches this process alone."""
        for worker in psutil.Process().children() if self._has_workers else ():
            with suppress(psutil.Error):
                worker.terminate()

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, sched: Any) -> None:
        """Gives the test of a crashed worker one more try. The worker may have been running trials instead."""
        if crashitem not in self._crashed:
            self._crashed.add(crashitem)
            with suppress(NotImplementedError):
                sched.mark_test_pending(crashitem)


class _Concluder(Collector):
    """Writes the results when the session ends, and gives it their exit code."""

    _results: Results | None = None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        yield
        if not (outcomes := self.outcomes("pytest stopped before this check")):
            return
        self._results = publish(self.run, outcomes)
        judged = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) and not self.other_failures
        if judged or self._results.interrupted:
            session.exitstatus = self._results.exit_code

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._results:
            terminalreporter.section("hotfire")
            terminalreporter.write(results_as_text(self._results, self.run.cells, Path(self.run.out)))
