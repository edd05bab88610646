"""Leases, busy GPUs and ballast, on the NVML double."""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.project import MIB, Project, scenarios, wait_until

WORK = "--gpu-mib 1000 --token-delay 0.005"


def test_each_cell_starts_once_and_no_gpu_is_shared_by_two_runs_at_once(project, add_gpus):
    add_gpus(project, *[24_000] * 4)
    matrix = project.write(
        versions=["old", "new"], params={"tp": [1, 2, 4]}, gpus="{tp}", concurrency=[1, 2], args=WORK
    )
    processes = {
        out: project.start("run", matrix, "-n", workers, "--out", out) for out, workers in (("one", "auto"), ("two", 3))
    }
    runs = [project.finish(process, out=out) for out, process in processes.items()]
    starts = project.noted("start")
    assert [run.code for run in runs] == [0, 0], runs
    assert sorted(len(start["gpus"]) for start in starts) == [1] * 8 + [2] * 8 + [4] * 8
    assert [start["shared_with"] for start in starts] == [[]] * 24
    ends = {prompt["pid"]: prompt["time"] for prompt in project.noted("prompt")}
    overlapping = [(a, b) for a, b in itertools.combinations(starts, 2) if b["time"] < ends[a["pid"]]]
    assert overlapping, "cells did run side by side"
    assert not [(a, b) for a, b in overlapping if set(a["gpus"]) & set(b["gpus"])]


def test_a_wide_cell_is_not_starved_by_another_runs_narrow_ones(project, add_gpus):
    add_gpus(project, 24_000, 24_000)
    narrow = project.start(
        "run",
        project.write("narrow.yaml", gpus=1, concurrency=list(range(1, 13)), args=f"{WORK} --start-delay 0.7"),
        "-n",
        2,
        "--out",
        "narrow",
    )
    wait_until(lambda: project.noted("start"))
    assert project.run(gpus=2, args=WORK).code == 0
    assert project.finish(narrow).code == 0
    assert [len(start["gpus"]) for start in project.noted("start")].index(2) < 10


def test_compared_versions_get_the_same_model_of_gpu(project, add_gpus):
    add_gpus(project, (24_000, "small"), (80_000, "large"), (24_000, "small"))
    run = project.run(
        "-n", 3, versions=["a", "b", "c"], gpus=1, params={"size": ["1GiB", "80GB"]}, min_card_size="{size}", args=WORK
    )
    assert run.code == 0, run
    models = [
        {cell["memory"]["gpus"][0]["name"] for cell in run.cells if cell["params"]["size"] == size}
        for size in ("1GiB", "80GB")
    ]
    assert (len(models[0]), models[1]) == (1, {"large"})


def test_where_they_cannot_their_comparison_is_unknown(project, add_gpus):
    add_gpus(project, (24_000, "small"), (80_000, "large"))
    run = project.run(versions=scenarios(old="", new={"min_card_size": "80GB"}), gpus=1, args=WORK)
    assert (run.code, "another model of GPU" in run.cell("new")["checks"]["gpu_memory"]["message"]) == (125, True)


@pytest.mark.parametrize(
    ("keys", "words"), [({"gpus": 3}, "needs 3 GPUs"), ({"gpus": 1, "min_card_size": "80GB"}, "of at least")]
)
def test_a_cell_that_can_never_be_placed_is_unknown_at_once(project, add_gpus, keys, words):
    add_gpus(project, 24_000, 24_000)
    run = project.run(**keys)
    assert (run.code, words in run.stdout, project.noted("start")) == (125, True, [])


def test_a_busy_gpu_is_passed_over_then_waited_for_then_unknown(project, add_gpus):
    gpus = add_gpus(project, 24_000, 24_000)
    with gpus.stranger(0, 1300) as stranger:
        run = project.run(params={"tp": [1, 2]}, gpus="{tp}", timeouts={"gpu": "0.3s"}, args=WORK)
        assert [start["gpus"] for start in project.noted("start")] == [["1"]]
        assert f"GPU 0 has 1.27 GiB held by sleep (pid {stranger.pid}" in run.cell(tp="2")["trouble"]
        waiting = project.start("run", project.write(gpus=2, args=WORK))
        assert "waiting for a busy GPU" in waiting.stderr.readline()
    assert project.finish(waiting).code == 0


