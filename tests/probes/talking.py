"""Matrices on the double that has a model and a whole API."""

import sys

from tests.project import ENGINE, sent_to

TALKER = [sys.executable, "-S", str(ENGINE.with_name("talker.py")), "--port", "{port}"]
KEYS = {
    "command": TALKER,
    "probes": None,
    "concurrency": 4,
    "workload": {"endpoint": "chat", "prompt_tokens": 200, "max_tokens": 16},
}


def having(*traits, noise=0.0):
    return [*(word for trait in traits for word in ("--has", trait)), "--noise", str(noise)]


def reproduced(project, version, args):
    """What the reproduction of a version's failure makes of a talker with these arguments."""
    folder = project.folder / f"repro-{version}"
    if not folder.exists():
        cell = project.finished(0, "", "", None).cell(version)["id"]
        assert project.hotfire("repro", project.out, cell, out=folder.name).code == 0
    return sent_to([*TALKER, *args], folder)
