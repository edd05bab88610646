"""Finds the fewest changes that cure a failure.

A trial is dear, a change may break something else, and the failure may come and go.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from hotfire.common.vocabulary import Verdict
from hotfire.search.subsets import fewest, guess_one

T = TypeVar("T", bound=Hashable)

# The chance that so many passes are luck, at which they are believed. It is lower once the failure has come and gone.
_LUCK, _LUCK_IF_FLAKY = 0.03, 0.001
_LEAST_PASSES = 3
# From this size, trying a whole group first costs more than it saves.
_LARGE_GROUP = 16
# The version as it is has to fail within so many runs after a cure has passed.
_MOST_CONTROLS = 12


class OutOfTrials(Exception):
    """Raised by a trial to end a search."""


class FailureVanished(Exception):
    """The version as it is has stopped failing, so a change that passes shows nothing."""


class Cure(NamedTuple, Generic[T]):
    changes: tuple[T, ...]
    # Of exactly these changes.
    passes: int


class CureSearch(Generic[T]):
    """`trial` answers `pass` if these changes cure it, `fail` if it still shows, and `unknown` for any other failure.

    `seen` are the verdicts so far with no change. `clash` says whether two changes rule each other out.
    """

    def __init__(
        self,
        trial: Callable[[tuple[T, ...]], Verdict],
        seen: Sequence[Verdict] = (Verdict.FAIL,),
        clash: Callable[[T, T], bool] = lambda one, other: False,
    ) -> None:
        self._trial = trial
        self._clash = clash
        self._seen: dict[frozenset[T], Counter[Verdict]] = {frozenset(): Counter(seen)}
        # Runs with no change since the last one that failed.
        self._controls = 0

    def find(self, groups: Sequence[Sequence[T]]) -> Cure[T] | None:
        """The likeliest groups come first. None if nothing cures it."""
        while True:
            tries = self.tries
            for changes in self._candidates([tuple(group) for group in groups if group]):
                # Halving a large group has passed with these changes several times already.
                is_halved = any(changes[0] in group for group in groups if len(group) >= _LARGE_GROUP)
                chances = 1 if is_halved else len(self._seen) - 1
                if self._is_confirmed(changes, _LEAST_PASSES - is_halved, chances):
                    return Cure(changes, self._seen[frozenset(changes)][Verdict.PASS])
                if self.tries > tries:
                    break  # Passes were believed too soon.
            else:
                return None

    @property
    def tries(self) -> int:
        """How many passes in a row it takes to believe that the failure is gone."""
        flawed = [seen for seen in self._seen.values() if seen[Verdict.FAIL]]
        fails, passes = (sum(seen[verdict] for seen in flawed) for verdict in (Verdict.FAIL, Verdict.PASS))
        return math.ceil(math.log(_LUCK) / math.log((passes + 1) / (passes + fails + 2))) if passes else 1

    def _run(self, changes: tuple[T, ...]) -> None:
        verdict = Verdict(self._trial(changes))
        self._seen.setdefault(frozenset(changes), Counter())[verdict] += 1
        if not changes:
            self._controls = 0 if verdict is Verdict.FAIL else self._controls + 1
            if self._controls >= _MOST_CONTROLS:
                raise FailureVanished

    def _verdict(self, changes: tuple[T, ...], passes: int = 0) -> Verdict:
        while True:
            seen = self._seen.get(frozenset(changes), Counter())
            if wrong := next((verdict for verdict in (Verdict.FAIL, Verdict.UNKNOWN) if seen[verdict]), None):
                return wrong
            if seen[Verdict.PASS] >= (passes or self.tries):
                return Verdict.PASS
            self._run(changes)

    def _cures(self, changes: tuple[T, ...]) -> bool:
        return self._verdict(changes) is Verdict.PASS

    def _candidates(self, groups: list[tuple[T, ...]]) -> Iterator[tuple[T, ...]]:
        harmless: list[T] = []
        for group in groups:
            if len(group) >= _LARGE_GROUP and self._cures(one := guess_one(group, self._cures)):
                yield one
            yield from self._in_group(group, harmless)
        # It may take changes of several groups.
        together = [
            each for at, each in enumerate(harmless) if not any(self._clash(each, other) for other in harmless[:at])
        ]
        if together and self._cures(tuple(together)):
            yield fewest(together, self._cures)
        # Or one change of a group has brought back what another cured.
        for group in (group for group in groups if len(group) < _LARGE_GROUP):
            yield from ((change,) for change in group if self._cures((change,)))

    def _in_group(self, group: tuple[T, ...], harmless: list[T]) -> Iterator[tuple[T, ...]]:
        verdict = self._verdict(group)
        if verdict is Verdict.PASS:
            yield fewest(group, self._cures)
        elif verdict is Verdict.FAIL:
            harmless += group
        elif group[1:]:
            half = (len(group) + 1) // 2
            yield from self._in_group(group[:half], harmless)
            yield from self._in_group(group[half:], harmless)

    def _is_confirmed(self, changes: tuple[T, ...], own: int, chances: int) -> bool:
        """Runs it until it has `own` passes or more, and they are too many for luck that has had so many `chances`.

        The version as it is has to fail after it has passed, since a failure may have gone by itself.
        """
        wanted, earlier_fails = frozenset(changes), self._seen[frozenset()][Verdict.FAIL]
        while self._verdict(changes, own) is Verdict.PASS:
            cured = sum(seen[Verdict.PASS] for tried, seen in self._seen.items() if wanted <= tried)
            others = sum((seen for tried, seen in self._seen.items() if not wanted <= tried), Counter[Verdict]())
            fails, passes = others[Verdict.FAIL], others[Verdict.PASS]
            # By Laplace's rule, from how often it failed without these changes.
            luck = math.prod((passes + 1 + run) / (fails + passes + 2 + run) for run in range(cured))
            failed_with_them = any(seen[Verdict.FAIL] for tried, seen in self._seen.items() if wanted <= tried)
            is_flaky = self.tries > 1 or passes or failed_with_them
            still_fails = self._seen[frozenset()][Verdict.FAIL] > earlier_fails
            if cured >= _LEAST_PASSES and still_fails and luck * chances <= (_LUCK_IF_FLAKY if is_flaky else _LUCK):
                return True
            if cured >= _LEAST_PASSES and (fails + passes < cured or not still_fails):
                self._run(())
            else:
                own = self._seen[wanted][Verdict.PASS] + 1
        return False
