"""`hotfire explain` on an engine that it does not know, on real llama.cpp, and with real pip."""

import json
import re
import signal
import sys
from pathlib import Path

import pytest

from tests.project import ENGINE, wait_until
from tests.sources.services import make_wheel, serving_files

pytestmark = pytest.mark.in_memory


def write(project, regression, **keys):
    command = [sys.executable, "-S", str(ENGINE.with_name("changing.py")), "--port", "{port}", "--journal", "journal"]
    keys = {"workload": {"prompt_tokens": 32, "max_tokens": 8, "requests": 2}} | keys
    return project.write(
        command=command, versions=[1, 2], env={"RELEASE": "{version}", "REGRESSION": regression}, **keys
    )


def explain(project, regression, *arguments, **keys):
    return project.hotfire("explain", write(project, regression, **keys), "--json", *arguments)


def test_a_changed_setting_is_put_back_and_the_load_is_shrunk(project):
    workload = {"prompt_tokens": 300, "max_tokens": 32}
    run = explain(project, "setting", "--set", "workload.max_tokens=32", concurrency=[1, 16], workload=workload)
    found = run.json
    assert (run.code, found["settings"]) == (0, [{"name": "num_lanes", "good": "1", "bad": "8"}]), run
    assert (
        found["answer"] == "2 changed num_lanes from 1 to 8. With `--lanes 1` every response is complete (3 of 3 runs)."
    )
    assert list(found["workaround"]["help"]) == ["--lanes"]
    assert found["workaround"]["unchecked"] == ["speed", "stress"]
    smallest = found["smallest"]
    assert (smallest["concurrency"] <= 8, smallest["prompt_tokens"] <= 64, smallest["max_tokens"] <= 16) == (True,) * 3
    assert found["starts"] == len(project.noted("start"))
    assert re.findall(r"trial (\d+) of", run.stderr) == [str(number + 1) for number in range(found["trials"])]
    assert found["reproduce"].count("workload.max_tokens=") == 1

    report = project.hotfire("run", "matrix.yaml")
    assert "Settings that changed from 1 to 2: num_lanes went from 1 to 8" in report.stdout
    assert project.hotfire("repro", out="issue").code == 0
    issue = (project.folder / "issue/ISSUE.md").read_text()
    assert [
        words for words in ("## Expected", "--lanes 1", f"{smallest['concurrency']} at once") if words not in issue
    ] == []
    assert [path for path in (project.folder, ENGINE.parent, sys.prefix) if str(path) in issue] == []


@pytest.mark.long
def test_it_may_take_two_changes_and_an_interrupt_loses_no_trial(project):
    process = project.start("explain", write(project, "two"))
    wait_until(lambda: len(project.noted("start")) == 5)
    process.send_signal(signal.SIGINT)
    assert project.finish(process).code == 130
    found = project.hotfire("explain", "matrix.yaml", "--json").json
    assert sorted(found["workaround"]["args"]) == ["--no-fused-step", "--page-size", "16"]
    assert len(project.noted("start")) == 5 + found["starts"]
    trials = (project.folder / "hotfire-explain/trials").glob("*/results.json")
    assert [json.loads(path.read_text())["engine_starts"] for path in trials].count(0) >= 3, "those that had ended"


def test_it_begins_with_the_users_run_unless_that_is_out_of_date(project):
    run = project.hotfire("run", write(project, "two"))
    assert "hotfire explain --from-run hotfire-results" in run.stdout
    arguments = ("--from-run", "hotfire-results", "--max-trials", 1)
    found = explain(project, "two", *arguments, "--out", "current").json
    assert (found["found"], found["starts"], len(project.noted("start"))) == (True, 0, 2)
    found = explain(project, "none", *arguments, "--out", "changed").json
    assert (found["found"], found["starts"]) == (False, 2)


