"""A user's folder with a matrix in it, and hotfire run there as a user runs it."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import yaml

from hotfire.backends.process import free_port
from tests.warm_start import run_hotfire

ROOT = Path(__file__).parents[1]
DATA = Path(__file__).with_name("data")
ENGINE = Path(__file__).with_name("doubles") / "engine.py"
DOUBLE = [sys.executable, "-S", str(ENGINE), "--port", "{port}"]
HOTFIRE = [sys.executable, "-m", "hotfire"]
PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
MIB = 1 << 20


def patched_hotfire(code):
    """The program of a hotfire that runs this code first."""
    return [sys.executable, "-c", f"import hotfire.cli\n{code}\nhotfire.cli.main()"]


def wait_until(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {timeout_s} s"
        time.sleep(0.02)
    return value


def sent_to(command, reproduction):
    """Runs a reproduction's script against a double that this command starts."""
    port = str(free_port())
    with subprocess.Popen(
        [port if word == "{port}" else word for word in command], stderr=subprocess.DEVNULL
    ) as server:
        try:
            send = [sys.executable, "-S", reproduction / "send_requests.py", f"http://127.0.0.1:{port}"]
            return subprocess.run(send, capture_output=True, text=True, timeout=60, check=False)
        finally:
            server.kill()


def alive(processes):
    def lives(process):
        with suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if lives(process)]


def scenarios(**args_by_name):
    """Versions that differ only in the double's flags. The first is the baseline."""
    return [
        {"name": name, **(args if isinstance(args, dict) else {"args": args})} for name, args in args_by_name.items()
    ]


def verdicts(cell, *wanted):
    return {name for name, check in cell["checks"].items() if check["verdict"] in wanted}


def failed(cell):
    return verdicts(cell, "fail")


def outcome(cell):
    return cell["verdict"], verdicts(cell, "fail", "unknown")


def assert_outcome(cell, wanted):
    assert outcome(cell) == wanted, {name: check for name, check in cell["checks"].items() if check["message"]}


@dataclass
class Finished:
    code: int
    stdout: str
    stderr: str
    out: Path

    def __repr__(self):
        return f"<exit {self.code}\n{self.stdout}\n{self.stderr}>"

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def results(self):
        assert (self.out / "results.json").exists(), self
        return json.loads((self.out / "results.json").read_text())

    @property
    def cells(self):
        return self.results["cells"]

    def cell(self, version=None, **axes):
        wanted = axes | ({"version": version} if version else {})
        (cell,) = [cell for cell in self.cells if all((cell | cell["params"])[axis] == wanted[axis] for axis in wanted)]
        return cell

    def cells_of(self, version):
        return [cell for cell in self.cells if cell["version"] == version]

    def record(self, version=None, **axes):
        return json.loads((self.out / self.cell(version, **axes)["record"]).read_text())


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.out = folder / "hotfire-results"
        self.journal = folder / "journal"
        self.program = HOTFIRE
        # Without its bytecode, each of some hundred starts of hotfire would take a second longer.
        outside = ("GITHUB_", "PYTEST_", "CUDA_VISIBLE_DEVICES", "HOTFIRE_RUNNER", "PYTHONDONTWRITEBYTECODE")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(outside)}
        self.env |= {"HOTFIRE_LOCKS": str(folder / "locks"), "HF_HUB_CACHE": str(folder / "hub")}

    def write(self, name="matrix.yaml", **keys):
        """By default a short load on the engine double."""
        matrix = {
            "command": [*DOUBLE, "--journal", str(self.journal)],
            "workload": {"prompt_tokens": 32, "max_tokens": 8},
        }
        keys = self.with_what_is_off(keys)
        # Or versions with the same flags would be one engine, which tests no upgrade.
        if "versions" in keys and "command" not in keys:
            keys.setdefault("env", {"DOUBLE_VERSION": "{version}"})
        matrix = {key: value for key, value in (matrix | keys).items() if value is not None}
        (self.folder / name).write_text(yaml.safe_dump(matrix, sort_keys=False))
        return name

    def with_what_is_off(self, keys):
        """As a process the double answers no probes, and on a busy machine it looks slow now and then."""
        return {"probes": False, "stress": False} | keys | {"limits": {"speed_starts": 0} | (keys.get("limits") or {})}

    def start(self, *arguments, program=None, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [*(program or self.program), *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=self.env, **pipes, **options)

    def finish(self, process, timeout_s=300, out=None):
        try:
            stdout, stderr = process.communicate(timeout=timeout_s)
        finally:
            process.kill()
        return self.finished(process.returncode, stdout, stderr, out)

    def finished(self, code, stdout, stderr, out):
        assert "Traceback (most recent" not in stderr, stderr
        return Finished(code, stdout, stderr, self.folder / out if out else self.out)

    def hotfire(self, *arguments, out=None, **options):
        arguments = [*map(str, arguments), *(("--out", str(out)) if out else ())]
        if options or self.program != HOTFIRE:
            return self.finish(self.start(*arguments, **options), out=out)
        return self.finished(*run_hotfire(arguments, self.folder, self.env), out)

    def run(self, *arguments, **keys):
        return self.hotfire("run", self.write(**keys), *arguments)

    def pytest(self, *arguments):
        return self.hotfire(*arguments, program=PYTEST)

    def noted(self, event):
        lines = self.journal.read_text().split("\n")[:-1] if self.journal.exists() else []
        return [entry for entry in map(json.loads, lines) if entry["event"] == event]


class InMemoryProject(Project):
    """Its engines run on the back end in doubles/in_memory.py, with every default on but the stress."""

    def __init__(self, folder):
        super().__init__(folder)
        self.env |= {"HOTFIRE_BACKEND": "tests.doubles.in_memory", "PYTHONPATH": str(ROOT)}

    def with_what_is_off(self, keys):
        """The stress sends hundreds of requests, which would make each of these tests several seconds longer."""
        return {"stress": False} | keys
