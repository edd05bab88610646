"""What each trial is doing, in a file that every worker of a run appends to and the terminal follows."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from enum import StrEnum
from pathlib import Path

import msgspec

_INTERVAL_S = 0.2


class Activity(StrEnum):
    """What a trial is doing, in the words that show it."""

    PREPARE = "preparing"
    PULL = "pulling"
    RETRY = "retrying"
    INSTALL = "installing"
    BUILD = "building"
    DOWNLOAD = "downloading"
    LEASE = "waiting for"
    START = "starting"
    LOAD = "under load"
    PROBE = "probing"
    STRESS = "under stress"
    STOP = "stopping"
    # Its detail is the reason for a start that the plan does not show.
    AGAIN = "running again"
    DONE = "done"
    # Its engine is gone.
    IDLE = "idle"


# Reports an activity of one trial, and what it is done to or how far it has come.
Say = Callable[[Activity, str], None]


class Progress(msgspec.Struct):
    trial: str
    activity: Activity
    detail: str
    # The thread that said it. Each does one thing at a time.
    worker: int


class ProgressFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        # By thread, what it said last and when.
        self._last_said: dict[int, tuple[str, Activity, float]] = {}
        self._read_bytes = 0

    def say(self, trial: str, activity: Activity, detail: str) -> None:
        """Appends a new activity at once, and more of the same only now and then."""
        now, worker = time.monotonic(), threading.get_native_id()
        last = self._last_said.get(worker)
        if last and last[:2] == (trial, activity) and now - last[2] < _INTERVAL_S:
            return
        self._last_said[worker] = trial, activity, now if detail else 0.0
        step = Progress(trial, activity, detail[:500], worker)
        # One short appended write is whole, however many workers do it; and progress is not worth a failure.
        with suppress(OSError):
            descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                os.write(descriptor, msgspec.json.encode(step) + b"\n")
            finally:
                os.close(descriptor)

    def news(self) -> list[Progress]:
        """What any worker has appended since the last call."""
        if not self._path.exists():
            return []
        with self._path.open("rb") as file:
            file.seek(self._read_bytes)
            lines, line_end, _ = file.read().rpartition(b"\n")
        self._read_bytes += len(lines) + len(line_end)
        return [msgspec.json.decode(line, type=Progress) for line in lines.splitlines()]


# Shows a run's progress while its block lasts. It is told how many trials there are, or None in a search.
Follow = Callable[[ProgressFile, int | None], AbstractContextManager[object]]
