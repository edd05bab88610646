"""Runs the real kubectl that is its first argument, but forwards a port itself: the nodes' double speaks no SPDY."""

import asyncio
import os
import re
import subprocess
import sys
from contextlib import suppress


def published_port(pod, port):
    listing = ["docker", "ps", "--filter", f"name={pod}", "--format", "{{.Ports}}"]
    found = re.search(rf":(\d+)->{port}/", subprocess.run(listing, capture_output=True, text=True).stdout)
    return found and found[1]


async def pipe(reader, writer):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
    writer.close()


async def forward(pod, ports):
    here, there = ports.split(":")
    if not (target := published_port(pod, there)):
        sys.exit("the pod is not running")

    async def relay(reader, writer):
        from_the_pod, to_the_pod = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(pipe(reader, to_the_pod), pipe(from_the_pod, writer))

    await asyncio.start_server(relay, "127.0.0.1", here)
    while await asyncio.to_thread(published_port, pod, there):
        await asyncio.sleep(1)


if "port-forward" in sys.argv:
    asyncio.run(forward(*sys.argv[-2:]))
else:
    os.execv(sys.argv[1], sys.argv[1:])
