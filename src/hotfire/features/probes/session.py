"""Sends the requests that follow a load, within their time, and notices when one has killed the engine."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hotfire.common.threads import in_background
from hotfire.features.probes.reply import Reply, read_reply
from hotfire.load import control
from hotfire.load.target import Target
from hotfire.matrix.settings import Timeouts

_TOO_MANY = 429
_PAUSES_WHEN_LIMITED_S = (0.5, 2, 5)


class OutOfTime(Exception):
    pass


class EngineGone(Exception):
    """The engine no longer generates. The argument says how that shows."""


def timed_out(reply: Reply) -> bool:
    return reply.status is None and reply.body == control.TIMED_OUT


def _may_be_the_end(reply: Reply) -> bool:
    """Whether the engine may have died, or no longer lets hotfire in."""
    return reply.status in (None, 401, 403) or (reply.status or 0) >= 500 or bool(reply.is_stream and reply.flaw)


class Session:
    """`why_dead` asks the engine for a short answer, and says what is wrong if none comes.

    `on_rate_limit` is called when waiting has not got a request past HTTP 429.
    """

    def __init__(
        self,
        target: Target,
        common: Mapping[str, Any],
        timeouts: Timeouts,
        why_dead: Callable[[], str | None],
        on_rate_limit: Callable[[], None],
    ) -> None:
        self.common = common
        self._target = target
        self._patience_s = timeouts.stall
        self._deadline = time.monotonic() + timeouts.probes
        self._why_dead = why_dead
        self._on_rate_limit = on_rate_limit

    def send(self, name: str, path: str, body: object, most_events: int | None = None) -> Reply:
        return self.send_together([(name, path, body)], most_events)[0]

    def send_together(self, requests: Sequence[tuple[str, str, object]], most_events: int | None = None) -> list[Reply]:
        """Sends these at once, each a name, a path and a body. Raises `OutOfTime` or `EngineGone`."""
        replies = self._send_once(requests, most_events)
        for pause_s in _PAUSES_WHEN_LIMITED_S:
            for place in (place for place, reply in enumerate(replies) if reply.status == _TOO_MANY):
                time.sleep(pause_s)
                (replies[place],) = self._send_once([requests[place]], most_events)
                if replies[place].status == _TOO_MANY:
                    break
        if any(reply.status == _TOO_MANY for reply in replies):
            self._on_rate_limit()
        if any(map(_may_be_the_end, replies)):
            self.require_life()
        return replies

    def _send_once(self, requests: Sequence[tuple[str, str, object]], most_events: int | None) -> list[Reply]:
        left_s = self._deadline - time.monotonic()
        if left_s <= 0:
            raise OutOfTime

        def call(name: str, path: str, body: object) -> Callable[[], control.HttpAnswer]:
            return lambda: control.call(
                self._target, path, body, timeout_s=min(left_s, self._patience_s), probe=name, most_events=most_events
            )

        answers = [sent.result() for sent in [in_background(call(*request)) for request in requests]]
        if time.monotonic() >= self._deadline:
            raise OutOfTime
        return [read_reply(status, body) for status, body in answers]

    def require_life(self) -> None:
        if problem := self._why_dead():
            raise EngineGone(problem)
