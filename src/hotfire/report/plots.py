"""The report's pictures."""

import math
from collections.abc import Callable, Iterator, Sequence

from hotfire.common.units import GIB, MIB
from hotfire.common.vocabulary import Verdict
from hotfire.records.record import Record
from hotfire.records.results import CellResult
from hotfire.records.searches import BisectResult, LimitResult
from hotfire.report.chart import Chart, Point, Ruler
from hotfire.report.figures import FIGURES
from hotfire.report.story import Grid, Row

SYMBOLS = {
    Verdict.PASS: "\N{CHECK MARK}",
    Verdict.FAIL: "\N{BALLOT X}",
    Verdict.UNKNOWN: "?",
    Verdict.SKIP: "\N{EN DASH}",
}

_MOST_POINTS = 240
_PHASES = {"launch": "start-up", "load": "load", "after_load": "after"}
_LINE_STYLES = 6


def _series(record: Record, gpu_number: int | None, shift_s: float = 0) -> list[Point]:
    timeline = record.memory.timeline
    if gpu_number is None:
        levels = timeline.host_bytes
    else:
        levels = timeline.gpu_bytes[gpu_number] if gpu_number < len(timeline.gpu_bytes) else []
    points = [
        (time + shift_s, level)
        for time, level in zip(timeline.time_s, levels, strict=False)
        if level is not None and time + shift_s >= 0
    ]
    # Each stretch of time keeps its highest point.
    stretch_s = (points[-1][0] if points else 0) / _MOST_POINTS or 1
    highest: dict[int, Point] = {}
    for point in points:
        place = int(point[0] / stretch_s)
        highest[place] = max(highest.get(place, point), point, key=lambda each: each[1])
    return list(highest.values())


def _limit(record: Record, gpu_number: int | None) -> tuple[str, int] | None:
    limits, found = record.cell.limits, {}
    if gpu_number is None:
        found = {"host_peak": limits.host_peak, "memory cap": record.memory.host.cap_bytes}
    elif size := (gpu := record.memory.gpus[gpu_number]).size_bytes:
        room = size - (gpu.held_before_bytes or 0)
        found = {"the GPU is full": room, "gpu_peak": limits.gpu_peak.of(size) if limits.gpu_peak else None}
        found["gpu_headroom"] = room - limits.gpu_headroom.of(size) if limits.gpu_headroom else None
    return min(((name, size) for name, size in found.items() if size), key=lambda limit: limit[1], default=None)


def memory_charts(record: Record, baseline: Record | None) -> Iterator[Chart]:
    marks = record.memory.timeline.marks_s
    # The baseline is shifted so that both loads begin together.
    other = baseline.memory.timeline.marks_s if baseline else {}
    shift_s = marks["load"] - other["load"] if "load" in marks and "load" in other else 0
    for gpu_number in (*range(len(record.memory.gpus)), None):
        own, before = _series(record, gpu_number), _series(baseline, gpu_number, shift_s) if baseline else []
        if not own:
            continue
        limit, most = _limit(record, gpu_number), max(level for _, level in own + before)
        limit = limit if limit and 0 < limit[1] < 4 * most else None
        most = max(most, limit[1] if limit else 0)
        unit, name = (GIB, "GiB") if most >= 2 * GIB else (MIB, "MiB")
        end_s = max(*marks.values(), *(time for time, _ in own + before))
        place = "Host memory" if gpu_number is None else f"GPU {gpu_number} memory"
        chart = Chart(
            f"{place}, {name}",
            Ruler.up_to(end_s, "seconds since its start", snug=True),
            Ruler.up_to(1.08 * most / unit, ""),
        )
        _mark_phases(chart, marks)
        chart.lines("limit", limit and limit[0], [[(0, limit[1] / unit), (end_s, limit[1] / unit)]] if limit else [])
        chart.lines(
            "baseline",
            f"{baseline.cell.version} (baseline)" if baseline else None,
            [[(time, level / unit) for time, level in before]],
        )
        chart.lines("own", record.cell.version, [[(time, level / unit) for time, level in own]])
        if "died" in marks:
            chart.lines("death", "died", [[(marks["died"], 0), (marks["died"], chart.y.high)]])
        yield chart


