"""The extra starts that confirm a slowdown. test_speed_rules.py has the rules, and test_timing.py the real clock."""

import re
import shutil
import signal

import pytest

from tests.probes.talking import KEYS
from tests.project import DOUBLE, ROOT, assert_outcome, failed, scenarios, wait_until

pytestmark = pytest.mark.in_memory

SHORT = {"requests": 4, "prompt_tokens": 32, "max_tokens": 8}


def speed(cell):
    return cell["checks"]["speed"]["verdict"], cell["checks"]["speed"]["message"]


def started(project):
    return ["new" if "--is-new" in entry["arguments"] else "old" for entry in project.noted("start")]


def pair(project, new, *arguments, **keys):
    keys = {"args": "--token-delay 0.01", "concurrency": 4, "workload": SHORT} | keys
    return project.run(*arguments, versions=scenarios(old="", new=f"--is-new {new}"), **keys)


def test_slow_only_in_a_batch(project):
    run = pair(project, "--batch-delay 0.03", concurrency=[1, 4])
    assert speed(run.cell("new", concurrency=1))[0] == "pass", run
    message = speed(run.cell("new", concurrency=4))[1]
    assert "decoding is" in message
    assert message.endswith(". It shows only above 1 stream")
    assert "running again since new looks slow (extra start 2 of at most 20)" in run.stderr


def test_a_healthy_gate_from_init_takes_three_starts_however_many_loads_it_has(project):
    project.hotfire("init", "--engine", "vllm")
    assert "takes 3 engine starts" in project.hotfire("plan", "hotfire.yaml", "--set", "concurrency=[1,2,4,8]").stdout
    keys = KEYS | {"concurrency": [1, 2, 3, 4], "reuse_engine": True}
    run = project.run("--gate", versions=["old", "new"], env={"RELEASE": "{version}"}, **keys)
    assert (run.code, re.findall(r"(\w+)-c1: starting\n", run.stderr)) == (0, ["old", "new", "old"]), run
    judged = {cell["checks"][name]["verdict"] for cell in run.cells_of("new") for name in ("speed", "answers", "api")}
    assert (judged, "3 engine starts." in run.stdout) == ({"pass"}, True)


@pytest.mark.parametrize(("reuse", "first_starts"), [(True, 3), (False, 5)])
def test_extra_starts_serve_every_load(project, reuse, first_starts):
    run = pair(project, "--token-delay 0.05", concurrency=[3, 4], reuse_engine=reuse)
    assert [failed(cell) for cell in run.cells_of("new")] == [{"speed"}] * 2, run
    assert len(started(project)) == first_starts + max(cell["extra_starts"] for cell in run.cells)
    assert f"takes {first_starts} engine starts" in project.hotfire("plan", "matrix.yaml").stdout
    for cell in run.cells_of("new"):
        assert len(list((run.out / cell["record"]).parent.glob("speed/cells/*/engine*.log"))) == cell["extra_starts"]


@pytest.mark.parametrize(
    ("arguments", "keys", "verdict"),
    [
        ([], {}, "unknown"),
        (["--fail-on", "speed"], {}, "fail"),
        ([], {"known_failures": [{"when": {"version": "new"}, "checks": ["capacity"]}]}, "fail"),
    ],
    ids=["fails anyway", "only speed counts", "the other failure is known"],
)
def test_a_cell_that_fails_the_run_anyway_gets_no_extra_starts(project, arguments, keys, verdict):
    args = "--token-delay 0.01 --context 2048"
    run = pair(project, "--token-delay 0.05 --context 512", *arguments, args=args, reuse_engine=True, **keys)
    assert (run.code, "capacity" in failed(run.cell("new")), speed(run.cell("new"))[0]) == (1, True, verdict), run
    assert (len(started(project)) == 3) == (verdict == "unknown")
    assert "decoding is" in speed(run.cell("new"))[1]


def test_a_failure_that_the_baseline_shares_does_not_hide_a_slowdown(project):
    run = pair(project, "--token-delay 0.05", reuse_engine=True, limits={"host_peak": "1MiB"})
    assert failed(run.cell("new")) == {"host_memory", "speed"}, run


def test_several_slow_candidates_each_share_their_extra_starts_among_their_loads(project):
    versions = scenarios(old="", a="--token-delay 0.05", b="--batch-delay 0.05", c="--token-delay 0.06")
    run = project.run(
        versions=versions, args="--token-delay 0.01", concurrency=[1, 4], workload=SHORT, reuse_engine=True
    )
    extra = {version: max(cell["extra_starts"] for cell in run.cells_of(version)) for version in "abc"}
    assert (run.code, run.results["engine_starts"]) == (1, 5 + sum(extra.values())), run


def test_a_lone_slow_load_is_sent_several_times_in_each_extra_start_with_other_prompts(project):
    run = pair(project, "--batch-delay 0.03", concurrency=[1, 2, 4], reuse_engine=True)
    assert [failed(cell) for cell in run.cells_of("new")] == [set(), set(), {"speed"}], run
    last_start = project.noted("start")[-1]["pid"]
    prompts = [entry["prompt"] for entry in project.noted("prompt") if entry["pid"] == last_start]
    # Two laps, each with a wave of warm-up requests and the load.
    assert len(prompts) == len(set(prompts)) == 2 * (4 + 4)


def test_a_slow_first_launch_of_the_baseline_hides_no_slowdown(project):
    versions = scenarios(old=f"--slow-starts {project.folder}/count:1", new="--token-delay 0.05")
    run = project.run(versions=versions, args="--token-delay 0.01", concurrency=4, workload=SHORT)
    assert (run.code, failed(run.cell("new"))) == (1, {"speed"}), run


