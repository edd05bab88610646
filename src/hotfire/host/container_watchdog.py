"""Removes one container and its volumes if hotfire dies: that is, if its standard input closes before a byte comes."""

import signal
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import docker

# The daemon may still be creating the container when hotfire dies.
_PATIENCE_S = 3


def remove_with_volumes(client: "docker.DockerClient", name: str) -> bool:
    """Says whether there was such a container. Its volumes are those whose names begin with its own."""
    import docker

    try:
        client.api.remove_container(name, v=True, force=True)
        was_there = True
    except docker.errors.NotFound:
        was_there = False
    for volume in client.api.volumes({"name": f"{name}-"})["Volumes"] or ():
        client.api.remove_volume(volume["Name"], force=True)
    return was_there


def main(name: str) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    if sys.stdin.buffer.read(1):
        return
    import docker

    deadline = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline:
        with suppress(Exception):
            if remove_with_volumes(docker.from_env(), name):
                return
        time.sleep(0.1)


if __name__ == "__main__":
    main(sys.argv[1])
