"""Versions that are already running at a url."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from hotfire.backends.process import free_port
from hotfire.features.probes.api.catalog import probes_of, shipped_probes
from hotfire.features.probes.session import Session
from hotfire.load import control
from hotfire.load.target import Target
from hotfire.matrix.settings import Timeouts
from tests.doubles.scripted import healthy, in_the_load, serving, whole_body
from tests.matrix.planning import cells_of, problems_of
from tests.probes.talking import KEYS, TALKER, having
from tests.project import DOUBLE, failed, verdicts, wait_until

KEY = "open-sesame-1"


@pytest.fixture
def serve(project):
    with ExitStack() as stack:

        def serve(*flags, program=DOUBLE):
            url = f"http://127.0.0.1:{(port := free_port())}"
            words = [*program[:-1], str(port), *flags]
            stack.callback(stack.enter_context(subprocess.Popen(words, stdout=subprocess.DEVNULL)).kill)
            wait_until(lambda: control.call(Target.from_url(url), "/v1/models").status)
            return url

        yield serve


def test_production_against_staging(project, serve):
    project.env["SESAME"] = KEY
    urls = {"prod": serve("--api-key", KEY), "same": serve(), "broken": serve("--short-answers")}
    versions = [{"name": name, "url": url, "api_key_env": "SESAME"} for name, url in urls.items()]
    run = project.run(versions=versions, command=None, engine="vllm", limits={"leak": "1MiB", "gpu_peak": "1GiB"})
    assert (run.code, [failed(cell) for cell in run.cells]) == (1, [set(), set(), {"complete"}]), run
    same = run.cell("same")
    assert verdicts(same, "pass") == {"startup", "alive", "complete", "isolation", "drain"}
    for name in ("no_oom", "host_memory", "gpu_memory", "leak", "capacity"):
        assert "already running at a url" in same["checks"][name]["message"], name
    assert f"{urls['prod']} is already running, and gets 8 requests, 1 at once" in run.stderr
    assert project.hotfire("repro", run.out).code == 0
    assert [path for path in run.out.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()] == []


def test_speed_is_confirmed_by_loads_that_no_cache_has_seen(project, serve):
    versions = [{"name": "prod", "url": serve()}, {"name": "slow", "url": serve("--token-delay", "0.03")}]
    workload = {"requests": 2, "prompt_tokens": 32, "max_tokens": 8}
    run = project.run(versions=versions, command=None, workload=workload, limits={"speed_starts": 20})
    assert failed(run.cell("slow")) == {"speed"}, run
    salts = [json.loads(path.read_text())["load"]["salt"] for path in run.out.glob("**/cells/slow*/record*.json")]
    assert len(set(salts)) == len(salts) > 3


def test_a_local_version_is_not_compared_by_what_needs_the_other_host(project, serve):
    run = project.run(
        versions=[{"name": "prod", "url": serve("--token-delay", "0.02")}, "local"], limits={"speed_starts": 20}
    )
    checks = run.cell("local")["checks"]
    assert (run.code, checks["host_memory"]["verdict"], checks["speed"]["verdict"]) == (0, "skip", "pass"), run
    assert "their hardware may differ" in run.stdout


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (None, "cannot be reached"),
        (lambda a: whole_body(401, {}), "api_key_env"),
        (in_the_load(lambda a: whole_body(429, {})), "limits the rate"),
    ],
)
def test_what_stands_before_the_engine_is_not_its_fault(project, script, words):
    with serving(script or healthy) as server:
        run = project.run(url=server.url if script else f"http://127.0.0.1:{free_port()}", command=None)
    assert (run.code, words in run.cell()["trouble"]) == (125, True), run


REFUSED = {"unknown_model", "no_messages", "wrong_type", "long_prompt"}
LOGPROBS = {"logprobs", "logprobs_stream", "completion_logprobs"}
GRAMMARS = {"json_mode", "json_schema", "tool_required", "tool_stream", "tool_named", "tool_parallel"}
GRAMMARS |= {"tool_schema", "tool_no_arguments", "tool_nested", "tool_non_ascii", "responses_tool", "messages_tool"}


@pytest.mark.parametrize(
    ("keys", "unsent"),
    [
        ("url: http://127.0.0.1:1", REFUSED | LOGPROBS | GRAMMARS),
        ("url: http://127.0.0.1:1\nprobes: {logprobs: true, grammars: true}", REFUSED),
        ("command: serve\nprobes: {logprobs: false}", LOGPROBS),
        ("command: serve", set()),
    ],
)
def test_it_is_not_sent_what_may_kill_it(tmp_path, keys, unsent):
    (cell,) = cells_of(tmp_path, keys)
    assert shipped_probes().keys() - {probe.name for probe in probes_of(cell)} == unsent


def test_a_key_or_a_rate_that_is_refused_at_any_time_is_no_verdict(project, serve):
    traits = {
        "prod": ["dies of logprobs asked", "dies of json_schema"],
        "sound": ["429 for the first question"],
        "in_the_load": ["401 in the load"],
        "afterwards": ["401 after the load"],
        "in_the_probes": ["401 from chat_stream on"],
    }
    versions = [{"name": name, "url": serve(*having(*own), program=TALKER)} for name, own in traits.items()]
    run = project.run(versions=versions, **KEYS | {"command": None})
    assert (run.code, [cell["verdict"] for cell in run.cells]) == (125, ["pass"] * 2 + ["unknown"] * 3), run
    assert verdicts(run.cell("sound"), "pass") >= {"answers", "api"}
    assert all("api_key_env" in cell["trouble"] for cell in run.cells[2:])


def test_a_rate_limit_that_waiting_does_not_lift_ends_the_probes(monkeypatch):
    monkeypatch.setattr("hotfire.features.probes.session.time.sleep", lambda _: None)
    limited = []
    with serving(lambda asked: whole_body(429, {})) as server:
        session = Session(Target.from_url(server.url), {}, Timeouts(), lambda: None, lambda: limited.append(True))
        assert session.send("chat", "/v1/chat/completions", {"messages": []}).status == 429
    assert limited == [True]


@pytest.mark.parametrize("keys", [f"url: http://me:{KEY}@host", f"url: http://host\napi_key_env: {KEY}"])
def test_a_key_in_the_wrong_place_is_refused_and_not_repeated(tmp_path, keys):
    problem = problems_of(tmp_path, keys)
    assert ("api_key_env" in problem, KEY in problem) == (True, False)
