import pytest

from tests.project import MIB, failed
from tests.runs.cases import COMMIT, stage


def failures(run):
    return [cell["failure"] and tuple(cell["failure"][key] for key in ("cause", "phase", "step")) for cell in run.cells]


@pytest.fixture
def case_1(project, add_gpus):
    add_gpus(project, (46_068, "A40"))
    return stage(project, 1)


def test_case_1_the_new_version_runs_out_under_load(project, case_1):
    run = project.hotfire("run", *case_1)
    assert (run.code, failures(run)) == (1, [None, ("gpu_oom", "load", None)]), run
    old, new = run.cells
    assert (old["verdict"], old["requests"]["complete"], old["requests"]["peak_open"]) == ("pass", 30, 30)
    assert "allocator.h:231" in new["failure"]["evidence"]
    assert "Lower --cache-max-entry-count" in new["failure"]["advice"]
    assert "--max-prefill-token-num" not in new["failure"]["advice"], "v0.5.0 has no such flag"
    assert "lmdeploy v0.5.0 ran out of GPU memory" in run.stdout
    assert [COMMIT in start["arguments"] for start in project.noted("start")] == [False, True]


def test_case_1_a_shared_prefix_hides_the_crash(project, case_1):
    # This double takes only a load.
    run = project.hotfire(
        "run", *case_1, "--set", "workload.prefix=shared", "-k", "not answers and not api and not speed"
    )
    assert run.code == 0, run


def test_case_1_a_baseline_that_answers_with_empty_text_fails(project, case_1):
    project.env["DOUBLE_EMPTY"] = "v0.4.2"
    old = project.hotfire("run", *case_1).cell("v0.4.2")
    assert (failed(old), old["requests"]["faults"], old["failure"]) == ({"complete"}, {"empty": 30}, None)


def test_case_2_flags_turn_an_oom_into_an_unsupported_gpu(project, add_gpus):
    add_gpus(project, (0, "Orin"))
    run = project.hotfire("run", *stage(project, 2), "--runner", "jetson")
    assert failures(run) == [("gpu_oom", "startup", "tuning")] * 2 + [("unsupported_gpu", "startup", "tuning")], run
    assert "try 0.25" in run.cells[0]["failure"]["advice"]
    assert "--backend pytorch" in run.cells[2]["failure"]["advice"]
    assert run.cells[0]["memory"]["gpus"][0]["shares_host_memory"]


def test_case_3_long_contexts_do_not_start_and_preallocation_is_no_fault(project, add_gpus):
    add_gpus(project, 40_960, 40_960)
    run = project.hotfire("run", *stage(project, 3))
    assert failures(run) == [None, ("gpu_oom", "load", None), *[("gpu_oom", "startup", "profiling")] * 4], run
    assert run.cells[0]["verdict"] == "pass"
    assert run.cells[0]["memory"]["gpus"][0]["ready_bytes"] == 36_864 * MIB
    assert "Lower --gpu-memory-utilization" in run.cells[1]["failure"]["advice"]
    assert "--max-model-len" in run.cells[2]["failure"]["advice"]
    assert len(project.noted("start")) == 4, "a launch that failed is not tried for the next concurrency"


def test_case_4_the_profiling_run_is_named_and_the_advice_works(project, add_gpus):
    add_gpus(project, 81_920, 81_920)
    run = project.hotfire("run", *stage(project, 4))
    assert failures(run) == [("gpu_oom", "startup", "profiling"), None], run
    plain, remedied = run.cells
    assert plain["failure"]["requested_bytes"] == int(15.7 * 1024 * MIB)
    assert plain["capacity"]["weights_bytes"] == pytest.approx(19.9 * 1024 * MIB, rel=0.001)
    assert all(flag in plain["failure"]["advice"] for flag in ("--max-num-seqs (try 16)", "--enforce-eager"))
    assert (remedied["verdict"], [entry["count"] for entry in project.noted("images")]) == ("pass", [1] * (16 + 8))


def test_case_5_what_others_hold_is_recorded_and_a_refusal_is_no_oom(project, add_gpus):
    with add_gpus(project, (12_288, "RTX 3060")).stranger(0, 1500):
        run = project.hotfire("run", *stage(project, 5), "--runner", "desktop")
    oom, refusal = ("gpu_oom", "startup"), ("bad_config", "startup", "weights")
    assert failures(run) == [(*oom, "kv_allocation"), (*oom, "profiling"), refusal], run
    assert run.cells[0]["memory"]["gpus"][0]["held_before_bytes"] == 1800 * MIB
    assert "other programs on the GPU" in run.cells[0]["failure"]["advice"]
    assert run.cells[1]["failure"]["requested_bytes"] == int(5.38 * 1024 * MIB)
    assert "--dtype half" in run.cells[2]["failure"]["advice"]


# An empty value takes the key out.
NO_LOAD = ["--set", "workload=", "--set", "concurrency=", "--set", "probes=false", "--set", "limits.speed_starts=0"]


def test_case_1_fails_with_no_workload_and_no_concurrency(project, add_gpus):
    add_gpus(project, (46_068, "A40"))
    run = project.hotfire("run", *stage(project, 1, is_stressed=True), *NO_LOAD)
    new = run.cell("v0.5.0")
    assert (run.code, new["concurrency"], failed(new), new["stress"]["failed_steps"]) == (1, 1, {"stress"}, ["kv_pool"])
    assert "allocator.h:231" in new["stress"]["failure"]["evidence"]
    assert "advice: Lower --cache-max-entry-count" in run.stdout


def test_case_3_fails_with_no_workload_and_no_concurrency(project, add_gpus):
    add_gpus(project, 40_960, 40_960)
    run = project.hotfire("run", *stage(project, 3, is_stressed=True), "--only", "context=16384", *NO_LOAD)
    stress = run.cell()["stress"]
    assert (run.code, stress["failed_steps"], stress["failure"]["cause"]) == (1, ["sequences"], "gpu_oom"), run
    # The double has room for 63.
    assert 63 < stress["smallest"]["streams"] <= 80
