"""A port on this host that leads to a pod's, through the API server. It tells its own faults from the engine's."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from httpx2.websockets import WebSocketDisconnect

from hotfire.backends.kubernetes.pod import Pod
from hotfire.cluster.client import ClusterError
from hotfire.common.text import excerpt

_DATA, _ERRORS = 0, 1
# The client refuses a larger message, and so may a node.
_PIECE_BYTES = 32 << 10
_CLOSED_IN_ORDER = 1000
# What the node reports when the engine does not listen, or hangs up.
_OF_THE_ENGINE = re.compile(r"(?i)connection refused|reset by peer|broken pipe")


class Forward:
    def __init__(self, pod: Pod, port: int, on_end: Callable[[str | None], Awaitable[None]]) -> None:
        """`on_end` hears of each connection's end, with the fault if it had one, before the client does."""
        self._pod = pod
        self._port = port
        self._on_end = on_end
        self._server: asyncio.Server | None = None
        self._connections: set[asyncio.Task[Any]] = set()

    async def open(self) -> int:
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=4096)
        return int(self._server.sockets[0].getsockname()[1])

    def close(self) -> None:
        if self._server:
            self._server.close()
        for connection in self._connections - {asyncio.current_task()}:
            connection.cancel()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        own = asyncio.current_task()
        assert own
        self._connections.add(own)
        try:
            await self._on_end(await self._carry(reader, writer))
        except asyncio.CancelledError:
            pass
        finally:
            self._connections.discard(own)
            writer.close()

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> str | None:
        faults: list[str | None] = []
        try:
            async with self._pod.cluster.tunnel(self._pod.name, self._port) as tunnel:
                ways = [asyncio.create_task(_send(reader, tunnel)), asyncio.create_task(_receive(tunnel, writer))]
                try:
                    faults.append(await next(asyncio.as_completed(ways)))
                finally:
                    for way in ways:
                        way.cancel()
        except ClusterError as error:
            faults.append(error.said)
        # A tunnel that breaks as it is closed has done its work.
        return faults[0]


async def _send(reader: asyncio.StreamReader, tunnel: Any) -> None:
    """Ends when the client hangs up. If the tunnel breaks, what comes from it says why."""
    with suppress(ConnectionError):
        while data := await reader.read(_PIECE_BYTES):
            try:
                await tunnel.send_bytes(bytes([_DATA]) + data)
            except Exception:
                await asyncio.Event().wait()


async def _receive(tunnel: Any, writer: asyncio.StreamWriter) -> str | None:
    opened: set[int] = set()
    try:
        while True:
            message = await tunnel.receive_bytes()
            # Each channel begins with the number of the port.
            channel, data = message[0], message[1 if message[0] in opened else 3 :]
            opened.add(channel)
            if channel == _ERRORS and data:
                return None if _OF_THE_ENGINE.search(data.decode(errors="replace")) else excerpt(data, 200)
            writer.write(data)
            await writer.drain()
    except WebSocketDisconnect as closed:
        return None if closed.code == _CLOSED_IN_ORDER else f"it was closed with code {closed.code}"
    except ConnectionError:
        return None
