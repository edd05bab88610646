"""The workflows as files, and the fleet's jobs. tests/workflows runs them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from hotfire.host.runner_profile import load_runner
from hotfire.packages.conda import conda_environment
from hotfire.run.shards import cells_of_shard, job_matrix
from tests.matrix.planning import cells_of
from tests.project import ROOT

BIN = Path(sys.executable).parent


def test_jobs_go_to_the_smallest_runner_that_will_do_and_stay_within_256(tmp_path):
    cells = cells_of(
        tmp_path,
        f"command: s\nversions: [a, b]\nconcurrency: {list(range(1, 201))}\nparams: {{tp: [0, 1, 4]}}\ngpus: '{{tp}}'",
    )
    jobs = job_matrix(cells, {name: load_runner(name) for name in ("nvidia-multi", "nvidia-single", "cpu")}, 256)[
        "include"
    ]
    shards = [cells_of_shard(cells, job["shard"]) for job in jobs]
    assert 200 < len(jobs) <= 256
    assert sorted(cell.id for shard in shards for cell in shard) == sorted(cell.id for cell in cells)
    assert {(cell.gpus, job["runs-on"][-1]) for job, shard in zip(jobs, shards, strict=True) for cell in shard} == {
        (0, "cpu"),
        (1, "gpu"),
        (4, "multi-gpu"),
    }
    assert all(cell.baseline_id in {None, *(other.id for other in shard)} for shard in shards for cell in shard)


def test_a_cell_that_no_runner_can_take_is_refused(project):
    refused = project.hotfire("plan", project.write(gpus=8), "--github")
    assert (refused.code, "no runner has 8 GPUs" in refused.stderr) == (2, True)


@pytest.mark.parametrize("prompts", [[], ["--prompts", "prompts.txt"]], ids=["generated prompts", "own prompts"])
def test_the_examples_beside_a_deployment_are_valid(project, prompts):
    (project.folder / "run.sh").write_text("docker run vllm/vllm-openai:v0.11.0 --model org/model")
    (project.folder / "prompts.txt").write_text("Say hello.\n")
    project.hotfire("init", "--from", "run.sh", "--versions", "v0.11.0,v0.12.0", *prompts)
    keys, _, examples = (project.folder / "hotfire.yaml").read_text().partition("change does.\n")
    (project.folder / "hotfire.yaml").write_text(keys + "\n" + re.sub(r"(?m)^# ", "", examples))
    planned = project.hotfire("plan", "hotfire.yaml")
    assert (planned.code, "limits: {leak" in examples) == (0, True), planned


def test_init_can_leave_the_workflows_for_later(project):
    assert project.hotfire("init", "--no-workflows").code == 0
    assert [(project.folder / name).exists() for name in ("hotfire.yaml", ".github")] == [True, False]
    project.hotfire("init")
    assert (project.folder / ".github/workflows/hotfire-gate.yml").exists()


def test_only_a_job_in_a_cluster_has_a_container(tmp_path):
    runners = {name: load_runner(name) for name in ("cpu", "kubernetes")}
    containers = []
    for keys in ("", "kubernetes: true"):
        cells = cells_of(tmp_path, f"engine: vllm\nimage: a:1\nmodels: [a/b]\ngpus: 0\n{keys}")
        containers += [job.get("container") for job in job_matrix(cells, runners, 1)["include"]]
    assert containers == [None, "python:3.13"]


def test_init_overwrites_nothing(project):
    project.hotfire("init", "--engine", "sglang")
    assert project.hotfire("plan", "hotfire.yaml").code == 0
    commented = (project.folder / "hotfire.yaml").read_text().partition("change does.\n")
    (project.folder / "hotfire.yaml").write_text(mine := commented[0] + "\n" + re.sub(r"(?m)^# ", "", commented[2]))
    assert project.hotfire("plan", "hotfire.yaml").code == 0, "its commented examples are valid"
    assert "wrote" not in project.hotfire("init").stdout
    assert (project.folder / "hotfire.yaml").read_text() == mine


@pytest.mark.engine
def test_actionlint_and_zizmor_pass_on_all_workflows(project):
    project.hotfire("init")
    shutil.copy(ROOT / ".github/workflows/tests.yml", project.folder / ".github/workflows")
    subprocess.run(["git", "init", "--quiet"], cwd=project.folder, check=True)
    actionlint = Path(conda_environment(["actionlint"], print).prefix, "bin/actionlint")
    for command in ([actionlint, "-verbose"], [BIN / "zizmor", "--offline", "."]):
        done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "hotfire-fleet.yml" in done.stderr


@pytest.mark.parametrize("path", sorted((ROOT / "ci/workflows").iterdir()), ids=lambda path: path.name)
def test_no_fork_can_start_a_workflow_on_the_runner(path):
    # YAML reads the key `on` as true.
    workflow = yaml.safe_load(path.read_text())
    assert set(workflow[True]) <= {"push", "schedule", "workflow_dispatch", "workflow_call"}
    for job in (job for job in workflow["jobs"].values() if "write" in job["permissions"].values()):
        commands = {step["with"].get("command", "run") for step in job["steps"] if step["uses"].startswith("./")}
        assert (job["runs-on"], commands <= {"ci", "history"}) == ("ubuntu-latest", True), "it runs no engine"
