"""Turns the end of each test into a `CheckOutcome`, which travels in its report, also from xdist's workers."""

import asyncio
import inspect
import traceback
from collections.abc import Generator
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from hotfire.checks import AlreadyFailed, BaselineFailed, Failed, Unknown
from hotfire.common.text import excerpt
from hotfire.common.vocabulary import Verdict
from hotfire.decision.outcome import CheckOutcome
from hotfire.decision.verdicts import known_reason
from hotfire.pytest_bridge.items import WARNINGS, compares, is_shipped, subject_of, trial_of
from hotfire.run.open_run import OpenRun

_PROPERTY = "hotfire"
_FAILURES = (AssertionError, pytest.fail.Exception)
_FRAMEWORK = ("_pytest", "pluggy", "pytest_bridge")
# On an item that is being previewed: where its outcomes go, those of its subtests too.
PREVIEW = pytest.StashKey[list[CheckOutcome]]()


def make_final(report: pytest.TestReport) -> None:
    """Lets the report of a preview count."""
    final = [replace(outcome, provisional=False) for outcome in outcomes_in(report)]
    report.user_properties = [
        *(entry for entry in report.user_properties if entry[0] != _PROPERTY),
        *map(_entry, final),
    ]


def _entry(outcome: CheckOutcome) -> tuple[str, str]:
    # xdist carries only plain types.
    return _PROPERTY, msgspec.json.encode(outcome).decode()


def outcomes_in(report: pytest.TestReport) -> list[CheckOutcome]:
    texts = (str(value) for name, value in report.user_properties if name == _PROPERTY)
    return [msgspec.json.decode(text, type=CheckOutcome) for text in texts]


class Outcomes:
    def __init__(self, run: OpenRun) -> None:
        self._run = run

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """Makes an error of `return a < b` in a check, which pytest would pass whatever it gives."""
        if trial_of(item):
            item.add_marker(pytest.mark.filterwarnings("error:.*returned <class 'bool'>"))

    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        """Runs an `async` check that no other plugin has taken on."""
        if not (trial_of(pyfuncitem) and inspect.iscoroutinefunction(pyfuncitem.obj)):
            return None
        wanted = inspect.signature(pyfuncitem.obj).parameters
        asyncio.run(pyfuncitem.obj(**{name: value for name, value in pyfuncitem.funcargs.items() if name in wanted}))
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        trial, subject, run = trial_of(item), subject_of(item), self._run
        if trial is None or subject is None or (report.passed and call.when != "call"):
            return report
        error = call.excinfo.value if call.excinfo else None
        verdict, message = _verdict_of(report, error, item)
        is_waived = isinstance(error, BaselineFailed) and run.policy.gate
        if is_waived:
            verdict, message = Verdict.SKIP, f"{message}, so --gate does not compare this"
        elif isinstance(error, BaselineFailed):
            message = f"{message}, so there is nothing to compare with (--gate skips this)"
        message = run.context.redactor.text(message)
        outcome = CheckOutcome(
            subject,
            verdict,
            message,
            already_failed=isinstance(error, AlreadyFailed),
            against_baseline=compares(item) and trial.cell.baseline_id is not None,
            excused=is_waived,
            warnings=tuple(excerpt(run.context.redactor.text(text), 1500) for text in item.stash.get(WARNINGS, ())),
            is_shipped=is_shipped(item.path),
            kind=error.kind if isinstance(error, Failed) else "",
            cause=error.cause if isinstance(error, Failed) else None,
        )
        if (previewed := item.stash.get(PREVIEW, None)) is not None:
            previewed.append(outcome)
            # A subtest's report reaches every plugin at once.
            outcome = replace(outcome, provisional=True)
        report.user_properties = [*report.user_properties, _entry(outcome)]
        if is_waived:
            report.outcome, report.longrepr = "skipped", (str(item.path), 0, message)
        elif isinstance(error, Unknown):
            report.longrepr = f"unknown: {message}"
        elif verdict is Verdict.FAIL:
            record = run.records.of(trial)
            reason = (
                known_reason(trial.cell, subject.check, outcome.cause or record.cause, run.policy) if record else None
            )
            if reason is not None:
                report.outcome, report.wasxfail = "skipped", f"known failure: {reason or message}"
        return report


def _verdict_of(report: pytest.TestReport, error: BaseException | None, item: pytest.Item) -> tuple[Verdict, str]:
    if error is None:
        # Also where a strict xfail passed: that mark is out of date, and the engine did nothing wrong.
        return Verdict.PASS, ""
    if isinstance(error, pytest.skip.Exception):
        return Verdict.SKIP, excerpt(str(error))
    if isinstance(error, Unknown):
        return Verdict.UNKNOWN, excerpt(str(error), 1500)
    frames = traceback.extract_tb(error.__traceback__)
    # pytest itself fails a test that it cannot run, such as one with an async fixture.
    from_a_check = not all(Path(frame.filename).parent.name in _FRAMEWORK for frame in frames)
    if isinstance(error, pytest.xfail.Exception) or (hasattr(report, "wasxfail") and isinstance(error, _FAILURES)):
        return Verdict.SKIP, excerpt(f"it is marked as expected to fail: {getattr(report, 'wasxfail', '') or error}")
    if isinstance(error, _FAILURES) and from_a_check:
        # pytest adds the expression to the message, and the message says it better.
        return Verdict.FAIL, excerpt(str(error).partition("\nassert ")[0], 1500) or "an assertion failed"
    lines = [frame.lineno for frame in frames if frame.filename == str(item.path)]
    where = f"{item.path.name}:{lines[-1]}" if lines else item.path.name
    return Verdict.UNKNOWN, f"the check at {where} raised {excerpt(f'{type(error).__name__}: {error}')}"
