"""`hotfire run`: runs the cells of a plan and judges them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hotfire.common.progress import Follow
from hotfire.decision.verdicts import Policy
from hotfire.host.runner_profile import Runner
from hotfire.matrix.cell import Cell
from hotfire.pytest_bridge.invoke import Selection, run_checks
from hotfire.records.results import Results
from hotfire.run.lifecycle import open_run
from hotfire.run.schedule import automatic_workers
from hotfire.run.shards import cells_of_shard
from hotfire.run.stored_baseline import pair_with_stored


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    out: Path
    runner: Runner
    policy: Policy
    checks: Sequence[Path]
    keyword: str | None
    # None is as many as the GPUs allow.
    workers: int | None
    resume: bool
    baseline: Path | None
    shard: str | None


def run_cells(planned: Sequence[Cell], options: RunOptions, follow: Follow) -> tuple[Results, Sequence[Cell]]:
    """Runs and judges the cells.

    Gives the results and the cells that they are about: this shard's, with any stored baselines.
    """
    cells = cells_of_shard(planned, options.shard) if options.shard else planned
    own_rows = {cell.row for cell in cells}
    elsewhere = [cell for cell in planned if cell.row not in own_rows and not (options.baseline and cell.is_baseline)]
    stored = pair_with_stored(cells, options.baseline, options.runner) if options.baseline else None
    cells = stored.cells if stored else cells
    trials = sum(cell.settings.repeat for cell in cells if not cell.is_stored)
    with open_run(
        cells,
        options.out,
        options.runner,
        options.policy,
        resume=options.resume,
        elsewhere=elsewhere,
        on_open=stored.hand_over if stored else None,
    ) as run:
        workers = automatic_workers(cells, options.runner) if options.workers is None else min(options.workers, trials)
        with follow(run.context.progress, trials):
            return run_checks(run, Selection(options.checks, options.keyword, workers)), cells
