"""A runner's trouble is `unknown`, unless only the new version meets it, and meets it twice."""

import signal

import pytest

from tests.project import failed, scenarios
from tests.runs.test_failures import dies_saying

pytestmark = pytest.mark.in_memory

TROUBLES = {
    "permission": (dies_saying("PermissionError: [Errno 13] Permission denied: '/.cache'"), "chown"),
    "read_only": (dies_saying("OSError: [Errno 30] Read-only file system: '/x'"), "writable volume"),
    "threads": (dies_saying("RuntimeError: can't start new thread"), "ulimit -u"),
    "compiler": (dies_saying("RuntimeError: Failed to find C compiler."), "gcc"),
    "library": (
        dies_saying("server: error while loading shared libraries: libggml.so: cannot open shared object file"),
        "LD_LIBRARY_PATH",
    ),
    "open_files": (["--fault", "error", "--fault-says", "OSError: [Errno 24] Too many open files"], "ulimit -n"),
    "compiles_late": (["--fault", "error", "--fault-says", "RuntimeError: Failed to find C compiler."], "gcc"),
    "sigterm": (["--fault", "signal", "--fault-code", str(int(signal.SIGTERM))], "told it to stop"),
    "graceful": (
        ["--fault", "exit", "--fault-code", "0", "--fault-says", "INFO:     Shutting down"],
        "told it to stop",
    ),
}
VERSIONS = {name: args for name, (args, _) in TROUBLES.items()}


@pytest.fixture(scope="module")
def runs(new_project):
    with_baseline, without = new_project("with"), new_project("without")
    return (
        with_baseline.run("-n", 2, versions=scenarios(healthy="", **VERSIONS)),
        without.run(versions=scenarios(**VERSIONS)),
        [len(project.noted("start")) for project in (with_baseline, without)],
    )


@pytest.mark.parametrize("name", TROUBLES)
def test_it_is_the_runners_until_a_baseline_and_a_second_try_clear_the_runner(runs, name):
    confirmed, alone, advice = runs[0].cell(name), runs[1].cell(name), TROUBLES[name][1]
    assert (alone["verdict"], alone["failure"], advice in alone["trouble"]) == ("unknown", None, True)
    assert (confirmed["verdict"], advice in confirmed["failure"]["advice"]) == ("fail", True)


def test_only_a_suspicion_costs_a_second_start(runs):
    assert runs[2] == [1 + 2 * len(TROUBLES), len(TROUBLES)]


def test_a_trouble_that_does_not_come_back_is_a_warning(project):
    run = project.run(versions=scenarios(old="", new=[*VERSIONS["sigterm"], "--fault-starts", "count:1"]))
    assert (run.code, "its first try did not count, since it was ended by SIGTERM" in run.stdout) == (0, True)
    assert list(run.out.glob("cells/new-c1/engine.first-try.log"))


def test_a_stored_baseline_says_nothing_about_todays_runner(project):
    matrix = project.write(versions=scenarios(old="", new=VERSIONS["compiler"]))
    project.hotfire("run", matrix, "--versions", "old", out="stored")
    assert project.hotfire("run", matrix, "--baseline", "stored").code == 125


def test_the_failure_lasts_through_a_report_and_a_resume(project):
    assert project.run("-k", "startup", versions=scenarios(old="", new=VERSIONS["compiler"])).code == 1
    assert failed(project.hotfire("report", project.out).cell("new")) == {"startup"}
    assert (project.hotfire("run", "matrix.yaml", "--resume").code, len(project.noted("start"))) == (1, 3)


def test_fail_on_hang_sees_streams_that_stall_behind_a_probe_that_is_answered(project):
    assert project.run("--fail-on", "hang", args="--fault stall", timeouts={"stall": "0.5s"}).code == 1
