"""A history as a page, and in words."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hotfire.common.text import counted
from hotfire.common.units import GIB, MIB
from hotfire.nightly.history.findings import FigureChange, Findings, hardware_of
from hotfire.nightly.history.runs import Run
from hotfire.nightly.history.series import Point, Series
from hotfire.records.searches import differences_of
from hotfire.report import story
from hotfire.report.chart import Chart, Ruler
from hotfire.report.figures import FIGURES
from hotfire.report.markdown import as_text, bounded
from hotfire.report.page import templates

_MOST_EVENTS, _MOST_SETTINGS = 40, 8


class NightOnPage(NamedTuple):
    point: Point
    digest: str
    # What differs from the run before, other than the digest.
    news: str


class Track(NamedTuple):
    name: str
    findings: list[str]
    nights: list[NightOnPage]
    events: list[NightOnPage]
    charts: list[Chart]


def headline(findings: Findings) -> str:
    worse = sum(change.is_worse for change in findings.changes)
    found = [counted(worse, "change") + " for the worse"] * bool(worse) + [
        counted(len(findings.flaky), "flaky failure")
    ] * bool(findings.flaky)
    if findings.runs < 6 and not found:
        return f"Only {counted(findings.runs, 'run')} so far: it takes 6 to see a change."
    return f"{' and '.join(found) or 'Nothing got worse'} in {counted(findings.runs, 'run')}."


def finding_lines(findings: Findings) -> Iterator[tuple[str, str, str]]:
    """Each with its cell and its kind, the worst first."""
    for change in sorted(findings.changes, key=lambda change: (not change.is_worse, -abs(change.share))):
        yield "worse" if change.is_worse else "better", change.cell, str(change)
    yield from (("flaky", each.cell, str(each)) for each in findings.flaky)
    yield from (("the runner's doing", change.cell, str(change)) for change in findings.runner_changes)


def history_as_markdown(findings: Findings) -> str:
    lines = (f"- {kind.capitalize()}: {as_text(cell)}: {as_text(text)}" for kind, cell, text in finding_lines(findings))
    return bounded([f"## hotfire history: {headline(findings)}\n", *lines])


def history_page(runs: Sequence[Run], all_series: Sequence[Series], findings: Findings) -> str:
    lines = list(finding_lines(findings))
    order = {cell: place for place, (_, cell, _) in reversed(list(enumerate(lines)))}
    tracks = [_track(series, runs, findings, lines) for series in all_series]
    tracks.sort(key=lambda track: order.get(track.name, len(lines)))
    return (
        templates()
        .get_template("history.html")
        .render(runs=runs, findings=findings, headline=headline(findings), lines=lines, tracks=tracks)
    )


def _track(series: Series, runs: Sequence[Run], findings: Findings, lines: list[tuple[str, str, str]]) -> Track:
    name = series[-1].cell.id
    nights = [_night(point, before) for before, point in zip([None, *series], series, strict=False)]
    events = [new for old, new in itertools.pairwise(nights) if new.news or new.digest != old.digest]
    told = [night for night in events if night.news][-_MOST_EVENTS:]
    events = sorted(
        {night.point.at: night for night in (*events[-10:], *told)}.values(), key=lambda night: -night.point.at
    )
    changes = [change for change in (*findings.changes, *findings.runner_changes) if change.cell == name]
    charts = filter(None, (_chart(series, figure, runs, changes) for figure in FIGURES))
    return Track(name, [text for _, cell, text in lines if cell == name], nights, events, list(charts))


def _night(point: Point, before: Point | None) -> NightOnPage:
    environment = point.cell.environment
    digest = (environment.image_digest or environment.source_id or "").removeprefix("sha256:")[:12]
    news = []
    if before:
        hardware, settings = hardware_of(point.cell), before.cell.environment.settings
        news = [each for each in differences_of(hardware_of(before.cell), hardware) if each.good and each.bad]
        if settings is not environment.settings and settings and environment.settings:
            news += [each for each in differences_of(settings, environment.settings) if each.bad is not None]
    return NightOnPage(point, f"{point.cell.version} {digest}".strip(), story.listed(news, _MOST_SETTINGS))


def _chart(series: Series, name: str, runs: Sequence[Run], changes: Sequence[FigureChange]) -> Chart | None:
    figure = FIGURES[name]
    own = [(point.at, value) for point in series if (value := figure.read(point.cell))]
    if not own:
        return None
    baseline = [(point.at, value) for point in series if point.baseline and (value := figure.read(point.baseline))]
    most = max(value for _, value in own + baseline)
    units = {
        "bytes": (GIB, ", GiB") if most >= 2 * GIB else (MIB, ", MiB"),
        "s": (1, ", s") if most >= 2 else (0.001, ", ms"),
    }
    unit, label = (1, "") if name == "tokens_per_s" else units.get(name.rpartition("_")[2], (1, ""))
    dates = Ruler.of_names([run.date[:10] for run in runs], "", 4)
    chart = Chart(figure.title + label, dates, Ruler.up_to(1.05 * most / unit, ""), height=190)
    for change in (change for change in changes if change.figure == name):
        at = next(point.at for point in series if str(point.run.folder) == change.first_run)
        style = "limit" if change.runner else "death"
        chart.lines(
            style, "the runner changed" if change.runner else "a change begins", [[(at, 0), (at, chart.y.high)]]
        )
    chart.lines("baseline thin", "baseline", [[(at, value / unit) for at, value in baseline]])
    chart.lines(
        "own thin",
        "this cell" if baseline else None,
        [[(at, value / unit) for at, value in own] * (1 + (len(own) == 1))],
    )
    return chart
