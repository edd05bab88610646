"""The stress blames a version only for what it does worse, and starts no engine that it does not need."""

import subprocess

import pytest

from hotfire.backends.process import free_port
from tests.probes.talking import KEYS as TALKING
from tests.probes.talking import having
from tests.project import failed, scenarios
from tests.stress.straining import KEYS, STRAINED, fault, stress_of


def only(*steps):
    every = ("context", "sequences", "kv_pool", "aborts", "features", "soak", "mixed")
    return KEYS | {"stress": {"skip": [step for step in every if step not in steps]}}


def test_a_death_of_both_is_a_warning_and_hides_no_other_fault(project):
    shared = fault("prompt>700", "die")
    worse = {"sooner": fault("prompt>400", "die"), "later": [*shared, *fault("hang_up", "error")]}
    run = project.run(
        "--gate", **only("context", "aborts"), versions=scenarios(old=shared, same=shared, fix=[], **worse)
    )
    verdicts = [stress_of(cell) for cell in run.cells[1:]]
    assert verdicts == [("pass", None), ("pass", None), ("fail", "death"), ("fail", "broken")], run
    (headline,) = [each for each in run.results["headlines"] if "vllm same" in each["lead"]]
    assert "Warning: it crashed in the stress step context, at a prompt of 988 tokens" in headline["reach"]
    assert "the baseline crashed in the stress step context" in run.cell("fix")["warnings"][0]
    assert "prompts over 510 tokens (the context holds 1,024), since more was not served" in run.stdout
    assert run.results["engine_starts"] == 5 + 1 + 2 * 2


@pytest.mark.long
def test_a_refusal_that_the_baseline_makes_too_is_only_a_limit(project):
    run = project.run(**only("sequences"), versions=["old", "new"], args="--seqs 64 --queue 4 --token-s 0.02")
    assert (run.code, run.results["engine_starts"], run.cell("new")["warnings"]) == (0, 2, []), run
    assert any(each.get("shed") for each in run.record("new")["stress"]["waves"])


@pytest.mark.parametrize(
    ("effect", "own_starts", "baseline_starts", "code", "said"),
    [
        ("error", "1", "0", 0, "and not when that was replayed"),
        ("die", "1", "0", 125, "and not when that was replayed; run it again"),
        ("die", "1,2", "2", 0, "and old does no better"),
    ],
    ids=["broke once", "died once", "the baseline dies in the replay"],
)
def test_a_failure_counts_only_after_its_replay(project, effect, own_starts, baseline_starts, code, said):
    flaky = {
        name: [*fault("prompt>700", effect), "--starts", f"{project.folder / name}:{starts}"]
        for name, starts in (("old", baseline_starts), ("new", own_starts))
    }
    run = project.run(**only("context"), versions=scenarios(**flaky))
    assert (run.code, said in " ".join(run.stdout.split())) == (code, True), run


def test_a_fault_that_needs_the_waves_before_it_is_replayed_with_them(project):
    run = project.run(
        **only("context", "sequences"), versions=scenarios(old=[], new=fault("longest>700 streams>12", "die"))
    )
    assert "showed it again, after the waves before it" in run.cell("new")["checks"]["stress"]["message"], run
    assert run.cell("new")["stress"]["needed_steps"] == ["context", "sequences"]


def test_streams_that_end_before_the_last_begins_get_longer_answers(project):
    slow_front_end = ["--accept-s", "0.004", "--token-s", "0.001", "--pool", "40000"]
    versions = scenarios(old=slow_front_end, new=[*slow_front_end, *fault("streams>14", "error")])
    run = project.run(**only("context", "sequences"), versions=versions)
    assert stress_of(run.cell("new")) == ("fail", "broken"), run


def test_streams_that_never_overlap_are_not_said_to_have_held(project):
    run = project.run(**only("sequences"), versions=["old", "new"], args="--accept-s 0.03 --token-s 0 --pool 1024")
    stress = run.cell("new")["stress"]
    assert "20 streams" not in stress["reach"]
    assert stress["gaps"][0].endswith("at once (it runs 16), since the first ended before the last began")


