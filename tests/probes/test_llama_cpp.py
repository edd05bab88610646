"""Real changes between builds of llama.cpp, and planted faults on the real engine."""

import pytest

from hotfire.sources.builtin_models import write_model
from tests.lora import write_adapter
from tests.minilm import EMBEDDER, RERANKER, minilm
from tests.project import failed, scenarios

pytestmark = pytest.mark.engine

KEYS = {
    "engine": "llama.cpp",
    "command": None,
    "probes": None,
    "conda": "llama.cpp =={version} cpu*",
    "models": "builtin:tiny",
    "concurrency": 4,
    "args": "-t 1 -c 4096 -np 4",
    "workload": {"prompt_tokens": 200, "max_tokens": 16},
}


@pytest.mark.long
def test_bisect_finds_the_build_that_broke_json_mode(project):
    matrix = project.write(versions=["7880", "8224", "8606", "9222"], **KEYS)
    found = project.hotfire("bisect", matrix, "--certain", "--json").json
    assert (found["check"], found["last_good"], found["first_bad"]) == ("api", "8224", "8606")
    assert "json_mode: its text is not JSON" in found["message"]


@pytest.mark.long
def test_7126_has_metrics_that_do_not_parse(project):
    run = project.run(versions=["6999", "7126"], **KEYS)
    assert (run.code, failed(run.cell("7126"))) == (1, {"api"})
    assert "/metrics does not parse" in run.cell("7126")["checks"]["api"]["message"]


def test_the_other_chat_apis_are_kept_and_a_mere_alias_of_ollamas_route_may_go(project):
    run = project.run(versions=["8646", "9222"], **KEYS)
    assert run.code == 0, run
    assert {"responses", "responses_stream", "messages", "messages_stream"} <= set(run.cell("8646")["features"])
    assert "ollama_chat" in run.cell("9222")["untested_probes"]


def test_on_the_sharp_model_faults_fail_and_healthy_flags_pass(project):
    versions = scenarios(
        old="",
        attention="-fa off",
        cache="-ctk q8_0 -ctv q8_0",
        rope="--rope-freq-base 1000",
        template="--no-jinja --chat-template chatml",
        penalty="--repeat-penalty 1.1",
    )
    run = project.run(
        "-k", "answers", versions=versions, **KEYS | {"models": "builtin:sharp", "conda": "llama.cpp ==9222 cpu*"}
    )
    assert [cell["checks"]["answers"]["verdict"] for cell in run.cells] == [
        "skip",
        "pass",
        "pass",
        "fail",
        "fail",
        "fail",
    ]
    assert "the chat template has changed" in run.cell("template")["checks"]["answers"]["message"]
    said = " ".join(run.stdout.split()).partition("Settings that changed from old to template: ")[2]
    assert said.startswith("you start it with --no-jinja; you start it with --chat-template chatml; "), run
    assert "a sampler default has changed" in run.cell("penalty")["checks"]["answers"]["message"]


def test_an_adapter_that_has_lost_its_effect_fails(project):
    model = project.folder / "sharp.gguf"
    write_model("builtin:sharp", model)
    whole, idle = (write_adapter(model, project.folder / str(size) / "style.gguf", size) for size in (0.3, 0))
    versions = scenarios(old=f"--lora {whole}", attention=f"--lora {whole} -fa off", idle=f"--lora-scaled {idle}:0")
    keys = KEYS | {"models": str(model), "conda": "llama.cpp ==9222 cpu*"}
    run = project.run("-k", "answers", versions=versions, **keys | {"probes": {"budget": 0}})
    assert (failed(run.cell("attention")), "adapters" in run.cell("attention")["also_compared"]) == (set(), True), run
    assert failed(run.cell("idle")) == {"answers"}


@pytest.mark.parametrize(
    ("repository", "flag", "endpoint"),
    [(EMBEDDER, "--embeddings", "embeddings"), pytest.param(RERANKER, "--reranking", "rerank", marks=pytest.mark.long)],
)
@pytest.mark.long
def test_a_real_model_that_does_not_generate_passes_an_upgrade_and_fails_a_wiped_tensor(
    project, repository, flag, endpoint
):
    whole, wiped = (minilm(repository, zeroed=name) for name in (None, "blk.3.attn_output.weight"))
    versions = [
        {"name": name, "conda": f"llama.cpp =={build} cpu*", "args": f"-m {model}"}
        for name, build, model in (("8646", 8646, whole), ("9222", 9222, whole), ("wiped", 9222, wiped))
    ]
    keys = {"conda": None, "models": None, "workload": None, "concurrency": 2, "args": f"{flag} -t 1 -b 96 -ub 96"}
    run = project.run(versions=versions, **KEYS | keys | {"command": "llama-server --port {port}"})
    assert [failed(cell) for cell in run.cells] == [set(), set(), {"answers"}], run
    assert (run.record("9222")["pooled"], 88 <= run.cell("9222")["capacity"]["context_tokens"] <= 96) == (
        endpoint,
        True,
    )
