"""What hotfire costs around an engine: watching it, time added to a cell, idle GPUs, and a cancelled run.

Usage: python -m benchmarks.runs. Needs Docker and a C compiler. The engine and the GPUs are the tests' doubles.
"""

import json
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import docker
import psutil

from tests import images
from tests.doubles.gpus import GpuDoubles, build_libraries
from tests.project import Project, wait_until


def project_in(folder, name, gpus=0):
    project = Project(Path(folder, name))
    project.folder.mkdir()
    if gpus:
        project.env |= GpuDoubles(build_libraries(project.folder), project.folder / "gpus", [24_000] * gpus).env
    return project


def watching(project, label):
    """All of hotfire's CPU while one stream waits for its first token: two GPUs, five processes, and metrics."""
    args = "--gpu-mib 1000 --child shares-memory --fault hang --fault-at 1"
    process = project.start("run", project.write(engine="vllm", gpus=2, args=args))
    wait_until(lambda: project.noted("prompt"))
    time.sleep(5)
    before = sum(psutil.Process(process.pid).cpu_times()[:2])
    time.sleep(15)
    print(
        f"watching by {label}: {(sum(psutil.Process(process.pid).cpu_times()[:2]) - before) / 15:.1%} of a core",
        flush=True,
    )
    process.terminate()
    project.finish(process)


def added_time(project, label, **keys):
    """The whole run's time, less the engine's own start and load. Stopping counts as hotfire's."""
    started = time.monotonic()
    run = project.run(versions=[f"v{number}" for number in range(10)], **keys)
    wall_s = time.monotonic() - started
    records = [json.loads((run.out / cell["record"]).read_text()) for cell in run.cells]
    own_s = sum(record["startup_s"] + record["load"]["duration_s"] for record in records)
    print(f"{label}: {(wall_s - own_s) / 10:.2f} s added to a cell; {wall_s / 10:.2f} s a cell in all", flush=True)


def busy_gpus(project):
    """A GPU is busy from its engine's start to its last request."""
    keys = {"versions": ["old", "new"], "params": {"tp": [1, 2, 4]}, "gpus": "{tp}", "concurrency": [5, 6, 7, 8]}
    assert project.run("-n", "auto", args="--gpu-mib 1000 --start-delay 4.9", **keys).code == 0
    starts, ends = project.noted("start"), {prompt["pid"]: prompt["time"] for prompt in project.noted("prompt")}
    used_s = sum(len(start["gpus"]) * (ends[start["pid"]] - start["time"]) for start in starts)
    print(f"{len(starts)} cells: GPUs {used_s / 4 / (max(ends.values()) - starts[0]['time']):.1%} busy", flush=True)


def cancelled(project):
    """From SIGTERM to the exit, on two workers, with one cell of 500 still running."""
    stuck = [{"when": {"version": "new", "p": 249}, "args": "--start-delay 600 --ignore-sigterm"}]
    matrix = project.write(versions=["old", "new"], params={"p": list(range(250))}, overrides=stuck)
    process = project.start("run", matrix, "-n", 2)
    threading.Thread(target=lambda: process.stderr.read(), daemon=True).start()
    wait_until(lambda: len(list(project.out.glob("cells/*/record.json"))) == 499, timeout_s=900)
    started = time.monotonic()
    process.terminate()
    process.stdout.read()
    process.wait()
    verdicts = Counter(cell["verdict"] for cell in json.loads((project.out / "results.json").read_text())["cells"])
    print(f"500 cells, cancelled: exit after {time.monotonic() - started:.1f} s with {dict(verdicts)}", flush=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        watching(project_in(folder, "cgroup", 2), "cgroup, where allowed")
        tree = project_in(folder, "tree", 2)
        tree.env["HOTFIRE_NO_CGROUP"] = "1"
        watching(tree, "process tree")
        added_time(project_in(folder, "process", 1), "process", gpus=1, args="--gpu-mib 1000")
        client = docker.from_env(timeout=600)
        image = images.python_image(client, "hotfire-benchmark:double")
        try:
            added_time(
                project_in(folder, "container"), "container", image=image, command=None, env={"NAME": "{version}"}
            )
        finally:
            client.images.remove(image)
        busy_gpus(project_in(folder, "busy", 4))
        cancelled(project_in(folder, "cancelled"))


if __name__ == "__main__":
    main()
