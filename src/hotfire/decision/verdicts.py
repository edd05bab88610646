"""Folds the outcomes of tests into a verdict for each check and each cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from hotfire.common.shipped_checks import CHECKS, FIRST_CHECKS
from hotfire.common.vocabulary import Cause, Verdict, worst
from hotfire.decision.outcome import CheckOutcome, part_of
from hotfire.decision.reach import with_its_stress, with_what_was_probed
from hotfire.decision.samples import samples_of, spread_of
from hotfire.decision.settings import describe_own_changes
from hotfire.decision.slowdown_levels import with_levels
from hotfire.matrix.cell import Cell
from hotfire.records.comparable import ran_the_same_engine
from hotfire.records.folder import ResultsFolder, Trial, trials_of
from hotfire.records.record import Record
from hotfire.records.results import CellResult, CheckResult, MemoryFigures, Requests, Trials


class Policy(Struct, frozen=True):
    """Which failures decide the exit code."""

    strict: bool = False
    gate: bool = False
    fail_on: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Judged:
    trial: Trial
    record: Record | None
    outcomes: list[CheckOutcome]

    @property
    def verdict(self) -> Verdict:
        return worst(outcome.verdict for outcome in self.outcomes)

    @property
    def cause(self) -> Cause:
        return self.record.cause if self.record else Cause.NONE


def judge_cells(
    cells: Sequence[Cell],
    outcomes: Sequence[CheckOutcome],
    read: Callable[[Trial], Record | None],
    folder: ResultsFolder,
    policy: Policy,
) -> dict[str, CellResult]:
    """Each cell's result, by its id. Cells that no test was selected for are left out."""
    by_trial: dict[str, list[CheckOutcome]] = {}
    for outcome in outcomes:
        by_trial.setdefault(outcome.subject.trial, []).append(outcome)
    results: dict[str, CellResult] = {}
    by_id = {cell.id: cell for cell in cells}
    for cell in cells:
        baseline = by_id.get(cell.baseline_id or "")
        gated = trials_of(baseline) if policy.gate and baseline else []
        of_baseline = [outcome for trial in gated for outcome in by_trial.get(trial.id, ())]
        trials = [
            _Judged(t, read(t), _as_they_count(by_trial[t.id], of_baseline))
            for t in trials_of(cell)
            if t.id in by_trial
        ]
        if not trials:
            continue
        result = _cell_result(cell, trials, folder, policy)
        baseline_record = read(Trial(baseline, 1)) if baseline else None
        result = with_its_stress(result, read(Trial(cell, 1)), baseline_record)
        if baseline and (before := results.get(baseline.id)):
            same = ran_the_same_engine(cell, result.environment.source_id, baseline, before.environment.source_id)
            record = trials[0].record
            result = replace(
                with_what_was_probed(result, record, baseline_record),
                same_as_baseline=same,
                samples=samples_of(record, baseline_record),
                own_changes=describe_own_changes(cell, baseline),
            )
        results[cell.id] = result
    return with_levels(cells, results)


def _as_they_count(outcomes: list[CheckOutcome], of_baseline: Sequence[CheckOutcome]) -> list[CheckOutcome]:
    """One trial's outcomes, as they count. `of_baseline` are given only under `--gate`."""
    mended = _mended_checks(outcomes, of_baseline)
    skipped = "--gate does not hold a fix to the figures of the baseline that failed this check"
    outcomes = [
        replace(outcome, verdict=Verdict.SKIP, message=skipped, excused=True)
        if outcome.against_baseline and outcome.subject.check in mended and outcome.verdict is Verdict.FAIL
        else outcome
        for outcome in outcomes
    ]
    if any(outcome.verdict is Verdict.FAIL for outcome in outcomes):
        return outcomes
    # With -k, the check that would have failed may not be among those that ran.
    return [replace(outcome, verdict=Verdict.UNKNOWN) if outcome.already_failed else outcome for outcome in outcomes]


def _mended_checks(outcomes: Sequence[CheckOutcome], of_baseline: Sequence[CheckOutcome]) -> set[str]:
    """The checks in which this version passes a test that its baseline failed.

    A fix moves the figures, as when it puts a model back on the GPU. No fix needs to be slower, though.
    """
    passed = {part_of(outcome.subject) for outcome in outcomes if outcome.verdict is Verdict.PASS}
    failed = (outcome.subject for outcome in of_baseline if outcome.verdict is Verdict.FAIL)
    return {subject.check for subject in failed if part_of(subject) in passed} - {"speed"}


