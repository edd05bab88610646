"""Matrices on the double that has limits, with the stress as it is by default."""

import sys

from tests.project import ENGINE, sent_to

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
    return sent_to([*STRAINED, *args], folder)