def _mark_phases(chart: Chart, marks: dict[str, float]) -> None:
    starts = [(marks[mark], name) for mark, name in _PHASES.items() if mark in marks]
    chart.lines("phase", None, [[(time, 0), (time, chart.y.high)] for time, _ in starts[1:]])
    for (time, name), end in zip(starts, [*(time for time, _ in starts[1:]), chart.x.high], strict=True):
        if end - time > chart.x.high * len(name) / 70:
            chart.text("phase-name", ((time + end) / 2, chart.y.high), name)


def request_chart(record: Record) -> Chart | None:
    if record.load is None or not (bars := sorted(record.load.bars, key=lambda bar: bar.request)):
        return None
    shown = f"{len(bars)} of {record.load.sent} requests" if len(bars) < record.load.sent else "Requests"
    rows = Ruler.up_to(len(bars), "", whole=True, snug=True)
    seconds = Ruler.up_to(max(bar.end_s for bar in bars), "seconds into the load", snug=True)
    chart = Chart(f"{shown}, in the order sent", seconds, Ruler("", rows.ticks, 0, len(bars) + 0.5))
    lines: dict[str, list[list[Point]]] = {"waiting": [], "whole": [], "hung-up": [], "broken": []}
    for row, bar in enumerate(bars, 1):
        style = {"complete": "whole", "hung_up": "hung-up"}.get(bar.outcome, "broken")
        # Even a request that ended with no token gets a stub that shows how it ended.
        began = max(
            bar.start_s,
            min(bar.end_s if bar.first_token_s is None else bar.first_token_s, bar.end_s - seconds.high / 100),
        )
        lines["waiting"].append([(bar.start_s, row), (began, row)])
        lines[style].append([(began, row), (bar.end_s, row)])
    faults = ", ".join(record.load.faults)
    labels = {
        "waiting": "before the first token",
        "whole": "complete",
        "hung-up": "hung up",
        "broken": f"{SYMBOLS[Verdict.FAIL]} {faults}",
    }
    for style, segments in lines.items():
        chart.lines(style, labels[style], segments, thickness=min(12, max(0.6, 130 / len(bars))))
    broken = lines["broken"]
    for segment in broken[:: math.ceil(len(broken) / 16) or 1]:
        chart.text("symbol fail after", segment[1], SYMBOLS[Verdict.FAIL])
    return chart


def speed_charts(grid: Grid) -> Iterator[Chart]:
    figures: dict[str, Callable[[CellResult], float | None]] = {
        "Throughput, tokens a second": lambda cell: cell.requests.tokens_per_s,
        "First token, p95 in ms": lambda cell: cell.requests.ttft.p95_s * 1000 if cell.requests.ttft else None,
    }
    for label in dict.fromkeys(row.label for row in grid.rows):
        rows = sorted((row for row in grid.rows if row.label == label), key=lambda row: row.concurrency)
        if chart := _latency_chart(label, rows, grid.versions):
            yield chart
        for title, figure in figures.items() if len(rows) > 1 else ():
            values = {
                version: [figure(row.cells[version]) if version in row.cells else None for row in rows]
                for version in grid.versions
            }
            if most := max(value or 0 for each in values.values() for value in each):
                streams = Ruler.of_names([str(row.concurrency) for row in rows], "streams")
                chart = Chart(f"{title}{label and f': {label}'}", streams, Ruler.up_to(most * 1.05, ""))
                for number, version in enumerate(grid.versions):
                    _add_version(
                        chart,
                        f"v{number % _LINE_STYLES}",
                        version,
                        values[version],
                        [row.cells.get(version) for row in rows],
                    )
                yield chart


