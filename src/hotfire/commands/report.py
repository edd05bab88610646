"""`hotfire report`: judges stored records again, those of several runs as one.

What is stored changes only once the new verdicts are all there, so a report that fails leaves it as it was.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from hotfire import interruption
from hotfire.errors import RunnerError
from hotfire.host.runner_profile import Runner
from hotfire.judge.outcome import CheckOutcome, Subject, part_of
from hotfire.judge.results import CheckResult, Results
from hotfire.judge.verdicts import Policy
from hotfire.matrix.cell import Cell
from hotfire.pytest_bridge.invoke import Selection, judge_records
from hotfire.records.folder import ResultsFolder, Trial, trials_of
from hotfire.report.files import write_reports
from hotfire.run.gather import Gathered, gather
from hotfire.run.lifecycle import exclusive, judge, new_order, note_own_checks, write_plan, writing_to
from hotfire.run.order import Order
from hotfire.run.stored import STAGING, StoredRun, find_runs
from hotfire.vocabulary import Verdict

_NO_RUNNER = Runner("none")
_NEVER_JUDGED = CheckResult(Verdict.UNKNOWN, "its run ended before it judged this; give this command the same --checks")


def merge(paths: Sequence[Path], out: Path, policy: Policy, checks: Sequence[Path]) -> tuple[Results, list[Cell]]:
    """Judges the records of these folders as one run, and writes its results.

    A path with no results, and a planned cell with no record, are shards that never came: `unknown`.
    """
    found = {path: find_runs(path) for path in paths}
    if not (runs := list({run.folder.path.resolve(): run for each in found.values() for run in each}.values())):
        raise RunnerError(f"there are no results in {', '.join(map(str, paths))}; name the folders that runs wrote")
    folder = ResultsFolder(out)
    with writing_to(out), exclusive(folder):
        stored = [verdict for run in runs for verdict in _own_verdicts(run)]
        engine_starts = _engine_starts(runs)
        in_place = len(runs) == 1 and runs[0].folder.path.resolve() == folder.path.resolve()
        with _in_place(runs[0], policy) if in_place else _merged(runs, folder, policy) as order:
            outcomes = judge_records(order, Selection(checks, stored_checks={name for _, name, _ in stored}))
            outcomes += _not_run_again(stored, outcomes, order)
            gaps = [f"{path} holds no results, so what it was to test is unknown" for path in paths if not found[path]]
            results = replace(judge(order, outcomes, gaps=gaps), engine_starts=engine_starts)
            write_reports(results, order.cells, order.context.folder)
            if not in_place:
                note_own_checks(order, {each.subject.check for each in outcomes if not each.is_shipped})
    return results, list(order.cells)


def _engine_starts(runs: Sequence[StoredRun]) -> int | None:
    total = 0
    for run in runs:
        results = run.results()
        if results is None or results.engine_starts is None:
            return None
        total += results.engine_starts
    return total


@contextmanager
def _in_place(run: StoredRun, asked: Policy) -> Iterator[Order]:
    """One run, where it is. Its plan, records and logs are left alone, and its verdicts change by one rename."""
    policy = _policy(asked, [run], has_new_baselines=False)
    with new_order(run.plan.cells, run.folder, _NO_RUNNER, policy, run=run.plan.run) as order:
        yield order


@contextmanager
def _merged(runs: Sequence[StoredRun], out: ResultsFolder, asked: Policy) -> Iterator[Order]:
    """The runs as a new one in a folder of its own, which replaces what `out` holds if the block ends well."""
    gathered = gather(runs)
    policy = _policy(asked, runs, has_new_baselines=gathered.has_new_baselines)
    with tempfile.TemporaryDirectory(prefix=STAGING, dir=out.path) as name:
        staging = ResultsFolder(Path(name))
        with new_order(gathered.cells, staging, _NO_RUNNER, policy) as order:
            write_plan(order)
            _hand_over(gathered, order)
            yield order
        with interruption.held():
            out.replace_with(staging)


def _hand_over(gathered: Gathered, order: Order) -> None:
    for cell in gathered.cells:
        for trial, (run, record) in zip(trials_of(cell), gathered.records[cell.id], strict=False):
            run.hand_over(record, trial, order.context)


def _policy(asked: Policy, runs: Sequence[StoredRun], *, has_new_baselines: bool) -> Policy:
    """What the command asks for, on top of what the runs did. A failure that counted in any of them still counts."""
    plans = [run.plan for run in runs]
    # A version that decided its own run's gate loses that say only if this command asks for it.
    were_gates = all(plan.gate for plan in plans) and not has_new_baselines
    fail_on = [name for plan in plans for name in plan.fail_on] if all(plan.fail_on for plan in plans) else []
    return Policy(
        strict=asked.strict or any(plan.strict for plan in plans),
        gate=asked.gate or were_gates,
        fail_on=asked.fail_on or tuple(dict.fromkeys(fail_on)),
    )


def _place(matrix: str, cell_id: str) -> tuple[str, str]:
    """A cell's name in any run. Among several matrices, its id begins with that of its own."""
    return matrix, cell_id.removeprefix(f"{matrix}-")


def _own_verdicts(run: StoredRun) -> Iterator[tuple[tuple[str, str], str, CheckResult]]:
    """The cell, name and verdict of each check of the user's in a stored run."""
    if results := run.results():
        for result in results.cells:
            own = ((name, check) for name, check in result.checks.items() if run.plan.is_own(name))
            yield from ((_place(result.matrix, result.id), name, check) for name, check in own)
    elif run.plan.own_checks:
        for cell in (cell for cell in run.plan.cells if run.records(cell)):
            yield from ((_place(cell.matrix, cell.id), name, _NEVER_JUDGED) for name in run.plan.own_checks)


def _not_run_again(
    stored: Sequence[tuple[tuple[str, str], str, CheckResult]], outcomes: Sequence[CheckOutcome], order: Order
) -> list[CheckOutcome]:
    """The stored verdicts of the tests that were not run again. Dropping them could turn a failure green."""
    cells = {_place(cell.matrix, cell.id): cell for cell in order.cells}
    present = {outcome.subject.check for outcome in outcomes}
    judged: dict[tuple[str, str], set[str]] = {}
    for subject in (outcome.subject for outcome in outcomes if outcome.verdict is not Verdict.SKIP):
        judged.setdefault((order.trials[subject.trial].cell.id, subject.check), set()).add(part_of(subject))
    kept: list[CheckOutcome] = []
    for cell, name, check in ((cells[place], name, check) for place, name, check in stored if place in cells):
        again = judged.get((cell.id, name), set())
        is_bad = check.verdict in (Verdict.FAIL, Verdict.UNKNOWN) and check is not _NEVER_JUDGED
        if name not in present or (is_bad and not (again and again >= set(check.parts))):
            subjects = (Subject(Trial(cell, 1).id, name, test) for test in check.parts or [name] if test not in again)
            kept += (
                CheckOutcome(each, check.verdict, check.message, against_baseline=check.compared, excused=check.excused)
                for each in subjects
            )
    return kept
