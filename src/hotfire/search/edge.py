"""Finds where passing turns into failing along a row of values, in whichever direction it does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from hotfire.common.vocabulary import Verdict

T = TypeVar("T")

# Past this many values in a row that cannot be tested, the gap is left open.
_MOST_UNKNOWNS = 6


@dataclass(frozen=True)
class Edge(Generic[T]):
    last_pass: T | None
    first_fail: T | None
    history: list[tuple[T, Verdict]]
    # False when values that could not be tested leave the edge open.
    settled: bool = True
    # False when a value beyond a failure passed, or the same value did both.
    monotonic: bool = True


def find_edge(values: Sequence[T], trial: Callable[[T], str]) -> Edge[T]:
    """Finds the failure nearest to the end that passes. A value that fails once has failed."""
    return _EdgeSearch(values, trial).run()


class _EdgeSearch(Generic[T]):
    def __init__(self, values: Sequence[T], trial: Callable[[T], str]) -> None:
        self._values = values
        self._trial = trial
        self._seen: dict[int, list[Verdict]] = {}
        self._history: list[tuple[T, Verdict]] = []
        self._safe, self._far = 0, len(values) - 1

    def _test(self, index: int, times: int = 1) -> None:
        while len(self._seen.setdefault(index, [])) < times:
            self._seen[index].append(Verdict(self._trial(self._values[index])))
            self._history.append((self._values[index], self._seen[index][-1]))

    def _with(self, verdict: Verdict) -> list[int]:
        """The indexes that had this verdict, from the safe end outwards."""
        return sorted((index for index in self._seen if verdict in self._seen[index]), key=self._distance)

    def _distance(self, index: int) -> int:
        return abs(index - self._safe)

    def _sides(self) -> tuple[int | None, int | None]:
        fail = next(iter(self._with(Verdict.FAIL)), None)
        passes = [
            index for index in self._with(Verdict.PASS) if fail is None or self._distance(index) < self._distance(fail)
        ]
        return passes[-1] if passes else None, fail

    def run(self) -> Edge[T]:
        for end in (self._safe, self._far):
            self._test(end)
        if self._seen[self._safe] != [Verdict.PASS] and self._seen[self._far] == [Verdict.PASS]:
            self._safe, self._far = self._far, self._safe
        # Even between two ends that agree, the middle may not.
        self._test((self._safe + self._far) // 2)
        while self._advance():
            pass
        passing, failing = self._sides()
        bounds = (self._safe if passing is None else passing, self._far if failing is None else failing)
        settled = abs(bounds[0] - bounds[1]) == (passing is not None and failing is not None)
        beyond = (
            []
            if failing is None
            else [i for i in self._with(Verdict.PASS) if self._distance(i) >= self._distance(failing)]
        )
        last_pass, first_fail = (None if index is None else self._values[index] for index in (passing, failing))
        return Edge(last_pass, first_fail, self._history, settled, monotonic=not beyond)

    def _advance(self) -> bool:
        """One more trial, if any is of use: to narrow the gap, then to confirm its sides and look around them."""
        passing, failing = self._sides()
        wanted: list[tuple[int, int]] = []
        if passing is not None and failing is not None:
            low, high = sorted((passing, failing))
            middle, inside = (low + high) // 2, sum(low < index < high for index in self._seen)
            steps = (0, *(sign * max(1, (high - low) * n // 8) for n in (1, 2, 3) for sign in (1, -1)), 2, -2, 3, -3)
            if inside < _MOST_UNKNOWNS:
                wanted += [(middle + step, 1) for step in steps if low < middle + step < high]
        wanted += [(side, 2) for side in (passing, failing) if side is not None]
        if passing is not None and failing is not None:
            for side, end in ((passing, self._safe), (failing, self._far)):
                if not any(min(side, end) < index < max(side, end) for index in self._seen):
                    wanted.append(((side + end) // 2, 1))
        for index, times in wanted:
            if len(self._seen.get(index, ())) < times:
                self._test(index, times)
                return True
        return False
