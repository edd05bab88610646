"""The failure that is held fixed, and the trials of an explanation within their budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hotfire.commands.bisect.held import Held, choose_failure
from hotfire.commands.search_trials import Search, Trials, Tried
from hotfire.decision.wording import words_for
from hotfire.judge.results import CellResult
from hotfire.judge.same_failure import Sought
from hotfire.judge.speed.caps import sets_a_cap
from hotfire.judge.speed.figures import sets_a_comparison
from hotfire.matrix.cell import Cell
from hotfire.records.record import Record
from hotfire.records.searches import Attempt
from hotfire.run.stored import read_stored
from hotfire.search.cure import OutOfTrials
from hotfire.vocabulary import Verdict

_TRIES_TO_SEE_IT = 5


@dataclass
class Lab:
    search: Search
    trials: Trials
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

    def run(self, name: str, cells: Sequence[Cell], baselines_from: Tried | None = None) -> Tried:
        self.spend()
        tried = self.trials.run(name, cells, baselines_from)
        self.starts += tried.results.engine_starts or 0
        return tried

    def note(self, what: str, verdict: Verdict, message: str, tried: Tried | None = None) -> None:
        self.history.append(Attempt(what, verdict, message, tried.name if tried else None))
        self.show_trial(f"{what}: {message}")

    def show_trial(self, text: str) -> None:
        """The line of progress for a trial. Trials are numbered as shown, since one can start another."""
        self._shown += 1
        self.say(f"trial {self._shown} of at most {self.most_trials}: {text}")


@dataclass(frozen=True)
class Case:
    """The two cells that show the failure."""

    good: Cell
    bad: Cell
    held: Held
    # The trial in which it showed, and how it went in each until then.
    tried: Tried
    seen: tuple[Verdict, ...]

    @property
    def check(self) -> str:
        return self.held.symptom.check

    @property
    def result(self) -> CellResult:
        return self.tried.of(self.bad)

    @property
    def record(self) -> Record:
        return read_stored(self.tried.folder.path / str(self.result.record), Record)

    @property
    def sought(self) -> Sought:
        return Sought(symptom=self.held.symptom)


def _is_about_speed(search: Search, cells: Sequence[Cell]) -> bool:
    if "speed" in search.fail_on or (search.earlier_run and search.earlier_run.has_failed("speed")):
        return True
    return any(sets_a_cap(cell.limits) or sets_a_comparison(cell.limits) for cell in cells)


def find_case(lab: Lab, cells: Sequence[Cell]) -> Case | str:
    """Runs both versions until the bad one fails, or says why it did not."""
    fail_on, earlier = lab.search.fail_on, list[Tried]()
    is_about_speed = _is_about_speed(lab.search, cells)
    for number in range(min(_TRIES_TO_SEE_IT, lab.most_trials)):
        # Confirming a slowdown takes many starts, so any other failure is looked for first.
        is_timed = number == 1 or is_about_speed
        tried = lab.run(
            "ends",
            cells if is_timed else [cell.without_extra_starts for cell in cells],
            earlier[0] if number > 1 else None,
        )
        if held := choose_failure(cells, tried, Sought(fail_on)):
            row = [
                cell if held.symptom.check == "speed" else cell.without_extra_starts
                for cell in cells
                if cell.row == held.row
            ]
            lab.note(row[-1].id, Verdict.FAIL, f"it {words_for(held.symptom.check).failure}", tried)
            before = [] if held.symptom.check == "speed" else [Verdict.PASS] * number
            return Case(row[0], row[-1], held, tried, (*before, Verdict.FAIL))
        results = [tried.of(cell) for cell in cells if not cell.is_baseline]
        if all(result.verdict is Verdict.UNKNOWN for result in results):
            return f"could not be tested: {next(iter(results[0].checks_that_are(Verdict.UNKNOWN).values())).message}"
        lab.note(cells[-1].version, Verdict.PASS, "it does not fail", tried)
        earlier.append(tried)
    return f"did not fail in {len(earlier)} trials; make the load heavier, or check the versions"
