"""Follows a pod's log from its start. The node keeps only the newest part, and a stream may be cut at any time."""

import asyncio
import math
import queue
import re
import time

from hotfire.backends.kubernetes.pod import Pod
from hotfire.backends.log import EngineLog
from hotfire.cluster.client import ClusterError

_STAMPED = re.compile(r"(\d{4}-\d\d-\d\dT[\d:]{8})\.?(\d{0,9})(?:Z|[-+][\d:]{5}) (.*)", re.S)
_OVERLAP_S = 10


class PodLog:
    def __init__(self, pod: Pod, log: EngineLog) -> None:
        self._pod = pod
        self._pieces = queue.SimpleQueue[bytes | None]()
        self._last_stamp = ""
        self._last_line_at: float | None = None
        # The container has ended, so the next stream that ends has had all.
        self.is_complete = False
        self.failing_since: float | None = None
        self.has_begun = asyncio.Event()
        log.follow(iter(self._pieces.get, None))

    async def run(self) -> None:
        try:
            while not await self._read():
                # The client keeps the connection of a refused stream, so those must be few.
                await asyncio.sleep(2 if self.failing_since else 0.3)
        finally:
            self._pieces.put(None)

    async def _read(self) -> bool:
        """Follows one stream, and says whether that was the last."""
        is_last, is_new, known, began_at = self.is_complete, False, self._last_stamp, time.monotonic()
        since_s = self._last_line_at and math.ceil(time.monotonic() - self._last_line_at) + _OVERLAP_S
        lines = self._pod.cluster.log(self._pod.name, self._pod.engine, follow=True, timestamps=True, since=since_s)
        failed_at, self.failing_since = self.failing_since, None
        try:
            async for line in lines:
                failed_at = None
                # What follows a carriage return comes as a line with no time.
                if stamped := _STAMPED.fullmatch(line):
                    stamp, line = f"{stamped[1]}.{stamped[2]:0<9}", stamped[3]
                    is_new = is_new or stamp > known
                    self._last_stamp = max(stamp, self._last_stamp)
                if is_new:
                    self._last_line_at = time.monotonic()
                    self._pieces.put(line.encode())
                    self.has_begun.set()
        except ClusterError:
            was_open = time.monotonic() - began_at > 2 * _OVERLAP_S
            self.failing_since = failed_at if failed_at and not was_open else time.monotonic()
            return False
        return is_last
