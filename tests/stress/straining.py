"""Matrices on the double that has limits, with the stress as it is by default."""

import subprocess
import sys

from hotfire.backends.process import free_port
from tests.project import ENGINE

STRAINED = [sys.executable, "-S", str(ENGINE.with_name("strained.py")), "--port", "{port}"]
KEYS = {
    "engine": "vllm",
    "command": STRAINED,
    "gpus": 0,
    "stress": None,
    "workload": None,
    "env": {"NAME": "{version}"},
    "timeouts": {"stall": "3s", "drain": "1s"},
}


def fault(when, then):
    return ["--when", when, "--then", then]


def stress_of(cell):
    """Its verdict and the kind of its failure."""
    check = cell["checks"]["stress"]
    return check["verdict"], check.get("kind")


def reproduced(folder, args):
    """What a reproduction makes of the double with these arguments."""
    port = free_port()
    with subprocess.Popen([*STRAINED[:-1], str(port), *args], stderr=subprocess.DEVNULL) as server:
        try:
            send = [sys.executable, "-S", folder / "send_requests.py", f"http://127.0.0.1:{port}"]
            return subprocess.run(send, capture_output=True, text=True, timeout=60, check=False)
        finally:
            server.kill()
