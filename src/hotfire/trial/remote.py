"""A server that is already running, in the place of an engine that hotfire starts. It has no log, cards or memory."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hotfire import __version__
from hotfire.errors import RunnerError
from hotfire.files import fingerprint
from hotfire.host import locks
from hotfire.host.gpus.ballast import Ballast
from hotfire.host.launch.handle import Handle
from hotfire.host.launch.log import EngineLog
from hotfire.load import control
from hotfire.load.target import Target
from hotfire.matrix.cell import Cell
from hotfire.progress import Activity
from hotfire.records.folder import Trial
from hotfire.records.record import Environment
from hotfire.trial.context import Context
from hotfire.trial.engine import Engine
from hotfire.trial.watch.memory import MemoryWatch

NOT_ADMITTED = (401, 403, 429)


def reach(cell: Cell) -> Target:
    """The cell's server, once it has answered. Until then, nothing shows that the engine is at fault."""
    url, variable = str(cell.settings.url), cell.settings.api_key_env
    if variable and not os.environ.get(variable):
        raise RunnerError(f"{variable} is not set; export the key of {url} in it")
    target = Target.from_url(url, os.environ[variable] if variable else None)
    answer = control.call(target, "/v1/models", timeout_s=min(8, cell.settings.timeouts.startup))
    if answer.status in (None, 502, 503, 504):
        raise RunnerError(f"{url} cannot be reached ({answer}); check the URL, and that the server is up")
    if answer.status != 403:
        require_admission(answer.status, cell)
    return target


def require_admission(status: int | None, cell: Cell) -> None:
    """Raises `RunnerError` for an answer that comes from what stands before the engine."""
    url = cell.settings.url
    if url and status in (401, 403):
        raise RunnerError(f"{url} refuses the request (HTTP {status}); name the variable with its key in api_key_env")
    if url and status == 429:
        raise RunnerError(f"{url} limits the rate of requests (HTTP 429); send less, or use a key with a higher limit")
    if url and status and 300 <= status < 400:
        raise RunnerError(f"{url} redirects (HTTP {status}); give the address that it leads to")


@contextmanager
def running_elsewhere(trial: Trial, context: Context) -> Iterator[Engine]:
    target = reach(trial.cell)
    # Two loads at once would spoil each other's speed, and be more than was announced.
    path = locks.lock_dir() / f"url-{fingerprint(target.url())}"
    while (descriptor := locks.try_lock(path)) is None:
        context.say(trial, Activity.LEASE, f"another load on {target.url()} to end")
        time.sleep(0.2)
    memory = MemoryWatch([])
    try:
        context.say(trial, Activity.START, f"already running at {target.url()}")
        log = EngineLog(context.folder.log_path(trial), context.redactor)
        environment = Environment(hotfire=__version__, port=target.port, runner=context.runner.name)
        yield Engine(Handle(target.port), target, log, [], Ballast(), 0, environment, time.monotonic(), memory)
    finally:
        memory.stop()
        os.close(descriptor)
        context.say(trial, Activity.IDLE)
