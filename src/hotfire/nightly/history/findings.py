"""What a history shows: changes, whose doing each is, and failures that come and go."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence

from msgspec import Struct

from hotfire.common.vocabulary import Verdict
from hotfire.nightly.history.runs import Run
from hotfire.nightly.history.series import Point, Series, apart_if_alternating
from hotfire.nightly.history.shifts import LEAST_POINTS, Shift, find_shifts
from hotfire.records.results import CellResult
from hotfire.report.figures import FIGURES, ShownFigure

# The points on each side of a change by which the baseline is held to have moved with it.
_WINDOW = 10


class FigureChange(Struct, frozen=True, kw_only=True):
    cell: str
    figure: str
    first_run: str
    before: float
    after: float
    kind: str
    date: str
    # How many runs have had it, from the first until the next change or the last run.
    runs: int
    is_latest: bool
    # Why it is the runner's doing, if it is.
    runner: str | None = None

    @property
    def share(self) -> float:
        return self.after / self.before - 1

    @property
    def is_worse(self) -> bool:
        return (self.after < self.before) == FIGURES[self.figure].more_is_better

    def __str__(self) -> str:
        figure, day = FIGURES[self.figure], self.date[:10]
        rose = self.after > self.before
        how = (
            f"{'rose' if rose else 'fell'} on {day}"
            if self.kind == "step"
            else f"has crept {'up' if rose else 'down'} since {day}"
        )
        change = f"from {figure.show(self.before)} to {figure.show(self.after)} ({self.share:+.0%})"
        why = f", and {self.runner}" if self.runner else ""
        return f"{figure.title} {how}, {change}{why}"


class Flaky(Struct, frozen=True):
    cell: str
    check: str
    failed: int
    runs: int

    def __str__(self) -> str:
        rate = self.failed / self.runs
        return f"The check {self.check} comes and goes: it failed in {self.failed} of {self.runs} runs ({rate:.0%})"


class Findings(Struct, frozen=True, kw_only=True):
    runs: int
    changes: tuple[FigureChange, ...]
    runner_changes: tuple[FigureChange, ...]
    flaky: tuple[Flaky, ...]
    warnings: tuple[str, ...] = ()


def examine(runs: Sequence[Run], all_series: Sequence[Series], warnings: Sequence[str] = ()) -> Findings:
    on_one_gpu = [each for series in all_series for each in apart_if_alternating(series, _gpus_of)]
    changes = [change for series in on_one_gpu for name in FIGURES for change in _changes(series, name)]
    if len(runs) < LEAST_POINTS:
        warnings = [*warnings, f"it takes {LEAST_POINTS} runs to tell a change in a figure from its noise"]
    return Findings(
        runs=len(runs),
        changes=tuple(change for change in changes if not change.runner),
        runner_changes=tuple(change for change in changes if change.runner),
        flaky=tuple(flaky for series in all_series for flaky in _flaky(series)),
        warnings=tuple(warnings),
    )


def hardware_of(cell: CellResult) -> dict[str, str]:
    environment = cell.environment
    facts = {
        "the GPU": ", ".join(dict.fromkeys(gpu.name for gpu in cell.memory.gpus)),
        "the driver": environment.driver,
        "the processor": environment.cpu and f"{environment.cpu} ({environment.cpu_count} cores)",
    }
    return {name: text for name, text in facts.items() if text}


def engine_of(cell: CellResult) -> tuple[object, ...]:
    return cell.version, cell.environment.image_digest, cell.environment.source_id, cell.environment.settings


def _gpus_of(cell: CellResult) -> str:
    return cell.memory.gpus[0].name if cell.memory.gpus else cell.environment.cpu or ""


def _changes(series: Series, name: str) -> Iterator[FigureChange]:
    figure = FIGURES[name]
    points = [point for point in series if (figure.read(point.cell) or 0) > 0]

    def change(shift: Shift, runner: str | None) -> FigureChange:
        first = points[shift.at].run
        return FigureChange(
            cell=series[-1].cell.id,
            figure=name,
            first_run=str(first.folder),
            before=float(f"{shift.before:.6g}"),
            after=float(f"{shift.after:.6g}"),
            kind=shift.kind,
            date=first.date,
            runs=shift.end - shift.at,
            is_latest=shift.end == len(points),
            runner=runner,
        )

    for shift in find_shifts([figure.read(point.cell) or 0 for point in points]):
        runner = _runners_doing(points, shift, figure)
        if runner and (ratio := _beyond_the_baseline(points, shift, figure)):
            yield change(shift._replace(before=shift.after / ratio), None)
            shift = shift._replace(after=shift.after / ratio)
        yield change(shift, runner)


def _beyond_the_baseline(points: Series, shift: Shift, figure: ShownFigure) -> float | None:
    """The factor by which the engine changed against its baseline, on the night that the runner changed both."""
    values = [
        (figure.read(point.cell) or 0, point.baseline and figure.read(point.baseline))
        for point in points[shift.start : shift.end]
    ]
    ratios = [own / other for own, other in values if other]
    own_shifts = find_shifts(ratios) if len(ratios) == len(values) else []
    near = (each for each in own_shifts if each.kind == shift.kind and abs(shift.start + each.at - shift.at) <= 1)
    return next((each.after / each.before for each in near), None)


def _runners_doing(points: Series, shift: Shift, figure: ShownFigure) -> str | None:
    before = points[max(shift.start, shift.at - _WINDOW) : shift.at]
    since = points[shift.at : shift.end]
    after = since[:_WINDOW] if shift.kind == "step" else since[-_WINDOW:]
    moved = math.log(shift.after / shift.before)
    # An engine that has stayed the same is the measure of the runner.
    controls = [
        [point.baseline for point in side if point.baseline and figure.read(point.baseline)] for side in (before, after)
    ]
    has_control = all(controls) and engine_of(controls[0][-1])[:3] == engine_of(controls[1][-1])[:3]
    if has_control:
        then, now = (statistics.median(figure.read(cell) or 0 for cell in side) for side in controls)
        if math.log(now / then) / moved < 0.5:
            return None
    # The place of a step may be a run off.
    near = [*before[-2:], *after[:2]] if shift.kind == "step" else []
    for old, new in itertools.pairwise(hardware_of(point.cell) for point in near):
        if name := next((name for name in old.keys() & new.keys() if old[name] != new[name]), None):
            return f"{name} changed from {old[name]} to {new[name]}"
    if has_control:
        return "the baseline moved too"
    first = after[0].cell
    # A name alone does not say that the build is the same.
    is_fixed = first.environment.image_digest or any(cell.baseline == first.id for cell in after[0].run.results.cells)
    is_same = is_fixed and engine_of(before[0].cell) == engine_of(after[-1].cell)
    return "the engine has not changed" if is_same else None


def verdicts_of(series: Series, check: str) -> list[tuple[Point, bool]]:
    """The runs in which this check was judged, each with whether it failed."""
    judged = ((point, point.cell.checks[check].verdict) for point in series if check in point.cell.checks)
    return [(point, verdict is Verdict.FAIL) for point, verdict in judged if verdict in (Verdict.PASS, Verdict.FAIL)]


def _flaky(series: Series) -> Iterator[Flaky]:
    """Failures in a row that begin with a new build are a regression, fixed or not. So is a lone one, once."""
    for check in dict.fromkeys(
        name
        for point in series
        if point.cell.verdict is Verdict.FAIL
        for name in point.cell.checks_that_are(Verdict.FAIL)
    ):
        judged = verdicts_of(series, check)
        stretches = [
            (failed, [point for point, _ in group]) for failed, group in itertools.groupby(judged, lambda each: each[1])
        ]
        failing = [points for failed, points in stretches if failed]
        is_blip = (
            len(stretches) == 3
            and len(failing[0]) == 1
            and engine_of(stretches[0][1][-1].cell) == engine_of(failing[0][0].cell)
        )
        # Tonight's failure may be the first of a row.
        are_rows = all(points[1:] or points is stretches[-1][1] for points in failing)
        are_regressions = are_rows and all(
            engine_of(earlier[-1].cell) != engine_of(points[0].cell)
            for (_, earlier), (failed, points) in itertools.pairwise(stretches)
            if failed
        )
        if (failing[1:] and not are_regressions) or is_blip:
            yield Flaky(series[-1].cell.id, check, sum(map(len, failing)), len(judged))
