"""What a pytest item is about: its trial, its check, and the records that it will read."""

import functools
from pathlib import Path

import pytest
from _pytest.skipping import evaluate_skip_marks

from hotfire.common.files import bundled
from hotfire.common.shipped_checks import LATER_CHECKS, SHIPPED_PREFIX
from hotfire.decision.outcome import Subject
from hotfire.records.folder import Trial

# The argument that every check is parametrised by, through the fixtures.
TRIAL = "hotfire_trial"
WARNINGS = pytest.StashKey[list[str]]()
# The names that checks of the user's have in this session.
OWN_NAMES = pytest.StashKey[set[str]]()


def trial_of(item: pytest.Item) -> Trial | None:
    """The trial that a test judges, or None for a test that is no check."""
    callspec = getattr(item, "callspec", None)
    return callspec.params.get(TRIAL) if callspec else None


def check_name(test: str) -> str:
    """The check that a test belongs to. What follows a double underscore only tells the parts of one check apart."""
    return test.removeprefix("test_").partition("[")[0].partition("__")[0]


@functools.cache
def is_shipped(path: Path) -> bool:
    """Whether a file holds shipped checks. It may be a checkout's copy of the one that was installed."""
    twin = bundled("suites") / path.name
    return twin.is_file() and twin.read_bytes() == path.read_bytes()


def name_in_results(test: str, path: Path, config: pytest.Config) -> str:
    """The check's name, unless it is a shipped one that has to make way for one of the user's."""
    name = check_name(test)
    makes_way = name in LATER_CHECKS and name in config.stash.get(OWN_NAMES, ()) and is_shipped(path)
    return SHIPPED_PREFIX + name if makes_way else name


def subject_of(item: pytest.Item) -> Subject | None:
    trial = trial_of(item)
    if trial is None:
        return None
    name = name_in_results(item.name, item.path, item.config)
    return Subject(trial.id, name, f"{item.path}::{item.nodeid.partition('::')[2]}")


def why_not_applicable(item: pytest.Item, trial: Trial) -> str | None:
    """The reason of an `only_if` that rules this cell out."""
    marks = item.iter_markers("hotfire_only_if")
    return next((mark.kwargs["otherwise"] for mark in marks if not mark.kwargs["applies"](trial.cell)), None)


def compares(item: pytest.Item) -> bool:
    """Whether it reads the baseline's record."""
    return "hotfire_baseline" in getattr(item, "fixturenames", ())


def _definitions(item: pytest.Item) -> list[pytest.FixtureDef[object]]:
    """The fixtures that a check uses, as pytest resolved them."""
    assert isinstance(item, pytest.Function)
    return [overrides[-1] for overrides in item._fixtureinfo.name2fixturedefs.values()]


def lasting_fixtures(item: pytest.Item) -> list[str]:
    """The names of its fixtures that outlast one test."""
    return [definition.argname for definition in _definitions(item) if definition.scope != "function"]


def _may_ask_for_any_fixture(item: pytest.Item) -> bool:
    """Whether the test, or a fixture that is neither pytest's nor hotfire's, takes `request`."""
    assert isinstance(item, pytest.Function)
    own = (each for each in _definitions(item) if not each.func.__module__.startswith(("_pytest", "hotfire.")))
    return "request" in item._fixtureinfo.argnames or any("request" in each.argnames for each in own)


def trials_read(item: pytest.Item, trial: Trial, baseline: Trial | None) -> set[str]:
    """The ids of the trials that have to run before this test can."""
    try:
        if why_not_applicable(item, trial) is not None or evaluate_skip_marks(item):
            return set()
    # The test will meet the same error, and be `unknown` for it.
    except (Exception, pytest.skip.Exception, pytest.fail.Exception):
        return set()
    anything = _may_ask_for_any_fixture(item)
    if not anything and "record" not in getattr(item, "fixturenames", ()):
        return set()
    return {trial.id, baseline.id} if baseline and (anything or compares(item)) else {trial.id}
