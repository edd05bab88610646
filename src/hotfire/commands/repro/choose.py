"""Chooses the cell to reproduce, and the folder to write it to."""

from pathlib import Path
from typing import NamedTuple

from hotfire.commands.repro.folder import write_reproduction
from hotfire.common.errors import UserError
from hotfire.common.files import slug
from hotfire.common.text import suggest
from hotfire.common.vocabulary import Verdict
from hotfire.records.folder import make_out_folder
from hotfire.records.record import Record
from hotfire.records.results import Results
from hotfire.records.searches import ExplainResult
from hotfire.run.stored import StoredRun, read_stored


class Written(NamedTuple):
    cell: str
    out: Path
    also_failed: list[str]


def reproduce(folder: Path, cell: str | None, out: Path | None) -> Written:
    """Writes a reproduction. With no cell named, a candidate's new failure goes before a baseline's or a known one."""
    if (explained := _explanation_in(folder)) and explained.smallest:
        return _of_the_smallest(folder, explained, out or folder / "repro" / slug(str(explained.cell)), folder)
    if (folder / "trials").is_dir():
        raise UserError(f"{folder}: holds a search; name one of its trials, the folders in {folder / 'trials'}")
    results = StoredRun.open(folder).results()
    if results is None:
        raise UserError(f"{folder}: has no results.json; run hotfire report {folder} first")
    started = {result.id: result for result in results.cells if result.environment.port}
    failed = [name for name, result in started.items() if result.verdict is Verdict.FAIL]
    baselines = {result.baseline for result in results.cells}
    failed = sorted(failed, key=lambda name: (started[name].known, name in baselines, started[name].baseline in failed))
    if cell is None and not failed:
        raise UserError(f"{folder}: no cell failed; name one to reproduce it all the same")
    if (name := cell or failed[0]) not in started:
        raise UserError(f"{folder}: no cell {name!r} was started there; {suggest(name, failed or started)}")
    out, others = out or folder / "repro" / slug(name), failed[1:] if cell is None else []
    beside = folder.parent / "hotfire-explain"
    explained = _explanation_in(beside)
    # Equal keys mean the same engine, flags and load.
    key = read_stored(folder / str(started[name].record), Record).key
    if explained and explained.smallest and (explained.cell, explained.key) == (name, key):
        return _of_the_smallest(beside, explained, out, folder)._replace(also_failed=others)
    _make_empty(out, folder)
    write_reproduction(started[name], results, folder, out)
    return Written(name, out, others)


def _explanation_in(folder: Path) -> ExplainResult | None:
    return read_stored(path, ExplainResult) if (path := folder / "explain.json").exists() else None


def _of_the_smallest(search: Path, explained: ExplainResult, out: Path, named: Path) -> Written:
    assert explained.smallest
    trial = search / explained.smallest.folder
    results = read_stored(trial / "results.json", Results)
    result = next((each for each in results.cells if each.id == explained.cell), results.cells[-1])
    _make_empty(out, named)
    write_reproduction(result, results, trial, out, explained)
    return Written(result.id, out, [])


def _make_empty(out: Path, folder: Path) -> None:
    if out.exists() and out.parent != folder / "repro" and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"--out {out}: is not empty; name a new folder")
    make_out_folder(out)
