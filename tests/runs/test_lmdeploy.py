"""The first reported case on the real lmdeploy 0.4.2 and 0.5.0, with a double only for their CUDA extension."""

import os
import shlex
import shutil

import pytest

from tests.project import ENGINE, failed
from tests.runs import lmdeploy_releases
from tests.runs.cases import COMMIT, cache_model

pytestmark = [pytest.mark.engine, pytest.mark.long]

MODEL = "lmdeploy/llama2-chat-70b-4bit"


@pytest.fixture
def run_case(project, add_gpus):
    """Runs the shipped matrix with `lmdeploy` on the PATH in place of its image, and a small model under its name."""
    prefix = lmdeploy_releases.install()
    add_gpus(project, (46_068, "A40"))
    cache_model(project, MODEL)
    (snapshot,) = project.folder.glob(f"hub/*/snapshots/{COMMIT}")
    shutil.rmtree(snapshot)
    shutil.copytree(prefix / "model", snapshot, copy_function=os.symlink)
    program = project.folder / "bin" / "lmdeploy"
    program.parent.mkdir()
    command = shlex.join(map(str, [prefix / "bin/python", ENGINE.with_name("turbomind.py")]))
    program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    program.chmod(0o755)
    project.env |= {"PATH": f"{program.parent}:{os.environ['PATH']}", "HF_HUB_OFFLINE": "1"}
    source = ["--set", "image=", "--set", f"env.PYTHONPATH={prefix}/{{version}}"]
    # Through the stand-in and lmdeploy's Python, the stress would take its whole budget.
    source += ["--set", "stress=false"]
    return lambda *arguments: project.hotfire("run", "case-1-lmdeploy-concurrency", *source, *arguments)


def engine_log(run, version):
    return (run.out / run.cell(version)["record"]).with_name("engine.log").read_text()


def test_0_5_0_runs_out_under_the_reported_load_and_0_4_2_does_not(project, run_case):
    project.env["DOUBLE_OOM_IN"] = "0.5.0"
    run = run_case()
    old, new = run.cells
    assert (run.code, old["verdict"], new["verdict"]) == (1, "pass", "fail"), run
    assert (old["requests"]["complete"], old["requests"]["peak_open"]) == (30, 30)
    assert new["failure"].items() >= {"cause": "gpu_oom", "phase": "load"}.items()
    assert "allocator.h:231" in new["failure"]["evidence"]
    assert "regressed" in run.stdout


def test_with_no_fault_both_pass_on_prompts_of_the_reported_length(run_case):
    run = run_case("--set", "limits.speed_starts=0")
    assert run.code == 0, run
    assert [(cell["verdict"], cell["requests"]["complete"]) for cell in run.cells] == [("pass", 30)] * 2
    for version in ("v0.4.2", "v0.5.0"):
        assert engine_log(run, version).count("input_tokens=2600, max_new_tokens=1024") >= 30


def test_a_workload_longer_than_the_session_fails_with_the_fix(run_case):
    run = run_case("--set", "workload.prompt_tokens=7900", "--set", "workload.requests=2", "--set", "concurrency=2")
    assert (run.code, [failed(cell) for cell in run.cells]) == (1, [{"complete"}] * 2), run
    assert "run out of tokens" in engine_log(run, "v0.4.2")
    assert "Truncate max_new_tokens" in engine_log(run, "v0.5.0")
    assert run.stdout.count("advice: The prompt plus max_tokens is over the context. Raise --session-len") == 2
