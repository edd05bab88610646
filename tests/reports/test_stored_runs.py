"""Merging folders, and comparing with a run that is stored."""

import json
import shutil

import pytest

from tests.project import DATA, failed, scenarios

FATTER = scenarios(old="", new="--host-mib 150")


def test_a_candidate_is_judged_against_a_baseline_that_ran_elsewhere(project):
    matrix = project.write(versions=FATTER)
    assert [project.hotfire("run", matrix, "--versions", version, out=version).code for version in ("old", "new")] == [
        0,
        0,
    ]
    merged = project.hotfire("report", "old", "new", out="merged")
    assert (merged.code, failed(merged.cell("new")), len(project.noted("start"))) == (1, {"host_memory"}, 2)
    assert (merged.out / merged.cell("new")["log"]).exists()


def test_a_missing_shard_is_unknown(project):
    project.hotfire("run", project.write(concurrency=[1, 2]), "--shard", 1, out="shards/one")
    by_plan = project.hotfire("report", "shards", out="merged")
    assert (by_plan.code, [cell["verdict"] for cell in by_plan.cells]) == (125, ["pass", "unknown"])
    project.hotfire("run", project.write(), out="whole")
    assert project.hotfire("report", "whole", out="merged").code == 0
    assert project.hotfire("report", "whole", "never-came", out="merged").code == 125
    assert project.hotfire("report", "never-came").code == 125


def test_merging_loses_no_failure(project):
    (project.folder / "test_own.py").write_text("def test_own(record):\n    assert not record.started\n")
    project.hotfire("run", project.write(), "--checks", "test_own.py", out="own")
    assert failed(project.hotfire("report", "own", out="own").cell()) == {"own"}
    project.hotfire("run", project.write(), out="good")
    project.hotfire("run", project.write(args="--fault error"), out="bad")
    assert project.hotfire("report", "good", "bad").cell()["trials"] == {"run": 2, "failed": 1}


def test_a_stored_baseline_is_not_started_again(project):
    project.hotfire("run", project.write(versions=FATTER), "--versions", "old", out="stored")
    run = project.hotfire("run", "matrix.yaml", "--baseline", "stored")
    assert (run.code, failed(run.cell("new")), len(project.noted("start"))) == (1, {"host_memory"}, 2)


def test_tonights_nightly_is_compared_with_last_nights(project):
    project.run(versions="nightly")
    run = project.run("--baseline", "hotfire-results", versions="nightly", args="--host-mib 150")
    assert [(cell["version"], failed(cell)) for cell in run.cells] == [
        ("nightly (stored)", set()),
        ("nightly", {"host_memory"}),
    ]
    assert project.run("--baseline", "hotfire-results", versions="nightly", args="--host-mib 150").code == 0


@pytest.mark.parametrize(
    ("keys", "gpu", "words"),
    [
        ({"workload": {"max_tokens": 9}}, "A", "another workload"),
        ({"concurrency": 5}, "A", "no tested cell"),
        ({}, "B", "other hardware (A)"),
    ],
)
def test_a_stored_run_that_is_not_comparable_is_refused(project, add_gpus, keys, gpu, words):
    gpus = add_gpus(project, (24_000, "A"))
    project.hotfire("run", project.write(gpus=1, args="--gpu-mib 500"), out="stored")
    (gpus.folder / "gpus").write_text(f"24000 {gpu}\n")
    refused = project.run("--baseline", "stored", gpus=1, **keys)
    assert (refused.code, words in refused.stderr, len(project.noted("start"))) == (2, True, 1)


def test_results_of_format_1_open_whole(project):
    shutil.copytree(DATA / "results-format-1", project.folder / "stored")
    stored = json.loads((project.folder / "stored/results.json").read_text())
    opened = project.hotfire("report", "stored", out="opened")

    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], value) for key, value in old.items() if key != "message")
        return all(map(holds, new, old)) and len(new) == len(old) if isinstance(old, list) else new == old

    # No response in them repeated its marker, so that pass was wrong.
    for check in (cell["checks"]["isolation"] for cell in stored["cells"]):
        check["verdict"] = check["verdict"].replace("pass", "skip")
    assert holds(opened.results, stored)
    for cell in stored["cells"]:
        old, new = (
            json.loads((project.folder / folder / cell["record"]).read_text()) for folder in ("stored", "opened")
        )
        assert holds(new | {"run": old["run"]}, old)
    assert project.hotfire("repro", "stored").code == 0


