"""The results in a terminal: versions side by side, then each failure."""

import io
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hotfire.common.text import counted
from hotfire.common.vocabulary import Verdict
from hotfire.matrix.cell import Cell
from hotfire.records.results import CellResult, Headline, Results
from hotfire.report import side_by_side, story
from hotfire.report.console import console, plain
from hotfire.report.coverage import circumstances, not_checked

_MOST_TABLES = 3
STYLES = {Verdict.PASS: "green", Verdict.FAIL: "bold red", Verdict.UNKNOWN: "yellow", Verdict.SKIP: "dim"}


def near(path: Path) -> str:
    """The shorter way to write a path."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative


def results_as_text(results: Results, cells: Sequence[Cell], folder: Path) -> str:
    text = io.StringIO()
    show_results(console(text), results, cells, folder)
    return text.getvalue()


def show_results(out: Console, results: Results, cells: Sequence[Cell], folder: Path) -> None:
    _show_headlines(out, results.headlines)
    _indented(out, plain(" ".join(circumstances(results)), "dim"), indent="")
    out.print()
    for grid in story.grids(results):
        out.print(_table(grid), soft_wrap=False)
    tables = side_by_side.tables(results, _MOST_TABLES)
    for table in tables:
        _show_figures(out, table)
    if tables:
        _indented(out, plain(side_by_side.NOISE, "dim"), indent="")
    for line in story.changed_settings(results):
        _indented(out, plain(line), indent="")
    # A stopped daemon is one error, however many cells it stopped.
    alike: dict[object, list[CellResult]] = {}
    for cell in results.cells:
        if cell.verdict is not Verdict.PASS:
            alike.setdefault(
                tuple(story.sentences(cell, results)) if cell.verdict is Verdict.UNKNOWN else cell.id, []
            ).append(cell)
    for first, *others in alike.values():
        _show_cell(out, first, len(others), results, folder)
    if gaps := list(not_checked(results, cells)):
        out.print(plain("\nNot checked", "bold"))
        for gap in gaps:
            _indented(out, plain(gap))
    out.print()
    for kind, lines in (("warning", story.warnings(results)), ("note", results.notes)):
        for line in lines:
            out.print(plain(f"{kind}: {line}", "yellow"))
    # The top has scrolled away by now.
    _show_headlines(out, results.headlines)
    if answer := story.gate_answer(results):
        out.print(plain(answer, "bold"))
    if story.has_a_failure_to_explain(results):
        command = f"hotfire explain --from-run {shlex.quote(near(folder))}"
        out.print(plain(f"Next: {command}, with the same matrix and options, looks for a workaround.", "dim"))
    report = f" Report: {near(folder / 'report.html')}" if (folder / "report.html").exists() else ""
    starts = f" {counted(results.engine_starts, 'engine start')}." if results.engine_starts else ""
    out.print(plain(f"{story.tally(results)}.{starts}{report}", "bold"))


def _show_headlines(out: Console, headlines: Sequence[Headline]) -> None:
    for headline in headlines:
        lead = plain(f"{headline.lead}: ", f"bold {STYLES[story.colour_of(headline)]}")
        _indented(out, lead + plain(headline.reason), indent="")
        if headline.reach:
            _indented(out, plain(headline.reach), indent="")


def _show_figures(out: Console, figures: side_by_side.Table) -> None:
    table = Table(box=box.ROUNDED)
    for heading in (figures.title, *figures.versions):
        table.add_column(plain(heading), overflow="fold")
    for title, texts in figures.lines:
        table.add_row(*map(plain, (title, *texts)))
    out.print(table, soft_wrap=False)
    for sample in figures.samples[:1]:
        _indented(out, plain(side_by_side.describe_sample(*sample)), indent="")


def _table(grid: story.Grid) -> Table:
    table = Table(box=box.ROUNDED, title=plain(f"Matrix {grid.matrix}", "bold"), title_justify="left")
    labelled = any(row.label for row in grid.rows)
    changed = any(row.change for row in grid.rows)
    for heading in (
        *(["model"] if labelled else []),
        "streams",
        *grid.versions,
        *(["change"] if changed else []),
    ):
        table.add_column(plain(heading), overflow="fold")
    for row in grid.rows:
        cells = [_entry(row.cells[version]) if version in row.cells else plain("-") for version in grid.versions]
        table.add_row(
            *([plain(row.label)] if labelled else []),
            str(row.concurrency),
            *cells,
            *([plain(row.change)] if changed else []),
        )
    return table


def _entry(cell: CellResult) -> Text:
    figures = story.figures(cell)
    return Text.assemble(plain(story.label(cell), STYLES[cell.verdict]), plain(figures and f"\n{figures}", "dim"))


def _show_cell(out: Console, cell: CellResult, others: int, results: Results, folder: Path) -> None:
    out.print()
    also = f" and {others} more" if others else ""
    out.print(Text.assemble((cell.verdict.upper(), STYLES[cell.verdict]), plain(f" {cell.id}{also}", "bold")))
    for sentence in story.sentences(cell, results):
        _indented(out, plain(sentence))
    for name, text in story.details(cell):
        _indented(out, Text.assemble((f"{name}: ", "dim"), plain(text)))
    if cell.verdict is Verdict.FAIL:
        _indented(out, Text.assemble(("failed checks: ", "dim"), plain(story.names_of(cell))))
    if cell.log:
        line = f":{cell.log_line}" if cell.log_line and not cell.failure else ""
        _indented(out, Text.assemble(("log: ", "dim"), plain(near(folder / cell.log) + line)), wrap=False)


def _indented(out: Console, text: Text, *, wrap: bool = True, indent: str = "  ") -> None:
    """Prints an indented line, wrapped for a terminal.

    In a log or a pipe a line stays whole, so that it can be searched for.
    """
    for line in text.wrap(out, out.width - 2) if wrap and out.is_terminal and not os.environ.get("CI") else [text]:
        out.print(Text(indent) + line)
