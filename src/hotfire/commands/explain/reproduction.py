"""Runs both versions until the failure shows, which is then held fixed."""

from collections.abc import Sequence
from dataclasses import dataclass

from hotfire.commands.bisect.followed_failure import FollowedFailure, choose_failure
from hotfire.commands.explain.budget import TrialBudget
from hotfire.commands.search_trials import FinishedTrial, Search
from hotfire.common.vocabulary import Verdict
from hotfire.decision.same_failure import Sought
from hotfire.decision.wording import words_for
from hotfire.matrix.cell import Cell
from hotfire.records.record import Record
from hotfire.records.results import CellResult
from hotfire.run.stored import read_stored

_TRIES_TO_SEE_IT = 5


@dataclass(frozen=True)
class Reproduction:
    """The two cells that show the failure."""

    good: Cell
    bad: Cell
    followed: FollowedFailure
    # The trial in which it showed, and how it went in each until then.
    tried: FinishedTrial
    seen: tuple[Verdict, ...]

    @property
    def check(self) -> str:
        return self.followed.symptom.check

    @property
    def result(self) -> CellResult:
        return self.tried.of(self.bad)

    @property
    def record(self) -> Record:
        return read_stored(self.tried.folder.path / str(self.result.record), Record)

    @property
    def sought(self) -> Sought:
        return Sought(symptom=self.followed.symptom)


def _is_about_speed(search: Search, cells: Sequence[Cell]) -> bool:
    if "speed" in search.fail_on or (search.earlier_run and search.earlier_run.has_failed("speed")):
        return True
    return any(cell.limits.sets_speed_cap or cell.limits.sets_speed_comparison for cell in cells)


def reproduce_failure(budget: TrialBudget, cells: Sequence[Cell]) -> Reproduction | str:
    """Runs both versions until the bad one fails, or says why it did not."""
    fail_on, earlier = budget.search.fail_on, list[FinishedTrial]()
    is_about_speed = _is_about_speed(budget.search, cells)
    for number in range(min(_TRIES_TO_SEE_IT, budget.most_trials)):
        # Confirming a slowdown takes many starts, so any other failure is looked for first.
        is_timed = number == 1 or is_about_speed
        tried = budget.run(
            "ends",
            cells if is_timed else [cell.without_extra_starts for cell in cells],
            earlier[0] if number > 1 else None,
        )
        if followed := choose_failure(cells, tried, Sought(fail_on)):
            row = [
                cell if followed.symptom.check == "speed" else cell.without_extra_starts
                for cell in cells
                if cell.row == followed.row
            ]
            budget.note(row[-1].id, Verdict.FAIL, f"it {words_for(followed.symptom.check).failure}", tried)
            before = [] if followed.symptom.check == "speed" else [Verdict.PASS] * number
            return Reproduction(row[0], row[-1], followed, tried, (*before, Verdict.FAIL))
        results = [tried.of(cell) for cell in cells if not cell.is_baseline]
        if all(result.verdict is Verdict.UNKNOWN for result in results):
            return f"could not be tested: {next(iter(results[0].checks_that_are(Verdict.UNKNOWN).values())).message}"
        budget.note(cells[-1].version, Verdict.PASS, "it does not fail", tried)
        earlier.append(tried)
    return f"did not fail in {len(earlier)} trials; make the load heavier, or check the versions"
