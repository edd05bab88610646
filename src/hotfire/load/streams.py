"""The open requests of a load, and the clock that ends those that take too long."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from hotfire.common import interruption
from hotfire.common.units import format_time
from hotfire.load.connection import Exchange, OpenConnections
from hotfire.load.request import Request
from hotfire.load.target import Target
from hotfire.matrix.settings import Timeouts
from hotfire.records.load import Fault

T = TypeVar("T")

_TICK_S = 0.1
# What a dead engine had already sent may name the cause, so it gets a moment to arrive.
_LAST_WORDS_S = 0.2
_LATE_TICK_S = 0.2


class Streams:
    def __init__(self, target: Target, timeouts: Timeouts, engine_is_dead: Callable[[], bool]) -> None:
        self._target = target
        self._timeouts = timeouts
        self._engine_is_dead = engine_is_dead
        # In order of age.
        self._open: dict[Exchange, None] = {}
        # Since when requests have done nothing but time out.
        self._timing_out_since = math.inf
        self.traffic = OpenConnections()
        self.stopping = False
        self.stalled = False
        self.late_s = 0.0

    async def send(self, request: Request) -> Exchange:
        exchange = Exchange(request, self.traffic)
        self._open[exchange] = None
        try:
            await exchange.run(self._target)
        finally:
            del self._open[exchange]
        outcome = exchange.outcome
        timed_out = outcome.fault is Fault.TIMEOUT
        self._timing_out_since = min(self._timing_out_since, outcome.started_at) if timed_out else math.inf
        return exchange

    async def watching(self, work: Coroutine[Any, Any, T]) -> T:
        watch = asyncio.create_task(self._watch())
        try:
            return await work
        finally:
            watch.cancel()

    async def _watch(self) -> None:
        died_at = None
        while True:
            before = time.monotonic()
            await asyncio.sleep(_TICK_S)
            now = time.monotonic()
            if now - before > _LATE_TICK_S:
                self.late_s += now - before - _TICK_S
                # While the driver itself was held up, tokens may have been waiting unread.
                await asyncio.sleep(0.001)
            if died_at is None and self._engine_is_dead():
                died_at, self.stopping = now, True
            if interruption.requested.is_set() or (died_at and now - died_at > _LAST_WORDS_S):
                self._stop(Fault.ENGINE_DIED, "the engine died with this request open")
            self._end_overdue(now)

    def _end_overdue(self, now: float) -> None:
        for exchange in self._open:
            # Requests that keep ending, however badly, are no stall: one has to have waited all that time.
            waiting_since = min(exchange.outcome.started_at, self._timing_out_since)
            if now - max(self.traffic.last_token_at, waiting_since) > (
                stall_s := self._timeouts.stall * exchange.stalls
            ):
                self.stalled = True
                self._stop(Fault.STALLED, f"no token came on any stream for {format_time(stall_s)}")
                return
            if now - exchange.outcome.started_at <= self._timeouts.request:
                return
            # Where timeouts.request is the shorter, a stall shows here.
            self.stalled |= now - max(self.traffic.last_token_at, waiting_since) > 0.8 * self._timeouts.request
            exchange.give_up(Fault.TIMEOUT, f"not finished after {format_time(self._timeouts.request)}")

    def _stop(self, fault: Fault, detail: str) -> None:
        self.stopping = True
        for exchange in self._open:
            exchange.give_up(fault, detail)
