"""The parent of an engine, an install or a build. It imports nothing of hotfire, so that it starts at once.

Its standard input is a socket. It reads one line of JSON that says what to start, and answers with the
process id and later the exit code. When the socket closes, it ends every descendant and then itself.
"""

import ctypes
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
# Enough for an engine to remove its shared memory, and little enough for a cancelled CI job.
_GRACE_S = 1.0

_prctl = ctypes.CDLL(None).prctl


def _tell(channel: socket.socket, **message: object) -> None:
    with suppress(OSError):
        channel.sendall(json.dumps(message).encode() + b"\n")


def _start(instructions: dict[str, Any]) -> "subprocess.Popen[bytes]":
    def prepare() -> None:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        # If the host does run out, the kernel should pick the engine and not the runner.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        if instructions["cgroup"]:
            Path(instructions["cgroup"], "cgroup.procs").write_text("0")

    return subprocess.Popen(
        instructions["words"],
        env=instructions["env"],
        cwd=instructions["folder"],
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        preexec_fn=prepare,
    )


def _reap(channel: socket.socket, engine_pid: int) -> None:
    """Waits for every descendant, and reports the engine's exit code."""
    with suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == engine_pid:
                code = os.waitstatus_to_exitcode(status)
                _tell(channel, exit=code if code >= 0 else 128 - code)


def _end_descendants(reaper: threading.Thread) -> None:
    import psutil

    number = signal.SIGTERM
    while reaper.is_alive():
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.send_signal(number)
        reaper.join(_GRACE_S if number == signal.SIGTERM else 0.05)
        number = signal.SIGKILL


def _remove_cgroup(folder: Path) -> None:
    for _ in range(50):
        with suppress(OSError):
            folder.rmdir()
        if not folder.exists():
            return
        time.sleep(0.02)


def main() -> None:
    channel = socket.socket(fileno=0)
    # A signal for everything, as from a service manager, means "clean up" and not "vanish".
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: channel.shutdown(socket.SHUT_RD))
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    instructions = json.loads(channel.makefile("rb").readline() or "null")
    if instructions is None:
        return
    try:
        engine = _start(instructions)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        _tell(channel, error=getattr(error, "strerror", None) or str(error))
    else:
        _tell(channel, pid=engine.pid)
        reaper = threading.Thread(target=_reap, args=(channel, engine.pid))
        reaper.start()
        with suppress(OSError):
            channel.recv(1)
        _tell(channel, stopping=True)
        _end_descendants(reaper)
    if instructions["scratch"]:
        shutil.rmtree(instructions["scratch"], ignore_errors=True)
    if instructions["cgroup"]:
        _remove_cgroup(Path(instructions["cgroup"]))


if __name__ == "__main__":
    main()
