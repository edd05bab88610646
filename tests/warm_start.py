"""Runs hotfire in a fork of a process that has imported it already, which saves each run a second and a half.

The fork is a whole process, with its own folder, variables and output, and it ends as `python -m hotfire` does.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile

import msgspec

from hotfire.diagnosis.patterns import patterns
from hotfire.records.folder import Plan
from hotfire.records.record import Record
from hotfire.records.results import Results
from hotfire.report.page import templates

# Python or the loader reads these only at its start, so each set of them needs a parent of its own.
READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "TZ")
IMPORTED = [
    *("hotfire.cli", "hotfire.backends.process", "hotfire.commands.run", "hotfire.commands.report"),
    *("hotfire.commands.explain.explanation", "hotfire.commands.bisect.regression", "hotfire.report.progress"),
    *("jsonschema", "numpy", "docker"),
]
TIMEOUT_S = 900


@functools.cache
def parent_for(variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith(READ_AT_START)} | dict(variables)
    parent = subprocess.Popen([sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env)
    atexit.register(parent.communicate)
    return parent


def run_hotfire(arguments, folder, env):
    """Gives its exit code, its standard output and its standard error."""
    parent = parent_for(frozenset(each for each in env.items() if each[0].startswith(READ_AT_START)))
    with tempfile.NamedTemporaryFile("r") as stdout, tempfile.NamedTemporaryFile("r") as stderr:
        order = {"arguments": arguments, "folder": str(folder), "env": env, "output": [stdout.name, stderr.name]}
        parent.stdin.write(json.dumps(order).encode() + b"\n")
        parent.stdin.flush()
        return int(parent.stdout.readline()), stdout.read(), stderr.read()


def become_hotfire(arguments, folder, env, output):
    for descriptor, path in enumerate([os.devnull, *output]):
        opened = os.open(path, os.O_RDWR | os.O_APPEND)
        os.dup2(opened, descriptor)
        os.close(opened)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    signal.alarm(TIMEOUT_S)
    runpy.run_module("hotfire", run_name="__main__", alter_sys=True)


def warm_up():
    """Does what every run would do alike."""
    for module in IMPORTED:
        importlib.import_module(module)
    for kind in (Plan, Record, Results):
        msgspec.json.Decoder(kind)
    patterns()
    templates().get_template("run.html")


def serve():
    warm_up()
    gc.freeze()
    for line in sys.stdin:
        if not (child := os.fork()):
            become_hotfire(**json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    serve()
