"""The meter for hosts without a cgroup, on four real processes that share 100 MiB and map it when told to."""

import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

from hotfire.common.files import read_small
from hotfire.host import tree
from tests.project import MIB, wait_until

SHARERS = """
import mmap, os, signal
segment = mmap.mmap(-1, 100 << 20)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
if all(os.fork() for _ in range(4)):
    os.write(1, b"\\n")
    signal.pause()
for start in range(0, len(segment), 2 << 20):
    signal.sigwait([signal.SIGUSR1])
    segment[start : start + (2 << 20) : 4096] = b"x" * 512
    os.write(1, b"\\n")
signal.pause()
"""
STEPS = 50


class Sharers:
    def __init__(self, parent):
        self._steps_done = parent.stdout
        self._steps_done.readline()
        self.processes = psutil.Process(parent.pid).children()
        self.meter = tree.TreeMeter(parent.pid, 200 * MIB)

    def map(self, process, steps=STEPS):
        for _ in range(steps):
            process.send_signal(signal.SIGUSR1)
            self._steps_done.readline()

    def end(self, process):
        process.kill()
        wait_until(lambda: process.status() == psutil.STATUS_ZOMBIE)

    def assert_counted_once(self):
        assert 100 * MIB < self.meter.used_bytes() < 125 * MIB
        assert self.meter.oom_kills() == 0


@pytest.fixture
def sharers(monkeypatch):
    monkeypatch.setattr(tree, "kernel_oom_kills", lambda: 0)
    with subprocess.Popen([sys.executable, "-S", "-c", SHARERS], stdout=subprocess.PIPE) as parent:
        made = Sharers(parent)
        yield made
        for process in (*made.processes, parent):
            process.kill()


def during_the_next_walk(monkeypatch, act):
    """Calls `act` with the first process, once its pages have been walked."""
    read = tree._read

    def read_and_act(pid, name):
        text = read(pid, name)
        if name == "smaps_rollup":
            monkeypatch.setattr(tree, "_read", read)
            act(pid)
        return text

    monkeypatch.setattr(tree, "_read", read_and_act)


def test_shared_pages_that_are_mapped_a_little_at_a_time_count_once(sharers):
    first, *others = sharers.processes
    sharers.map(first)
    for process in others * STEPS:
        sharers.map(process, 1)
        sharers.assert_counted_once()


@pytest.mark.parametrize(
    ("steps_before", "change"),
    [
        pytest.param(STEPS, lambda sharers, process: sharers.end(process), id="ends"),
        pytest.param(1, lambda sharers, process: sharers.map(process, STEPS - 1), id="maps the rest"),
    ],
)
def test_a_process_that_changes_while_pages_are_walked_adds_nothing(sharers, monkeypatch, steps_before, change):
    for process in sharers.processes:
        sharers.map(process, steps_before)

    def change_two_others(walked_pid):
        for process in [process for process in sharers.processes if process.pid != walked_pid][:2]:
            change(sharers, process)

    during_the_next_walk(monkeypatch, change_two_others)
    assert sharers.meter.used_bytes() < 125 * MIB
    sharers.assert_counted_once()


def test_it_measures_under_gvisor(monkeypatch):
    """Its /proc has no vmstat, no parts of the resident size, and a loadavg that never changes."""

    def as_gvisor(path):
        fixed = {"/proc/vmstat": b"", "/proc/loadavg": b"0.00 0.00 0.00 0/0 0\n"}
        return fixed.get(path, re.sub(rb"\nRss\w+:.*", b"", read_small(path)))

    monkeypatch.setattr(tree, "read_small", as_gvisor)
    meter = tree.TreeMeter(os.getpid(), 1 << 40)
    for _ in range(3):
        before = meter.used_bytes() or 0
    hog = "import sys; held = b'x' * (100 << 20); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", hog], stdin=subprocess.PIPE):
        assert wait_until(lambda: (meter.used_bytes() or 0) > before + 90 * MIB)
