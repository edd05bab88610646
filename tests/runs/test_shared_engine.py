"""Cells that share an engine: each is judged by every check, and a failure costs only the starts that it needs."""

import signal

import pytest

from hotfire.launch.keys import probed_key
from hotfire.records.folder import Trial
from hotfire.run.loop import healthy_starts
from tests.matrix.planning import cells_of
from tests.probes.talking import KEYS, having
from tests.project import failed, outcome, scenarios, wait_until

pytestmark = pytest.mark.in_memory

SHARED_ENGINE = "on an engine that other cells had used"
# The first cell sends 8 requests.
WORN_OUT = "--fault exit --fault-at 12"


def shared(project, *arguments, **keys):
    return project.run(*arguments, reuse_engine=True, **{"concurrency": [1, 3]} | keys)


def test_cells_share_an_engine_lightest_first_with_prompts_of_their_own(project):
    run = shared(project, versions=["a", "b"], concurrency=[4, 1, 2])
    assert (run.code, len(project.noted("start")), run.results["engine_starts"]) == (0, 3, 3)
    reused = {cell["concurrency"]: cell["environment"]["engine_reused"] for cell in run.cells}
    assert reused == {1: False, 2: True, 4: True}
    assert len({entry["prompt"] for entry in project.noted("prompt")}) == 24


def test_a_lost_feature_fails_every_cell_and_needs_no_fresh_engine(project):
    run = shared(project, versions=scenarios(old="", new=having("one choice")), **KEYS | {"concurrency": [1, 2]})
    assert [outcome(cell) for cell in run.cells_of("new")] == [("fail", {"api"})] * 2, run
    assert [cell["checks"]["answers"]["verdict"] for cell in run.cells_of("new")] == ["pass"] * 2
    assert run.results["engine_starts"] == 3


def test_each_cell_is_asked_as_its_own_load_asks(project):
    versions = scenarios(old="", long=having("garbled when long"), batch=having("garbled in a batch"))
    workloads = [{"name": "long", "prompt_tokens": 200}, {"name": "short", "prompt_tokens": 60}]
    overrides = [{"when": {"workload": "short"}, "workload": {"max_tokens": 150}}]
    run = shared(
        project,
        versions=versions,
        overrides=overrides,
        exclude=[{"workload": "long", "concurrency": 4}, {"workload": "short", "concurrency": 1}],
        **KEYS | {"concurrency": [1, 4], "workload": [KEYS["workload"] | each for each in workloads]},
    )
    failures = {(cell["version"], cell["workload"]) for cell in run.cells if failed(cell) == {"answers"}}
    assert (failures, run.results["engine_starts"]) == ({("long", "long"), ("batch", "short")}, 4), run


def test_a_crash_is_confirmed_by_replaying_what_led_to_it(project):
    run = shared(project, versions=scenarios(worn_out=WORN_OUT))
    light, heavy = run.cells
    assert (run.code, light["verdict"], heavy["failure"]["cause"]) == (1, "pass", "crash"), run
    assert f"failed twice {SHARED_ENGINE}" in heavy["warnings"][-1]
    assert heavy["warnings"][-1].endswith(light["id"])
    assert f"running again to see whether {heavy['id']} fails again after the same loads" in run.stderr
    assert len(project.noted("start")) == 3, "the third is for the probes of the light cell"


@pytest.mark.parametrize(("version", "code"), [("new", 125), ("old", 0)])
def test_a_crash_that_the_replay_does_not_show_is_no_pass_for_a_candidate(project, version, code):
    once = f"{WORN_OUT} --fault-says last-words --fault-starts {project.folder}/count:1"
    run = shared(project, versions=scenarios(**{"old": "", "new": ""} | {version: once}))
    heavy = run.cell(version, concurrency=3)
    assert (run.code, "and not when that was replayed" in (heavy["trouble"] or heavy["warnings"][-1])) == (code, True)
    assert "last-words" in (run.out / heavy["record"]).with_name("engine.first-try.log").read_text()


def test_a_known_failure_covers_a_crash_that_the_replay_does_not_show(project):
    once = f"{WORN_OUT} --fault-starts {project.folder}/count:1"
    run = shared(
        project, args=once, known_failures=[{"when": {"concurrency": 3}, "cause": "crash", "reason": "reported"}]
    )
    assert (run.code, run.cell(concurrency=3)["known"]) == (0, True), run


def test_an_end_that_looks_like_the_runners_doing_is_no_pass_if_it_comes_again(project):
    run = shared(project, "--gate", versions=scenarios(old="", new=f"{WORN_OUT} --fault-code 143"))
    assert (run.code, run.cell("new", concurrency=3)["verdict"]) == (125, "unknown"), run


def test_sending_a_load_again_keeps_what_it_showed_the_first_time(project):
    run = shared(project, args=WORN_OUT)
    first, *_ = project.noted("start")
    assert str(run.cell(concurrency=1)["environment"]["port"]) in first["arguments"]


