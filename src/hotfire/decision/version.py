"""One version's cells beside their baselines, as a headline is about them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hotfire.common.text import in_a_row
from hotfire.matrix.cell import Cell
from hotfire.records.results import CellResult, CheckResult


class JudgedCell(NamedTuple):
    planned: Cell
    result: CellResult


@dataclass(frozen=True)
class JudgedVersion:
    title: str
    cells: Sequence[JudgedCell]
    # By the id of the cell that is compared with it.
    baselines: Mapping[str, JudgedCell]

    @property
    def results(self) -> list[CellResult]:
        return [cell.result for cell in self.cells]

    @property
    def checks(self) -> list[CheckResult]:
        return [check for result in self.results for check in result.checks.values()]

    @property
    def pairs(self) -> list[tuple[JudgedCell, JudgedCell]]:
        return [(cell, self.baselines[cell.result.id]) for cell in self.cells if cell.result.id in self.baselines]

    @property
    def is_baseline(self) -> bool:
        return all(cell.planned.is_baseline for cell in self.cells)

    @property
    def baseline_name(self) -> str:
        return in_a_row(baseline.result.version for baseline in self.baselines.values())


def deciding_versions(cells: Sequence[Cell], results: Mapping[str, CellResult]) -> list[JudgedVersion]:
    """The versions that have a say in the exit code."""
    judged = {cell.id: JudgedCell(cell, results[cell.id]) for cell in cells if cell.id in results}
    by_title: dict[str, list[JudgedCell]] = {}
    for cell in judged.values():
        if cell.result.decides:
            by_title.setdefault(cell.planned.title, []).append(cell)
    versions = []
    for title, own in by_title.items():
        baselines = {cell.result.id: judged[name] for cell in own if (name := cell.result.baseline) in judged and name}
        versions.append(JudgedVersion(title, own, baselines))
    return versions
