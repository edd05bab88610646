"""Trials run first and are judged afterwards, in the same way under `hotfire run` and under pytest."""

import signal

import psutil
import pytest

from tests.project import HOTFIRE, PYTEST, ROOT, alive, failed, scenarios, wait_until

pytestmark = pytest.mark.in_memory

SUITES = ROOT / "suites"
SHARED_ENGINE = "on an engine that other cells had used"


@pytest.mark.parametrize("workers", ["0", "2"])
def test_pytest_shares_engines_and_reports_only_what_a_fresh_one_shows(project, workers):
    versions = scenarios(old="", grown_fat={"args": "--host-leak-mib 5", "limits": {"host_peak": "75MiB"}})
    matrix = project.write(reuse_engine=True, versions=versions, concurrency=[1, 3])
    run = project.pytest(SUITES, "--matrix", matrix, "-n", workers)
    assert (run.code, " failed" in run.stdout.splitlines()[-1]) == (0, False), run
    assert SHARED_ENGINE in run.cell("grown_fat", concurrency=3)["warnings"][-1]
    assert len(project.noted("start")) == 5, "the usual three, and one more for each cell of the row that failed"


def test_a_failure_that_shows_only_against_a_fresh_baseline_is_confirmed_too(project):
    (project.folder / "test_own.py").write_text(
        "def test_own(cell, record, baseline):\n"
        "    reused = [each.environment.engine_reused for each in (record, baseline)]\n"
        "    assert reused != [True, cell.version == 'b']\n"
    )
    run = project.run("--checks", "test_own.py", reuse_engine=True, versions=["a", "b", "c"], concurrency=[1, 2])
    assert (run.code, len(project.noted("start"))) == (0, 7), run


def test_a_stored_baseline_from_a_shared_engine_is_not_started(project):
    matrix = project.write(reuse_engine=True, versions=scenarios(old="", new="--host-mib 150"), concurrency=[1, 2])
    project.hotfire("run", matrix, "--versions", "old", out="stored")
    run = project.hotfire("run", matrix, "--baseline", "stored")
    assert failed(run.cell("new", concurrency=2)) == {"host_memory"}
    assert ["--host-mib" in start["arguments"] for start in project.noted("start")] == [False, True, True]


def test_pytest_starts_no_more_engines_after_its_first_failure_with_x(project):
    run = project.pytest(SUITES, "--matrix", project.write(versions=scenarios(a="", b="--fault exit", c="")), "-x")
    assert (run.code, [cell["verdict"] for cell in run.cells]) == (1, ["pass", "fail", "unknown"])
    assert len(project.noted("start")) == 2


OWN_FIXTURES = """
import pytest

@pytest.fixture(scope="module")
def costly():
    with open("uses", "a") as uses:
        print("set up", file=uses, flush=True)
        yield
        print("torn down", file=uses)

def test_late(cell, request, costly):
    assert request.getfixturevalue("record").started
"""


def test_a_checks_own_fixtures_last_as_long_as_their_scope_and_may_ask_for_the_record_late(project):
    (project.folder / "test_own.py").write_text(OWN_FIXTURES)
    run = project.pytest("test_own.py", "--matrix", project.write(concurrency=[1, 2]))
    assert (run.code, (project.folder / "uses").read_text()) == (0, "set up\ntorn down\n"), run


@pytest.mark.parametrize("arguments", [["-k", "not other"], ["--collect-only"], ["--setup-plan"]])
def test_nothing_starts_unless_a_test_will_read_its_record(project, arguments):
    (project.folder / "test_own.py").write_text(
        "import pytest\ndef test_only_the_cell(cell, tmp_path): pass\ndef test_other(record): pass\n"
        "@pytest.mark.skip\ndef test_skipped(record): pass\n"
    )
    run = project.pytest("test_own.py", "--matrix", project.write(), *arguments)
    assert ("test_own.py" in run.stdout, project.noted("start")) == (True, [])


@pytest.mark.with_processes
def test_a_signal_to_pytest_stops_its_workers_and_their_engines(project):
    matrix = project.write(concurrency=[1, 2], args="--start-delay 600")
    process = project.start(SUITES, "--matrix", matrix, "-n", 2, program=PYTEST)
    wait_until(lambda: len(project.noted("start")) == 2)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGTERM)
    run = project.finish(process)
    assert (run.code, [cell["verdict"] for cell in run.cells]) == (130, ["unknown"] * 2), run
    wait_until(lambda: not alive(family), timeout_s=5)


@pytest.mark.with_processes
def test_after_an_interrupt_a_record_whose_row_was_not_finished_is_still_judged(project):
    matrix = project.write(reuse_engine=True, versions=scenarios(dead="--fault exit", stuck="--start-delay 600"))
    process = project.start("run", matrix)
    wait_until(lambda: len(project.noted("start")) == 2)
    process.terminate()
    run = project.finish(process)
    assert (run.code, [cell["verdict"] for cell in run.cells]) == (130, ["fail", "unknown"]), run
    assert "go on with --resume" in run.cell("stuck")["checks"]["startup"]["message"]


