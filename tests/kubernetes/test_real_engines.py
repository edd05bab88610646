"""Real llama.cpp and Ollama as pods, under a real API server."""

import json
import os
import sys

import pytest
import yaml

from hotfire.backends.process import free_port
from hotfire.deployment.tools import KUBECTL, command_of
from hotfire.sources.builtin_models import write_model
from tests.doubles.nodes import REGISTRY
from tests.project import ENGINE, ROOT, failed, wait_until
from tests.reports.test_repro import reproduce

pytestmark = pytest.mark.engine


@pytest.mark.long
def test_the_demos_regressions_are_found_in_pods(project, new_cluster, llama_images):
    nodes = new_cluster()
    matrices = list(yaml.safe_load_all((ROOT / "matrices/quickstart.yaml").read_text()))
    for matrix in matrices:
        del matrix["conda"], matrix["known_failures"]
        matrix |= {"kubernetes": True, "image": REGISTRY + llama_images, "concurrency": [4], "stress": False}
        matrix["args"] += f" --port {free_port()}"
    (project.folder / "demo.yaml").write_text(yaml.safe_dump_all(matrices))
    run = project.hotfire("run", "demo.yaml", "--gate")
    found = [failed(cell) - {"alive"} if cell["version"] == "6999" else cell["verdict"] for cell in run.cells]
    assert (run.code, found[0], "complete" in found[1], found[2:]) == (
        1,
        "pass",
        True,
        ["pass", {"host_memory", "leak"}],
    ), run
    assert nodes.plane.pods(nodes.namespace) == []


def deployment(image, port):
    container = {
        "name": "llm",
        "image": image,
        "args": [
            "-m",
            "/models/tiny.gguf",
            "--ctx-size",
            "1024",
            "--threads",
            "1",
            "--api-key",
            "$(KEY)",
            "--port",
            port,
        ],
        "env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "llm"}}}],
        "volumeMounts": [{"name": "models", "mountPath": "/models"}],
        "resources": {"limits": {"memory": "2Gi"}},
    }
    spec = {
        "containers": [container],
        "volumes": [{"name": "models", "persistentVolumeClaim": {"claimName": "models"}}],
    }
    template = {"metadata": {"labels": {"app": "llm"}}, "spec": spec}
    return json.dumps({"kind": "Deployment", "metadata": {"name": "llm"}, "spec": {"template": template}})


@pytest.fixture
def deployed(project, new_cluster, llama_images):
    nodes = new_cluster(inside=False)
    nodes.claims["models"] = project.folder / "claim"
    write_model("builtin:tiny", project.folder / "claim/tiny.gguf")
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"llm": "open-sesame"}}
    nodes.plane.create(secret, nodes.namespace)
    (project.folder / "llm.yaml").write_text(deployment(REGISTRY + llama_images.format(version=6441), "80"))
    started = project.hotfire("init", "--from", "llm.yaml", "--kubernetes", "--versions", "6441,6999")
    assert started.code == 0, started
    return nodes


QUICKLY = ["--only", "concurrency=8", "--set", "probes=false", "--set", "stress=false"]


def test_from_a_manifest_to_a_decision_through_a_forwarded_port(project, deployed):
    examined = project.hotfire("doctor", "hotfire.yaml")
    assert (examined.code, "through a forwarded port" in examined.stdout) == (0, True), examined
    run = project.hotfire("run", "hotfire.yaml", "--gate", *QUICKLY, "--set", "limits.speed_starts=0")
    assert (run.code, run.cells[0]["verdict"], failed(run.cells[1]) - {"alive"}) == (1, "pass", {"complete"}), run
    assert "runs-on: hotfire" in (project.folder / ".github/workflows/hotfire-gate.yml").read_text()

    assert project.hotfire("repro", "hotfire-results", out="hotfire-repro").code == 0
    script = (project.folder / "hotfire-repro/start-engine.sh").read_text()
    assert ("claimName: models" in script, "kube port-forward" in script) == (True, True)
    assert ("- $(KEY)" in script, "sesame" in script) == (True, False)


