"""On a red night: bisects from the last green run, and explains the first bad version, within a budget of time."""

import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from hotfire.nightly.night import Night, NightlyFailure
from hotfire.records.searches import BisectResult
from hotfire.run.stored import read_stored

_TIME_TO_STOP_S = 60


def investigate(matrix: str, night: Night, out: Path, budget_s: float, say: Callable[[str], None]) -> None:
    """Writes each new failure's searches to a folder that is named by its key."""
    deadline = time.monotonic() + budget_s
    new = [failure for failure in night.failures() if failure.nights == 1]
    for number, failure in enumerate(new):
        ends = _ends(failure)
        if ends is None:
            say(f"{failure.cell.id} has no baseline, and has not passed as another build; there is nothing to compare.")
            continue
        good, bad = ends
        until = time.monotonic() + (deadline - time.monotonic()) / (len(new) - number)
        shared = [matrix, f"--fail-on={failure.check}", *_its_row(failure)]
        folder = out / failure.key
        if "@" not in good:
            _search(
                ["bisect", *shared, f"--good={good}", f"--bad={bad}"], folder / "bisect", (until - time.monotonic()) / 2
            )
        if (path := folder / "bisect" / "bisect.json").exists() and (found := read_stored(path, BisectResult)).found:
            good, bad = str(found.last_good), str(found.first_bad)
        _search(["explain", *shared, f"--good={good}", f"--bad={bad}"], folder / "explain", until - time.monotonic())


def _ends(failure: NightlyFailure) -> tuple[str, str] | None:
    """The good version and the bad."""
    cell, green, baseline = failure.cell, failure.last_green, failure.series[0][-1].baseline
    if green and green.cell.version != cell.version:
        return green.cell.version, cell.version
    was = green.cell.environment if green else None
    if was and was.image and was.image_digest and was.image_digest != cell.environment.image_digest:
        # A tag that moves has only its digests to tell the two apart, and nothing lies between them.
        return f"{cell.version}@{was.image_digest}", cell.version
    return (baseline.version, cell.version) if baseline else None


def _its_row(failure: NightlyFailure) -> list[str]:
    cell = failure.cell
    axes = {
        "matrix": cell.matrix,
        "model": cell.model,
        "concurrency": cell.concurrency,
        "workload": cell.workload,
        **cell.params,
    }
    return [f"--only={axis}={value}" for axis, value in axes.items() if value and "," not in str(value)]


def _search(words: Sequence[str], out: Path, budget_s: float) -> None:
    """A search that is interrupted writes what it has found so far."""
    if budget_s <= 0:
        return
    with subprocess.Popen([sys.executable, "-P", "-m", "hotfire", *words, f"--out={out}"]) as search:
        try:
            search.wait(budget_s)
        except subprocess.TimeoutExpired:
            pass
        finally:
            search.send_signal(signal.SIGINT)
            try:
                search.wait(_TIME_TO_STOP_S)
            finally:
                search.kill()
