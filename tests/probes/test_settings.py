"""The keys of the probes, and the two checks in every command."""

import json
import shutil

import pytest

from hotfire.common.errors import UserError
from hotfire.run.preflight import check_feature_settings
from tests.matrix.planning import cells_of
from tests.probes.talking import KEYS, having, reproduced
from tests.project import DATA, failed, outcome, scenarios, verdicts

pytestmark = pytest.mark.in_memory

BOTH = ("answers", "api")


def verdicts_of(cell):
    return [cell["checks"][name]["verdict"] for name in BOTH]


def test_what_a_message_says_to_skip_accepts_the_change_and_strict_fails_a_warning(project):
    versions = scenarios(old="", new=having("one choice", "created as text", "loses a metric"))
    message = project.run(versions=versions, **KEYS).cell("new")["checks"]["api"]["message"]
    skip = message.rpartition("probes.skip: [")[2].rstrip("]").split(", ")
    assert (skip, project.run(versions=versions, **KEYS | {"probes": {"skip": skip}}).code) == (
        ["n", "n_stream", "created"],
        0,
    )
    strict = project.run("--resume", versions=versions, **KEYS | {"probes": {"skip": skip, "strict": True}})
    assert (strict.code, "queue_size" in strict.stdout, "starting" in strict.stderr) == (1, True, False)


def test_probes_can_be_turned_off_and_a_drift_allowed(project):
    versions = scenarios(old="", new=having(noise=0.5))
    assert verdicts_of(project.run(versions=versions, **KEYS | {"probes": False}).cell("new")) == ["skip", "skip"]
    assert failed(project.run(versions=versions, **KEYS).cell("new")) >= {"answers"}
    allowed = project.run("--resume", versions=versions, limits={"answer_drift": 1}, **KEYS)
    assert allowed.cell("new")["checks"]["answers"]["verdict"] == "pass"


def test_the_questions_can_be_skipped_alone(project):
    run = project.run(
        versions=scenarios(old="", new=having("dies of answers")), **KEYS | {"probes": {"skip": ["answers"]}}
    )
    assert (run.code, verdicts_of(run.cell("new"))) == (0, ["skip", "pass"]), run
    assert project.run("--resume", versions=scenarios(old="", new=having("dies of answers")), **KEYS).code == 1


def test_a_user_adds_a_probe(project):
    (project.folder / "own.yaml").write_text("- {name: spaces, prompts: Hi, expect: {matches: ' '}}")
    run = project.run(versions=scenarios(old="", new=having("no spaces")), **KEYS | {"probes": {"files": "own.yaml"}})
    assert "spaces: its text does not match" in run.cell("new")["checks"]["api"]["message"]
    (project.folder / "own.yaml").unlink()
    assert '"spaces"' in (project.hotfire("repro", project.out, out="repro").out / "probes.json").read_text()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("- name: a\n  expect: {choises: 2}\n  prompts: Hi", "own.yaml:2: unknown key 'choises'"),
        ("- name: a", "asks nothing"),
        ("- {name: a, prompts: Hi, path: 'http://elsewhere/'}", "is not a route"),
        ("- {name: a, prompts: Hi, expect: {json: {type: thing}}}", "no valid JSON Schema"),
        ("- {name: a, prompts: Hi}\n- {name: a, prompts: Ho}", "is there twice"),
        ("", "holds 0 probes"),
    ],
)
def test_a_mistake_in_a_probe_is_named_before_anything_starts(project, text, words):
    (project.folder / "own.yaml").write_text(text)
    refused = project.hotfire("plan", project.write(probes={"files": "own.yaml"}))
    assert (refused.code, words in refused.stderr) == (2, True), refused


def test_a_probe_that_kills_both_is_a_warning(project):
    run = project.run(versions=scenarios(old="", new="--salt b"), args=having("dies of tool_named"), **KEYS)
    assert (run.code, verdicts_of(run.cell("new"))) == (0, ["pass"] * 2), run
    assert "the probe tool_named kills both versions" in run.stdout


def test_what_a_dead_baseline_left_out_is_compared_on_a_fresh_one(project):
    run = project.run(versions=scenarios(old=having("dies of tool_named"), new=having("422")), **KEYS)
    assert (run.code, "wrong_type" in run.cell("new")["checks"]["api"]["message"]) == (1, True), run


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("{skip: [tool_requierd]}", "did you mean 'tool_required'"),
        ("{skip: [tool_requierd], strict: true}", "did you mean 'tool_required'"),
        ("{skip: [everything]}", "The probes are models, metrics"),
    ],
)
def test_an_unknown_name_to_skip_is_a_mistake(tmp_path, keys, words):
    with pytest.raises(UserError, match=words):
        check_feature_settings(cells_of(tmp_path, f"command: a\nprobes: {keys}"))


