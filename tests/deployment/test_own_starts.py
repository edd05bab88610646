"""A container that starts through a script of its own is run as it is."""

import json
import re

import pytest

from hotfire.commands.explain.change import Change
from hotfire.matrix.command import CommandTemplate, build_command
from hotfire.report.plan import plan_as_json, plan_as_text
from tests.deployment.test_faithful import LLAMA, compose, pod, run
from tests.matrix.planning import problems_of

MOUNTED = run("-v ./start.sh:/start.sh --entrypoint /start.sh -p 80:7000", "")


def inline(script, options="", **more):
    return run(f"{options} --entrypoint bash", f"-c '{script}'", **more)


def test_the_script_stays_whole_and_is_read_for_the_port_the_model_the_gpus_and_the_key(planned):
    script = "pip install x && curl -w %{http_code} {port}; exec vllm serve $M -tp 2 --port 8600 --api-key $K > log"
    cell = planned(inline(script, "-e M=a/b -e K=open-sesame"), "args: --seed 1")
    with_more = script.replace("$K", '$K "$@"')
    assert build_command(cell).words == ["bash", "-c", with_more, "sh", "--seed", "1"]
    assert (cell.profile.port, cell.model, cell.gpus, cell.fetches_weights) == (8600, "a/b", 2, True)
    assert CommandTemplate(cell).api_key({}) == "open-sesame"
    assert "sesame" not in plan_as_text([cell]) + plan_as_json([cell]).decode()


def test_the_runners_variables_do_not_reach_into_a_container(planned, monkeypatch):
    monkeypatch.setenv("SEQS", "1")
    cell = planned(inline("vllm serve a/b --max-num-seqs ${SEQS:-64}"))
    assert ("${SEQS:-64}" in cell.settings.command[2], cell.config["--max-num-seqs"]) == (True, "64")


def test_the_matrixs_variables_do(planned):
    assert planned(MOUNTED, "env: {M: c/d}", **{"start.sh": "vllm serve ${M:-a/b}"}).model == "c/d"


@pytest.mark.parametrize(
    ("server", "script", "port"),
    [
        (MOUNTED, "vllm serve a/b", 8000),
        (MOUNTED, "python3 own.py", 7000),
        (MOUNTED, "nginx & vllm serve a/b --host 127.0.0.1 --port 9", 7000),
        (compose(entrypoint="/unseen", command=[], healthcheck={"test": "curl localhost:7001/health"}), "", 7001),
        (pod(command=["/unseen"], args=[], readinessProbe={"httpGet": {"port": 7002}}), "", 7002),
    ],
)
def test_its_port_is_the_one_that_the_file_shows(planned, server, script, port):
    assert planned(server, **{"start.sh": script}).profile.port == port


def test_an_engine_on_the_loopback_address_is_opened_where_that_can_be_done(planned):
    cell = planned(inline("cp a b; llama-server -m /a.gguf --host localhost", image=f"{LLAMA}:server-b6999"))
    assert cell.settings.args == ("--host", "0.0.0.0")


def test_the_pods_address_is_a_local_one(planned):
    own_address = [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]
    cell = planned(pod(args=["a/b", "--host", "$(POD_IP)"], env=own_address))
    assert (cell.deployed.missing, cell.deployed.wanted) == ((), ())


@pytest.mark.parametrize(
    ("script", "keys", "words"),
    [
        ("vllm serve a/b", "args: --seed 1", r'passes no flags on, as args needs.*"\$@"'),
        ("vllm serve a/b", "simulate_card_size: 8GiB", "as simulate_card_size needs"),
        ("vllm serve a/b", "models: [c/d]", "its script chooses the model, a/b"),
        ("python3 own.py", "models: [c/d, e/f]", "script chooses the model"),
        ("vllm serve a/b --host 127.0.0.1 --port 7000", "", "listen on 127.0.0.1 alone"),
        ("vllm serve a/b --otlp-traces-endpoint x", "", "would join production"),
        ("export RAY_ADDRESS=head:1; vllm serve a/b", "", "would join production"),
        ("ray start --address head:1; vllm serve a/b", "", "several nodes"),
    ],
)
def test_what_the_script_would_ignore_or_would_do_to_production_is_refused(tmp_path, script, keys, words):
    (tmp_path / "server").write_text(MOUNTED)
    (tmp_path / "start.sh").write_text(script)
    assert re.search(words, problems_of(tmp_path, f"deployment: server\n{keys}"))


@pytest.mark.parametrize(("ending", "takes_flags"), [("", False), (' "$@"', True)])
def test_explain_tries_only_what_reaches_the_engine(planned, ending, takes_flags):
    cell = planned(MOUNTED, **{"start.sh": f"vllm serve a/b --seed 1{ending}"})
    changes = Change("a", args=("--a",)), Change("--seed", remove=("--seed",)), Change("V", env=(("V", "0"),))
    assert [change.reaches(cell) for change in changes] == [takes_flags, False, True]


OLLAMA = {"image": "ollama/ollama:0.12.3", "command": []}


@pytest.mark.parametrize(
    "other",
    [
        {"image": "curlimages/curl", "command": ["curl", "o:11434/api/pull", "-d", '{"name": "wren:8b"}']},
        OLLAMA | {"command": "pull wren:8b"},
        OLLAMA | {"entrypoint": ["sh", "-c", "for m in nomic-embed-text wren:8b; do ollama pull $$m; done"]},
        {"image": "org/chat", "environment": {"OLLAMA_URL": "x", "OLLAMA_MODEL": "wren:8b"}},
    ],
)
def test_ollamas_model_is_the_one_that_is_pulled(planned, other):
    cell = planned(json.dumps({"services": {"other": other, "llm": OLLAMA}}))
    assert (cell.deployed.container, cell.model) == ("llm", "wren:8b")


def test_a_model_that_the_container_makes_is_left_in_its_own_store(planned):
    script = "ollama serve & ollama pull base; ollama create mine -f /Modelfile; wait"
    cell = planned(inline(script, "-v store:/root/.ollama", image="ollama/ollama:0.12.3"))
    assert (cell.model, cell.deployed.model_is_inner, cell.settings.docker.volumes) == (
        "mine",
        True,
        ("store:/root/.ollama",),
    )
    assert build_command(cell).env["OLLAMA_MODELS"] == "/root/.ollama/models"
