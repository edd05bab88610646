"""A run's hold on its results folder, from the first record to the reports."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from hotfire.common import interruption
from hotfire.common.errors import RunnerError, UserError
from hotfire.common.shipped_checks import CHECKS
from hotfire.common.vocabulary import Verdict
from hotfire.decision.conclude import conclude
from hotfire.decision.outcome import CheckOutcome
from hotfire.decision.verdicts import Policy
from hotfire.host import locks
from hotfire.host.owner import owning, scratch_roots
from hotfire.host.runner_profile import Runner
from hotfire.launch.context import RunContext
from hotfire.matrix.cell import Cell
from hotfire.matrix.sameness import launch_text
from hotfire.matrix.secrets import redactor_for
from hotfire.records.folder import Plan, ResultsFolder, Trial, make_out_folder
from hotfire.records.results import Results
from hotfire.report.files import write_reports
from hotfire.run.open_run import OpenRun
from hotfire.run.preflight import check_before_running
from hotfire.run.stored import StoredRun
from hotfire.sources.token import stored_hub_token

DEFAULT_OUT = "hotfire-results"


@contextmanager
def open_run(
    cells: Sequence[Cell],
    out: Path,
    runner: Runner,
    policy: Policy,
    *,
    resume: bool = False,
    elsewhere: Sequence[Cell] = (),
    on_open: Callable[[RunContext, Path | None], None] | None = None,
) -> Iterator[OpenRun]:
    """Takes hold of the results folder and writes the plan.

    `elsewhere` are other shards' cells. `on_open` is told where the files of the folder's earlier run went.
    """
    check_before_running(cells)
    runner.apply()
    folder = ResultsFolder(out)
    with ExitStack() as stack:
        with writing_to(out):
            stack.enter_context(exclusive(folder))
            resumable = _resumable(cells, folder) if resume else frozenset()
            run = stack.enter_context(new_run(cells, folder, runner, policy, resumable=resumable))
            earlier = None if resume else folder.set_aside()
            folder.remove_reports()
            write_plan(run, elsewhere)
            if on_open:
                on_open(run.context, earlier)
        yield run


@contextmanager
def new_run(
    cells: Sequence[Cell],
    folder: ResultsFolder,
    runner: Runner,
    policy: Policy,
    *,
    run_id: str | None = None,
    resumable: frozenset[str] = frozenset(),
) -> Iterator[OpenRun]:
    """A run with a board that lasts as long as the block. With `run_id`, it is about that stored run's records."""
    with _board() as board:
        yield OpenRun(
            id=run_id or uuid.uuid4().hex,
            cells=tuple(cells),
            out=str(folder.path),
            board=str(board),
            runner=runner,
            policy=policy,
            resumable=resumable,
        )


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    """Turns an error of the disk into a `RunnerError` with the fix."""
    try:
        yield
    except OSError as error:
        raise RunnerError(
            f"{out} cannot be written ({error.strerror}); free some disk space, or choose another --out"
        ) from None


def write_plan(run: OpenRun, elsewhere: Sequence[Cell] = ()) -> None:
    policy = run.policy
    cells = _noting_differences([*run.cells, *elsewhere])
    plan = Plan(run.id, cells, policy.strict, policy.gate, fail_on=policy.fail_on, shipped_checks=CHECKS)
    run.context.folder.write_plan(plan, redactor_for(plan.cells, stored_hub_token()))


def _noting_differences(cells: Sequence[Cell]) -> tuple[Cell, ...]:
    launches = {cell.id: launch_text(cell, with_source=False) for cell in cells}
    return tuple(
        msgspec.structs.replace(cell, differs_from_baseline=True)
        if launches[cell.id] != launches.get(cell.reference_id, launches[cell.id])
        else cell
        for cell in cells
    )


def note_own_checks(run: OpenRun, names: Iterable[str]) -> None:
    """Adds the user's checks to the plan. If the run is killed, a report then knows that their verdicts are missing."""
    if own := tuple(sorted(set(names))):
        # A disk that cannot take this cannot take the records either.
        with suppress(OSError):
            plan = StoredRun.open(run.context.folder.path).plan
            run.context.folder.write_plan(msgspec.structs.replace(plan, own_checks=own), run.context.redactor)


@contextmanager
def exclusive(folder: ResultsFolder) -> Iterator[None]:
    make_out_folder(folder.path)
    descriptor = locks.try_lock(folder.path.resolve(), create=False)
    if descriptor is None:
        raise UserError(f"{folder.path}: another run is writing there; wait for it, or choose another --out")
    try:
        folder.require_own()
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _board() -> Iterator[Path]:
    """A folder for the board. It is in memory where possible, so that a run whose disk is full can still say so."""
    with owning() as owner:
        path = Path(tempfile.mkdtemp(prefix=f"hotfire-{owner.id}-", dir=scratch_roots()[0]))
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


def _resumable(cells: Sequence[Cell], folder: ResultsFolder) -> frozenset[str]:
    """The cells whose records may stand: not those that were `unknown`, unless new limits may settle them."""
    unknown: set[str] = set()
    with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
        earlier = msgspec.json.decode((folder.path / "results.json").read_bytes(), type=Results)
        unknown = {cell.id for cell in earlier.cells if cell.verdict is Verdict.UNKNOWN and not earlier.interrupted}

    def has_new_limits(cell: Cell) -> bool:
        record = folder.read(Trial(cell, 1))
        return record is not None and record.cell.limits != cell.limits

    return frozenset(cell.id for cell in cells if cell.id not in unknown or has_new_limits(cell))


def judge(
    run: OpenRun, outcomes: Sequence[CheckOutcome], *, gaps: Sequence[str] = (), interrupted: bool = False
) -> Results:
    """The run's results, as they may be stored and shown."""
    context = run.context
    results = conclude(
        run.cells, outcomes, run.records.of, context.folder, run.policy, gaps=gaps, interrupted=interrupted
    )
    results = msgspec.structs.replace(results, run=run.id, engine_starts=context.board.engine_starts)
    return msgspec.json.decode(context.redactor.json(results), type=Results)


def publish(run: OpenRun, outcomes: Sequence[CheckOutcome]) -> Results:
    """Judges the run, and writes results.json and the reports. A run whose results are lost has not passed."""
    folder, interrupted = run.context.folder, interruption.requested.is_set()
    results = judge(run, outcomes, interrupted=interrupted)
    try:
        write_reports(results, run.cells, folder)
    except OSError as error:
        gap = f"the results could not be written to {folder.path} ({error.strerror}); free some disk space"
        results = judge(run, outcomes, gaps=[gap], interrupted=interrupted)
        # What was written before the error has the wrong answer now.
        with suppress(OSError):
            folder.remove_reports()
            write_reports(results, run.cells, folder)
    return results
