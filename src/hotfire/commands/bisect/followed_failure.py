"""The one failure that a bisection holds fixed. Any other is not our bug."""

from collections.abc import Sequence
from dataclasses import dataclass

from hotfire.commands.search_trials import FinishedTrial
from hotfire.common.vocabulary import Verdict
from hotfire.decision.same_failure import Sought, Symptom, gist, symptoms
from hotfire.decision.wording import words_for
from hotfire.matrix.cell import Cell
from hotfire.records.results import CellResult

# Of the checks that one death fails, the first here is the most particular.
_MOST_TELLING = ("no_oom", "startup", "alive", "complete")


@dataclass(frozen=True)
class FollowedFailure:
    row: tuple[tuple[str, str], ...]
    symptom: Symptom
    # The good end failed that check too.
    is_shared: bool
    # The parts of the check that have to be run for it to show. Empty for all.
    parts: tuple[str, ...] = ()


def choose_failure(cells: Sequence[Cell], tried: FinishedTrial, sought: Sought) -> FollowedFailure | None:
    """The failure to follow: best one that the good end does not share.

    It is followed under the heaviest load that shows it, or under the lightest if load plays no part.
    """
    by_id = {cell.id: cell for cell in cells}
    choices = []
    for place, cell in enumerate(cells):
        shared = tried.of(by_id[cell.baseline_id]).checks_that_are(Verdict.FAIL) if cell.baseline_id else {}
        result = tried.of(cell)
        failed = list(result.checks_that_are(Verdict.FAIL))
        for symptom in filter(sought.matches, () if cell.is_baseline else symptoms(result)):
            followed = FollowedFailure(cell.row, symptom, symptom.check in shared, _parts_needed(symptom, result))
            telling = (*_MOST_TELLING, *failed).index(symptom.check)
            # Confirming a slowdown costs several starts for each version that is tried.
            is_costly = symptom.check == "speed"
            load = -cell.concurrency if words_for(symptom.check).depends_on_load else cell.concurrency
            choices.append(((followed.is_shared, is_costly, telling, load, place), followed))
    return min(choices, key=lambda choice: choice[0])[1] if choices else None


def _parts_needed(symptom: Symptom, result: CellResult) -> tuple[str, ...]:
    if not (symptom.part and result.stress):
        return ()
    return result.stress.needed_steps if symptom.part == result.stress.failed_steps[0] else (symptom.part,)


def other_words(culprit: CellResult, bad_end: CellResult) -> str | None:
    """A doubt, if two break their streams in different words.

    It is only a doubt, since versions word one bug differently.
    """
    own, wanted = culprit.requests.first_fault, bad_end.requests.first_fault
    if own is None or wanted is None or gist(own.said or own.detail) == gist(wanted.said or wanted.detail):
        return None
    return f"its responses break in other words than the bad end's ({wanted.detail}), so this may be another bug"
