"""Follows each cell from run to run, also where its version has another name each night."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hotfire.nightly.history.runs import Run
from hotfire.records.results import CellResult


class Point(NamedTuple):
    # The run's place among all runs.
    at: int
    run: Run
    cell: CellResult
    baseline: CellResult | None


Series = list[Point]


def row_of(cell: CellResult) -> tuple[object, ...]:
    return cell.matrix, cell.model, cell.workload, cell.concurrency, *cell.params.items()


def series_of(runs: Sequence[Run]) -> list[Series]:
    """A row's last version is one series whatever it is called, and so is its first, unless names take turns there."""
    by_place: dict[tuple[object, ...], Series] = {}
    for at, run in enumerate(runs):
        rows: dict[tuple[object, ...], list[CellResult]] = {}
        by_id = {cell.id: cell for cell in run.results.cells}
        for cell in run.results.cells:
            rows.setdefault(row_of(cell), []).append(cell)
        for row, cells in rows.items():
            for cell in cells:
                place = -1 if cell is cells[-1] else 0 if cell is cells[0] else cell.version
                by_place.setdefault((row, place), []).append(Point(at, run, cell, by_id.get(cell.baseline or "")))
    return [each for series in by_place.values() for each in apart_if_alternating(series, lambda cell: cell.version)]


def apart_if_alternating(series: Series, name_of: Callable[[CellResult], str]) -> list[Series]:
    """One return to an earlier name is a rollback. Many are versions, or runners, that take turns."""
    stretches = [name for name, _ in itertools.groupby(name_of(point.cell) for point in series)]
    names = dict.fromkeys(stretches)
    if len(stretches) <= 2 * len(names):
        return [series]
    return [[point for point in series if name_of(point.cell) == name] for name in names]
