"""Kills runs in every way, and finds nothing left and nothing lost."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.conftest import unavailable
from tests.project import HOTFIRE, ROOT, alive, scenarios, wait_until

# The double's flags that keep a trial in that phase, and what shows that it is there.
PHASES = {
    "startup": ("--start-delay 600 --say HERE", "HERE"),
    "load": ("--fault hang --fault-says HERE", "HERE"),
    "after_load": ("--fault hang-after-load --fault-at 8 --fault-says HERE", "HERE"),
}
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]


def start_and_hold(project, phase, *arguments, **keys):
    """A run whose first cell is done and whose second is stuck in the phase."""
    flags, sign = PHASES[phase]
    matrix = project.write(versions=scenarios(done="", stuck=f"{flags} --child detached --ignore-sigterm"), **keys)
    process = project.start("run", matrix, *arguments, start_new_session=True)
    log = project.out / "cells/stuck-c1/engine.log"
    wait_until(
        lambda: log.exists() and sign in log.read_text() and (project.out / "cells/done-c1/record.json").exists()
    )
    time.sleep(0.2)
    return process


def assert_nothing_lost(project, process, number):
    run = project.finish(process, timeout_s=7)
    if number != signal.SIGKILL:
        assert (run.code, run.results["interrupted"]) == (130, True)
        assert [cell["verdict"] for cell in run.cells] == ["pass", "unknown"]
    assert (project.out / "cells/done-c1/record.json").exists()
    # Another worker may live just long enough to note that this cell's was killed.
    stuck = project.out / "cells/stuck-c1/record.json"
    assert not stuck.exists() or json.loads(stuck.read_text())["trouble"]


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
def test_a_signal_leaves_no_container(project, double_image, new_containers, number, phase):
    process = start_and_hold(project, phase, image=double_image, command="--host 0.0.0.0")
    assert len(new_containers()) == 1
    process.send_signal(number)
    assert_nothing_lost(project, process, number)
    wait_until(lambda: not new_containers(), timeout_s=5 if number == signal.SIGKILL else 0)


@pytest.mark.parametrize(
    ("number", "workers", "whom"),
    [
        (signal.SIGINT, 1, "group"),
        (signal.SIGINT, 2, "group"),
        (signal.SIGTERM, 1, "hotfire"),
        (signal.SIGTERM, 2, "hotfire"),
        (signal.SIGKILL, 1, "group"),
        (signal.SIGKILL, 2, "hotfire"),
    ],
)
def test_a_signal_leaves_no_process(project, number, workers, whom):
    process = start_and_hold(project, "load", "-n", workers)
    family = psutil.Process(process.pid).children(recursive=True)
    assert any("time.sleep(600)" in " ".join(member.cmdline()) for member in family), "the detached child is among them"
    (os.killpg if whom == "group" else os.kill)(process.pid, number)
    assert_nothing_lost(project, process, number)
    wait_until(lambda: not alive(family), timeout_s=5)
    resumed = project.run("--resume", versions=["done", "stuck"])
    assert (resumed.code, len(project.noted("start"))) == (0, 3)


def test_a_killed_worker_costs_only_its_own_cell(project):
    process = start_and_hold(project, "load", "-n", 2)
    engine = psutil.Process(max(project.noted("start"), key=lambda start: len(start["arguments"]))["pid"])
    family = engine.parent().children(recursive=True)
    engine.parent().parent().kill()
    wait_until(lambda: not alive(family), timeout_s=5)
    run = project.finish(process)
    assert (run.code, [cell["verdict"] for cell in run.cells], len(project.noted("start"))) == (
        125,
        ["pass", "unknown"],
        2,
    )
    assert "was killed" in run.cell("stuck")["trouble"]


def kill_with_its_watchdogs(process):
    watchdogs = psutil.Process(process.pid).children()
    for member in (*watchdogs, process):
        member.send_signal(signal.SIGSTOP)
    for member in (*watchdogs, process):
        member.kill()
    process.communicate()


def test_clean_removes_a_dead_runs_container_and_no_other(project, daemon, double_image, new_containers):
    unrelated = daemon.containers.run(double_image, detach=True, labels={"hotfire.owner": "someone-else"})
    try:
        process = start_and_hold(project, "load", image=double_image, command="--host 0.0.0.0")
        project.hotfire("clean")
        assert len(new_containers()) == 1
        assert "a run is live" in project.hotfire("clean", "--prune").stdout
        kill_with_its_watchdogs(process)
        assert "removed container" in project.hotfire("clean").stdout
        unrelated.reload()
        assert (new_containers(), unrelated.status) == (set(), "running")
    finally:
        unrelated.remove(force=True)


def test_clean_removes_a_dead_runs_processes(project):
    process = start_and_hold(project, "load")
    family = psutil.Process(process.pid).children(recursive=True)
    project.hotfire("clean")
    assert alive(family) == family
    kill_with_its_watchdogs(process)
    assert "removed process" in project.hotfire("clean").stdout
    assert alive(family) == []


@contextmanager
def daemon_proxy(path):
    """Forwards to the real daemon until the block ends."""
    sockets = [socket.socket(socket.AF_UNIX)]
    sockets[0].bind(str(path))
    sockets[0].listen()

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def accept():
        with suppress(OSError):
            while True:
                ends = [sockets[0].accept()[0], socket.socket(socket.AF_UNIX)]
                sockets.extend(ends)
                ends[1].connect(os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://"))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield
    finally:
        for end in sockets:
            with suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)


def test_a_daemon_that_goes_away_is_unknown(project, double_image, new_containers):
    project.env["DOCKER_HOST"] = f"unix://{project.folder}/d.sock"
    with daemon_proxy(project.folder / "d.sock"):
        process = start_and_hold(project, "load", image=double_image, command="--host 0.0.0.0")
    run = project.finish(process, timeout_s=30)
    assert (run.code, [cell["verdict"] for cell in run.cells]) == (125, ["pass", "unknown"])
    assert "The Docker daemon cannot be reached" in run.stdout
    del project.env["DOCKER_HOST"]
    wait_until(lambda: project.hotfire("clean") and not new_containers())


@pytest.mark.parametrize("kib", [4, 16, 64])
def test_a_full_disk_is_unknown(project, kib):
    on_small_disk = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        f'mount -t tmpfs -o size={kib}k none small && exec "$@"',
        "sh",
    ]
    (project.folder / "small").mkdir()
    if subprocess.run([*on_small_disk, "true"], cwd=project.folder).returncode:
        unavailable("no file system can be mounted here")
    project.env["LONG"] = "x" * 100_000
    run = project.hotfire(
        "run", project.write(args="--say-env LONG"), "--out", "small/results", program=[*on_small_disk, *HOTFIRE]
    )
    assert run.code == 125, run
    assert "No space left on device" in run.stdout + run.stderr


def in_a_container(project, daemon, image, **options):
    """hotfire, from this machine's own files, in a container with the Docker socket."""
    shared = {ROOT, Path(sys.prefix), Path(sys.base_prefix), *map(Path, ("/usr", "/lib", "/lib64", "/etc/ld.so.cache"))}
    volumes = [
        *(f"{path}:{path}:ro" for path in shared if path.exists()),
        "/var/run/docker.sock:/var/run/docker.sock",
        f"{project.folder}:{project.folder}",
    ]
    env = {name: project.env[name] for name in ("HOTFIRE_LOCKS", "HF_HUB_CACHE")} | {
        "HOTFIRE_CACHE": str(project.folder / "cache"),
        "PYTHONPATH": "",
    }
    matrix = project.write(image=image, command=None, versions=["a", "b"], env={"NAME": "{version}"})
    options["volumes"] = volumes + options.get("volumes", [])
    container = daemon.containers.run(
        image,
        ["run", matrix],
        entrypoint=HOTFIRE,
        working_dir=str(project.folder),
        environment=env,
        detach=True,
        **options,
    )
    try:
        return container.wait()["StatusCode"], container.logs().decode()
    finally:
        container.remove(force=True)


def test_the_recipe_for_a_runner_in_a_container_works(project, daemon, double_image):
    recipe = {
        "network_mode": "host",
        "pid_mode": "host",
        "cgroupns": "host",
        "volumes": ["/sys/fs/cgroup:/sys/fs/cgroup:ro"],
    }
    code, output = in_a_container(project, daemon, double_image, **recipe)
    assert (code, "8 of 8 responses complete" in output) == (0, True), output


def test_without_it_the_run_exits_125_and_says_what_is_missing(project, daemon, double_image):
    code, output = in_a_container(project, daemon, double_image)
    assert (code, "starting" in output) == (125, False), output
    assert "--network=host --pid=host" in output
