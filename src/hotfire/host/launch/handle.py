"""What is needed to start an engine, and the handle on one that runs."""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from hotfire.host.gpus.lease import Lease
from hotfire.host.launch import cgroup
from hotfire.host.launch.log import EngineLog
from hotfire.host.launch.meter import HostMeter
from hotfire.host.launch.owner import Owner
from hotfire.units import GIB, MIB


@dataclass(frozen=True, kw_only=True)
class Launch:
    words: Sequence[str]
    env: Mapping[str, str]
    port: int
    folder: Path
    cap_bytes: int
    lease: Lease
    owner: Owner
    log: EngineLog


@dataclass
class Handle:
    """A running engine, which answers at 127.0.0.1 on `port`."""

    port: int
    meter: HostMeter | None = None
    exited: threading.Event = field(default_factory=threading.Event)
    # 128 plus the signal, for an engine that one ended.
    exit_code: int | None = None
    # Set, with `exited`, when hotfire lost hold of the engine and cannot say what became of it.
    lost: str | None = None
    # How it was started otherwise than asked.
    notes: list[str] = field(default_factory=list)

    def oom_kills(self) -> int:
        return self.meter.oom_kills() if self.meter else 0

    def port_thief(self) -> str | None:
        """Names another program that answers on the engine's port."""
        return None


def protective_cap_bytes() -> int:
    """All the memory that the host can spare. It caps every engine, so that a runaway one cannot freeze the host."""
    host = psutil.virtual_memory()
    room = min(host.available, cgroup.own_room_bytes() or host.available)
    return int(max(room - min(GIB, room // 10), 64 * MIB))


def start_keeper(
    name: str, arguments: Sequence[str], inherit: Sequence[int], **streams: Any
) -> "subprocess.Popen[bytes]":
    """Starts a process that cleans up when its standard input closes, which a killed hotfire cannot prevent.

    It has a session of its own, so that signals for hotfire's process group do not reach it.
    """
    return subprocess.Popen(
        [sys.executable, "-P", os.fspath(Path(__file__).with_name(f"{name}.py")), *arguments],
        pass_fds=inherit,
        start_new_session=True,
        **streams,
    )
