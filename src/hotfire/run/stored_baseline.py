"""`--baseline`: compares with a stored run, in place of starting the old version again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from hotfire.backends.environment import other_hardware
from hotfire.common.errors import UserError
from hotfire.host.runner_profile import Runner
from hotfire.launch.agreements import adopt_agreements
from hotfire.launch.context import RunContext
from hotfire.load.prompt_file import prompts_id_of
from hotfire.matrix.cell import Cell, rows_of
from hotfire.records.folder import trials_of
from hotfire.records.record import Record
from hotfire.run.stored import StoredRun


@dataclass(frozen=True)
class StoredBaselines:
    run: StoredRun
    # The plan, with a stored cell at the head of each row.
    cells: list[Cell]
    records: dict[str, list[Record]]

    def hand_over(self, context: RunContext, moved_to: Path | None) -> None:
        run = self.run.after_opening(context.folder, moved_to)
        for cell in self.cells:
            for trial, record in zip(trials_of(cell), self.records.get(cell.id, ()), strict=False):
                run.hand_over(record, trial, context)
                adopt_agreements(cell, record, context.board)


def pair_with_stored(cells: Sequence[Cell], path: Path, runner: Runner) -> StoredBaselines:
    run = StoredRun.open(path)
    stored_rows = {row[0].row: row for row in rows_of([cell for cell in run.plan.cells if not cell.is_stored])}
    by_other_axes = {row[1:]: cells for row, cells in stored_rows.items()}
    planned, records = [], {}
    for row in rows_of(cells):
        # The same cells may have been run from a file of another name.
        old = stored_rows.get(row[0].row) or by_other_axes.get(row[0].row[1:]) or []
        same = next((cell for cell in old if row[0].is_baseline and cell.version == row[0].version), None)
        found = run.records(same or old[-1]) if old else []
        if not found or any(record.trouble for record in found):
            raise UserError(f"--baseline {path}: has no tested cell to compare {row[-1].id} with; run without it")
        candidates = row[1:] if row[0].is_baseline else row
        for cell in candidates:
            problem = why_not_comparable(found[0], cell, prompts_id_of(cell))
            problem = problem or _unknown_prompts(found[0]) or other_hardware(found[0], cell, runner)
            if problem:
                raise UserError(
                    f"--baseline {path}: {problem}, so {cell.id} cannot be compared with it; run without it"
                )
        stored = found[0].cell
        if any(stored.version == cell.version for cell in candidates):
            stored = replace(stored, id=f"stored-{stored.id}", version=f"{stored.version} (stored)")
        settings = replace(stored.settings, repeat=len(found))
        stored = replace(
            stored, matrix=row[0].matrix, settings=settings, baseline_id=None, is_baseline=True, is_stored=True
        )
        records[stored.id] = found
        planned += [stored, *(replace(cell, baseline_id=stored.id) for cell in candidates)]
    return StoredBaselines(run, planned, records)


def why_not_comparable(baseline: Record, cell: Cell, prompts_id: str | None) -> str | None:
    """How a stored record's workload differs from the cell's. Prompts count by their content where both are known."""
    theirs, ours = baseline.cell.settings.workload, cell.settings.workload
    if baseline.prompts_id and prompts_id:
        theirs, ours = replace(theirs, prompts=baseline.prompts_id), replace(ours, prompts=prompts_id)
    theirs = replace(theirs, quote=ours.quote)
    differing = [name for name in ours.__struct_fields__ if getattr(theirs, name) != getattr(ours, name)]
    return f"it ran another workload ({', '.join(differing)})" if differing else None


def _unknown_prompts(baseline: Record) -> str | None:
    file = baseline.cell.settings.workload.prompts
    if file and baseline.load and not baseline.prompts_id:
        return f"it does not say which prompts {file} held"
    return None
