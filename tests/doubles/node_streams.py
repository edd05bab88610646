"""For the nodes' double: the logs, exec and forwarded ports that an API server asks a kubelet for."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from subprocess import PIPE, STDOUT

from aiohttp import web


@asynccontextmanager
async def _docker_process(*words, **streams):
    process = await asyncio.create_subprocess_exec("docker", *words, **streams)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


class Streams:
    def __init__(self):
        self.open = set()
        # By pod, where its engine's port is published.
        self.ports = {}
        # As a node that has lost its network: nothing comes, and nothing closes.
        self.is_silent = False
        # The number of a forwarded completion that is cut in the middle.
        self.cuts_completion = None
        self._completions = 0

    def application(self):
        application = web.Application(middlewares=[self._noted])
        application.router.add_route("*", "/containerLogs/{namespace}/{pod}/{container}", self._log)
        application.router.add_route("*", "/exec/{namespace}/{pod}/{container}", self._exec)
        application.router.add_route("*", "/portForward/{namespace}/{pod}", self._forward)
        return application

    @web.middleware
    async def _noted(self, request, handler):
        self.open.add(request.transport)
        try:
            return await handler(request)
        finally:
            self.open.discard(request.transport)

    def cut_all(self):
        for transport in filter(None, self.open):
            transport.abort()

    async def _read(self, stream):
        data = await stream.read(1 << 15)
        while self.is_silent:
            await asyncio.sleep(0.1)
        return data

    async def _log(self, request):
        query, name = request.query, "{pod}-{container}".format(**request.match_info)
        options = [f"--{key}" for key in ("follow", "timestamps") if query.get(key) == "true"]
        options += [f"--since={query['sinceSeconds']}s"] if "sinceSeconds" in query else []
        response = web.StreamResponse()
        await response.prepare(request)
        async with _docker_process("logs", *options, name, stdout=PIPE, stderr=STDOUT) as process:
            while data := await self._read(process.stdout):
                await response.write(data)
        return response

    async def _exec(self, request):
        socket = web.WebSocketResponse(protocols=["v5.channel.k8s.io"], max_msg_size=0)
        await socket.prepare(request)
        words = [
            "exec",
            "--interactive",
            "{pod}-{container}".format(**request.match_info),
            *request.query.getall("command"),
        ]

        async def feed(stdin):
            async for message in socket:
                if message.data[0] == 255:
                    stdin.close()
                else:
                    stdin.write(message.data[1:])
                    await stdin.drain()

        async def send(channel, stream, is_wanted):
            while data := await self._read(stream):
                if is_wanted:
                    await socket.send_bytes(bytes([channel]) + data)

        async with _docker_process(*words, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
            feeding = asyncio.create_task(feed(process.stdin))
            with suppress(ConnectionError):
                await asyncio.gather(send(1, process.stdout, True), send(2, process.stderr, "error" in request.query))
                causes = [{"reason": "ExitCode", "message": str(code := await process.wait())}]
                failure = {"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": causes}}
                await socket.send_bytes(b"\3" + json.dumps(failure if code else {"status": "Success"}).encode())
            feeding.cancel()
        await socket.close()
        return socket

    async def _forward(self, request):
        socket, port = web.WebSocketResponse(protocols=["v4.channel.k8s.io"]), int(request.query["port"])
        await socket.prepare(request)
        for channel in (0, 1):
            await socket.send_bytes(bytes([channel]) + port.to_bytes(2, "little"))
        is_cut = False

        async def feed(writer):
            nonlocal is_cut
            async for message in socket:
                self._completions += (is_one := b"POST /v1/completions" in message.data)
                is_cut |= is_one and self._completions == self.cuts_completion
                writer.write(message.data[1:])
            writer.close()

        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.ports[request.match_info["pod"]])
            feeding = asyncio.create_task(feed(writer))
            while data := await self._read(reader):
                await socket.send_bytes(b"\0" + data)
                if is_cut:
                    request.transport.abort()
            feeding.cancel()
        except ConnectionError as error:
            with suppress(ConnectionError):
                said = "connection refused" if isinstance(error, ConnectionRefusedError) else "connection reset by peer"
                await socket.send_bytes(f"\1error forwarding port {port}: {said}".encode())
        await socket.close()
        return socket
