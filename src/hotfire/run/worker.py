"""Processes that run launches for a scheduler, so that several cells can run at once."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe

from hotfire.common import interruption
from hotfire.common.threads import side_by_side
from hotfire.launch.context import RunContext
from hotfire.run.load_launch import Ended, LoadLaunch, run_load_launch
from hotfire.run.open_run import OpenRun

_PROGRAM = "import sys; sys.path[:] = sys.argv[3:]; from hotfire.run.worker import main; main(*sys.argv[1:3])"
_PATIENCE_S = 10
# As it is before pytest adds the folders of the user's checks, where a queue.py would hide the standard one.
_PATH = tuple(sys.path)


class Worker:
    """The scheduler's end. `launch` is what is left of the launch that the worker has, if it has one."""

    def __init__(self, connection: Connection, process: "subprocess.Popen[bytes]", run: OpenRun | None) -> None:
        self.launch: LoadLaunch | None = None
        self.connection = connection
        self._process = process
        # A process gets it from its first worker, with the first launch, so that processes start up side by side.
        self._unsent_run = run

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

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


def start_workers(run: OpenRun, count: int) -> list[Worker]:
    """Starts one process, in which each of these workers is a thread. The first has to be given a launch first."""
    ours, theirs = zip(*(Pipe() for _ in range(count)), strict=True)
    descriptors = [each.fileno() for each in theirs]
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, ",".join(map(str, descriptors)), str(os.getpid()), *_PATH],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=descriptors,
            # Ctrl-C reaches the scheduler alone, which passes it on.
            start_new_session=True,
        )
    finally:
        for each in theirs:
            each.close()
    return [Worker(connection, process, None if at else run) for at, connection in enumerate(ours)]


def follow_parent(parent_pid: int) -> None:
    """Makes this process stop on a signal, and exit at once if its parent is killed. Watchdogs then end its engine."""

    def exit_when_orphaned() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.1)
        os._exit(1)

    interruption.install()
    threading.Thread(target=exit_when_orphaned, daemon=True).start()


def main(descriptors: str, parent_pid: str) -> None:
    """The workers' end: reads the run, then runs launches until the pipes close or a signal comes."""
    connections = [Connection(int(each)) for each in descriptors.split(",")]
    for connection in connections:
        os.set_inheritable(connection.fileno(), False)
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        follow_parent(int(parent_pid))
        context = connections[0].recv().context
        side_by_side([partial(_serve, connection, context) for connection in connections])


def _serve(connection: Connection, context: RunContext) -> None:
    with suppress(EOFError, ConnectionError), connection:
        while True:
            if following := run_load_launch(connection.recv(), context, connection.send):
                connection.send(following)
