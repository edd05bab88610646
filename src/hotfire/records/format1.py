"""All that is done for results of format 1 which an earlier release wrote. Nothing else looks at a record's age.

Such results lack fields that have come since, and those decode to their defaults. Two fields are kept only so that
they open whole: `Capacity.stated_kv_tokens`, and the same in a profile's `figures`.
"""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from hotfire.common.shipped_checks import FIRST_CHECKS
from hotfire.matrix.cell import Cell
from hotfire.records.folder import Plan
from hotfire.records.probes import Probing
from hotfire.records.record import Record
from hotfire.records.results import CellResult, Results


def completed_plan(plan: Plan) -> Plan:
    """The plan as this release would have written it."""
    compared = {cell.matrix for cell in plan.cells if cell.is_baseline}
    cells = []
    for cell in plan.cells:
        # An older plan shows an excluded baseline only by the other rows.
        if cell.matrix in compared and not (cell.is_baseline or cell.baseline_id or cell.is_stored):
            cell = replace(cell, baseline_is_excluded=True)
        if plan.shipped_checks == FIRST_CHECKS:
            cell = _without_default_speed_limits(cell)
        if "stress" not in plan.shipped_checks:
            cell = cell.with_stress(enabled=False)
        cells.append(cell)
    return replace(plan, cells=tuple(cells))


def _without_default_speed_limits(cell: Cell) -> Cell:
    """The first release judged speed only by limits that the user had set."""
    if cell.limits.sets_speed_cap or cell.limits.sets_speed_comparison:
        return cell
    return cell.without_extra_starts


class _Times(msgspec.Struct):
    started_at: str = ""
    startup_s: float | None = None


def completed_results(results: Results, folder: Path) -> Results:
    """The results with their times, which the first release wrote only into its records."""
    if results.started_at:
        return results
    times = [_times_of(cell, folder) for cell in results.cells]
    cells = (
        replace(cell, startup_s=cell.startup_s or own.startup_s) for cell, own in zip(results.cells, times, strict=True)
    )
    started_at = min((each.started_at for each in times if each.started_at), default="")
    return replace(results, started_at=started_at, cells=tuple(cells))


def _times_of(cell: CellResult, folder: Path) -> _Times:
    with suppress(OSError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode((folder / str(cell.record)).read_bytes(), type=_Times)
    return _Times()


def lacks_warm_timing(record: Record) -> bool:
    """Whether its load was timed only as a whole, warm-up included, as the first release did.

    No default limit applies to such a record, and no extra start can be compared with it.
    """
    return record.load is not None and record.load.ttft is not None and record.load.timing is None


def was_timed_once(baseline: Record) -> bool:
    """Whether its release started a baseline only before its candidate, and never looked for two speeds."""
    return not baseline.may_be_timed_again


def untried_probes(probing: Probing, at_least: set[str]) -> set[str]:
    """The probes that it never got to. An older record does not say, so they show only beside another's."""
    return at_least if probing.untried is None else set(probing.untried)
