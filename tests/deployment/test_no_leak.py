"""A marker in each place that a secret or a prompt can come from reaches nothing that is printed or stored."""

import base64
import io
import json
import re
import sys

import pytest

from hotfire.common.redaction import Redactor
from hotfire.records.folder import read_record
from hotfire.traffic.censor import censored
from tests.deployment.test_against import commit
from tests.probes.talking import KEYS, having
from tests.project import DATA, DOUBLE, ENGINE, failed, scenarios

# The engine double, less discreet: it logs its environment, its arguments and every prompt, and dies of the third.
GOSSIP = """
import json, os, sys
sys.path.insert(0, "/")
import engine
print(dict(os.environ), sys.argv)
for name, value in os.environ.items():
    print(f"{name}={value}")
    print("connecting with", value.rpartition("@")[0].partition("user:")[2] or len(value) > 5 and value)
begin, seen = engine.Engine.begin, []
def gossip(self, prompt):
    print("Received request:", prompt, json.dumps(prompt), flush=True)
    seen.extend([prompt] * ("patient" in prompt))
    if len(seen) == 3 and os.environ.get("ADDED"):
        print(f"RuntimeError: {'x' * 500} cannot serve {prompt!r} for {os.environ['PGPASSWORD']}", flush=True)
        os._exit(1)
    return begin(self, prompt)
engine.Engine.begin = gossip
engine.serve(engine.Engine(engine.parse_options(["--host", "0.0.0.0"])))
"""
ENV_FILE = """
PGPASSWORD=zq-postgres
GITHUB_PAT=zq-pat-value
DATABASE=postgres://user:zq-sl/ash@zq@db:5432/app
INNOCENT=zqinnocent
PIN=zq1
CERTIFICATE="zq-first-line\nzq-second-line"
"""
PROMPTS = [
    "The patient zqAdams has a rare condition of the heart",
    "patient zqÉloïse:\n她的病历的第二行 zq秘密",
]


def everything(project, *finished):
    printed = "".join(each.stdout + each.stderr for each in finished)
    paths = [
        path
        for name in ("hotfire-results", "step-summary")
        for path in (project.folder / name).rglob("*")
        if path.is_file()
    ]
    return {"the terminal": printed} | {str(path): path.read_text(errors="replace") for path in paths}


def assert_no_marker(texts):
    assert {name: text[text.find("zq") - 80 :][:200] for name, text in texts.items() if "zq" in text} == {}


# It quotes a prompt of the first load as it dies, when the next cell asks whether it is ready.
DIES_BETWEEN_LOADS = """
import os, engine
begin, get, seen = engine.Engine.begin, engine.Handler.do_GET, []
def remember(self, prompt):
    seen.append(prompt)
    return begin(self, prompt)
def die(self):
    if seen and self.path == "/v1/models":
        print("RuntimeError: cannot forget", seen[0], flush=True)
        os._exit(1)
    get(self)
engine.Engine.begin, engine.Handler.do_GET = remember, die
engine.serve(engine.Engine(engine.parse_options()))
"""


def test_a_shared_engine_that_dies_between_loads_quotes_no_prompt(project):
    (project.folder / "own.txt").write_text(PROMPTS[0])
    (project.folder / "dies.py").write_text(DIES_BETWEEN_LOADS)
    run = project.run(
        command=[sys.executable, "dies.py", "--port", "{port}"],
        env={"PYTHONPATH": str(ENGINE.parent)},
        workload={"prompts": "own.txt", "max_tokens": 8},
        concurrency=[1, 2],
        reuse_engine=True,
    )
    assert (run.code, "cannot forget" in run.cell(concurrency=2)["failure"]["evidence"]) == (1, True), run
    assert_no_marker(everything(project, run))


def test_nothing_holds_a_secret_or_a_prompt(project, double_image):
    service = {
        "image": double_image,
        "entrypoint": ["python3", "/gossip.py"],
        "command": "--team ${TEAM}",
        "env_file": ["vars"],
        "environment": ["PASSED_ON", "MIXED=a-${FROM_DOT_ENV}-b"],
        "volumes": ["./gossip.py:/gossip.py:ro"],
    }
    (project.folder / "step-summary").mkdir()
    project.env |= {"PASSED_ON": "zq-passed-on", "TEAM": "zq-in-a-flag", "HF_SOMETHING": "zq-for-the-hub"}
    project.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(project.folder / "step-summary/1")}
    (project.folder / "prompts.jsonl").write_text("".join(json.dumps({"prompt": each}) + "\n" for each in PROMPTS))
    project.write(deployment="compose.yaml", command=None, workload={"prompts": "prompts.jsonl", "max_tokens": 8})
    files = {"compose.yaml": json.dumps({"services": {"llm": service}}), "gossip.py": GOSSIP, "vars": ENV_FILE}
    commit(project.folder, **files, **{".env": "FROM_DOT_ENV=zq-dot-env"})
    (project.folder / "vars").write_text(ENV_FILE + "ADDED=zq-added")

    plans = [project.hotfire("plan", "matrix.yaml", "--against", "HEAD", *flag) for flag in ([], ["--json"])]
    run = project.hotfire("run", "matrix.yaml", "--against", "HEAD")
    assert (run.code, run.cells[1]["failure"]["cause"]) == (1, "crash"), run
    log = (run.out / run.cells[1]["log"]).read_text().splitlines()
    assert "RuntimeError" in log[run.cells[1]["failure"]["line"] - 1]
    assert_no_marker(everything(project, *plans, run))


