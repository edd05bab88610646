"""Finds the mistakes in `--checks` and `--fail-on` that would otherwise end as a pass, before anything starts."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from hotfire.common.shipped_checks import FIRST_CHECKS, LATER_CHECKS, SHIPPED_PREFIX
from hotfire.common.text import suggest
from hotfire.common.vocabulary import Cause
from hotfire.pytest_bridge.items import TRIAL, check_name, is_shipped, trial_of


class Misuse:
    """Stops a command's session that has such a mistake.

    A session of the user's own may hold tests that are no checks.
    """

    def __init__(self, own_checks: Sequence[Path], fail_on: Sequence[str]) -> None:
        self._own_checks = own_checks
        self._fail_on = fail_on
        self._checks: dict[Path, list[str]] = {}
        self.problems: list[str] = []

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if TRIAL in metafunc.fixturenames:
            self._checks.setdefault(metafunc.definition.path, []).append(check_name(metafunc.function.__name__))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        self.problems = list(self._find([item for item in items if trial_of(item) is None]))
        if self.problems:
            items.clear()

    def _find(self, strays: Sequence[pytest.Item]) -> Iterator[str]:
        names = [*sorted({name for own in self._checks.values() for name in own}), *Cause]
        renamed = [SHIPPED_PREFIX + name for name in LATER_CHECKS]
        for wrong in (name for name in self._fail_on if name not in (*names, *renamed)):
            yield f"--fail-on {wrong}: no check or cause has this name; {suggest(wrong, map(str, names))}"
        for item in strays:
            yield f"{item.path}: {item.name} is no check; give it cell, record or baseline as an argument"
        for path, own in self._checks.items():
            for name in (name for name in own if name in FIRST_CHECKS and not is_shipped(path)):
                yield f"{path}: {name} is the name of a shipped check; rename the test"
        for given in (path.resolve() for path in self._own_checks):
            if not any(path.is_relative_to(given) for path in self._checks):
                yield f"--checks {given}: holds no check; a check is a function whose name starts with test_"