def test_a_version_alone_fails_only_if_it_dies(project):
    run = project.run(
        **only("context") | {"env": None}, params={"then": ["error", "die"]}, args=fault("prompt>700", "{then}")
    )
    broke, died = run.cells
    assert (stress_of(broke), stress_of(died)) == (("pass", None), ("fail", "death")), run
    assert "it broke 1 of 1 response in the stress step context" in broke["warnings"][0]


@pytest.mark.long
def test_limits_that_are_not_declared_are_found(project):
    mute = ["--mute", "--context", "900", "--token-s", "0.004"]
    versions = scenarios(old=mute, same=mute, new=[*mute, *fault("hang_up", "lose_slot")])
    run = project.run(**only("context", "sequences", "aborts") | {"engine": None}, versions=versions)
    assert [stress_of(cell) for cell in run.cells[1:]] == [("pass", None), ("fail", "stuck")], run
    waves = [each["wave"] for each in run.record("old")["stress"]["waves"]]
    assert 16 < max(wave["streams"] for wave in waves) <= 160
    assert any(0.85 * 900 < wave["prompt_tokens"] < 900 for wave in waves)


@pytest.mark.parametrize("keys", [{"reuse_engine": True}, {"repeat": 2}], ids=["shared", "apart"])
def test_one_launch_of_each_version_is_stressed(project, keys):
    run = project.run("-n", 2, **only("sequences"), versions=["old", "new"], concurrency=[4, 1], **keys)
    assert (run.code, [stress_of(cell)[0] for cell in run.cells_of("new")]) == (0, ["pass", "skip"]), run
    assert run.results["engine_starts"] == (2 if "reuse_engine" in keys else 8)
    stressed = [path for path in run.out.glob("cells/*/record*.json") if '"step":"sequences"' in path.read_text()]
    assert len(stressed) == 2


def test_a_fault_that_the_load_shows_fails_once(project):
    known = [{"when": {"version": "new"}, "checks": ["complete"]}]
    versions = scenarios(old=[], new=fault("streams>2", "error"))
    run = project.run(**only("sequences"), versions=versions, concurrency=[1, 8], known_failures=known)
    assert (run.code, failed(run.cell("new", concurrency=8)), run.results["engine_starts"]) == (0, {"complete"}, 4), run


def test_a_baseline_that_died_under_its_load_is_started_for_the_stress(project):
    versions = scenarios(old=fault("streams>4", "die"), new=fault("prompt>700", "error"))
    run = project.run("--gate", **only("context"), versions=versions, concurrency=8)
    assert stress_of(run.cell("new")) == ("fail", "broken"), run


def test_a_short_budget_says_how_far_each_step_got(project):
    run = project.run(**KEYS | {"stress": {"budget": "0.01s"}}, versions=["old", "new"])
    assert run.code == 0, run
    assert "more than 4 streams at once (it runs 16), for lack of time: raise stress.budget" in run.stdout
    assert len({each["wave"]["step"] for each in run.record("new")["stress"]["waves"]}) == 7


def test_a_stored_baseline_is_followed_and_resuming_starts_nothing(project):
    keys = only("context")
    project.hotfire("run", project.write(**keys, versions=["old"]), out="stored")
    matrix = project.write(**keys, versions=scenarios(new=fault("prompt>700", "error")))
    run = project.hotfire("run", matrix, "--baseline", "stored")
    assert (stress_of(run.cell("new")), run.results["engine_starts"]) == (("fail", "broken"), 2), run
    again = project.hotfire("run", matrix, "--baseline", "stored", "--resume")
    assert (stress_of(again.cell("new")), again.results["engine_starts"]) == (("fail", "broken"), 0), again


