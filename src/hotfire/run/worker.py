"""A process that runs launches for a scheduler, one at a time, so that several cells can run at once."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from hotfire.common import interruption
from hotfire.run.load_launch import Ended, LoadLaunch, run_load_launch
from hotfire.run.open_run import OpenRun

_PROGRAM = "import sys; sys.path[:] = sys.argv[3:]; from hotfire.run.worker import main; main(*map(int, sys.argv[1:3]))"
_PATIENCE_S = 10
# As it is before pytest adds the folders of the user's checks, where a queue.py would hide the standard one.
_PATH = tuple(sys.path)


class Worker:
    """The scheduler's end. `launch` is what is left of the launch that the worker has, if it has one."""

    def __init__(self, run: OpenRun) -> None:
        self.launch: LoadLaunch | None = None
        # Sent with the first launch, so that workers start up side by side.
        self._unsent_run: OpenRun | None = run
        self.connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno()), str(os.getpid()), *_PATH],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # Ctrl-C reaches the scheduler alone, which passes it on.
                start_new_session=True,
            )

    def give(self, launch: LoadLaunch) -> None:
        self.launch = launch
        # If the worker has died, `receive` says so.
        with suppress(OSError):
            if self._unsent_run:
                self.connection.send(self._unsent_run)
                self._unsent_run = None
            self.connection.send(launch)

    def receive(self) -> Ended | list[LoadLaunch] | None:
        """The next trial to end, or the launches that take over the rest. None if the worker has died."""
        assert self.launch
        try:
            news: Ended | list[LoadLaunch] = self.connection.recv()
        except (EOFError, OSError):
            return None
        left = [] if isinstance(news, list) else [trial for trial in self.launch.trials if trial.id != news.trial_id]
        self.launch = self.launch._replace(trials=left) if left else None
        return news

    def stop(self) -> None:
        """Tells it to stop its engine and exit. Call `wait` next."""
        if self.launch:
            self._process.terminate()
        self.connection.close()

    def wait(self) -> None:
        try:
            self._process.wait(_PATIENCE_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def follow_parent(parent_pid: int) -> None:
    """Makes this process stop on a signal, and exit at once if its parent is killed. Watchdogs then end its engine."""

    def exit_when_orphaned() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.1)
        os._exit(1)

    interruption.install()
    threading.Thread(target=exit_when_orphaned, daemon=True).start()


def main(descriptor: int, parent_pid: int) -> None:
    """The worker's end: reads the run, then runs launches until the pipe closes or a signal comes."""
    os.set_inheritable(descriptor, False)
    with suppress(EOFError, ConnectionError, KeyboardInterrupt), Connection(descriptor) as connection:
        follow_parent(parent_pid)
        run: OpenRun = connection.recv()
        while True:
            if following := run_load_launch(connection.recv(), run.context, connection.send):
                connection.send(following)
