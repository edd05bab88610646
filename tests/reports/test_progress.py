"""A log always says what is happening."""

import io

import pytest

from hotfire.common.progress import Activity, ProgressFile
from hotfire.report.console import console
from hotfire.report.progress import ProgressView
from tests.project import patched_hotfire


@pytest.fixture
def log_of(tmp_path):
    def log_of(steps, total=1):
        """Each step is a time, an activity and its detail. The view is followed for 40 seconds."""
        text = io.StringIO()
        view = ProgressView(ProgressFile(tmp_path / "progress"), total, console(text))
        for now in range(40):
            for _, activity, detail in (step for step in steps if step[0] == now):
                ProgressFile(tmp_path / "progress").say("new-c8", activity, detail)
            view.update(now)
        return [line.strip() for line in text.getvalue().splitlines()]

    return log_of


def test_a_long_start_shows_its_latest_line_every_15_seconds(log_of):
    steps = [(0, Activity.START, ""), (3, Activity.START, "loading"), (20, Activity.START, "##[error]compiling")]
    assert log_of(steps) == [
        "new-c8: starting",
        "new-c8: starting, loading (15 s)",
        "new-c8: starting, ## [error]compiling (30 s)",
    ]


@pytest.mark.parametrize("total", [1, None], ids=["run", "search"])
def test_probes_get_a_line_only_if_they_last_and_an_engine_that_is_gone_gets_none(log_of, total):
    assert log_of([(0, Activity.PROBE, ""), (20, Activity.IDLE, "")], total) == ["new-c8: probing (15 s)"]


def test_a_search_too_says_why_an_engine_is_started_again(log_of):
    assert log_of([(0, Activity.AGAIN, "for the probes")], None) == ["new-c8: running again for the probes"]


def test_an_engines_latest_line_reaches_the_log_with_its_secrets_masked(project):
    project.env["MY_API_KEY"] = "open-sesame-1234"
    often = "import hotfire.report.progress as p; p._LOG_INTERVAL_S = 0.2"
    project.program = patched_hotfire(often)
    run = project.run(args="--say-env MY_API_KEY --start-delay 1.5")
    assert ("starting, last logged: " in run.stderr, "***" in run.stderr, "sesame" in run.stderr) == (True, True, False)
