"""A server that is already running, in the place of an engine that hotfire starts. It has no log, GPUs or memory."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from hotfire import __version__
from hotfire.backends.interface import Backend, Engine, Handle, StartRequest
from hotfire.backends.watch.memory import MemoryWatch
from hotfire.common.errors import RunnerError
from hotfire.common.files import fingerprint
from hotfire.common.progress import Activity, Say
from hotfire.host import locks
from hotfire.host.board import Board
from hotfire.load import control
from hotfire.load.target import Target
from hotfire.matrix.cell import Cell
from hotfire.matrix.command import CommandTemplate
from hotfire.packages.source import Source
from hotfire.records.record import Environment
from hotfire.sources.prepare import Prepared
from hotfire.sources.weights import Weights


class UrlBackend(Backend):
    def prepare(self, cell: Cell, board: Board, say: Say) -> Prepared:
        return Prepared(CommandTemplate(cell), Source(), Weights())

    @contextmanager
    def start(self, request: StartRequest) -> Iterator[Engine]:
        target = reach(request.cell)
        # Two loads at once would spoil each other's speed, and be more than was announced.
        path = locks.lock_dir() / f"url-{fingerprint(target.url())}"
        while (descriptor := locks.try_lock(path)) is None:
            request.say(Activity.LEASE, f"another load on {target.url()} to end")
            time.sleep(0.2)
        memory = MemoryWatch([])
        try:
            request.say(Activity.START, f"already running at {target.url()}")
            yield Engine(
                handle=_Server(target.port, url=str(request.cell.settings.url)),
                target=target,
                log=request.open_log(),
                environment=Environment(hotfire=__version__, port=target.port, runner=request.runner.name),
                memory=memory,
            )
        finally:
            memory.stop()
            os.close(descriptor)


BACKEND = UrlBackend()


@dataclass
class _Server(Handle):
    url: str = ""

    def require_admission(self, status: int | None) -> None:
        _require_admission(status, self.url)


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
        _require_admission(answer.status, url)
    return target


def _require_admission(status: int | None, url: str) -> None:
    if status in (401, 403):
        raise RunnerError(f"{url} refuses the request (HTTP {status}); name the variable with its key in api_key_env")
    if status == 429:
        raise RunnerError(f"{url} limits the rate of requests (HTTP 429); send less, or use a key with a higher limit")
    if status and 300 <= status < 400:
        raise RunnerError(f"{url} redirects (HTTP {status}); give the address that it leads to")