@pytest.mark.parametrize(
    ("version", "args", "flags"),
    [
        ("v0.6.2", "", {"--gpu-memory-utilization": 0.9 * 12_288 / 79_700}),
        ("v0.6.2", "--gpu-memory-utilization=0.5", {"--gpu-memory-utilization": 0.5 * 12_288 / 79_700}),
        (
            "v0.9.0",
            "--max-num-seqs 8",
            {
                "--gpu-memory-utilization": 1 - 0.1 * 12_288 / 79_700,
                "--max-num-seqs": 8,
                "--max-num-batched-tokens": 2048,
            },
        ),
        ("v0.35.0", "", {"--max-num-seqs": 256, "--max-num-batched-tokens": 2048}),
    ],
)
def test_vllm_is_told_what_the_small_gpu_would_give_it(project, add_gpus, version, args, flags):
    add_gpus(project, 80_000)
    project.run(engine="vllm", versions=version, simulate_card_size="12GiB", args=args)
    given = project.noted("start")[0]["arguments"][4:]
    assert {flag: float(value) for flag, value in zip(given[::2], given[1::2], strict=True)} == pytest.approx(
        flags, abs=0.001
    )


def test_ballast_makes_a_small_gpus_bug_show_and_is_not_the_engines_use(project, add_gpus):
    add_gpus(project, 80_000)
    versions = scenarios(fits="--gpu-mib 11000", too_large="--gpu-mib 13000")
    run = project.run(
        versions=versions, gpus=1, simulate_card_size="12GiB", limits={"gpu_peak": "95%"}, timeouts={"gpu": "0s"}
    )
    (gpu,) = run.cell("fits")["memory"]["gpus"]
    assert [(cell["verdict"], cell["failure"] and cell["failure"]["cause"]) for cell in run.cells] == [
        ("pass", None),
        ("fail", "gpu_oom"),
    ]
    assert (gpu["peak_bytes"], gpu["least_free_bytes"], gpu["held_before_bytes"]) == (
        11_000 * MIB,
        1288 * MIB,
        300 * MIB,
    )


def test_doctor_gives_the_fix_for_what_a_matrix_lacks(project, add_gpus):
    project.env |= {"DOCKER_HOST": "unix:///nonexistent.sock", "HF_TOKEN": "hub-sesame"}
    gpus = add_gpus(project, 24_000)
    assert project.hotfire("doctor").code == project.hotfire("doctor", project.write(gpus=1)).code == 0
    versions = scenarios(a={"image": "any"}, b={"command": "no-such-engine"})
    with gpus.stranger(0, 9000):
        finished = project.hotfire("doctor", project.write(versions=versions, gpus=2, models="./absent"))
    problems = dict(line[8:].split(": ", 1) for line in finished.stdout.splitlines() if line.startswith("problem"))
    assert finished.code == 125
    fixes = {
        "Docker": "systemctl start",
        "GPUs": "sleep (pid",
        "2 GPUs": "use a runner",
        "program of version b": "correct the command",
        "model ./absent": "check its path",
    }
    assert {subject: fix for subject, fix in fixes.items() if fix in problems[subject]} == fixes
    assert "ok      hub token: set" in finished.stdout
    assert "sesame" not in finished.stdout


def test_doctor_looks_at_images(project, double_image):
    finished = project.hotfire(
        "doctor", project.write(versions=scenarios(a={"image": double_image}, b={"image": "127.0.0.1:1/absent"}))
    )
    assert f"ok      image {double_image}: on this host" in finished.stdout
    assert "problem image 127.0.0.1:1/absent: it is not here" in finished.stdout


AS_USER = """
import os, sys
from hotfire.host.gpus.lease import GpuNeed, lease
from hotfire.host.gpus.inventory import all_gpus
from hotfire.host.runner_profile import Runner
runner = Runner("any")
all_gpus(runner)
os.umask(0o077)
os.setuid(int(sys.argv[1]))
with lease(runner, GpuNeed(1, None, 30), lambda why: print("waiting", flush=True)):
    print("leased", flush=True)
    sys.stdin.read()
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")
def test_a_lease_holds_between_users(add_gpus):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o1777)
        project = Project(Path(folder))
        add_gpus(project, 24_000)

        def start(user):
            return project.start(user, program=[sys.executable, "-c", AS_USER], stdin=subprocess.PIPE)

        first = start(60_001)
        assert first.stdout.readline() == "leased\n"
        second = start(60_002)
        assert second.stdout.readline() == "waiting\n"
        assert project.finish(first).code == 0
        assert project.finish(second).stdout.endswith("leased\n")
