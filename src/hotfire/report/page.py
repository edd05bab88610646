"""report.html: one file, with no script and nothing to fetch."""

import functools
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from markupsafe import Markup

from hotfire import __version__
from hotfire.common.files import slug
from hotfire.common.text import printable
from hotfire.common.units import format_size, format_time
from hotfire.common.vocabulary import Verdict, gravity
from hotfire.matrix.cell import Cell
from hotfire.records.record import Record
from hotfire.records.results import CellResult, Results
from hotfire.records.searches import BisectResult, Found, LimitResult
from hotfire.report import plots, side_by_side, story
from hotfire.report.chart import Chart
from hotfire.report.coverage import circumstances, not_checked
from hotfire.report.excerpt import log_excerpt
from hotfire.report.probe_table import ProbeTable, probe_table
from hotfire.report.searches import search_lines
from hotfire.report.stress_plot import stress_charts

_MOST_FINDINGS, _MOST_TABLES = 6, 4


@dataclass(frozen=True)
class Detail:
    result: CellResult
    charts: list[Chart]
    log: list[tuple[int, str]]
    probes: ProbeTable
    facts: list[tuple[str, str]]
    is_open: bool


@functools.cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    environment.globals.update(story=story, symbols=plots.SYMBOLS, version=__version__, slug=slug)
    return environment


def run_page(results: Results, cells: Sequence[Cell], read: Callable[[CellResult], Record | None], folder: Path) -> str:
    by_id = {cell.id: cell for cell in results.cells}
    worst_first = sorted(results.cells, key=lambda cell: -gravity(cell.verdict))
    alike: dict[tuple[str, str], list[CellResult]] = {}
    for cell in (cell for cell in worst_first if cell.verdict in (Verdict.FAIL, Verdict.UNKNOWN)):
        alike.setdefault((cell.version, story.label(cell)), []).append(cell)
    findings = [(first, len(others)) for first, *others in list(alike.values())[:_MOST_FINDINGS]]
    opened = {first.id for first, _ in findings}
    details = [_detail(cell, by_id, read, folder, cell.id in opened) for cell in worst_first]
    grids = [(grid, list(plots.speed_charts(grid))) for grid in story.grids(results)]
    return (
        templates()
        .get_template("run.html")
        .render(
            results=results,
            circumstances=circumstances(results),
            findings=findings,
            gaps=list(not_checked(results, cells)),
            tables=side_by_side.tables(results, _MOST_TABLES),
            noise=side_by_side.NOISE,
            grids=grids,
            details=details,
        )
    )


def search_page(result: Found) -> str:
    kind, chart = "explain", None
    if isinstance(result, LimitResult):
        kind, chart = "limit", plots.limit_chart(result)
        attempts = [(f"{limit.version} at ", attempt) for limit in result.limits for attempt in limit.history]
    else:
        attempts = [("", attempt) for attempt in result.history]
    if isinstance(result, BisectResult):
        kind, chart = "bisect", plots.bisect_chart(result)
    return (
        templates()
        .get_template("search.html")
        .render(kind=kind, lines=search_lines(result), chart=chart, attempts=attempts)
    )


def _detail(
    result: CellResult,
    by_id: Mapping[str, CellResult],
    read: Callable[[CellResult], Record | None],
    folder: Path,
    is_first: bool,
) -> Detail:
    record = read(result)
    baseline = read(by_id[result.baseline]) if result.baseline and result.baseline in by_id else None
    charts = [*plots.memory_charts(record, baseline), *filter(None, [plots.request_chart(record)])] if record else []
    charts += stress_charts(record, baseline) if record else []
    is_wrong = result.verdict is not Verdict.PASS
    probes = probe_table(record, baseline)
    # The end of the log, which is the shutdown, says nothing of a lost feature.
    is_told_by_probes = probes.has_losses and not (
        result.log_line or (record and record.probing and record.probing.deaths)
    )
    shows_log = is_wrong and not is_told_by_probes
    log = log_excerpt(folder / result.log, result.log_line) if shows_log and result.log else []
    return Detail(result, charts, log, probes, facts_of(result), is_wrong and is_first)


def facts_of(result: CellResult) -> list[tuple[str, str]]:
    environment, requests, capacity, pressure = result.environment, result.requests, result.capacity, result.pressure
    facts = {
        "command": shlex.join(environment.command),
        "image": environment.image and f"{environment.image} ({environment.image_digest})",
        "version, as it reports it": environment.engine_version,
        "model": result.model + (f" at {environment.model_revision}" if environment.model_revision else ""),
        "GPUs": ", ".join(gpu.name for gpu in result.memory.gpus),
        "driver": f"{environment.driver}, CUDA {environment.cuda}" if environment.cuda else environment.driver,
        "node": environment.node,
        "host": environment.cpu and f"{environment.cpu}, {environment.cpu_count} cores, {environment.platform}",
        "requests": requests.sent
        and f"{requests.complete} of {requests.sent} complete, {requests.peak_open} open at once",
        "speed": requests.ttft
        and f"{requests.tokens_per_s:,.0f} tokens a second, first token {format_time(requests.ttft.p95_s)} (p95)",
        "KV cache": (capacity.kv_tokens and f"{capacity.kv_tokens:,} tokens")
        or (capacity.kv_bytes and format_size(capacity.kv_bytes)),
        "peak KV use": pressure.peak_kv_usage is not None and f"{pressure.peak_kv_usage:.0%}",
        "longest queue": pressure.peak_waiting is not None and f"{pressure.peak_waiting:g}",
        "preemptions": pressure.preemptions is not None and f"{pressure.preemptions:g}",
        "under stress": result.stress and result.stress.reach,
        "packages": ", ".join(f"{name} {version}" for name, version in environment.packages.items()),
    }
    return [(name, str(value)) for name, value in facts.items() if value]