def test_the_cells_before_a_crash_are_probed_on_another_engine(project):
    run = shared(project, versions=scenarios(old="", new=WORN_OUT))
    assert run.cell("new", concurrency=1)["checks"]["api"]["verdict"] == "pass"
    assert (run.code, run.results["engine_starts"]) == (1, 5), run


def test_broken_responses_need_no_replay_and_leave_the_earlier_cells_probed(project):
    run = shared(project, versions=scenarios(old="", new="--fault error --fault-at 12"))
    light, heavy = run.cells_of("new")
    assert (light["checks"]["api"]["verdict"], failed(heavy)) == ("pass", {"complete"}), run
    assert (heavy["checks"]["api"]["verdict"], run.results["engine_starts"]) == ("skip", 3)


def test_memory_that_earlier_cells_may_have_taken_is_measured_on_a_fresh_engine(project):
    run = shared(project, versions=scenarios(fat={"args": "--host-leak-mib 5", "limits": {"host_peak": "75MiB"}}))
    heavy = run.cell(concurrency=3)
    assert (heavy["verdict"], heavy["environment"]["engine_reused"]) == ("pass", False)
    assert SHARED_ENGINE in heavy["warnings"][-1]


@pytest.mark.with_processes
def test_a_shared_engine_does_not_hide_growth_that_an_earlier_cell_began(project, add_gpus):
    add_gpus(project, 24_000)
    versions = scenarios(old="", new="--gpu-leak-mib 25")
    run = shared(project, versions=versions, gpus=1, concurrency=[1, 2], args="--gpu-mib 20000")
    assert SHARED_ENGINE in run.cell("new", concurrency=2)["warnings"][-1]


def test_a_cell_is_no_pass_before_its_probes_and_resume_sends_the_earlier_loads_again(project):
    stuck = [{"when": {"concurrency": 3}, "workload": {"duration": "10m"}}]
    keys = {"reuse_engine": True, "concurrency": [1, 3]}
    process = project.start("run", project.write(overrides=stuck, **keys))
    wait_until(lambda: len(project.noted("prompt")) > 12)
    process.send_signal(signal.SIGINT)
    assert outcome(project.finish(process).cell(concurrency=1)) == ("unknown", {"answers", "api"})
    resumed = project.run("--resume", **keys)
    assert (resumed.code, resumed.cell(concurrency=3)["environment"]["engine_reused"]) == (0, True), resumed


def test_an_error_of_hotfires_own_on_a_shared_engine_is_replayed(project):
    run = shared(project, args=f"--fault bug --fault-streams 3 --fault-starts {project.folder}/count:1")
    assert (run.code, len(project.noted("start"))) == (0, 2), run
    assert "its first try did not count" in run.cell(concurrency=3)["warnings"][-1]


def test_an_adapter_borrows_no_probes_of_its_base_model(tmp_path):
    matrix = (
        "command: serve\nworkload: [{name: base}, {name: long, max_tokens: 900}, {name: lora, body: {model: mine}}]"
    )
    base, long, adapter = (probed_key(Trial(cell, 1)) for cell in cells_of(tmp_path, matrix))
    assert base == long != adapter


def test_a_stored_pass_does_not_answer_for_a_replay(project):
    flags = f"{WORN_OUT} --fault-starts {project.folder}/count:2,3"
    assert shared(project, args=flags).code == 0
    (project.out / "cells/default-c1/record.json").unlink()
    assert shared(project, "--resume", args=flags).code == 1


@pytest.mark.parametrize(
    ("keys", "starts"),
    [
        ("", 3),
        ("repeat: 2", 4),
        ("limits: {speed_starts: 0}", 2),
        ("workload: [{name: base}, {name: adapter, body: {model: my-lora}}]", 6),
        ("workload: {prompts: own.txt}", 3),
        ("workload: {prompts: own.txt, markers: false}", 9),
    ],
)
def test_the_starts_of_a_healthy_run(tmp_path, keys, starts):
    (tmp_path / "own.txt").write_text("bake the rye")
    matrix = f"command: serve {{version}}\nversions: [a, b]\nconcurrency: [1, 2, 4]\nreuse_engine: true\n{keys}"
    assert healthy_starts(cells_of(tmp_path, matrix)) == starts


def test_bisect_does_not_blame_a_version_for_what_only_earlier_loads_bring_out(project):
    overrides = [{"when": {"version": ">=2"}, "args": WORN_OUT}]
    project.write(reuse_engine=True, concurrency=[1, 3], versions=[1, 2, 3], overrides=overrides)
    found = project.hotfire("bisect", "matrix.yaml", "--certain", "--json")
    assert (found.code, found.json["problem"]) == (125, "bad_end_passes"), found
