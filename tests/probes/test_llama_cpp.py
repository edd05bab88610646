"""Real changes between builds of llama.cpp, and planted faults on the real engine."""

import pytest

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
