"""The versions of one row, figure by figure."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from hotfire.common.text import counted
from hotfire.common.vocabulary import Verdict
from hotfire.records.results import CellResult, Results, Sample
from hotfire.report.figures import FIGURES, finely, under_load
from hotfire.report.story import Row, grids

NOISE = (
    "A figure with no \N{PLUS-MINUS SIGN} is from one start, and times can differ by 20% or more between starts; "
    "repeat: 3 measures that."
)


class ComparedRow(NamedTuple):
    title: str
    read: Callable[[CellResult], float | None]
    show: Callable[[float], str]
    # Its name in a cell's `spread`.
    spread: str = ""


def _line(name: str, spread: str = "") -> ComparedRow:
    figure = FIGURES[name]
    return ComparedRow(figure.title, figure.read, figure.show, spread)


_LINES = (
    *map(_line, ("gpu_peak_bytes", "host_peak_bytes", "kv_tokens", "kv_bytes")),
    _line("startup_s", "startup_s"),
    _line("tokens_per_s", "tokens_per_s"),
    _line("ttft_s", "ttft"),
    ComparedRow(
        "Time to first token (p95)",
        under_load(lambda cell: cell.requests.ttft.p95_s if cell.requests.ttft else None),
        finely,
    ),
    ComparedRow(
        "Time per later token",
        under_load(lambda cell: cell.requests.between_tokens.median_s if cell.requests.between_tokens else None),
        finely,
        "between_tokens",
    ),
)


class Table(NamedTuple):
    title: str
    versions: list[str]
    # Each a figure's title, and its text for each version.
    lines: list[tuple[str, list[str]]]
    # By the two versions that gave them.
    samples: list[tuple[str, str, Sample]]


def tables(results: Results, most: int) -> list[Table]:
    """For each model and workload, the heaviest load that every version served. Those with a failure come first."""
    all_grids, chosen = grids(results), []
    for grid in all_grids:
        for label in dict.fromkeys(row.label for row in grid.rows):
            rows = [row for row in grid.rows if row.label == label]
            row = max(
                rows,
                key=lambda row: (
                    sum(bool(FIGURES["tokens_per_s"].read(cell)) for cell in row.cells.values()),
                    row.concurrency,
                ),
            )
            name = ", ".join(
                filter(None, [grid.matrix if all_grids[1:] else "", label, counted(row.concurrency, "stream")])
            )
            chosen.append(
                (all(cell.verdict is Verdict.PASS for each in rows for cell in each.cells.values()), name, row)
            )
    found = (_table(name, row) for _, name, row in sorted(chosen, key=lambda each: each[0])[:most])
    return [table for table in found if table.lines]


def _table(title: str, row: Row) -> Table:
    cells = list(row.cells.values())
    lines = [(line.title, list(_texts(line, cells))) for line in _LINES if any(map(line.read, cells))]
    samples = [(cells[0].version, cell.version, sample) for cell in cells[1:] for sample in cell.samples]
    return Table(title, list(row.cells), lines, samples[:4])


def _texts(line: ComparedRow, cells: Sequence[CellResult]) -> Iterator[str]:
    first = line.read(cells[0])
    for cell in cells:
        if not (value := line.read(cell)):
            yield "not measured"
            continue
        spread = f" \N{PLUS-MINUS SIGN}{cell.spread[line.spread]:.0%}" if line.spread in cell.spread else ""
        change = f" ({value / first - 1:+.0%})" if first and abs(value / first - 1) >= 0.005 else ""
        yield f"{line.show(value)}{spread}{change}"


def describe_sample(old: str, new: str, sample: Sample) -> str:
    asked = f'To "{sample.prompt}"'
    if sample.own == sample.baseline:
        return f"{asked} both answer {sample.common!r}. Every other answer is the same in both too."
    start = f"both begin {sample.common!r}; then " if sample.common else ""
    return f"{asked} {start}{old} says {sample.baseline!r} and {new} says {sample.own!r}."