@pytest.mark.long
def test_a_lost_feature_takes_few_starts_and_only_a_change_that_passes_is_asked_the_questions(project):
    project.hotfire("run", write(project, "api", concurrency=[1, 8], reuse_engine=True))
    found = project.hotfire("explain", "matrix.yaml", "--from-run", "hotfire-results", "--json").json
    assert (found["check"], found["workaround"]["args"], found["workaround"]["unchecked"]) == (
        "api",
        ["--lanes", "1"],
        ["speed", "stress"],
    )
    starts = [start["pid"] for start in project.noted("start")[3:]]
    asked = {probe["pid"] for probe in project.noted("probe") if probe["name"] == "answers"}
    assert (found["starts"], found["smallest"]["concurrency"]) == (len(starts), 1)
    assert len(starts) <= 8
    assert len(asked.intersection(starts)) == found["workaround"]["runs"] - 1


def test_a_rejected_flag_gets_its_successor(project):
    workaround = explain(project, "renamed", args="--context-length 9").json["workaround"]
    assert (workaround["args"], workaround["remove"]) == (["--max-context", "9"], ["--context-length"])


def test_what_brings_another_failure_is_no_workaround(project):
    run = project.hotfire("explain", write(project, "incurable"))
    assert (run.code, "No workaround was found" in run.stdout.splitlines()[-1]) == (0, True), run
    assert "tried: with `--clip hard`" in run.stdout


def test_the_budget_holds(project):
    found = explain(project, "two", "--max-trials", 2).json
    assert (found["workaround"], found["trials"], "larger --max-trials" in found["answer"]) == (None, 2, True)


def test_a_version_that_does_not_fail_exits_125(project):
    run = explain(project, "none", "--max-trials", 2)
    assert (run.code, run.json["smallest"], "did not fail in 2 trials" in run.json["answer"]) == (125, None, True)


@pytest.mark.parametrize(("regression", "kept"), [("private", ["bake the rye"]), ("two", None)])
def test_only_the_private_prompts_that_are_needed_are_kept(project, regression, kept):
    (project.folder / "own.txt").write_text("\n".join(["bake the wheat"] * 5 + ["bake the rye", "bake the oats"]))
    run = explain(project, regression, "--max-trials", 15, workload={"prompts": "own.txt", "max_tokens": 8})
    path = run.json["smallest"]["prompts"]
    assert (path and [json.loads(line)["prompt"] for line in Path(path).read_text().splitlines()]) == kept, run
    assert (run.json["smallest"]["requests"], "bake" in run.stdout + run.stderr) == (1, False)
    stored = (path for path in (project.folder / "hotfire-explain").rglob("*") if path.is_file())
    assert [path for path in stored if b"bake the" in path.read_bytes()] == []


@pytest.mark.with_processes
@pytest.mark.long
def test_it_names_the_one_bad_package_among_30(project):
    wheels, names = project.folder / "wheels", [f"part{number:02}" for number in range(30)]
    for version in ("1.0", "2.0"):
        for name in names:
            make_wheel(wheels, version, "", name=name, code=f"WORKS = {(name, version) != ('part21', '2.0')}")
        check = (
            f"import sys\nsys.argv += [] if all(__import__(name).WORKS for name in {names}) else ['--short-answers']\n"
        )
        make_wheel(wheels, version, "", code=check, requires=[f"{name}=={version}" for name in names])
    project.env["HOTFIRE_CACHE"] = str(project.folder / "cache")
    with serving_files(wheels) as url:
        keys = {"pip": "double_engine=={version}", "pip_args": f"--no-index --find-links {url}"}
        project.write(command="double_engine --port {port}", versions=["1.0", "2.0"], **keys)
        run = project.hotfire("explain", "matrix.yaml", "--json")
    assert (run.json["workaround"]["pip"], len(run.json["packages"])) == (["part21==1.0"], 31), run
    assert run.json["trials"] <= 10


@pytest.mark.engine
@pytest.mark.long
@pytest.mark.with_processes
def test_the_memory_growth_of_llama_cpp_6999(project):
    lighter = ["--set", "workload.requests=64", "--max-trials", 6]
    found = project.hotfire("explain", "quickstart", "--only", "matrix=memory", *lighter, "--json").json
    assert found["workaround"]["args"] == ["--cache-ram", "0"]