def known_reason(cell: Cell, check: str, cause: Cause, policy: Policy) -> str | None:
    """The reason given for this failure, if it is a known one."""
    known = () if policy.strict else cell.known_failures
    return next((entry.reason for entry in known if entry.covers(check, cause)), None)


def _check_result(name: str, trials: list[_Judged], policy: Policy) -> CheckResult:
    parts = [(judged, outcome) for judged in trials for outcome in judged.outcomes if outcome.subject.check == name]
    verdict = worst(outcome.verdict for _, outcome in parts)
    deciding = [(judged, outcome) for judged, outcome in parts if outcome.verdict is verdict]
    first = deciding[0][0]
    message = "; ".join(dict.fromkeys(o.message for judged, o in deciding if judged is first and o.message))
    if len(trials) > 1 and verdict in (Verdict.FAIL, Verdict.UNKNOWN):
        message = f"in {len({judged.trial.number for judged, _ in deciding})} of {len(trials)} repeats: {message}"
    skip_reasons = [outcome.message for _, outcome in parts if outcome.excused]
    names = dict.fromkeys(part_of(outcome.subject) for _, outcome in deciding)
    is_own_and_bad = name not in FIRST_CHECKS and verdict in (Verdict.FAIL, Verdict.UNKNOWN)
    tests = tuple(names) if is_own_and_bad and any("__" in test for test in names) else ()
    compared = any(each.against_baseline and each.verdict in (Verdict.PASS, Verdict.FAIL) for _, each in parts)
    result = CheckResult(
        verdict, message or next(iter(skip_reasons), ""), excused=bool(skip_reasons), parts=tests, compared=compared
    )
    if verdict is not Verdict.FAIL:
        return result
    causes = [outcome.cause or judged.cause for judged, outcome in deciding]
    reasons = [known_reason(first.trial.cell, name, cause, policy) for cause in causes]
    known = None not in reasons
    return replace(
        result,
        known=known,
        reason=(known and reasons[0]) or "",
        kind=deciding[0][1].kind,
        against_baseline=any(outcome.against_baseline for judged, outcome in deciding if judged is first),
        not_judged=next((outcome.message for _, outcome in parts if outcome.verdict is Verdict.UNKNOWN), ""),
        causes=tuple(dict.fromkeys(causes)) if len(trials) > 1 or causes[0] is not first.cause else (),
    )


def _cell_result(cell: Cell, trials: list[_Judged], folder: ResultsFolder, policy: Policy) -> CellResult:
    names = dict.fromkeys(outcome.subject.check for judged in trials for outcome in judged.outcomes)
    checks = {name: _check_result(name, trials, policy) for name in (*CHECKS, *names) if name in names}
    verdict = worst(judged.verdict for judged in trials)
    shown = next(judged for judged in trials if judged.verdict is verdict)
    failed = [check for check in checks.values() if check.verdict is Verdict.FAIL]
    result = CellResult(
        id=cell.id,
        matrix=cell.matrix,
        version=cell.version,
        model=cell.model,
        concurrency=cell.concurrency,
        workload=cell.settings.workload.name,
        params=cell.params,
        baseline=cell.baseline_id,
        decides=not cell.is_stored and not (policy.gate and cell.is_baseline),
        verdict=Verdict.PASS if verdict is Verdict.SKIP else verdict,
        known=bool(failed) and all(check.known for check in failed),
        checks=checks,
        trials=Trials(len(trials), sum(judged.verdict is Verdict.FAIL for judged in trials)),
    )
    if (record := shown.record) is None:
        return result
    load = record.load
    return replace(
        result,
        extra_starts=max(each.record.extra_starts for each in trials if each.record),
        spread=spread_of([each.record for each in trials if each.record]),
        startup_s=record.startup_s,
        features=tuple(probe.name for probe in (record.probing.api if record.probing else ()) if probe.honoured),
        trouble=record.trouble,
        failure=record.failure,
        notice=record.notice,
        requests=Requests(**{name: getattr(load, name) for name in Requests.__struct_fields__}) if load else Requests(),
        memory=MemoryFigures(record.memory.host, record.memory.gpus),
        capacity=record.capacity,
        pressure=record.pressure,
        environment=record.environment,
        warnings=(
            *record.warnings,
            *dict.fromkeys(text for each in trials for o in each.outcomes for text in o.warnings),
        ),
        record=folder.name_of(folder.record_path(shown.trial)),
        log=record.log,
        log_line=record.failure.line if record.failure else record.fault_line,
    )
