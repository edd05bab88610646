"""Real Ollama, from conda-forge."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from hotfire.backends.process import free_port
from hotfire.launch.ollama_pull import with_pulled_model
from hotfire.load.control import call
from hotfire.load.target import Target
from hotfire.matrix.command import CommandTemplate
from hotfire.packages.conda import conda_environment
from hotfire.packages.source import Source
from hotfire.records.folder import Trial
from hotfire.sources.builtin_models import write_model
from hotfire.sources.ollama_store import add_model
from hotfire.sources.prepare import Prepared
from hotfire.sources.weights import Weights
from tests.matrix.planning import cells_of
from tests.project import wait_until
from tests.sources.services import as_ollamas_library, registry


@pytest.fixture
def project(project):
    project.env["HOTFIRE_CACHE"] = str(project.folder / "cache")
    return project


@pytest.mark.engine
@pytest.mark.long
def test_two_versions_of_real_ollama_pass(project):
    del project.env["HOTFIRE_CACHE"]
    # Ollama gives up on a response that repeats a token thirty times, which random weights could do.
    workload = [
        {"name": name, "endpoint": name, "prompt_tokens": 200, "max_tokens": 24} for name in ("completions", "chat")
    ]
    keys = {
        "engine": "ollama",
        "command": None,
        "conda": "ollama =={version} cpu*",
        "gpus": 0,
        "models": "builtin:tiny",
    }
    run = project.run(versions=["0.12.10", "0.24.0"], concurrency=2, workload=workload, **keys)
    assert run.code == 0, run
    assert [cell["environment"]["engine_version"] for cell in run.cells] == ["0.12.10", "0.24.0"] * 2
    assert run.record("0.12.10", workload="chat")["load"]["mean_prompt_tokens"] == pytest.approx(200, rel=0.02)


@pytest.mark.engine
def test_real_ollama_fails_with_its_context_cut(project):
    del project.env["HOTFIRE_CACHE"]
    versions = [
        {"name": name, "env": {"OLLAMA_CONTEXT_LENGTH": tokens}} for name, tokens in (("old", 2048), ("new", 512))
    ]
    keys = {"engine": "ollama", "command": None, "conda": "ollama ==0.24.0 cpu*", "gpus": 0, "models": "builtin:tiny"}
    run = project.run("-k", "capacity", versions=versions, workload={"requests": 1, "max_tokens": 8}, **keys)
    assert (run.code, "a context of 512 tokens, 75% less than the 2,048 of old" in run.stdout) == (1, True), run


def test_nothing_is_pulled_into_a_store_that_is_not_hotfires(tmp_path):
    (cell,) = cells_of(tmp_path, "engine: ollama\nmodels: [wren]\nenv: {OLLAMA_MODELS: /srv/models}")
    prepared = Prepared(CommandTemplate(cell), Source(), Weights())
    assert with_pulled_model(Trial(cell, 1), prepared, context=None) is prepared


@contextmanager
def ollama_publisher(folder):
    """A real Ollama with a store of its own. Yields a function that pushes a built-in model under a name."""
    target = Target("127.0.0.1", free_port())
    env = {"OLLAMA_HOST": f"127.0.0.1:{target.port}", "HOME": str(folder)}
    program = Path(conda_environment(["ollama ==0.24.0 cpu*"], print).prefix, "bin/ollama")

    def publish(model, name):
        write_model(model, folder / "model.gguf")
        call(target, "/api/copy", {"source": add_model(target, "", folder / "model.gguf", 30), "destination": name})
        pushed = call(target, "/api/push", {"model": name, "insecure": True, "stream": False}, timeout_s=60)
        assert pushed.field("status") == "success", pushed

    with subprocess.Popen([program, "serve"], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: call(target, "/api/version").status)
            yield publish
        finally:
            server.kill()


@pytest.mark.engine
@pytest.mark.long
def test_ollama_pulls_before_a_gpu_is_leased_and_follows_a_name_that_moves(project, needs_program):
    needs_program("docker-registry")
    program = Path(conda_environment(["ollama ==0.24.0 cpu*"], print).prefix, "bin/ollama")
    keys = {"engine": "ollama", "command": [str(program), "serve"], "gpus": 0}
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    with (
        ollama_publisher(project.folder) as publish,
        registry(project.folder) as address,
        as_ollamas_library(address) as library,
    ):
        pushed, keys["models"] = f"http://{address}/org/name:latest", f"{library}/org/name:latest"
        publish("builtin:tiny", pushed)
        assert project.run(**keys | {"gpus": 1}).code == 125, "there is no gpu to lease"
        assert list(project.folder.glob("cache/engines/ollama/models/manifests/*/org/name/latest"))
        first = project.run(**keys)
        assert first.code == 0, first
        first_revision = first.cell()["environment"]["model_revision"]
        publish("builtin:wide-kv", pushed)
        assert project.run("--resume", **keys).cell()["environment"]["model_revision"] != first_revision
    assert "the stored one was used" in project.run(**keys).stdout
