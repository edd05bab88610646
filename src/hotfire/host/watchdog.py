"""Clean-up that does not depend on hotfire living."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def start_watchdog(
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