@pytest.mark.with_processes
def test_the_rest_of_a_killed_workers_job_still_runs(project):
    stuck = [{"when": {"concurrency": 2}, "workload": {"duration": "10m"}}]
    process = project.start("run", project.write(reuse_engine=True, concurrency=[1, 2, 3], overrides=stuck), "-n", 2)
    wait_until(lambda: len(project.noted("prompt")) > 12)
    psutil.Process(project.noted("start")[0]["pid"]).parent().parent().kill()
    run = project.finish(process)
    assert (run.code, [cell["verdict"] for cell in run.cells]) == (125, ["pass", "unknown", "pass"]), run


def test_a_lasting_fixture_is_set_up_before_any_engine_starts(project):
    (project.folder / "test_own.py").write_text(
        "import os, pytest\n@pytest.fixture(scope='session', autouse=True)\ndef mode(): os.environ['MODE'] = 'stress'\n"
        "def test_own(record): pass\n"
    )
    matrix = project.write(versions=["a", "b"])
    project.pytest("test_own.py", "--matrix", matrix, "-n", 2)
    project.hotfire("run", matrix, "--checks", "test_own.py")
    assert [start["env"].get("MODE") for start in project.noted("start")] == ["stress"] * 5


SEEN_BEFORE = """
import pytest

@pytest.fixture(scope="module")
def seen():
    return []

def test_is_the_first(record, seen):
    seen.append(record.cell.id)
    assert seen == ["default-c1"]
"""


@pytest.mark.parametrize("reuse", [False, True])
def test_a_check_keeps_its_state_beside_other_tests_and_one_that_holds_runs_once(project, reuse):
    (project.folder / "test_own.py").write_text(SEEN_BEFORE)
    (project.folder / "test_unit.py").write_text("def test_plain(): pass\n")
    run = project.pytest(".", "--matrix", project.write(concurrency=[1, 2], reuse_engine=reuse))
    assert (run.code, [cell["verdict"] for cell in run.cells]) == (1, ["pass", "fail"]), run


def test_a_subtest_that_fails_only_on_a_shared_engine_gets_a_fresh_one(project):
    (project.folder / "test_own.py").write_text(
        "def test_own(record, subtests):\n"
        "    with subtests.test():\n        assert not record.environment.engine_reused\n"
    )
    run = project.run("--checks", "test_own.py", reuse_engine=True, concurrency=[1, 2])
    assert (run.code, len(project.noted("start"))) == (0, 2), run


@pytest.mark.with_processes
@pytest.mark.parametrize("program", [[*HOTFIRE, "run"], [*PYTEST, SUITES, "--matrix"]], ids=["run", "pytest"])
def test_an_interrupt_keeps_the_verdicts_of_a_shared_engines_earlier_cells(project, program):
    stuck = [{"when": {"concurrency": 2}, "workload": {"duration": "10m"}}]
    matrix = project.write(reuse_engine=True, versions=["a", "b"], concurrency=[1, 2], overrides=stuck)
    process = project.start(matrix, program=program)
    wait_until(lambda: len(project.noted("prompt")) > 12)
    process.terminate()
    run = project.finish(process)
    assert (run.code, [cell["verdict"] for cell in run.cells]) == (130, ["pass", *["unknown"] * 3]), run


def test_an_interrupt_inside_a_check_leaves_the_others_their_verdicts(project):
    (project.folder / "test_own.py").write_text(
        "import os, pathlib, time\ndef test_own(record):\n    if not pathlib.Path('in').exists():\n"
        "        pathlib.Path('in').touch(); os.kill(os.getpid(), 15); time.sleep(60)\n"
    )
    run = project.run("--checks", "test_own.py", versions=["a", "b"])
    assert (run.code, [cell["verdict"] for cell in run.cells]) == (130, ["pass", "unknown"]), run


def test_the_folder_of_the_checks_hides_no_module_from_workers(project):
    (project.folder / "own").mkdir()
    (project.folder / "own/queue.py").write_text("")
    (project.folder / "own/test_own.py").write_text("def test_own(record):\n    assert record.started\n")
    assert project.run("--checks", "own/test_own.py", "-n", 2, concurrency=[1, 2]).code == 0


def test_failed_first_starts_with_the_cell_that_failed(project):
    matrix = project.write(concurrency=[1, 2, 3], overrides=[{"when": {"concurrency": 3}, "args": "--fault exit"}])
    for flags in ([], ["--ff", "-x"]):
        project.hotfire(
            SUITES, "--matrix", matrix, "-o", f"cache_dir={project.folder}/cache", *flags, program=PYTEST[:3]
        )
    assert len(project.noted("start")) == 4