def _latency_chart(label: str, rows: Sequence[Row], versions: Sequence[str]) -> Chart | None:
    """What each version pays in waiting for its throughput. Each point is one number of streams."""
    curves: dict[str, dict[int, Point]] = {}
    for row in rows:
        for version, cell in row.cells.items():
            if cell.requests.ttft and (speed := FIGURES["tokens_per_s"].read(cell)):
                curves.setdefault(version, {})[row.concurrency] = speed, cell.requests.ttft.p95_s * 1000
    if all(len(curve) < 2 for curve in curves.values()):
        return None
    speeds, waits = zip(*(point for curve in curves.values() for point in curve.values()), strict=True)
    title = f"First token (p95, ms) against throughput{label and f': {label}'}"
    chart = Chart(title, Ruler.up_to(max(speeds) * 1.05, "tokens a second"), Ruler.up_to(max(waits) * 1.15, ""))
    for version, curve in curves.items():
        style = f"v{versions.index(version) % _LINE_STYLES}"
        chart.lines(style, version, [sorted(curve.values())])
        chart.lines(f"{style} dot", None, [[point, point] for point in curve.values()])
    for streams, point in max(curves.values(), key=len).items():
        chart.text("point-name", point, str(streams))
    chart.legend["none"] = "numbers are streams"
    return chart


def _add_version(
    chart: Chart, style: str, version: str, values: Sequence[float | None], cells: Sequence[CellResult | None]
) -> None:
    points = [(place, value) for place, value in enumerate(values) if value is not None]
    chart.lines(style, version, [points])
    chart.lines(f"{style} dot", None, [[point, point] for point in points])
    for place, cell in enumerate(cells):
        if cell and cell.verdict is Verdict.FAIL:
            chart.text(f"symbol {style}", (place, values[place] or 0), SYMBOLS[Verdict.FAIL])
            chart.legend["none"] = f"{SYMBOLS[Verdict.FAIL]} failed"


def bisect_chart(result: BisectResult) -> Chart | None:
    if not result.history:
        return None
    tries = Ruler.up_to(len(result.history), "", whole=True, snug=True)
    chart = Chart(
        "Each trial, from the first at the bottom",
        Ruler.of_names(result.candidates, "version", 14 if max(map(len, result.candidates)) < 8 else 7),
        Ruler("", tries.ticks, 0, tries.high + 1),
        1100,
        360,
    )
    suspects = [result.candidates.index(version) for version in result.suspects]
    chart.lines(
        "suspect",
        "the answer" if result.found else "suspects",
        [[(place, 0), (place, chart.y.high)] for place in suspects],
    )
    for number, attempt in enumerate(result.history, 1):
        chart.text(
            f"symbol {attempt.verdict}", (result.candidates.index(str(attempt.value)), number), SYMBOLS[attempt.verdict]
        )
    return chart


def limit_chart(result: LimitResult) -> Chart:
    names = [f"{limit.version} {limit.row}".strip() for limit in reversed(result.limits)]
    most = max(float(attempt.value) for limit in result.limits for attempt in limit.history)
    chart = Chart(
        "Each value that was tried",
        Ruler.up_to(most * 1.04, result.axis, snug=True),
        Ruler.of_names(names, "", 60),
        1100,
        130 + 40 * len(names),
    )
    for row, limit in enumerate(reversed(result.limits)):
        passed = [float(attempt.value) for attempt in limit.history if attempt.verdict is Verdict.PASS]
        if limit.last_pass is not None:
            safe = max(passed) if limit.first_fail is not None and limit.first_fail < limit.last_pass else min(passed)
            chart.lines("holds", "holds", [[(safe, row), (limit.last_pass, row)]])
        for value, verdict in dict.fromkeys((float(attempt.value), attempt.verdict) for attempt in limit.history):
            chart.text(f"symbol {verdict}", (value, row), SYMBOLS[verdict])
    return chart