@pytest.mark.long
def test_explain_finds_the_workaround_in_pods(project, deployed):
    explained = project.hotfire("explain", "hotfire.yaml", *QUICKLY)
    assert "With `-kvu` every response is complete" in explained.stdout, explained


@pytest.mark.long
def test_bisect_and_limit_in_pods(project, deployed):
    found = project.hotfire("bisect", "hotfire.yaml", "--good", "6441", "--bad", "6999", "--certain", *QUICKLY)
    answer = json.loads((project.folder / "hotfire-bisect/bisect.json").read_text())
    assert (found.code, answer["first_bad"]) == (0, "6999"), found
    edges = project.hotfire("limit", "hotfire.yaml", "--vary", "concurrency", "--from", 1, "--to", 4, *QUICKLY[2:])
    assert "6441 holds 4 or more; 6999 holds" in edges.stdout, edges
    assert deployed.plane.pods(deployed.namespace) == []


@pytest.mark.long
@pytest.mark.parametrize("models", [[], ["--set", "models=builtin:tiny"]], ids=["on a claim", "copied in"])
def test_a_reproduction_needs_only_kubectl(project, deployed, models):
    project.hotfire("run", "hotfire.yaml", *QUICKLY, "--set", "limits.speed_starts=0", *models)
    folder = project.hotfire("repro", "hotfire-results", out="hotfire-repro").out
    kubectl = project.folder / "bin/kubectl"
    kubectl.parent.mkdir()
    double = ENGINE.with_name("kubectl.py")
    kubectl.write_text(f'#!/bin/sh\nexec {sys.executable} {double} {command_of(KUBECTL)[0]} "$@"')
    kubectl.chmod(0o755)
    path = f"{kubectl.parent}:{os.environ['PATH']}"
    env = {"KUBECONFIG": project.env["KUBECONFIG"], "PATH": path, "API_KEY": "open-sesame"}
    new, old = (reproduce(folder, script, **env) for script in ("start-engine.sh", "start-baseline.sh"))
    assert (new.returncode, "Context size has been exceeded" in new.stdout, old.returncode) == (1, True, 0), (new, old)
    wait_until(lambda: not deployed.plane.pods(deployed.namespace))


@pytest.mark.long
def test_two_versions_of_ollama_pass_in_pods(project, new_cluster, ollama_images):
    new_cluster(inside=False)
    keys = {"engine": "ollama", "command": None, "kubernetes": True, "gpus": 0, "models": "builtin:tiny"}
    workload = {"prompt_tokens": 200, "max_tokens": 24}
    run = project.run(image=REGISTRY + ollama_images, versions=["0.12.10", "0.24.0"], workload=workload, **keys)
    assert (run.code, [cell["environment"]["engine_version"] for cell in run.cells]) == (0, ["0.12.10", "0.24.0"]), run


@pytest.mark.long
def test_a_healthy_gate_with_every_default(project, new_cluster, llama_images):
    nodes = new_cluster()
    matrix = {
        "engine": "llama.cpp",
        "kubernetes": True,
        "image": REGISTRY + llama_images.format(version=6441),
        "versions": ["old", "new"],
        "env": {"NAME": "{version}"},
        "models": ["builtin:sharp"],
        "args": f"--threads 1 --ctx-size 2048 --port {free_port()}",
        "concurrency": [1, 8],
        "reuse_engine": True,
    }
    (project.folder / "hotfire.yaml").write_text(yaml.safe_dump(matrix))
    run = project.hotfire("run", "hotfire.yaml", "--gate")
    checks = run.cell("new", concurrency=8)["checks"]
    assert {checks[name]["verdict"] for name in ("stress", "answers", "api", "speed", "host_memory")} == {"pass"}, run
    assert (run.code, len(nodes.created)) == (0, run.results["engine_starts"]), run