@pytest.mark.parametrize("keys", ["{skip: [seed, reasoning_content, 'vllm:gone']}", "{skip: [timings], strict: true}"])
def test_every_name_that_a_failure_gives_can_be_skipped(tmp_path, keys):
    assert check_feature_settings(cells_of(tmp_path, f"command: a\nprobes: {keys}")) is None


def test_a_context_may_grow_and_may_not_shrink(project):
    versions = scenarios(old="--context 2048", larger="--context 150000", smaller="--context 512", silent="")
    run = project.run(versions=versions, **KEYS)
    assert [outcome(cell) for cell in run.cells[1:]] == [
        ("pass", set()),
        ("fail", {"capacity"}),
        ("unknown", {"capacity"}),
    ]
    assert run.stdout.startswith("Do not upgrade to version smaller: it has a smaller context, and old does not."), run


def test_running_out_of_time_is_unknown(project):
    run = project.run(versions=scenarios(old="", new=having("hangs on stop")), timeouts={"probes": "12s"}, **KEYS)
    assert (run.code, verdicts_of(run.cell("new"))) == (125, ["pass", "unknown"])


@pytest.mark.with_processes
def test_one_fault_fails_once_and_the_probes_change_no_figure(project):
    run = project.run(probes=None, versions=scenarios(old="", broken="--fault error", dead="--fault exit"))
    assert [verdicts(cell, "fail", "unknown") for cell in run.cells] == [set(), {"complete"}, {"complete", "alive"}]
    timeline = run.record("old")["memory"]["timeline"]
    after, stop = timeline["marks_s"]["after_load"], timeline["marks_s"]["stop"]
    probed_s = run.record("old")["probing"]["duration_s"]
    assert [at for at in timeline["time_s"] if stop - 0.8 * probed_s < at < stop - 0.2 * probed_s and at > after] == []


def test_a_stored_baseline_and_the_gate(project):
    matrix = project.write(versions=scenarios(old="", new=having("soup")), **KEYS)
    project.hotfire("run", matrix, "--versions", "old", out="stored")
    run = project.hotfire("run", matrix, "--baseline", "stored", "--gate")
    assert (run.code, failed(run.cell("new")), run.stderr.count("starting")) == (1, {"answers"}, 1)


def test_bisect_follows_them_and_prefers_an_older_check(project):
    versions = scenarios(v1="", v2=having("soup"), v3={"args": having("soup"), "limits": {"host_peak": "1MiB"}})
    matrix = project.write(versions=versions, **KEYS)
    found = [
        project.hotfire("bisect", matrix, "--certain", "--json", *flags).json
        for flags in ([], ["--fail-on", "answers"])
    ]
    assert [(each["check"], each["first_bad"]) for each in found] == [("host_memory", "v3"), ("answers", "v2")]


@pytest.mark.parametrize("trait", ["garbled when warm", "garbled in a batch", "every index is 0", "created as text"])
def test_a_reproduction_fails_on_the_candidate_and_not_on_the_baseline(project, trait):
    project.run(versions=scenarios(old="", new=having(trait)), **KEYS)
    sent = [reproduced(project, "new", flags) for flags in ([], having(trait))]
    assert [(each.returncode, each.stderr) for each in sent] == [(0, ""), (1, "")]


def test_a_users_check_keeps_its_name_in_a_run_and_in_a_report(project):
    (project.folder / "test_own.py").write_text("def test_answers(record):\n    assert not record.started\n")
    run = project.run("--checks", "test_own.py", versions=["old", "new"], **KEYS)
    for each in (run.cell("new"), project.hotfire("report", run.out).cell("new")):
        assert (failed(each), each["checks"]["hotfire_answers"]["verdict"], "hotfire_api" in each["checks"]) == (
            {"answers"},
            "pass",
            False,
        )


def test_released_results_skip_both_and_keep_a_users_check_of_that_name(project):
    stored = shutil.copytree(DATA / "results-format-1", project.folder / "stored")
    results = json.loads((stored / "results.json").read_text())
    results["cells"][0]["checks"]["api"] = {"verdict": "fail", "message": "mine"}
    (stored / "results.json").write_text(json.dumps(results))
    for _ in range(2):
        opened = project.hotfire("report", stored, out="stored")
        tested = [cell["checks"] for cell in opened.cells if not cell["trouble"]]
        assert {checks[name]["verdict"] for checks in tested for name in ("answers", "hotfire_api")} == {"skip"}
        assert opened.cells[0]["checks"]["api"]["message"] == "mine"
