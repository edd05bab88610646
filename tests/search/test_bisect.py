import shlex
import signal
import subprocess

import pytest

from tests.doubles.engine import TORCH_OOM
from tests.project import DOUBLE, ENGINE, HOTFIRE, wait_until

pytestmark = pytest.mark.in_memory

OOM = ["--fault", "exit", "--fault-says", TORCH_OOM]
VERSIONS = [f"v{number}" for number in range(1, 9)]


def from_version(first, args):
    return {"when": {"version": first}, "args": args}


def bisect(project, *arguments, **keys):
    return project.hotfire("bisect", project.write(**{"versions": VERSIONS} | keys), "--json", *arguments)


def ends(finished):
    return finished.code, finished.json["last_good"], finished.json["first_bad"]


def test_it_picks_the_failing_cell_and_holds_its_failure_fixed(project):
    overrides = [from_version(">=6", [*OOM, "--fault-streams", "3"]), from_version("v4", "--exit-at-start 1")]
    found = bisect(project, concurrency=[1, 4], overrides=overrides, args="--token-delay 0.01")
    assert ends(found) == (0, "v5", "v6"), found
    assert found.json.items() >= {"check": "no_oom", "cause": "gpu_oom", "evidence": TORCH_OOM}.items()
    assert found.json["confidence"] >= 0.975
    assert len(project.noted("start")) == found.json["trials"] + 2, "the ends ran once at the other concurrency"
    assert "left: " in found.stderr
    again = project.hotfire(*shlex.split(found.json["reproduce"])[1:])
    assert (again.code, [cell["id"] for cell in again.cells]) == (1, ["v1-c4", "v6-c4"])


def test_a_version_that_dies_of_something_else_leaves_a_range(project):
    found = bisect(project, "--certain", overrides=[from_version(">=6", OOM), from_version("v5", "--fault exit")])
    assert (*ends(found), found.json["suspects"]) == (125, "v4", None, ["v5", "v6"])


def test_a_check_against_the_baseline_bisects_with_one_start_of_the_baseline(project):
    found = bisect(project, "--certain", overrides=[from_version(">=3", "--host-mib 150")])
    assert (*ends(found), found.json["check"]) == (0, "v2", "v3", "host_memory")
    assert "host memory peak" in found.json["differences"]
    assert len(project.noted("start")) == found.json["trials"]


def test_it_begins_with_the_users_run(project):
    keys = {"versions": VERSIONS[:4], "overrides": [from_version(">=3", OOM)]}
    project.run("--versions", "v1,v4", **keys)
    found = bisect(project, "--certain", "--from-run", "hotfire-results", **keys)
    assert (ends(found), len(project.noted("start"))) == ((0, "v2", "v3"), 4), found
    missing = bisect(project, "--from-run", "nowhere", **keys)
    assert (missing.code, "name the folder that a run wrote" in missing.stderr) == (2, True)


@pytest.mark.parametrize(
    ("fault", "check", "sent"),
    [
        (OOM, "no_oom", set()),
        (["--has", "soup"], "answers", {"answers"}),
        (["--has", "one choice"], "api", {"n"}),
    ],
)
def test_a_trial_is_sent_only_what_the_failed_check_reads(project, fault, check, sent):
    keys = {"versions": VERSIONS[:4], "overrides": [from_version(">=3", fault)]}
    found = bisect(project, "--certain", concurrency=[1, 2], reuse_engine=True, **keys)
    assert (*ends(found), found.json["check"]) == (0, "v2", "v3", check), found
    (v2,) = (start["pid"] for start in project.noted("start") if start["env"]["DOUBLE_VERSION"] == "v2")
    assert {probe["name"] for probe in project.noted("probe") if probe["pid"] == v2} & {"answers", "n"} == sent


def test_an_own_check_bisects(project):
    (project.folder / "test_own.py").write_text(
        "def test_usage(record):\n    assert not record.load.tokens_estimated\n"
    )
    found = bisect(project, "--certain", "--checks", "test_own.py", overrides=[from_version(">=7", "--no-usage")])
    assert (*ends(found), found.json["check"]) == (0, "v6", "v7", "usage")


def test_a_good_end_that_was_not_measured_is_not_taken_for_good(project):
    overrides = [from_version("v1", "--fault error"), {"when": {"version": "v2"}, "limits": {"ttft": "0.001ms"}}]
    found = bisect(project, "--certain", versions=["v1", "v2"], overrides=overrides)
    assert (found.code, found.json["problem"]) == (125, "good_end_untestable")


def test_find_fix_searches_the_other_way(project):
    found = bisect(project, "--certain", "--find-fix", overrides=[from_version("<4", OOM)])
    assert (found.code, found.json["last_bad"], found.json["first_fixed"]) == (0, "v3", "v4")


def test_a_bad_end_that_fails_only_sometimes_is_tried_again(project):
    flaky = from_version("v2", [*OOM, "--fault-starts", "count:3,4,6,8"])
    assert ends(bisect(project, versions=["v1", "v2"], overrides=[flaky])) == (0, "v1", "v2")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "The bad end, v8, did not fail"),
        ({"args": OOM}, "The good end, v1, fails too"),
        ({"overrides": [{"when": {"version": "v8"}, "command": "absent"}]}, "The bad end, v8, could not be tested"),
    ],
)
def test_a_false_premise_is_named(project, keys, words):
    found = project.hotfire("bisect", project.write(versions=VERSIONS, **keys), "--certain")
    assert (found.code, words in found.stdout) == (125, True), found


