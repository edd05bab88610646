"""Runs an install or a build to its end. None of its processes outlives it, or hotfire."""

import json
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from hotfire.common import interruption
from hotfire.host.watchdog import start_watchdog


def run_task(words: Sequence[str], folder: Path, env: Mapping[str, str], output: IO[bytes]) -> int:
    """Gives the exit code. Raises `OSError` if the program could not be run."""
    ours, theirs = socket.socketpair()
    with ours, ours.makefile("rb") as messages:
        with theirs:
            watchdog = start_watchdog("process_watchdog", [], (), stdin=theirs, stdout=output, stderr=output)
        try:
            instructions = {
                "words": list(words),
                "env": dict(env),
                "folder": str(folder),
                "cgroup": None,
                "scratch": None,
            }
            ours.sendall(json.dumps(instructions).encode() + b"\n")
            end: dict[str, int | str] = next(
                (message for message in map(json.loads, messages) if "pid" not in message), {}
            )
        finally:
            with interruption.held():
                with suppress(OSError):
                    ours.shutdown(socket.SHUT_WR)
                watchdog.wait()
    if "exit" not in end:
        raise OSError(f"{words[0]}: {end.get('error', 'something on this host stopped it')}")
    return int(end["exit"])
