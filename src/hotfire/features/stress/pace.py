"""When a wave's requests are sent."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from hotfire.common.vocabulary import StressStep
from hotfire.load.pacing import ClosedLoop, Send
from hotfire.records.stress import Wave

# A short question would otherwise overtake the long prompts, and be answered by an engine at rest.
HEAD_START_S = 0.02


@dataclass(frozen=True)
class WavePace:
    """A closed loop, and the questions beside it: half as it fills the engine, and half once it has begun to turn over.

    The questions have the numbers that follow the loop's.
    """

    streams: int
    requests: int
    questions: int
    # So many of the first streams follow the first questions, which would otherwise wait until the pool has emptied.
    late_streams: int = 0

    @classmethod
    def of(cls, wave: Wave) -> "WavePace":
        """The late streams are those that do not fit a pool which the wave overfills by a quarter."""
        is_asked_when_full = wave.step is StressStep.KV_POOL and wave.questions
        return cls(
            wave.streams, wave.requests, wave.questions, math.ceil(wave.streams / 5) if is_asked_when_full else 0
        )

    @property
    def most_open(self) -> int:
        return self.streams + self.questions

    @property
    def planned(self) -> int:
        return self.requests + self.questions

    @property
    def first_wave(self) -> int:
        return min(self.streams, self.requests)

    async def run(self, send: Send, is_given_up: Callable[[], bool]) -> None:
        one_has_ended = asyncio.Event()

        async def send_and_tell(number: int, due: float | None = None) -> None:
            if self.streams - self.late_streams <= number < self.streams:
                await asyncio.sleep(2 * HEAD_START_S)
            try:
                await send(number)
            finally:
                one_has_ended.set()

        async def ask(turn: int) -> None:
            with suppress(TimeoutError):
                await asyncio.wait_for(one_has_ended.wait(), None if 2 * turn >= self.questions else HEAD_START_S)
            if not is_given_up():
                await send(self.requests + turn)

        loop = ClosedLoop(self.streams, self.requests)
        await asyncio.gather(loop.run(send_and_tell, is_given_up), *map(ask, range(self.questions)))
