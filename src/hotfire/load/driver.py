"""Sends requests at a pace and hands their outcomes to a sink, until all are done or the engine is dead or hung."""

import asyncio
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import psutil
import uvloop

from hotfire.common import interruption
from hotfire.common.errors import RunnerError
from hotfire.load.connection import Exchange
from hotfire.load.pacing import ClosedLoop, OpenLoop, Pace
from hotfire.load.request import Outcome, Request
from hotfire.load.streams import Streams
from hotfire.load.target import Target
from hotfire.matrix.settings import Timeouts
from hotfire.records.load import Fault

# What to send: the request of a number.
Requests = Callable[[int], Request]
# The tokens in a text, by the engine's own count.
Recount = Callable[[str], int | None]

_SPARE_FILES = 64
_MOST_WAITING_RECOUNTS = 32
_SATURATED_CPU_SHARE = 0.85


@dataclass(slots=True)
class LoadProgress:
    """How far a load has come."""

    planned: int | None
    started_at: float
    sent: int = 0
    done: int = 0
    broken: int = 0


class Sink(Protocol):
    """What to keep of the responses."""

    def add(self, request: Request, outcome: Outcome, headway: LoadProgress) -> None:
        """Takes a response that has ended. Called on the event loop, so it must not block."""


class Answers:
    """Keeps each outcome with its text, by the request's number. For a few requests only."""

    def __init__(self) -> None:
        self.outcomes: dict[int, Outcome] = {}

    def add(self, request: Request, outcome: Outcome, headway: LoadProgress) -> None:
        self.outcomes[request.index] = outcome


@dataclass(frozen=True)
class Observer:
    """The driver's view of the world outside. Both are called on the event loop and must not block."""

    engine_is_dead: Callable[[], bool] = lambda: False
    on_progress: Callable[[LoadProgress], None] = lambda headway: None


@dataclass(frozen=True, kw_only=True)
class Driven:
    """How the sending itself went, whatever the responses held."""

    sent: int
    unsent: int
    stalled: bool
    duration_s: float
    peak_open: int
    peak_streaming: int
    cpu_share: float
    was_bottleneck: bool


def drive(
    target: Target,
    pace: Pace,
    requests: Requests,
    sink: Sink,
    timeouts: Timeouts,
    observer: Observer,
    recount: Recount | None = None,
    planned: int | None = None,
) -> Driven:
    """`planned` is the number of requests, where the pace counts conversations."""
    allow_open_files(pace.most_open)
    streams = Streams(target, timeouts, observer.engine_is_dead)
    load = _Load(streams, pace, requests, sink, observer, recount, planned or pace.planned)
    with interruption.held():
        return uvloop.run(streams.watching(load.run()))


def send_one(target: Target, request: Request, timeouts: Timeouts, observer: Observer) -> Outcome:
    answers = Answers()
    drive(target, ClosedLoop(1, 1), lambda _: request, answers, timeouts, observer)
    return answers.outcomes[request.index]


def allow_open_files(concurrency: int) -> None:
    needed = concurrency + psutil.Process().num_fds() + _SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if needed <= soft:
        return
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, max(needed, hard)))
    except (ValueError, OSError):
        raise RunnerError(
            f"{concurrency} streams need {needed} open files, and the hard limit is {hard}; raise it "
            "(ulimit -Hn, or LimitNOFILE for a service), or lower the concurrency"
        ) from None


class _Load:
    def __init__(
        self,
        streams: Streams,
        pace: Pace,
        requests: Requests,
        sink: Sink,
        observer: Observer,
        recount: Recount | None,
        planned: int | None,
    ) -> None:
        self._streams = streams
        self._pace = pace
        self._requests = requests
        self._sink = sink
        self._observer = observer
        self._recount = recount
        self._recounts: set[asyncio.Task[None]] = set()
        self._refused_in_a_row = 0
        # Built beforehand, so that they all reach the engine at once.
        self._built = {number: requests(number) for number in range(pace.first_wave)}
        self._next_to_build = pace.first_wave
        if isinstance(pace, OpenLoop):
            pace.build_ahead = self._build_ahead
        self._headway = LoadProgress(planned, time.monotonic())

    async def run(self) -> Driven:
        streams, headway, cpu_before = self._streams, self._headway, time.thread_time()
        await self._pace.run(self._send, self._is_given_up)
        duration_s = time.monotonic() - headway.started_at
        cpu_share = (time.thread_time() - cpu_before) / duration_s
        await asyncio.gather(*self._recounts)
        return Driven(
            sent=headway.sent,
            unsent=(headway.planned or headway.sent) - headway.sent,
            stalled=streams.stalled,
            duration_s=duration_s,
            peak_open=streams.traffic.peak_open,
            peak_streaming=streams.traffic.peak_streaming,
            cpu_share=cpu_share,
            # A busy instant at the start of a very short load is no bottleneck.
            was_bottleneck=duration_s > 0.5 and (cpu_share > _SATURATED_CPU_SHARE or streams.late_s > duration_s / 4),
        )

    def _is_given_up(self) -> bool:
        nobody_listens = self._refused_in_a_row >= max(self._pace.most_open, 32)
        return self._streams.stopping or nobody_listens

    def _build_ahead(self) -> bool:
        number = self._next_to_build
        if len(self._built) >= self._pace.first_wave or number == self._pace.planned:
            return False
        self._built[number] = self._requests(number)
        self._next_to_build += 1
        return True

    async def _send(self, number: int, due: float | None = None) -> None:
        request = self._built.pop(number, None) or self._requests(number)
        self._next_to_build = max(self._next_to_build, number + 1)
        answer = await self._exchange(request, due)
        while request.next_turn and not self._is_given_up():
            request = request.next_turn(answer)
            answer = await self._exchange(request, None)

    async def _exchange(self, request: Request, due: float | None) -> str:
        self._headway.sent += 1
        exchange = await self._streams.send(request)
        if due is not None:
            exchange.outcome.queued_s = max(0.0, exchange.outcome.started_at - due)
        if self._recount and exchange.needs_recount:
            await self._recount_aside(request, exchange, self._recount)
        else:
            self._add(request, exchange.conclude())
        refused = exchange.outcome.fault is Fault.NO_CONNECTION
        self._refused_in_a_row = self._refused_in_a_row + 1 if refused else 0
        return exchange.outcome.text

    async def _recount_aside(self, request: Request, exchange: Exchange, recount: Recount) -> None:
        """Counts a response's tokens in the background. Waiting for a busy engine's count would lighten the load."""

        def count() -> int | None:
            return None if self._streams.stopping else recount(exchange.outcome.text)

        async def count_and_add() -> None:
            self._add(request, exchange.conclude(await asyncio.to_thread(count)))

        while len(self._recounts) >= max(self._pace.most_open, _MOST_WAITING_RECOUNTS):
            await asyncio.wait(self._recounts, return_when=asyncio.FIRST_COMPLETED)
        task = asyncio.create_task(count_and_add())
        self._recounts.add(task)
        task.add_done_callback(self._recounts.discard)

    def _add(self, request: Request, outcome: Outcome) -> None:
        headway = self._headway
        headway.done += 1
        headway.broken += outcome.fault is not None
        self._sink.add(request, outcome, headway)
        self._observer.on_progress(headway)