def test_the_order_alternates_and_repeats_share_their_extra_starts(project):
    run = pair(project, "--token-delay 0.05", repeat=2)
    assert speed(run.cell("new"))[1].startswith("in 2 of 2 repeats"), run
    order = started(project)
    assert order[:9] == ["old", "old", "new", "new", "old", "new", "old", "old", "new"]
    assert len(order) == 4 + run.cell("new")["extra_starts"]


def test_a_copy_of_the_shipped_checks_confirms_a_slowdown_under_pytest(project):
    copy = shutil.copytree(ROOT / "suites", project.folder / "suites")
    workload = {"requests": 2, "prompt_tokens": 32, "max_tokens": 4}
    matrix = project.write(versions=scenarios(old="", new="--token-delay 0.06"), workload=workload)
    run = project.pytest(copy / "test_speed.py", "--matrix", matrix)
    assert (run.code, failed(run.cell("new"))) == (1, {"speed"}), run


def test_no_extra_start_where_speed_is_not_asked_for(project):
    assert pair(project, "--token-delay 0.05", "-k", "not speed").code == 0
    assert started(project) == ["old", "new"]


def test_an_interrupt_is_no_verdict_and_resume_goes_on(project):
    versions = scenarios(old="", new=f"--is-new --token-delay 0.05 --hung-starts {project.folder}/count:3")
    project.write(versions=versions, concurrency=4, workload=SHORT)
    process = project.start("run", "matrix.yaml")
    wait_until(lambda: len(started(project)) == 6)
    process.send_signal(signal.SIGINT)
    assert speed(project.finish(process).cell("new"))[0] == "unknown"
    assert project.hotfire("report", project.out, out="again").code == 125
    before = len(started(project))
    resumed = project.hotfire("run", "matrix.yaml", "--resume")
    assert speed(resumed.cell("new"))[0] == "fail", resumed
    assert len(started(project)) - before < resumed.cell("new")["extra_starts"]


def test_a_version_that_dies_in_an_extra_start_has_not_passed(project):
    run = pair(project, f"--slow-starts {project.folder}/a:1 --fault exit --fault-starts {project.folder}/b:2")
    assert run.code == 125, run
    assert "not when it was started again" in speed(run.cell("new"))[1]


def test_the_users_own_limits_with_no_extra_starts(project):
    versions = scenarios(
        old="",
        ttft={"args": "--first-token-delay 0.3", "limits": {"ttft": "200ms"}},
        ttft_increase={"args": "--first-token-delay 0.5", "limits": {"ttft_increase": "100%"}},
        throughput_drop={"args": "--token-delay 0.12", "limits": {"throughput_drop": "40%"}},
        as_fast={"limits": {"throughput_drop": "60%", "ttft": "10s", "ttft_increase": "100000%"}},
    )
    run = project.run(
        versions=versions, args="--token-delay 0.02", concurrency=4, workload=SHORT, limits={"speed_starts": 0}
    )
    for limit in ("ttft", "ttft_increase", "throughput_drop"):
        assert_outcome(run.cell(limit), ("fail", {"speed"}))
        assert f"over {limit} of" in speed(run.cell(limit))[1]
    assert_outcome(run.cell("as_fast"), ("pass", set()))
    assert speed(run.cell("as_fast"))[0] == "pass", run


def test_a_stored_baseline_is_not_started_again(project):
    project.run("--out", "stored", versions=["old"], args="--token-delay 0.01", concurrency=4, workload=SHORT)
    run = pair(project, "--token-delay 0.1", "--baseline", "stored")
    assert "starts against 1)" in speed(run.cell("new"))[1], run
    assert (run.code, started(project).count("old")) == (1, 1)


def test_versions_that_ran_apart_are_compared_as_stored_ones_are(project):
    for name, delay in (("1", 0.01), ("2", 0.1)):
        project.run("--out", name, versions=[name], args=f"--token-delay {delay}", workload=SHORT)
    for folders in (("1", "2"), ("merged",)):
        assert speed(project.hotfire("report", *folders, out="merged").cell("2"))[0] == "fail"


def test_bisect_follows_a_slowdown(project):
    slow = [{"when": {"version": ">=3"}, "args": "--token-delay 0.05"}]
    project.write(versions=[1, 2, 3, 4], overrides=slow, concurrency=4, workload=SHORT)
    found = project.hotfire("bisect", "matrix.yaml", "--certain", "--json").json
    assert (found["first_bad"], found["check"]) == ("3", "speed")
    assert "starts each" in found["message"]


def test_limit_finds_the_most_load_within_a_latency(project):
    limits = {"token_time": "40ms"}
    project.write(versions=[1], command=[*DOUBLE, "--batch-delay", "0.08"], workload=SHORT, limits=limits)
    found = project.hotfire("limit", "matrix.yaml", "--vary", "concurrency", "--from", 1, "--to", 4, "--json").json
    (limit,) = found["limits"]
    assert (limit["last_pass"], limit["first_fail"]) == (2, 3)
    assert "over token_time of 40 ms, in 2 of 2 fresh starts" in limit["message"]


def test_bisect_confirms_the_slowdown_of_a_version_that_has_another_failure_too(project):
    slow = "--token-delay 0.05"
    versions = scenarios(a="", b=f"{slow} --host-mib 200", c=slow)
    matrix = project.write(versions=versions, args="--token-delay 0.01", workload=SHORT, reuse_engine=True)
    found = project.hotfire("bisect", matrix, "--certain", "--json").json
    assert (found["check"], found["first_bad"]) == ("speed", "b")