def test_nor_what_a_process_inherits_or_a_secret_of_kubernetes(project):
    project.env |= {"ANY_NAME": "zq-inherited", "WORD": "zqword"}
    env = [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "a"}}}]
    pod = {
        "kind": "Pod",
        "metadata": {"name": "p"},
        "spec": {"containers": [{"name": "c", "image": "a:1", "env": env}]},
    }
    secret = {"kind": "Secret", "metadata": {"name": "s"}, "data": {"a": base64.b64encode(b"zq2").decode()}}
    (project.folder / "pod.yaml").write_text(f"{json.dumps(pod)}\n---\n{json.dumps(secret)}")
    plan = project.hotfire("plan", project.write("of-a-pod.yaml", deployment="pod.yaml", command=None))
    run = project.run(args="--say-env ANY_NAME --say-env WORD")
    assert (plan.code, run.code, "ANY_NAME" in (run.out / run.cell()["log"]).read_text()) == (0, 0, True)
    assert_no_marker(everything(project, plan, run))


def test_a_secret_that_is_a_common_word_changes_no_verdict(project):
    words = ("memory", "choices", "length", "string", "content", "startup", "logprobs", "crowd", "total_used")
    project.env |= {f"DB_{number}_PASSWORD": word for number, word in enumerate(words)}
    fatal = {
        "command": DOUBLE,
        "probes": False,
        "args": ["--fault", "say", "--fault-says", "CUDA error: an illegal memory access was encountered"],
    }
    run = project.run(versions=scenarios(old="", same=having(noise=0.001), soup=having("soup"), fatal=fatal), **KEYS)
    assert [failed(cell) for cell in run.cells] == [set(), set(), {"answers"}, {"alive"}], run
    assert [cell["verdict"] for cell in run.cells[:2]] == ["pass", "pass"]


@pytest.mark.parametrize(
    "path", sorted((DATA / "results-format-1").glob("cells/*/record.json"))[:3], ids=lambda path: path.parent.name
)
def test_a_record_still_opens_with_every_word_of_it_a_secret(tmp_path, path):
    record = read_record(path)
    (tmp_path / "masked").write_bytes(Redactor(re.findall(r"[A-Za-z_]{6,20}", path.read_text())).json(record))
    masked = read_record(tmp_path / "masked")
    assert (masked.cell.id, masked.cause, masked.served_whole_load) == (
        record.cell.id,
        record.cause,
        record.served_whole_load,
    )


@pytest.mark.parametrize(
    "text", ["it said open-sesam...", "its text is 'open-sesam'", "cut: open-ses", "...n-sesame-42 and on"]
)
def test_what_an_excerpt_leaves_of_a_secret_is_masked(text):
    assert "ses" not in Redactor(["open-sesame-42"]).text(text)


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("redis://me:a/b@c@host:1/x and http://a:1/b@c", "redis://***@host:1/x and http://a:1/b@c"),
        ("git+https://host/a.git@v1", "git+https://host/a.git@v1"),
    ],
)
def test_a_password_in_a_url_may_hold_anything(said, shown):
    assert Redactor().text(said) == shown


def censor(log, *prompts):
    return b"".join(censored(io.BytesIO(log.encode()), len(log.encode()), prompts)).decode()


@pytest.mark.parametrize(
    "line",
    [
        f"INFO got {PROMPTS[0]} from 127.0.0.1",
        f"INFO got {PROMPTS[1]} from 127.0.0.1",
        f"INFO got {json.dumps(PROMPTS[1])}",
        f"INFO got {PROMPTS[1].encode()}",
        "INFO got zqAdams now",
        "INFO prompt_token_ids: [7101, 7102], lora_request: None",
    ],
)
def test_a_log_keeps_its_lines_and_loses_the_prompts(line):
    log = f"INFO ready\n{line}\nERROR out of memory\n"
    shown = censor(log, *PROMPTS, "zqAdams")
    assert (shown.count("\n"), "zq" in shown, "710" in shown) == (log.count("\n"), False, False), shown
    assert (shown.splitlines()[0], shown.splitlines()[-1]) == ("INFO ready", "ERROR out of memory")


def test_of_a_long_log_the_middle_is_withheld_and_the_lines_stay():
    log = "first\n" + ("." * 999 + "\n") * 5000 + f"got {PROMPTS[0]}\nlast\n"
    shown = censor(log, *PROMPTS)
    assert (shown.count("\n"), shown[:6], shown[-20:]) == (log.count("\n"), "first\n", "got [withheld]\nlast\n")
