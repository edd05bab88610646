"""What the searches do alike, before and after the search."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from hotfire.cli.options import print_json, split_names
from hotfire.commands.search_trials import Search, write_answer
from hotfire.common.redaction import Redactor
from hotfire.common.text import inert
from hotfire.host.runner_profile import choose_runner
from hotfire.matrix.cell import Cell
from hotfire.records.searches import ExplainResult, Found
from hotfire.report import actions
from hotfire.report.console import console, plain
from hotfire.report.markdown import search_as_markdown
from hotfire.report.searches import search_lines
from hotfire.report.terminal import near
from hotfire.run.stored import StoredRun


def say(text: str) -> None:
    console(sys.stderr).print(plain(Redactor().text(text)))


def search_from(
    matrix: str,
    versions: str | None,
    against: str | None,
    sets: tuple[str, ...],
    only: tuple[str, ...],
    out: Path,
    runner: str | None,
    checks: tuple[Path, ...],
    fail_on: tuple[str, ...],
    resume: bool,
    from_run: Path | None = None,
) -> Search:
    chosen = choose_runner(runner)
    chosen.apply()
    earlier_run = StoredRun.open(from_run) if from_run else None
    failures = split_names(fail_on)
    return Search(
        matrix, versions, sets, only, out, chosen, checks, failures, resume, against=against, earlier_run=earlier_run
    )


def conclude(search: Search, cells: Sequence[Cell], name: str, result: Found, as_json: bool) -> None:
    """Writes the answer and shows it. `cells` tell which words are secret."""
    result = write_answer(search, cells, name, result)
    actions.add_summary(search_as_markdown(result))
    if as_json:
        print_json(msgspec.json.encode(result))
    else:
        lines = search_lines(result)
        facts = (*lines.facts, ("report", near(search.out / "report.html")))
        details = [f"  {name}: {text}" for name, text in facts]
        # An explanation is long, and the last line is the one that is read.
        shown = [*details, lines.answer] if isinstance(result, ExplainResult) else [lines.answer, *details]
        click.echo(inert("\n".join(["", *shown])))
