"""Runs the trials of an explanation within their budget, and keeps their history."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hotfire.commands.search_trials import FinishedTrial, Search, SearchTrials
from hotfire.common.vocabulary import Verdict
from hotfire.matrix.cell import Cell
from hotfire.records.searches import Attempt
from hotfire.search.cure import OutOfTrials


@dataclass
class TrialBudget:
    search: Search
    trials: SearchTrials
    most_trials: int
    say: Callable[[str], None]
    history: list[Attempt] = field(default_factory=list)
    spent: int = 0
    # Trials that the step at hand has to leave for the next.
    kept_back: int = 0
    starts: int = 0
    _shown: int = 0

    def spend(self) -> None:
        if self.spent >= self.most_trials - self.kept_back:
            raise OutOfTrials
        self.spent += 1

    def run(
        self, name: str, cells: Sequence[Cell], baselines_from: FinishedTrial | None = None, *, whole: bool = False
    ) -> FinishedTrial:
        self.spend()
        tried = self.trials.run(name, cells, baselines_from, whole=whole)
        self.starts += tried.results.engine_starts or 0
        return tried

    def note(self, what: str, verdict: Verdict, message: str, tried: FinishedTrial | None = None) -> None:
        self.history.append(Attempt(what, verdict, message, tried.name if tried else None))
        self.show_trial(f"{what}: {message}")

    def show_trial(self, text: str) -> None:
        """The line of progress for a trial. Trials are numbered as shown, since one can start another."""
        self._shown += 1
        self.say(f"trial {self._shown} of at most {self.most_trials}: {text}")