def test_a_server_at_a_url_is_stressed_only_if_asked(project):
    port = free_port()
    keys = {"command": None, "gpus": None, "env": None, "models": ["toy"], "url": f"http://127.0.0.1:{port}"}
    with subprocess.Popen([*STRAINED[:-1], str(port)]) as server:
        try:
            budgeted = project.run(**only("context") | keys)
            assert (stress_of(budgeted.cell())[0], budgeted.record()["stress"]) == ("skip", None), budgeted
            asked = project.hotfire("run", "matrix.yaml", "--set", "stress.enabled=true")
        finally:
            server.kill()
    assert stress_of(asked.cell()) == ("pass", None), asked
    assert "then the stress, which may bring it down" in asked.stdout + asked.stderr


def test_the_plan_says_what_will_be_sent(project):
    plan = project.hotfire("plan", project.write(**only("context", "soak"), versions=["old", "new"])).stdout
    assert "stressed once, for up to 5 min" in plan
    assert ("prompts up to the whole context" in plan, "hang-ups at every stage" in plan) == (True, False)
    wrong = project.hotfire("plan", project.write(**KEYS | {"stress": {"skip": ["kv-pol"]}}))
    assert (wrong.code, "kv_pool" in wrong.stderr) == (2, True), wrong


def test_a_death_under_stress_has_its_cause_for_known_failures_and_fail_on(project):
    keys = only("context") | {"versions": scenarios(old=[], new=fault("prompt>700", "oom"))}
    run = project.run("--fail-on", "gpu_oom", **keys)
    assert (run.code, run.cell("new")["checks"]["stress"]["causes"]) == (1, ["gpu_oom"]), run
    codes = [
        project.run("--resume", **keys, known_failures=[{"when": {"version": "new"}, "cause": cause}]).code
        for cause in ("gpu_oom", "hang")
    ]
    assert codes == [0, 1]


def test_a_kept_version_is_stressed_again_for_a_new_baseline(project):
    new = ["--seqs", "64", *fault("streams>40", "error")]
    assert project.run(**only("sequences"), versions=scenarios(old=[], new=new)).code == 0
    run = project.run("--resume", **only("sequences"), versions=scenarios(old=["--seqs", "64"], new=new))
    assert stress_of(run.cell("new")) == ("fail", "broken"), run


def test_an_engine_that_a_wave_has_spoilt_is_still_asked(project):
    run = project.run(**only("context", "sequences"), versions=scenarios(old=[], new=fault("longest>700", "garble")))
    assert stress_of(run.cell("new")) == ("fail", "answers"), run
    assert run.record("new")["stress"]["waves"][-1]["wrong"] == 6


@pytest.mark.in_memory
def test_a_healthy_gate_with_every_default_takes_three_starts(project):
    keys = {"versions": ["old", "new"], "concurrency": [1, 8], "reuse_engine": True, "env": {"NAME": "{version}"}}
    run = project.run("--gate", **TALKING | keys | {"stress": None, "args": "--context 4096"})
    verdicts = [run.cell("new", concurrency=8)["checks"][name]["verdict"] for name in ("stress", "answers", "speed")]
    assert (run.code, verdicts, run.results["engine_starts"]) == (0, ["pass"] * 3, 3), run


@pytest.mark.in_memory
def test_an_embedder_is_stressed_to_its_longest_input(project):
    keys = {"versions": ["old", "new"], "env": {"NAME": "{version}"}, "args": having("only embeds"), "workload": None}
    run = project.run(**TALKING | keys | {"stress": None})
    stress = run.cell("new")["stress"]
    assert (run.code, stress["held_steps"][0], "256 streams" in stress["reach"]) == (0, "context", True), run
    waves = run.record("new")["stress"]["waves"]
    assert {each["wave"]["step"] for each in waves if each["longest_prompt_tokens"] > 200} == {"context", "mixed"}


def test_a_check_of_the_users_keeps_the_name(project):
    (project.folder / "test_own.py").write_text("def test_stress(record):\n    assert record.started\n")
    versions = scenarios(old=[], new=fault("prompt>700", "error"))
    run = project.run("--checks", "test_own.py", **only("context"), versions=versions)
    assert (failed(run.cell("new")), stress_of(run.cell("new"))) == ({"hotfire_stress"}, ("pass", None)), run
