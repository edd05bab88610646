"""The files that a run leaves beside its records."""

import functools
from collections.abc import Sequence

import msgspec

from hotfire.common.files import write_atomically
from hotfire.common.interruption import seconds_since_signal
from hotfire.matrix.cell import Cell
from hotfire.records.folder import ResultsFolder, read_record
from hotfire.records.record import Record
from hotfire.records.results import CellResult, Results
from hotfire.report.junit import as_junit
from hotfire.report.markdown import run_as_markdown
from hotfire.report.page import run_page

_PLOTTING_S = 4.5


def write_reports(results: Results, cells: Sequence[Cell], folder: ResultsFolder) -> None:
    """Writes results.json and the three reports.

    The page is slowest, so it comes last, and a cancelled job leaves out the plots that it has no time for.
    """
    read = functools.lru_cache(16)(read_record)

    def record_of(result: CellResult) -> Record | None:
        return read(folder.path / result.record) if result.record and seconds_since_signal() < _PLOTTING_S else None

    write_atomically(folder.path / "results.json", msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    write_atomically(folder.path / "junit.xml", as_junit(results))
    write_atomically(folder.path / "summary.md", run_as_markdown(results, cells).encode())
    write_atomically(folder.path / "report.html", run_page(results, cells, record_of, folder.path).encode())
