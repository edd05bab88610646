"""One explanation, from seeing the failure to its sentence."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from hotfire.commands.explain.change import Change
from hotfire.commands.explain.help_text import Help, changed_flags
from hotfire.commands.explain.ideas import Ideas, Version
from hotfire.commands.explain.inspection import inspect
from hotfire.commands.explain.lab import Case, Lab, find_case
from hotfire.commands.explain.smallest import Shrinking
from hotfire.commands.explain.workaround import Experiments
from hotfire.commands.search_trials import Search
from hotfire.decision.wording import words_for
from hotfire.diagnosis.advice import advise
from hotfire.errors import UserError
from hotfire.judge.results import CellResult
from hotfire.matrix.cell import Cell
from hotfire.records.searches import ExplainResult, Workaround, differences_of
from hotfire.search.cure import FailureVanished, OutOfTrials
from hotfire.text import counted
from hotfire.units import KIB
from hotfire.vocabulary import Cause

# What the search for a workaround leaves for shrinking.
_KEPT_SHARE = 0.2
_LOG_BYTES = 256 * KIB
_AS_IF = {
    "host_memory": Cause.HOST_OOM,
    "leak": Cause.HOST_OOM,
    "gpu_memory": Cause.GPU_OOM,
    "capacity": Cause.DOES_NOT_FIT,
}
_CURED = {
    "startup": "it starts",
    "no_oom": "it does not run out of memory",
    "alive": "it outlives the load",
    "complete": "every response is complete",
    "isolation": "no responses are mixed up",
    "host_memory": "its host memory is within the limits",
    "gpu_memory": "its GPU memory is within the limits",
    "leak": "its memory does not climb",
    "speed": "it is fast enough",
    "answers": "it answers as before",
}


def cells_to_explain(search: Search, good: str | None, bad: str | None) -> list[Cell]:
    listed = [] if good and bad else list(dict.fromkeys(cell.version for cell in search.cells()))
    good, bad = good or listed[0], bad or listed[-1]
    if good == bad:
        raise UserError(f"there is only {good} to compare; list two versions in the matrix, or give --good and --bad")
    cells = search.cells([good, bad])
    if url := next((cell.settings.url for cell in cells if cell.settings.url), None):
        raise UserError(
            f"{url} is already running, and explain has to start the engine; name its image in place of url"
        )
    compared = {name for cell in cells if cell.baseline_id for name in (cell.id, cell.baseline_id)}
    if not compared:
        raise UserError(f"exclude leaves no cell in which {good} and {bad} can be compared; narrow its selectors")
    return [cell for cell in cells if cell.id in compared]


class Explanation:
    def __init__(self, lab: Lab, cells: Sequence[Cell]) -> None:
        self._lab = lab
        self._cells = cells
        self._result = ExplainResult(answer="", good=cells[0].version, bad=cells[-1].version)

    def find(self) -> ExplainResult:
        lab = self._lab
        case = find_case(lab, self._cells)
        if isinstance(case, str):
            self._add(answer=f"{self._result.bad} {case}.")
        else:
            try:
                self._explain(case)
            except KeyboardInterrupt:
                answer = self._result.answer or f"{case.bad.version} {words_for(case.check).failure}."
                self._add(
                    answer=f"{answer} The search was interrupted; run it again to go on.",
                    interrupted=True,
                    finished=False,
                )
        return replace(self._result, trials=lab.spent, starts=lab.starts, history=tuple(lab.history))

    def _add(self, **facts: object) -> None:
        self._result = replace(self._result, **facts)

    def _explain(self, case: Case) -> None:
        lab, result = self._lab, case.result
        message = result.checks[case.check].message
        self._add(found=True, cell=result.id, key=case.record.key, check=case.check, message=message)
        shrinking = Shrinking(lab, case)
        self._add(smallest=shrinking.smallest)
        good, bad = self._version(case, case.good), self._version(case, case.bad)
        ideas = Ideas(good, bad, _advice(case), f"{message} {bad.log[-2000:]}" if case.check == "startup" else "")
        self._add(
            settings=tuple(differences_of(good.settings, bad.settings) if good.settings and bad.settings else ()),
            flags=tuple(changed_flags(good.help, bad.help)),
            packages=tuple(differences_of(good.packages, bad.packages)),
            successors=ideas.successors(),
        )
        experiments = Experiments(lab, case)
        self._find_workaround(case, experiments, ideas.groups(), bad.help)
        if not case.held.needs_no_load:
            lab.say("Looking for the smallest load that shows it.")
            with suppress(OutOfTrials):
                shrinking.run(experiments.search.tries)
        self._add(smallest=shrinking.smallest, reproduce=self._command(case, shrinking))

    def _version(self, case: Case, cell: Cell) -> Version:
        self._lab.say(f"Asking {cell.title} for its flags.")
        result, log = case.tried.of(cell), b""
        if result.log:
            with (case.tried.folder.path / result.log).open("rb") as file:
                log = file.read(_LOG_BYTES)
        help_text, packages = inspect(cell, self._lab.search.out / "trials" / "help", self._lab.search.runner)
        environment = result.environment
        return Version(
            cell, help_text, environment.settings, packages or environment.packages, log.decode(errors="replace")
        )

    def _find_workaround(self, case: Case, experiments: Experiments, groups: list[list[Change]], told: Help) -> None:
        lab, count = self._lab, sum(map(len, groups))
        lab.say(f"Looking for a workaround among {counted(count, 'change')}.")
        shared = f" {case.good.version} fails that check too." if case.held.is_shared else ""
        fails = f"{case.bad.version} {words_for(case.check).failure}.{shared}"
        lab.kept_back = int(lab.most_trials * _KEPT_SHARE) if lab.most_trials > 10 else 0
        try:
            cure = experiments.search.find(groups)
        except OutOfTrials:
            fix = "run it again with a larger --max-trials to go on"
            self._add(
                answer=f"{fails} No workaround was confirmed in {counted(lab.spent, 'trial')}; {fix}.", finished=False
            )
            return
        except FailureVanished:
            self._add(answer=f"{fails} It has since stopped failing with no change, so no workaround can be confirmed.")
            return
        finally:
            lab.kept_back = 0
        if cure is None:
            why = (
                f"none of {counted(count, 'change')} cures it"
                if count
                else "the two versions show no setting, flag or package to put back"
            )
            self._add(answer=f"{fails} No workaround was found: {why}.")
            return
        workaround = experiments.workaround(cure.changes)
        what = _what_changed(case, cure.changes, experiments.results_of(cure.changes)[0])
        self._add(
            workaround=replace(workaround, help=told.meanings(workaround.args)),
            answer=f"{f'{case.bad.version} {what}.{shared}' if what else fails} {_cured(case, workaround)}",
        )

    def _command(self, case: Case, shrinking: Shrinking) -> str:
        load, own = shrinking.load, case.bad.settings.workload
        sets = [f"concurrency={load.concurrency}"]
        for name in own.__struct_fields__:
            if (value := getattr(load.workload, name)) != getattr(own, name):
                text = value.high if name.endswith("_tokens") else "" if name == "images" or not value else value
                sets.append(f"workload.{name}={text}")
        return self._lab.search.command(case.good.version, case.bad, sets)


def _advice(case: Case) -> str:
    result = case.result
    general = advise(case.bad.profile, _AS_IF[case.check], None, None) if case.check in _AS_IF else None
    return " ".join(filter(None, [result.failure.advice if result.failure else None, result.notice, general]))


def _what_changed(case: Case, changes: Sequence[Change], cured: CellResult) -> str:
    """Best of all, the settings that the workaround was seen to put back."""
    good, bad = (case.tried.of(cell).environment.settings for cell in (case.good, case.bad))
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


def _cured(case: Case, workaround: Workaround) -> str:
    how, others = str(workaround), [each.partition(":")[0] for each in workaround.leaves]
    still = f", but {' and '.join(others)} still {'fail' if others[1:] else 'fails'}" if others else ""
    cured = _CURED.get(case.check, f"{case.check} passes")
    return f"{how[0].upper()}{how[1:]} {cured} ({workaround.runs} of {workaround.runs} runs){still}."
