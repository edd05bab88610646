"""One explanation, from seeing the failure to its sentence."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from hotfire.commands.explain.budget import TrialBudget
from hotfire.commands.explain.change import Change
from hotfire.commands.explain.help_text import Help, changed_flags
from hotfire.commands.explain.ideas import Ideas, Version
from hotfire.commands.explain.inspection import inspect
from hotfire.commands.explain.reproduction import Reproduction, reproduce_failure
from hotfire.commands.explain.smallest import Shrinking
from hotfire.commands.explain.workaround import Experiments
from hotfire.commands.search_trials import Search
from hotfire.common.errors import UserError
from hotfire.common.text import counted
from hotfire.common.units import KIB
from hotfire.common.vocabulary import StressStep
from hotfire.decision.wording import words_for
from hotfire.diagnosis.advice import advise
from hotfire.matrix.cell import Cell
from hotfire.records.results import CellResult
from hotfire.records.searches import ExplainResult, Workaround, differences_of
from hotfire.search.cure import FailureVanished, OutOfTrials

# What the search for a workaround leaves for shrinking.
_KEPT_SHARE = 0.2
_LOG_BYTES = 256 * KIB
_NO_FLAGS = ' No flag could be tried, since its script passes none on; end the engine\'s command in it with "$@".'


def cells_to_explain(search: Search, good: str | None, bad: str | None) -> list[Cell]:
    listed = [] if good and bad else list(dict.fromkeys(cell.version for cell in search.cells()))
    good, bad = good or listed[0], bad or listed[-1]
    if good == bad:
        raise UserError(f"there is only {good} to compare; list two versions in the matrix, or give --good and --bad")
    cells = search.cells([good, bad])
    if url := next((cell.settings.url for cell in cells if not cell.backend.can_be_started), None):
        raise UserError(
            f"{url} is already running, and explain has to start the engine; name its image in place of url"
        )
    compared = {name for cell in cells if cell.baseline_id for name in (cell.id, cell.baseline_id)}
    if not compared:
        raise UserError(f"exclude leaves no cell in which {good} and {bad} can be compared; narrow its selectors")
    return [cell for cell in cells if cell.id in compared]


class Explanation:
    def __init__(self, budget: TrialBudget, cells: Sequence[Cell]) -> None:
        self._budget = budget
        self._cells = cells
        self._result = ExplainResult(answer="", good=cells[0].version, bad=cells[-1].version)

    def find(self) -> ExplainResult:
        budget = self._budget
        reproduction = reproduce_failure(budget, self._cells)
        if isinstance(reproduction, str):
            self._add(answer=f"{self._result.bad} {reproduction}.")
        else:
            try:
                self._explain(reproduction)
            except KeyboardInterrupt:
                answer = self._result.answer or f"{reproduction.bad.version} {words_for(reproduction.check).failure}."
                self._add(
                    answer=f"{answer} The search was interrupted; run it again to go on.",
                    interrupted=True,
                    finished=False,
                )
        return replace(self._result, trials=budget.spent, starts=budget.starts, history=tuple(budget.history))

    def _add(self, **facts: object) -> None:
        self._result = replace(self._result, **facts)

    def _explain(self, reproduction: Reproduction) -> None:
        budget, result = self._budget, reproduction.result
        message = result.checks[reproduction.check].message
        self._add(found=True, cell=result.id, key=reproduction.record.key, check=reproduction.check, message=message)
        shrinking = Shrinking(budget, reproduction)
        self._add(smallest=shrinking.smallest)
        good, bad = self._version(reproduction, reproduction.good), self._version(reproduction, reproduction.bad)
        ideas = Ideas(
            good, bad, _advice(reproduction), f"{message} {bad.log[-2000:]}" if reproduction.check == "startup" else ""
        )
        self._add(
            settings=tuple(differences_of(good.settings, bad.settings) if good.settings and bad.settings else ()),
            flags=tuple(changed_flags(good.help, bad.help)),
            packages=tuple(differences_of(good.packages, bad.packages)),
            successors=ideas.successors(),
        )
        experiments = Experiments(budget, reproduction)
        self._find_workaround(reproduction, experiments, ideas.groups(), bad.help)
        if reproduction.followed.symptom.part:
            with suppress(OutOfTrials):
                shrinking.go_on_with_the_stress()
        elif words_for(reproduction.check).depends_on_load:
            budget.say("Looking for the smallest load that shows it.")
            with suppress(OutOfTrials):
                shrinking.run(experiments.search.tries)
        self._add(smallest=shrinking.smallest, reproduce=self._command(reproduction, shrinking))

    def _version(self, reproduction: Reproduction, cell: Cell) -> Version:
        self._budget.say(f"Asking {cell.title} for its flags.")
        result, log = reproduction.tried.of(cell), b""
        if result.log:
            with (reproduction.tried.folder.path / result.log).open("rb") as file:
                log = file.read(_LOG_BYTES)
        help_text, packages = inspect(cell, self._budget.search.out / "trials" / "help", self._budget.search.runner)
        environment = result.environment
        return Version(
            cell, help_text, environment.settings, packages or environment.packages, log.decode(errors="replace")
        )

    def _find_workaround(
        self, reproduction: Reproduction, experiments: Experiments, groups: list[list[Change]], told: Help
    ) -> None:
        groups = [kept for group in groups if (kept := [each for each in group if each.reaches(reproduction.bad)])]
        budget, count = self._budget, sum(map(len, groups))
        budget.say(f"Looking for a workaround among {counted(count, 'change')}.")
        shared = f" {reproduction.good.version} fails that check too." if reproduction.followed.is_shared else ""
        fails = f"{reproduction.bad.version} {words_for(reproduction.check).failure}.{shared}"
        budget.kept_back = int(budget.most_trials * _KEPT_SHARE) if budget.most_trials > 10 else 0
        try:
            cure = experiments.search.find(groups)
        except OutOfTrials:
            fix = "run it again with a larger --max-trials to go on"
            self._add(
                answer=f"{fails} No workaround was confirmed in {counted(budget.spent, 'trial')}; {fix}.",
                finished=False,
            )
            return
        except FailureVanished:
            self._add(answer=f"{fails} It has since stopped failing with no change, so no workaround can be confirmed.")
            return
        finally:
            budget.kept_back = 0
        if cure is None:
            why = (
                f"none of {counted(count, 'change')} cures it"
                if count
                else "the two versions show no setting, flag or package to put back"
            )
            no_flags = "" if reproduction.bad.takes_flags else _NO_FLAGS
            self._add(answer=f"{fails} No workaround was found: {why}.{no_flags}")
            return
        workaround = experiments.workaround(cure.changes)
        what = _what_changed(reproduction, cure.changes, experiments.results_of(cure.changes)[0])
        diagnosis = f"{reproduction.bad.version} {what}.{shared}" if what else fails
        cured = _cured(reproduction, workaround, list(experiments.still_failing(cure.changes)))
        self._add(workaround=replace(workaround, help=told.meanings(workaround.args)), answer=f"{diagnosis} {cured}")

    def _command(self, reproduction: Reproduction, shrinking: Shrinking) -> str:
        load, own = shrinking.load, reproduction.bad.settings.workload
        sets = [f"concurrency={load.concurrency}"]
        for name in own.__struct_fields__:
            if (value := getattr(load.workload, name)) != getattr(own, name):
                text = value.high if name.endswith("_tokens") else "" if name == "images" or not value else value
                sets.append(f"workload.{name}={text}")
        if parts := reproduction.followed.parts:
            sets.append(f"stress.skip=[{', '.join(step for step in StressStep if step not in parts)}]")
        return self._budget.search.command(reproduction.good.version, reproduction.bad, sets)


def _advice(reproduction: Reproduction) -> str:
    result = reproduction.result
    cause = words_for(reproduction.check).advice_of
    general = advise(reproduction.bad.profile, cause, None, None) if cause else None
    own = result.failure.advice if result.failure else None
    of_stress = result.stress.advice if result.stress and reproduction.followed.symptom.part else None
    return " ".join(filter(None, [own, of_stress, result.notice, general]))


def _what_changed(reproduction: Reproduction, changes: Sequence[Change], cured: CellResult) -> str:
    """Best of all, the settings that the workaround was seen to put back."""
    good, bad = (reproduction.tried.of(cell).environment.settings for cell in (reproduction.good, reproduction.bad))
    undone = [
        each
        for each in differences_of(good, bad)
        if each.bad and cured.environment.settings.get(each.name) == each.good
    ]
    told = [
        f"changed {each.name} from {each.good} to {each.bad}" if each.good else f"has the new {each.name} of {each.bad}"
        for each in undone
    ]
    is_setting = not any(change.pip or change.remove for change in changes)
    return " and ".join(
        (told[:2] if is_setting else []) or dict.fromkeys(change.why for change in changes if change.why)
    )


def _cured(reproduction: Reproduction, workaround: Workaround, still_failing: Sequence[str]) -> str:
    how = str(workaround)
    cured = words_for(reproduction.check).cured or f"{reproduction.check} passes"
    if step := reproduction.followed.symptom.part:
        cured = f"the stress step {step} passes"
    sentence = f"{how[0].upper()}{how[1:]} {cured} ({workaround.runs} of {workaround.runs} runs)"
    if still_failing:
        verb = "fail" if len(still_failing) > 1 else "fails"
        sentence += f", but {' and '.join(still_failing)} still {verb}"
    if workaround.gives_up:
        sentence += f". It then has only {' and '.join(workaround.gives_up)}"
    return f"{sentence}."
