"""Tonight's run among the earlier ones: its failures, and what the history says of each."""

import math
from dataclasses import dataclass
from pathlib import Path

from hotfire.common.errors import UserError
from hotfire.common.files import fingerprint
from hotfire.common.vocabulary import Verdict
from hotfire.nightly.history.findings import Findings, examine, verdicts_of
from hotfire.nightly.history.runs import Run, read_runs
from hotfire.nightly.history.series import Point, Series, series_of
from hotfire.records.results import CellResult
from hotfire.report.story import TELLING_FIRST

_MOST_PASSES_TO_CLOSE = 14


@dataclass(frozen=True)
class NightlyFailure:
    """One check of one matrix, in however many cells and under whatever version."""

    check: str
    series: list[Series]

    @property
    def cell(self) -> CellResult:
        return self.series[0][-1].cell

    @property
    def key(self) -> str:
        return key_of(self.cell.matrix, self.check)

    @property
    def last_green(self) -> Point | None:
        return next((point for point, failed in reversed(verdicts_of(self.series[0], self.check)) if not failed), None)

    @property
    def nights(self) -> int:
        """How many runs in a row have had it."""
        green = self.last_green
        return sum(point.at > (green.at if green else -1) for point, _ in verdicts_of(self.series[0], self.check))


def key_of(matrix: str, check: str) -> str:
    return fingerprint(matrix, check)


class Night:
    def __init__(self, results: Path, history: Path) -> None:
        tonight = [run for run in read_runs([results])[0] if run.folder == results]
        if not tonight:
            raise UserError(f"{results}: has no results.json; the log of the job that ran the matrix says why")
        self.run: Run = tonight[0]
        earlier = [run for run in read_runs([history])[0] if run.results.run != self.run.results.run]
        all_series = series_of([*earlier, self.run])
        self.findings: Findings = examine([*earlier, self.run], all_series)
        self._series = [series for series in all_series if series[-1].run is self.run]

    def failures(self) -> list[NightlyFailure]:
        """A candidate's before a baseline's. An engine that dies fails several checks, and that is one failure."""
        found: dict[tuple[str, str], list[Series]] = {}
        for series in sorted(self._series, key=lambda each: (each[-1].baseline is None, -each[-1].cell.concurrency)):
            cell = series[-1].cell
            failed = [name for name, check in cell.checks_that_are(Verdict.FAIL).items() if not check.known]
            if failed:
                check = next((name for name in TELLING_FIRST if name in failed), failed[0])
                found.setdefault((cell.matrix, check), []).append(series)
        return [NightlyFailure(check, series) for (_, check), series in found.items()]

    def comes_and_goes(self, failure: NightlyFailure) -> bool:
        cells = {series[-1].cell.id for series in failure.series}
        return any(each.cell in cells and each.check == failure.check for each in self.findings.flaky)

    def gone(self) -> set[str]:
        """The keys of the checks that hold again. One that was not judged has not passed."""
        states: dict[str, list[bool | None]] = {}
        flaky = {(each.cell, each.check) for each in self.findings.flaky}
        for series in self._series:
            cell = series[-1].cell
            for name, check in cell.checks.items():
                failed = [failed for _, failed in verdicts_of(series, name)]
                needed = _passes_to_believe(failed) if (cell.id, name) in flaky else 1
                holds = check.verdict is Verdict.PASS and not any(failed[-needed:])
                does_not_apply = check.verdict is Verdict.SKIP and not any(failed[-1:])
                state = None if does_not_apply else holds or check.known
                states.setdefault(key_of(cell.matrix, name), []).append(state)
        return {key for key, each in states.items() if True in each and False not in each}


def _passes_to_believe(failed: list[bool]) -> int:
    """So many passes in a row would be luck one time in 20, at the rate at which it failed while it did."""
    at = [place for place, each in enumerate(failed) if each]
    rate = len(at) / (at[-1] - at[0] + 2) if at[1:] else 1.0
    return min(_MOST_PASSES_TO_CLOSE, math.ceil(math.log(0.05) / math.log(1 - rate))) if rate < 1 else 1