def test_a_later_format_is_refused_and_left_alone(project):
    project.out.mkdir()
    (project.out / "plan.json").write_text('{"format": 2}')
    refused = project.hotfire("report", project.out)
    assert (refused.code, "upgrade hotfire" in refused.stderr, (project.out / "plan.json").exists()) == (2, True, True)


def test_a_report_does_not_make_a_baseline_of_a_candidate_whose_own_was_excluded(project):
    run = project.run("--gate", versions=scenarios(a="", b="--fault exit", c=""), exclude=[{"version": "a"}])
    assert (run.code, project.hotfire("report", project.out).code) == (1, 1)


def test_folders_in_a_folder_are_taken_oldest_first_and_each_keeps_its_say_in_the_gate(project):
    matrix = project.write(versions=scenarios(**{"v0.9.0": "--fault exit", "v0.10.0": ""}))
    for version in ("v0.9.0", "v0.10.0"):
        project.hotfire("run", matrix, "--gate", "--versions", version, out=f"all/{version}")
    merged = project.hotfire("report", "all")
    assert (merged.code, merged.cell("v0.10.0")["baseline"]) == (1, "v0.9.0-c1")
    assert project.hotfire("report", "all", "--gate").code == 0


def test_shards_keep_their_stored_baselines(project):
    versions = scenarios(old="", new="")
    project.hotfire("run", project.write(versions=versions, concurrency=[1, 2]), "--versions", "old", out="stored")
    fatter = [{"when": {"version": "new", "concurrency": 2}, "args": "--host-mib 150"}]
    matrix = project.write(versions=versions, concurrency=[1, 2], overrides=fatter)
    for shard in (1, 2):
        project.hotfire("run", matrix, "--baseline", "stored", "--shard", shard, out=f"shards/{shard}")
    merged = project.hotfire("report", "shards")
    assert (merged.code, [failed(cell) for cell in merged.cells]) == (1, [set(), set(), set(), {"host_memory"}])


def test_a_cell_that_two_runs_judge_differently_is_not_merged(project):
    project.hotfire("run", project.write(), out="lax")
    project.hotfire("run", project.write(limits={"host_peak": "1MiB"}), out="strict")
    refused = project.hotfire("report", "lax", "strict")
    assert (refused.code, "differ in the limits of default-c1" in refused.stderr) == (125, True)


def test_prompts_are_compared_by_their_content(project):
    prompts, renamed = project.folder / "prompts.txt", project.folder / "renamed.txt"
    prompts.write_text("one\ntwo\n")
    renamed.write_bytes(b"one\r\n\r\ntwo")
    project.hotfire("run", project.write(workload={"prompts": prompts.name, "max_tokens": 8}), out="stored")
    prompts.write_text("one\n")
    refused = project.hotfire("run", "matrix.yaml", "--baseline", "stored")
    assert (refused.code, "another workload (prompts)" in refused.stderr) == (2, True)
    assert project.run("--baseline", "stored", workload={"prompts": renamed.name, "max_tokens": 8}).code == 0


def test_a_stored_baseline_that_does_not_say_which_prompts_it_sent_is_refused(project):
    (project.folder / "own.txt").write_text("Why?\n")
    matrix = project.write(workload={"prompts": "own.txt", "max_tokens": 8})
    stored = project.hotfire("run", matrix, out="stored")
    record = stored.record()
    del record["load"]["prompts_id"]
    (stored.out / stored.cell()["record"]).write_text(json.dumps(record))
    refused = project.hotfire("run", matrix, "--baseline", "stored")
    assert (refused.code, "does not say which prompts own.txt held" in refused.stderr) == (2, True), refused
