"""`hotfire history`: whose doing a change is, flaky failures, older results, and the page."""

import json
import shutil

import pytest

from hotfire.nightly.history.write import write_history
from tests.history.nights import write_nights
from tests.project import DATA
from tests.reports.browser import opened


def findings(tmp_path, **nights):
    folders = write_nights(tmp_path / "nights", 40, **nights)
    return write_history([tmp_path / "nights"], tmp_path / "out"), folders


@pytest.mark.parametrize("name", [lambda night: "nightly", "dev{}".format], ids=["moving tag", "a name a night"])
def test_a_step_of_the_engines_is_placed(tmp_path, name):
    found, folders = findings(tmp_path, new=lambda night: {"memory": 1.2 if night >= 25 else 1, "version": name(night)})
    (change,) = found.changes
    assert (change.cell, change.figure, change.first_run) == (f"{name(39)}-c1", "gpu_peak_bytes", str(folders[25]))
    assert (change.share, change.is_worse, found.runner_changes) == (pytest.approx(0.2, abs=0.02), True, ())


@pytest.mark.parametrize(
    ("driver", "why"), [("550", "the baseline moved too"), ("560", "the driver changed from 550 to 560")]
)
def test_what_moves_the_baseline_too_is_the_runners(tmp_path, driver, why):
    def both(night):
        return {"speed": 0.7, "driver": driver} if night >= 20 else {}

    found, _ = findings(tmp_path, new=both, old=both)
    assert (found.changes, found.runner_changes[1].runner) == ((), why)


def test_a_new_driver_does_not_excuse_what_the_baseline_does_not_share(tmp_path):
    found, _ = findings(
        tmp_path,
        new=lambda night: {"speed": 0.7, "driver": "560"} if night >= 20 else {},
        old=lambda night: {"driver": "560"} if night >= 20 else {},
    )
    assert [change.figure for change in found.changes] == ["tokens_per_s"]


def test_the_engines_share_of_a_change_of_the_runners_is_still_found(tmp_path):
    found, _ = findings(
        tmp_path,
        new=lambda night: {"memory": 1.5 if night >= 20 else 1},
        old=lambda night: {"memory": 1.25 if night >= 20 else 1},
    )
    assert [change.share for change in found.changes] == [pytest.approx(0.2, abs=0.02)]


def test_runners_that_take_turns_hide_no_change(tmp_path):
    def runner(night):
        return {"gpu": "AB"[night % 2], "speed": 1 + night % 2}

    def new(night):
        return runner(night) | {"speed": (1 + night % 2) * (0.75 if night >= 20 else 1)}

    found, _ = findings(tmp_path, new=new, old=runner)
    assert [change.share for change in found.changes] == [pytest.approx(-0.25, abs=0.04)] * 2


@pytest.mark.parametrize(("red", "rates"), [(range(2, 40, 5), [(8, 39)]), (range(20, 25), []), ((3, 4, 20, 21), [])])
def test_a_failure_that_comes_and_goes_has_a_rate(tmp_path, red, rates):
    found, _ = findings(
        tmp_path, new=lambda night: {"verdict": "fail" if night in red else "pass" if night else "unknown"}
    )
    assert [(each.failed, each.runs) for each in found.flaky] == rates


def test_results_of_any_age_are_read_and_a_damaged_one_is_named(project):
    run = project.run()
    assert run.results["run"] == run.record()["run"]
    assert (run.results["started_at"], run.cell()["startup_s"]) == (
        run.record()["started_at"],
        run.record()["startup_s"],
    )
    shutil.copytree(run.out, project.folder / "copy")
    shutil.copytree(DATA / "results-format-1", project.folder / "old")
    (project.folder / "torn").mkdir()
    (project.folder / "torn/results.json").write_text(json.dumps(run.results)[:99])
    (project.folder / "newer").mkdir()
    (project.folder / "newer/results.json").write_text('{"format": 99}')
    history = project.hotfire("history", ".", "--json")
    assert ("format 99" in history.stderr, "it takes 6 runs" in history.stderr) == (True, True)
    assert (history.code, history.json["runs"], "torn/results.json is left out" in history.stderr) == (0, 2, True)
    assert project.hotfire("history", "torn").code == 2


def test_the_page_shows_each_nights_digest_and_settings_as_text(tmp_path, needs_program):
    def new(night):
        return {"memory": 1 + night / 140, "settings": {"slots": "<b>4" if night >= 30 else "1"}}

    findings(tmp_path, new=new)
    with opened(needs_program("chromium"), tmp_path / "out/history.html", viewport={"width": 400, "height": 800}) as (
        page,
        events,
    ):
        assert "GPU memory has crept up" in page.inner_text(".findings")
        night = page.locator(".strip").first.locator("i").nth(30).get_attribute("title")
        assert night == "2026-01-31 02:00: passes; nightly 000000000031; slots went from 1 to <b>4"
        assert (page.evaluate("document.documentElement.scrollWidth"), events) == (400, [])
