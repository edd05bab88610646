"""Runs pytest in this process, for the commands."""

import io
import os
import shlex
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest

from hotfire.common import interruption
from hotfire.common.errors import UserError
from hotfire.common.files import bundled
from hotfire.common.text import excerpt
from hotfire.common.vocabulary import Verdict
from hotfire.decision.outcome import CheckOutcome, Subject
from hotfire.pytest_bridge.collector import Collector, judging_plugins
from hotfire.pytest_bridge.loop import RecordAndJudge
from hotfire.pytest_bridge.misuse import Misuse
from hotfire.records.results import Results
from hotfire.run.lifecycle import publish
from hotfire.run.open_run import OpenRun

_STOPPED = "pytest stopped before this check; run again with --resume"
_NOT_RUN = "the run was interrupted before this; go on with --resume"
_NOT_JUDGED = "it ran, and the interrupt left no time to judge it; hotfire report does that"


@dataclass(frozen=True)
class Selection:
    """Which tests to run, and how many trials at once."""

    checks: Sequence[Path] = ()
    keyword: str | None = None
    workers: int = 0
    # The user's checks that are not run, and whose stored verdicts stand.
    stored_checks: Collection[str] = ()


def run_checks(run: OpenRun, selection: Selection) -> Results:
    """Runs the trials that the selected checks need, judges them, and writes the results, also after an interrupt."""
    collector = Collector(run)
    try:
        code = _run_pytest(collector, selection, RecordAndJudge(run, selection.workers))
        if code == pytest.ExitCode.INTERRUPTED or interruption.requested.is_set():
            raise KeyboardInterrupt
        if code == pytest.ExitCode.NO_TESTS_COLLECTED:
            raise UserError(f"-k {selection.keyword!r} selects no check; it matches names of checks and ids of cells")
        outcomes = collector.outcomes(_STOPPED)
    except KeyboardInterrupt:
        interruption.requested.set()
        outcomes = _after_interrupt(collector)
    with interruption.held():
        return publish(run, outcomes)


def judge_records(run: OpenRun, selection: Selection) -> list[CheckOutcome]:
    """Runs the checks on the records that are there. Starts nothing: a trial with no record is `unknown`."""
    collector = Collector(run)
    if _run_pytest(collector, selection) == pytest.ExitCode.INTERRUPTED or interruption.requested.is_set():
        raise KeyboardInterrupt
    return collector.outcomes(_STOPPED)


def _after_interrupt(collector: Collector) -> list[CheckOutcome]:
    """An outcome for each test, which says of those that did not run how to go on."""
    run = collector.run
    selected = collector.selected() or [Subject(name, "startup", "") for name in run.trials]

    def missing(subject: Subject) -> CheckOutcome:
        has_run = run.records.of(run.trials[subject.trial])
        return CheckOutcome(subject, Verdict.UNKNOWN, _NOT_JUDGED if has_run else _NOT_RUN)

    return [collector.judged.get(subject) or missing(subject) for subject in selected]


def _run_pytest(collector: Collector, selection: Selection, *plugins: object) -> int:
    """Runs one session, and gives its exit code. Raises `UserError` for a mistake in the selection."""
    run = collector.run
    misuse = Misuse(selection.checks, [name for name in run.policy.fail_on if name not in selection.stored_checks])
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(variable, None)
    # What a check prints must not get into the JSON on standard output.
    stderr = sys.stderr
    # Without a --basetemp of its own, pytest would age out the user's temporary folders.
    arguments = [*_arguments(selection), f"--basetemp={run.board}/pytest"]
    with redirect_stderr(io.StringIO()) as complaints, redirect_stdout(stderr), _subprocesses_silenced():
        code = pytest.main(arguments, [collector, misuse, *plugins, *judging_plugins(run, selection.stored_checks)])
    if collector.broken_files:
        raise UserError("\n".join(dict.fromkeys(collector.broken_files)))
    if code == pytest.ExitCode.USAGE_ERROR:
        raise UserError(excerpt(complaints.getvalue().removeprefix("ERROR: ")))
    if misuse.problems:
        raise UserError("\n".join(misuse.problems))
    return code


@contextmanager
def _subprocesses_silenced() -> Iterator[None]:
    """Sends to standard error what the programs that a check starts print."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def _arguments(selection: Selection) -> list[str]:
    """pytest's command line. No configuration file, cache or plugin of the place where hotfire runs has any say."""
    suites = bundled("suites")
    own = [path.resolve() for path in selection.checks]
    folders = [str(path if path.is_dir() else path.parent) for path in own]
    return [
        *(str(suites), *map(str, own)),
        *("-c", os.devnull, f"--rootdir={suites}", f"--confcutdir={suites}", "--import-mode=importlib"),
        *("-o", f"pythonpath={shlex.join(folders)}", "-o", "python_files=*.py"),
        *("--disable-plugin-autoload", "-p", "hotfire.plugin", "-p", "no:cacheprovider", "-p", "no:faulthandler"),
        *("-p", "no:terminal", "--capture=no"),
        # It only warns, which nobody would see, and its rounds of garbage collection take a fifth of a second.
        *("-p", "no:unraisableexception"),
        *((f"-k={selection.keyword}",) if selection.keyword else ()),
    ]
