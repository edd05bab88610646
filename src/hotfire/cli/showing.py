"""The end of `run` and `report`."""

from collections.abc import Sequence
from pathlib import Path

import click

from hotfire.matrix.cell import Cell
from hotfire.records.results import Results
from hotfire.report import actions
from hotfire.report.console import console
from hotfire.report.markdown import run_as_markdown
from hotfire.report.terminal import show_results


def show(results: Results, cells: Sequence[Cell], folder: Path) -> int:
    show_results(console(), results, cells, folder)
    actions.add_summary(run_as_markdown(results, cells))
    for line in actions.annotations(results, cells):
        click.echo(line)
    return results.exit_code
