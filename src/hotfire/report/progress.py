"""Live progress, read from the file that every worker appends to."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner

from hotfire.common.progress import Activity, Progress, ProgressFile
from hotfire.common.units import format_time
from hotfire.report.console import console, plain

_LOG_INTERVAL_S = 15
# A log gets a line for these only if they last. In a search, whose caller reports each trial, that holds for all.
_BRIEF = (Activity.PREPARE, Activity.PROBE, Activity.STOP)
_ROUTINE = (Activity.START, Activity.LOAD, Activity.STRESS)


@dataclass
class _Row:
    """What one worker is doing."""

    step: Progress
    began_at: float
    logged_at: float
    spinner: Spinner = field(default_factory=lambda: Spinner("dots"))

    def describe(self, now: float) -> str:
        return f"{_describe(self.step)} ({now - self.began_at:.0f} s)"


class ProgressView:
    """Shows progress. A terminal gets a line for each worker; a log, one at each change and every 15 seconds."""

    def __init__(self, progress: ProgressFile, total: int | None, out: Console) -> None:
        self._progress = progress
        self._total = total
        self._out = out
        self._unlogged = _BRIEF if total else _BRIEF + _ROUTINE
        self._done: set[str] = set()
        self._trial_began_at: dict[str, float] = {}
        self._rows: dict[int, _Row] = {}

    def update(self, now: float) -> None:
        for step in self._progress.news():
            self._take(step, now)
        if self._out.is_terminal:
            return
        for row in self._rows.values():
            if now - row.logged_at >= _LOG_INTERVAL_S:
                row.logged_at = now
                self._print_indented(row.describe(now))

    def _take(self, step: Progress, now: float) -> None:
        row = self._rows.get(step.worker)
        if row and (row.step.trial, row.step.activity) == (step.trial, step.activity):
            row.step = step
        elif step.activity is Activity.AGAIN:
            self._print_indented(_describe(step))
        elif step.activity is Activity.IDLE:
            self._rows.pop(step.worker, None)
        elif step.activity is Activity.DONE:
            self._rows.pop(step.worker, None)
            self._show_end(step, now)
        else:
            self._trial_began_at.setdefault(step.trial, now)
            self._rows[step.worker] = _Row(step, began_at=now, logged_at=now)
            if not self._out.is_terminal and step.activity not in self._unlogged:
                self._print_indented(_describe(step))

    def _show_end(self, step: Progress, now: float) -> None:
        took = format_time(now - self._trial_began_at.pop(step.trial, now))
        if self._total is not None:
            self._done.add(step.trial)
            self._out.print(plain(f"[{len(self._done)}/{self._total}] {step.trial}: {step.detail} ({took})"))

    def _print_indented(self, line: str) -> None:
        self._out.print(plain(f"      {line}"))

    def render(self) -> Group:
        rows = [row for _, row in sorted(self._rows.copy().items())]
        for row in rows:
            row.spinner.update(text=plain(row.describe(time.monotonic())))
        return Group(*(row.spinner for row in rows))


def _describe(step: Progress) -> str:
    if not step.detail:
        return f"{step.trial}: {step.activity}"
    separator = ", " if step.activity in (*_ROUTINE, Activity.PROBE) else " "
    return f"{step.trial}: {step.activity}{separator}{step.detail}"


@contextmanager
def showing_progress(progress: ProgressFile, total: int | None) -> Iterator[None]:
    """Follows a run on standard error. With no `total`, as in a search, the caller reports each trial's end."""
    out = console(sys.stderr)
    view, stop = ProgressView(progress, total, out), threading.Event()

    def follow() -> None:
        while not stop.wait(0.25):
            view.update(time.monotonic())

    with ExitStack() as stack:
        if out.is_terminal:
            live = Live(
                console=out,
                get_renderable=view.render,
                transient=True,
                refresh_per_second=8,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            stack.enter_context(live)
        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            view.update(time.monotonic())
