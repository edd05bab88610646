"""A report that fails leaves the stored verdicts as they were, and one that ends well keeps what the run was told."""

import resource

import pytest

from tests.project import failed, wait_until

FAILS = "def test_own(record):\n    assert not record.started\n"
MISHAPS = {
    "a check file that does not import": "import no_such_module\n",
    "an interrupt": "import os, time\ndef test_other(record):\n    os.kill(os.getpid(), 15); time.sleep(60)\n",
    "a kill": "import os\ndef test_other(record):\n    os.kill(os.getpid(), 9)\n",
    "a full disk": "def test_other(record): pass\n",
}


def no_large_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))


@pytest.mark.parametrize("folders", [["own"], ["own", "plain"]], ids=["in place", "merged"])
def test_a_report_that_fails_does_not_lose_a_failure(project, folders):
    (project.folder / "test_own.py").write_text(FAILS)
    project.hotfire("run", project.write(), "--checks", "test_own.py", out="own")
    project.hotfire("run", "matrix.yaml", out="plain")
    stored = (project.folder / "own/results.json").read_bytes()
    # Python would keep a file of bytecode that the limit had cut, and every later test would fail to import it.
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"
    for mishap, check in MISHAPS.items():
        (project.folder / "test_other.py").write_text(check)
        limit = no_large_files if mishap == "a full disk" else None
        broken = project.hotfire("report", *folders, "--checks", "test_other.py", out="own", preexec_fn=limit)
        assert broken.code not in (0, 1), mishap
        assert (project.folder / "own/results.json").read_bytes() == stored, mishap
    again = project.hotfire("report", *folders, out="own")
    assert (again.code, failed(again.cell())) == (1, {"own"})


def test_a_run_that_was_killed_before_it_judged_an_own_check_is_no_pass(project):
    (project.folder / "test_own.py").write_text("import time\ndef test_own(record):\n    time.sleep(60)\n")
    process = project.start("run", project.write(), "--checks", "test_own.py")
    wait_until(lambda: list(project.out.glob("cells/*/record.json")))
    process.kill()
    project.finish(process)
    again = project.hotfire("report", project.out)
    assert (again.code, again.cell()["checks"]["own"]["verdict"]) == (125, "unknown")


def test_logs_are_not_copied_and_a_trial_counts_once(project):
    project.hotfire("run", project.write(), out="all/one")
    assert project.hotfire("report", "all/one", out="all/one").code == 0
    merged = project.hotfire("report", "all", "all/one", out="merged")
    again = project.hotfire("report", "merged", "all", out="again")
    assert [run.cell()["trials"]["run"] for run in (merged, again)] == [1, 1]
    assert len({path.stat().st_ino for path in project.folder.rglob("engine.log")}) == 1


def test_fail_on_is_remembered_and_can_be_replaced(project):
    assert project.run("--fail-on", "gpu_oom", args="--fault error").code == 125
    assert project.hotfire("report", project.out).code == 125
    assert project.hotfire("report", project.out, "--fail-on", "complete").code == 1


def test_a_failure_stands_until_the_test_that_gave_it_has_judged_again(project):
    files = {
        "test_a.py": "def test_own__a(record):\n    assert not record.started\n",
        "test_b.py": "def test_own__b(record): pass\n",
        "test_skips.py": "import pytest\ndef test_own__a(record):\n    pytest.importorskip('absent')\n",
        "test_mended.py": "def test_own__a(record): pass\n",
    }
    for name, text in files.items():
        (project.folder / name).write_text(text)
    assert project.run("--checks", "test_a.py", "--checks", "test_b.py").code == 1
    assert [project.hotfire("report", project.out, "--checks", name).code for name in list(files)[1:]] == [1, 1, 0]