def test_a_search_that_was_cut_short_goes_on_and_a_finished_one_starts_anew(project):
    keys = {"overrides": [from_version(">=6", OOM)]}
    spent = bisect(project, "--certain", "--max-trials", 3, **keys)
    assert (spent.code, spent.json["first_bad"], "v6" in spent.json["suspects"]) == (125, None, True)
    process = project.start("bisect", "matrix.yaml", "--certain")
    wait_until(lambda: len(list(project.folder.glob("hotfire-bisect/trials/*/plan.json"))) == 3)
    process.send_signal(signal.SIGINT)
    stopped = project.finish(process)
    assert (stopped.code, "is among" in stopped.stdout) == (130, True), stopped
    found = bisect(project, "--certain", **keys)
    starts = len(project.noted("start"))
    assert ends(found) == (0, "v5", "v6")
    assert starts - found.json["trials"] in (0, 1), "only a trial that was cut off is run twice"
    assert bisect(project, "--certain", **keys).json["trials"] == len(project.noted("start")) - starts


@pytest.fixture
def repository(project):
    """Eight commits of a server. The third does not build or start, and from the sixth on it runs out of memory."""

    def git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        done = subprocess.run(
            ["git", *identity, *arguments], cwd=folder, env=project.env, capture_output=True, text=True
        )
        return done.stdout.strip()

    folder = project.folder / "repository"
    folder.mkdir()
    git("init")
    commits = []
    for number in range(1, 9):
        flags = ["--exit-at-start", "1"] if number == 3 else OOM if number >= 6 else []
        (folder / "serve.in").write_text(f'#!/bin/sh\n# {number}\nexec {DOUBLE[0]} {ENGINE} {shlex.join(flags)} "$@"\n')
        git("add", "serve.in")
        git("commit", "-m", f"Commit {number}")
        commits.append(git("rev-parse", "HEAD"))
    return git, commits


@pytest.mark.with_processes
def test_commits_are_built_in_checkouts_of_hotfires_own(project, repository):
    git, commits = repository
    project.env["HOTFIRE_CACHE"] = str(project.folder / "cache")
    build = "sh -c '! grep -q exit-at-start serve.in && install serve.in serve'"
    arguments = ["--repo", "repository", "--good", commits[0][:8], "--bad", "HEAD", "--build", build, "--certain"]
    found = bisect(project, *arguments, versions=None, command="{worktree}/serve --port {port}")
    assert ends(found) == (0, commits[4], commits[5]), found
    assert (git("status", "--porcelain"), git("rev-parse", "HEAD"), git("worktree", "list").count("\n")) == (
        "",
        commits[-1],
        0,
    )
    assert project.hotfire(*shlex.split(found.json["reproduce"])[1:]).code == 1


@pytest.mark.with_processes
def test_git_bisect_run_finds_the_planted_commit(project, repository):
    git, commits = repository
    matrix = project.folder / project.write(command="sh repository/serve.in --port {port}")
    git("bisect", "start", "HEAD", commits[0])
    git("checkout", commits[2])
    output = git("bisect", "run", *HOTFIRE, "run", matrix, "--out", project.out, "--fail-on", "gpu_oom")
    assert f"{commits[5]} is the first bad commit" in output
    assert f"git bisect skip {commits[2]}" in git("bisect", "log")


def test_versions_with_commands_of_their_own_can_be_searched(project):
    versions = [{"name": "old", "command": DOUBLE}, {"name": "new", "command": [*DOUBLE, *OOM]}]
    assert ends(bisect(project, "--certain", versions=versions, command=None)) == (0, "old", "new")
    assert project.hotfire("limit", "matrix.yaml", "--vary", "concurrency", "--from", 1, "--to", 2).code == 0


def test_a_culprit_whose_streams_break_in_other_words_is_doubted(project):
    overrides = [
        from_version(">=2", "--fault error --fault-says 'no more context'"),
        from_version("v3", "--fault-says 'the context is full'"),
    ]
    found = bisect(project, "--certain", versions=VERSIONS[:3], overrides=overrides)
    assert (*ends(found), "the context is full" in found.json["doubt"]) == (0, "v1", "v2", True)


def test_a_failure_that_both_ends_have_does_not_hide_a_flaky_new_one(project):
    always = {"when": {"concurrency": 2}, "args": "--fault error"}
    flaky = {"when": {"concurrency": 1, "version": "v2"}, "args": [*OOM, "--fault-starts", "count:2,3,4,5,6,7,8"]}
    found = bisect(project, versions=VERSIONS[:2], concurrency=[1, 2], overrides=[always, flaky])
    assert (*ends(found), found.json["cause"]) == (0, "v1", "v2", "gpu_oom"), found


@pytest.mark.parametrize("other", ["--short-answers", "--fault error --fault-says 'the tokenizer exploded'"])
def test_streams_that_break_in_another_way_are_not_the_failure_that_is_sought(project, other):
    overrides = [from_version("v2", other), from_version(">=4", "--fault error")]
    assert ends(bisect(project, "--certain", versions=VERSIONS[:4], overrides=overrides)) == (0, "v3", "v4")
