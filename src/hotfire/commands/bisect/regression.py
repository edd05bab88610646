"""`hotfire bisect`: from a matrix and its candidates to the first bad version."""

import dataclasses
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from hotfire.commands.bisect.differences import compare_url, differences
from hotfire.commands.bisect.followed_failure import FollowedFailure, choose_failure, other_words
from hotfire.commands.search_trials import FinishedTrial, Search, SearchTrials
from hotfire.common.errors import RunnerError, UserError
from hotfire.common.shipped_checks import SHIPPED_PREFIX
from hotfire.common.text import counted
from hotfire.common.vocabulary import Cause, Verdict
from hotfire.decision.same_failure import Sought
from hotfire.matrix.cell import Cell
from hotfire.records.results import CellResult
from hotfire.records.searches import Attempt, BisectResult
from hotfire.run.features import only_for
from hotfire.search import Bisection, bisect
from hotfire.search.bisection import TRIES_AT_THE_BAD_END
from hotfire.sources.commits import Commits

_TRIES_BESIDE_A_SHARED_FAILURE = 4


@dataclasses.dataclass(frozen=True)
class Method:
    confidence: float
    max_trials: int
    certain: bool
    find_fix: bool


class Regression:
    """One bisection, from the survey of its ends to its answer.

    A fix is a regression read backwards, so `--find-fix` only turns the list around.
    """

    def __init__(
        self,
        search: Search,
        trials: SearchTrials,
        candidates: Sequence[str],
        method: Method,
        commits: Commits | None,
        say: Callable[[str], None],
    ) -> None:
        self._search = search
        self._trials = trials
        self._listed = tuple(candidates)
        self._candidates = self._listed[::-1] if method.find_fix else self._listed
        self._good, self._bad = self._candidates[0], self._candidates[-1]
        self._method = method
        self._commits = commits
        self._say = say
        self._surveys: list[FinishedTrial] = []
        # Trials that the survey has already run, waiting for the search to ask for them.
        self._ready: dict[str, list[FinishedTrial]] = {}
        self._baselines: FinishedTrial | None = None
        self._so_far: Bisection[str] | None = None
        self._history: list[Attempt] = []
        self._last: dict[tuple[str, Verdict], CellResult] = {}

    def find(self) -> BisectResult:
        followed = self._survey()
        if isinstance(followed, BisectResult):
            return followed
        cause = "" if followed.symptom.cause is Cause.NONE else f" with {followed.symptom.cause}"
        self._say(
            f"Looking for {followed.symptom.check} failing{cause} among {counted(len(self._candidates), 'version')}."
        )
        method = self._method
        try:
            found = bisect(
                self._candidates,
                lambda version: self._try(version, followed),
                confidence=method.confidence,
                max_trials=method.max_trials,
                certain=method.certain,
                on_progress=self._show_progress,
            )
        except KeyboardInterrupt:
            if self._so_far is None:
                raise
            return self._result(self._so_far, followed, interrupted=True)
        return self._result(found, followed)

    def _survey(self) -> FollowedFailure | BisectResult:
        """Runs every cell at both ends, until the bad one shows a failure."""
        cells = self._search.cells([self._good, self._bad])
        for end in (self._good, self._bad):
            try:
                self._check_out(end)
            except RunnerError as error:
                return self._refuted(f"{'good' if end == self._good else 'bad'}_end_untestable", str(error))
        tries = 1 if self._method.certain else min(TRIES_AT_THE_BAD_END, self._method.max_trials)
        shared = None
        for number in range(1, tries + 1):
            tried, followed = self._run_ends(cells)
            self._surveys.append(tried)
            self._baselines = self._surveys[0]
            if followed and not followed.is_shared:
                return self._following(followed)
            if refuted := None if followed or shared else self._false_premise(tried):
                return refuted
            # A failure that both ends have must not hide a new one that shows only now and then.
            shared = shared or followed
            cells = self._with_a_good_end(cells, tried) if followed else cells
            if shared and (not cells or number >= _TRIES_BESIDE_A_SHARED_FAILURE):
                break
        return self._following(shared) if shared else self._refuted("bad_end_passes")

    def _run_ends(self, cells: Sequence[Cell]) -> tuple[FinishedTrial, FollowedFailure | None]:
        """Speed takes extra starts, so it is judged only if the bad end has no other failure of its own."""
        sought = Sought(self._search.fail_on)
        kept_baselines = None if "speed" in sought.names else self._baselines
        tried = self._trials.run("ends", [cell.without_extra_starts for cell in cells], kept_baselines)
        followed = choose_failure(cells, tried, sought)
        if followed is None or followed.is_shared or followed.symptom.check == "speed":
            tried = self._trials.go_on(tried, cells)
            followed = choose_failure(cells, tried, sought)
        return tried, followed

    def _with_a_good_end(self, cells: Sequence[Cell], tried: FinishedTrial) -> list[Cell]:
        rows = {cell.row for cell in cells if cell.is_baseline and tried.of(cell).verdict is Verdict.PASS}
        return [cell for cell in cells if cell.row in rows]

    def _following(self, followed: FollowedFailure) -> FollowedFailure:
        bad = self._cells(self._bad, followed)[-1]
        surveys = [tried for tried in self._surveys if any(result.id == bad.id for result in tried.results.cells)]
        self._ready = {self._bad: surveys, self._good: surveys[:1]}
        # A trial has only this load, no questions before the API's probes, and none before its step of the
        # stress. If the failure needs more than that, the bad end has to pass too, or it would get the blame.
        check = followed.symptom.check.removeprefix(SHIPPED_PREFIX)
        if check in ("api", "stress") or (surveys[-1].of(bad).environment.engine_reused and check != "capacity"):
            self._ready[self._bad] = []
        return followed

    def _false_premise(self, tried: FinishedTrial) -> BisectResult | None:
        for end, name in ((self._bad, "bad"), (self._good, "good")):
            own = [result for result in tried.results.cells if result.version == end]
            if own and all(result.trouble or (result.verdict is Verdict.FAIL and end == self._bad) for result in own):
                said = (check.message for check in own[0].checks_that_are(own[0].verdict).values())
                return self._refuted(f"{name}_end_untestable", next(said))
        if all(result.verdict is Verdict.FAIL for result in tried.results.cells if result.version == self._good):
            return self._refuted("good_end_fails")
        return None

    def _check_out(self, version: str) -> None:
        if self._commits:
            self._commits.make(version)

    def _cells(self, version: str, followed: FollowedFailure) -> list[Cell]:
        cells = self._search.cells(list(dict.fromkeys([self._good, version])))
        return [cell for cell in cells if cell.row == followed.row]

    def _run(self, version: str, cells: Sequence[Cell], followed: FollowedFailure) -> FinishedTrial:
        check = followed.symptom.check
        if check == "speed":
            # One slow launch of the good end, if it were kept, would hide the slowdown in every trial.
            return self._trials.run(version, [only_for(check, cell) for cell in cells])
        # The good end stays whole, so that its record can be used again.
        cells = [
            cell.without_extra_starts if cell.is_baseline else only_for(check, cell, followed.parts) for cell in cells
        ]
        return self._trials.run(version, cells, self._baselines)

    def _try(self, version: str, followed: FollowedFailure) -> Verdict:
        folder = None
        try:
            cells = self._cells(version, followed)
            if not cells or cells[-1].version != version:
                raise RunnerError("the matrix excludes it")
            self._check_out(version)
            waiting = self._ready.get(version)
            tried = waiting.pop(0) if waiting else self._run(version, cells, followed)
            result, folder = tried.of(cells[-1]), tried.name
            verdict, message = Sought(symptom=followed.symptom).judge(result, is_baseline=version == self._good)
            self._last[version, verdict] = result
            if version == self._good and verdict is Verdict.PASS:
                self._baselines = tried
        except (RunnerError, UserError) as error:
            verdict, message = Verdict.UNKNOWN, str(error)
        self._history.append(Attempt(version, verdict, message, folder))
        why = f" ({message})" if verdict is Verdict.UNKNOWN else ""
        self._say(f"trial {len(self._history)}: {version} {verdict}{why}")
        return verdict

    def _show_progress(self, so_far: Bisection[str]) -> None:
        self._so_far = so_far
        left = f"      {len(so_far.suspects)} left: {self._span(so_far.suspects)}"
        seen = [attempt.value for attempt in self._history]
        if seen.count(seen[-1]) > 1:
            left += "; a pass could be luck, so it is repeated (--certain believes each trial)"
        self._say(left)

    def _span(self, versions: Sequence[str]) -> str:
        ordered = sorted(versions, key=self._listed.index)
        return " to ".join(dict.fromkeys([ordered[0], ordered[-1]]))

    def _refuted(self, problem: str, why: str = "") -> BisectResult:
        trials = len(self._history) or len(self._surveys)
        answer = {
            "bad_end_passes": (
                f"The bad end, {self._bad}, did not fail in {counted(trials, 'trial')}. "
                "Make the load heavier, or check the ends."
            ),
            "good_end_fails": (
                f"The good end, {self._good}, fails too. Go further back; if no version passes, it is a sizing problem."
            ),
            "bad_end_untestable": f"The bad end, {self._bad}, could not be tested for this failure: {why}",
            "good_end_untestable": f"The good end, {self._good}, could not be tested for this failure: {why}",
        }[problem]
        return BisectResult(
            answer=answer, problem=problem, trials=trials, candidates=self._listed, history=tuple(self._history)
        )

    def _result(self, found: Bisection[str], followed: FollowedFailure, *, interrupted: bool = False) -> BisectResult:
        if found.problem and not found.suspects:
            return replace(
                self._refuted(found.problem, self._history[-1].message),
                check=followed.symptom.check,
                cause=followed.symptom.cause,
            )
        passing, failing, fix = found.last_good or self._good, found.suspects[-1], self._method.find_fix
        shown = self._last.get((failing, Verdict.FAIL)) or self._last[self._bad, Verdict.FAIL]
        clean = self._last.get((passing, Verdict.PASS))
        cell = self._cells(shown.version, followed)[-1]
        problem = "interrupted" if interrupted else found.problem
        has_no_cause = followed.symptom.fault is not None
        ends = (
            {"last_bad": found.first_bad, "first_fixed": found.first_bad and passing}
            if fix
            else {"last_good": passing, "first_bad": found.first_bad}
        )
        result = BisectResult(
            confidence=round(found.confidence, 4),
            trials=found.trials,
            answer=self._answer(found, passing, problem),
            found=problem is None,
            finished=problem not in ("budget", "interrupted"),
            problem=problem,
            suspects=tuple(sorted(found.suspects, key=self._listed.index)),
            candidates=self._listed,
            check=followed.symptom.check,
            cause=followed.symptom.cause,
            message=shown.checks[followed.symptom.check].message,
            evidence=shown.failure.evidence if shown.failure else None,
            doubt=other_words(shown, self._last.get((self._bad, Verdict.FAIL), shown)) if has_no_cause else None,
            differences=differences(clean, shown) if clean and shown.version == failing else {},
            compare_url=compare_url(cell, *sorted((passing, failing), key=self._listed.index)),
            reproduce=self._search.command(self._good, cell),
            history=tuple(self._history),
        )
        return replace(result, **ends)

    def _answer(self, found: Bisection[str], passing: str, problem: str | None) -> str:
        sure = "if every trial is right" if self._method.certain else f"{min(found.confidence, 0.999):.1%} sure"
        how = f"({sure}, after {counted(found.trials, 'trial')})"
        if problem:
            why = {
                "budget": "the budget ran out; run it again with a larger --max-trials to go on",
                "interrupted": "the search was interrupted; run it again to go on",
            }.get(problem, "the others there could not be tested")
            what = "last" if self._method.find_fix else "first"
            return f"The {what} bad version is among {self._span(found.suspects)} {how}: {why}."
        if self._method.find_fix:
            return f"{passing} is the first fixed version, and {found.first_bad} the last bad one {how}."
        return f"{found.first_bad} is the first bad version, and {passing} the last good one {how}."
