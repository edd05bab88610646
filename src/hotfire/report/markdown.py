"""summary.md, short enough for a pull request's comment and so for a step summary too."""

import re
from collections.abc import Iterable, Iterator, Sequence

from hotfire.common.text import excerpt
from hotfire.common.vocabulary import Verdict
from hotfire.matrix.cell import Cell
from hotfire.records.results import Results
from hotfire.records.searches import Found
from hotfire.report import side_by_side, story
from hotfire.report.coverage import circumstances, not_checked
from hotfire.report.searches import search_lines

MOST_BYTES = 60_000
_MOST_FAILURES, _MOST_TABLES = 20, 2
_ICONS = {
    Verdict.PASS: "\N{WHITE HEAVY CHECK MARK}",
    Verdict.FAIL: "\N{CROSS MARK}",
    Verdict.UNKNOWN: "\N{WARNING SIGN}",
}


def as_text(text: str) -> str:
    """Escapes text so that it is neither markup nor, in a comment, a mention or a link."""
    escaped = re.sub(r"[\\`*\[\]|~$#!]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", r"\\\g<0>", excerpt(text, 2000))
    for character, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("@", "@&#8203;"), ("://", ":&#8203;//")):
        escaped = escaped.replace(character, entity)
    return escaped


def as_block(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"


def bounded(lines: Iterable[str], most_bytes: int = MOST_BYTES) -> str:
    kept: list[str] = []
    size = 0
    for line in lines:
        size += len(line.encode()) + 1
        if size > most_bytes:
            return "\n".join([*kept, "", "The rest is in report.html.", ""])
        kept.append(line)
    return "\n".join([*kept, ""])


def run_as_markdown(results: Results, cells: Sequence[Cell]) -> str:
    return bounded(_run_lines(results, cells))


def _run_lines(results: Results, cells: Sequence[Cell]) -> Iterator[str]:
    for headline in results.headlines:
        yield f"## {_ICONS[story.colour_of(headline)]} {as_text(str(headline))}\n"
        if headline.reach:
            yield f"{as_text(headline.reach)}\n"
    yield from (f"- {as_text(line)}" for line in (*circumstances(results), f"{story.tally(results)}."))
    yield from (f"- Note: {as_text(note)}" for note in results.notes[:_MOST_FAILURES])
    yield from (f"- Warning: {as_text(warning)}" for warning in story.warnings(results)[:_MOST_FAILURES])
    yield from (f"- {as_text(line)}" for line in story.changed_settings(results)[:_MOST_FAILURES])
    wrong = [cell for verdict in (Verdict.FAIL, Verdict.UNKNOWN) for cell in results.cells if cell.verdict is verdict]
    for cell in wrong[:_MOST_FAILURES]:
        yield f"\n### {_ICONS[cell.verdict]} {as_text(cell.id)}\n"
        yield from (f"- {as_text(sentence)}" for sentence in story.sentences(cell, results))
        yield from (f"- {name.capitalize()}: {as_text(text)}" for name, text in story.details(cell))
        if cell.verdict is Verdict.FAIL:
            yield f"- Failed checks: {as_text(story.names_of(cell))}"
    yield from _figures(results)
    if gaps := list(not_checked(results, cells)):
        yield "\n### Not checked\n"
        yield from (f"- {as_text(gap[0].upper() + gap[1:])}" for gap in gaps)
    for grid in story.grids(results):
        yield f"\n### {as_text(grid.matrix)}\n"
        yield (
            f"| Model | Streams | {' | '.join(map(as_text, grid.versions))} | Change |\n"
            f"|{'---|' * (len(grid.versions) + 3)}"
        )
        for row in grid.rows:
            entries = (
                f"{_ICONS[entry.verdict]} {as_text(story.label(entry))}" if (entry := row.cells.get(name)) else ""
                for name in grid.versions
            )
            yield f"| {as_text(row.label)} | {row.concurrency} | {' | '.join(entries)} | {as_text(row.change)} |"


def _figures(results: Results) -> Iterator[str]:
    tables = side_by_side.tables(results, _MOST_TABLES)
    for table in tables:
        yield f"\n### Side by side: {as_text(table.title)}\n"
        yield f"| | {' | '.join(map(as_text, table.versions))} |\n|{'---|' * (len(table.versions) + 1)}"
        yield from (f"| {title} | {' | '.join(texts)} |" for title, texts in table.lines)
        yield ""
        yield from (f"- {as_text(side_by_side.describe_sample(*sample))}" for sample in table.samples[:2])
    if tables:
        yield f"- {side_by_side.NOISE}"


def search_as_markdown(result: Found) -> str:
    lines = search_lines(result)
    details = (f"- {as_text(name)}: {as_text(text)}" for name, text in lines.details)
    command = [f"\n{as_block(lines.reproduce, 'sh')}"] if lines.reproduce else []
    return bounded([f"## hotfire: {as_text(lines.answer)}\n", *details, *command])
