"""Finds the first bad candidate, also when the failure is intermittent and good candidates sometimes fail."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from hotfire.common.vocabulary import Verdict
from hotfire.search.posterior import Posterior

T = TypeVar("T")

# Stopping at 95% is right only 93% of the time for a failure that shows in 3 trials of 10.
CONFIDENCE = 0.975
MOST_TRIALS = 300
TRIES_AT_THE_BAD_END = 20
# A candidate that has given answers is given up only after this many trials that gave none.
_UNKNOWNS_OF_A_TESTED_CANDIDATE = 3

Problem = Literal[
    "bad_end_passes", "good_end_fails", "bad_end_untestable", "good_end_untestable", "untestable", "budget"
]


@dataclass(frozen=True)
class Bisection(Generic[T]):
    """What a bisection found. Without one answer, `first_bad` is None and `problem` says why."""

    first_bad: T | None
    # The last that could be tested, before the suspects.
    last_good: T | None
    # That the first bad candidate is among the suspects.
    confidence: float
    suspects: list[T]
    history: list[tuple[T, Verdict]]
    problem: Problem | None = None

    @property
    def trials(self) -> int:
        return len(self.history)


def bisect(
    candidates: Sequence[T],
    trial: Callable[[T], str],
    *,
    confidence: float = CONFIDENCE,
    max_trials: int = MOST_TRIALS,
    certain: bool = False,
    on_progress: Callable[[Bisection[T]], None] | None = None,
) -> Bisection[T]:
    """Finds the first bad candidate.

    `candidates` go from a good one to a bad one. `trial` answers "pass", "fail" or "unknown". With `certain`, every
    answer is believed, as in `git bisect`.
    """
    if len(candidates) < 2:
        raise ValueError("bisect needs at least a good and a bad candidate")
    search = _BisectionSearch(candidates, trial, confidence, certain)
    problem = search.verify_ends(max_trials)
    while problem is None:
        low, high, chance = search.likeliest_span()
        if chance >= confidence:
            return search.refuted("good_end_fails") if high == 0 else search.result(low, high, chance)
        if on_progress:
            on_progress(search.so_far())
        if len(search.history) >= max_trials or (index := search.most_telling()) is None:
            return search.so_far()
        search.test(index)
    return search.refuted(problem)


class _BisectionSearch(Generic[T]):
    def __init__(self, candidates: Sequence[T], trial: Callable[[T], str], confidence: float, certain: bool) -> None:
        self._candidates = candidates
        self._trial = trial
        self._confidence = confidence
        self._certain = certain
        self._posterior = Posterior(len(candidates), certain=certain)
        self._answered: set[int] = set()
        self._unknowns: Counter[int] = Counter()
        self._untestable: set[int] = set()
        self.history: list[tuple[T, Verdict]] = []

    def test(self, index: int) -> Verdict:
        verdict = Verdict(self._trial(self._candidates[index]))
        self.history.append((self._candidates[index], verdict))
        if verdict not in (Verdict.PASS, Verdict.FAIL):
            self._unknowns[index] += 1
            if index not in self._answered or self._unknowns[index] >= _UNKNOWNS_OF_A_TESTED_CANDIDATE:
                self._untestable.add(index)
            return Verdict.UNKNOWN
        self._answered.add(index)
        if not (self._certain and index == len(self._candidates) - 1):
            self._posterior.observe(index, verdict is Verdict.FAIL)
        return verdict

    def verify_ends(self, max_trials: int) -> Problem | None:
        last = len(self._candidates) - 1
        while self.test(last) is not Verdict.FAIL:
            if last in self._untestable:
                return "bad_end_untestable"
            if len(self.history) >= (1 if self._certain else min(TRIES_AT_THE_BAD_END, max_trials)):
                return "bad_end_passes"
        if len(self.history) >= max_trials:
            return "budget"
        return "good_end_untestable" if self.test(0) is Verdict.UNKNOWN else None

    def _spans(self) -> list[tuple[int, int]]:
        """Runs of indexes that no trial can tell apart. The ends have answered, so they always bound one."""
        last = len(self._candidates) - 1
        highs = [index for index in range(last + 1) if index not in self._untestable or index in (0, last)]
        return list(zip([0, *(high + 1 for high in highs)], highs, strict=False))

    def likeliest_span(self) -> tuple[int, int, float]:
        below = [0.0, *self._posterior.chances.cumsum().tolist()]
        chance, low, high = max((below[high + 1] - below[low], low, high) for low, high in self._spans())
        return low, high, min(chance, 1.0)

    def most_telling(self) -> int | None:
        information = self._posterior.information()
        information[list(self._untestable)] = -1
        best = int(information.argmax())
        return best if information[best] > 1e-7 else None

    def result(self, low: int, high: int, chance: float, problem: Problem | None = None) -> Bisection[T]:
        problem = problem or (None if low == high else "untestable")
        good = next((index for index in reversed(range(low)) if index not in self._untestable), 0)
        suspects = list(self._candidates[low : high + 1])
        return Bisection(
            None if problem else suspects[0], self._candidates[good], chance, suspects, list(self.history), problem
        )

    def so_far(self) -> Bisection[T]:
        """The shortest stretch from the middle of the belief that holds the confidence asked for."""
        below = self._posterior.chances.cumsum()
        tail = (1 - self._confidence) / 2
        low = max(1, int(below.searchsorted(tail)))
        high = min(max(low, int(below.searchsorted(1 - tail))), len(below) - 1)
        problem: Problem = "budget" if self.most_telling() is not None else "untestable"
        return self.result(low, high, float(below[high] - below[low - 1]), problem)

    def refuted(self, problem: Problem) -> Bisection[T]:
        return Bisection(
            None, None, 0.0, list(self._candidates[1:]) if problem == "budget" else [], list(self.history), problem
        )
