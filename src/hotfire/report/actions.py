"""Under GitHub Actions: the step summary, and annotations on the matrix file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from hotfire.common.text import and_more, printable
from hotfire.common.units import MIB
from hotfire.common.vocabulary import Verdict
from hotfire.matrix.cell import Cell
from hotfire.records.results import Results
from hotfire.report import story

_MOST_OF_A_LEVEL = 10
_LONGEST_TEXT = 3000


def add_summary(markdown: str) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with suppress(OSError), Path(path).open("ab") as file:
            # A summary over the limit is dropped whole, with what was in it before.
            if file.tell() + len(data := markdown.encode()) < MIB:
                file.write(data)


def _escaped(text: str, also: str = "") -> str:
    text = printable(text).replace("##[", "## [")
    for character in "%\r\n" + also:
        text = text.replace(character, f"%{ord(character):02X}")
    return text


def annotations(results: Results, cells: Sequence[Cell]) -> Iterator[str]:
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    by_id = {cell.id: cell for cell in cells}
    counting = [cell for cell in results.cells if cell.decides and not cell.known]
    levels = {
        "error": [cell for cell in counting if cell.verdict is Verdict.FAIL],
        "warning": [cell for cell in counting if cell.verdict is Verdict.UNKNOWN],
        "notice": [cell for cell in results.cells if cell.known or (cell.verdict is Verdict.FAIL and not cell.decides)],
    }
    if same := [cell.id for cell in results.cells if cell.same_as_baseline]:
        text = f"{and_more(same)} ran the very same engine as the baseline, so no upgrade was tested"
        yield f"::warning title=Nothing changed::{_escaped(text[:_LONGEST_TEXT])}"
    for level, wrong in levels.items():
        for result in wrong[:_MOST_OF_A_LEVEL]:
            cell = by_id[result.id]
            file = os.path.relpath(cell.file, os.environ.get("GITHUB_WORKSPACE", "."))
            place = {} if file.startswith("..") else {"file": file, "line": str(cell.line)}
            properties = ",".join(
                f"{name}={_escaped(value, ':,')}" for name, value in (place | {"title": cell.id[:200]}).items()
            )
            text = "\n".join(
                [*story.sentences(result, results), *(f"{name}: {text}" for name, text in story.details(result))]
            )
            yield f"::{level} {properties}::{_escaped(text[:_LONGEST_TEXT])}"
