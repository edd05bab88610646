"""Finds results folders and puts them in order. Of each, only results.json has to be there."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from hotfire.common.errors import UserError
from hotfire.records.folder import require_known_format
from hotfire.records.format1 import completed_results
from hotfire.records.results import CellResult, Results

# What a results folder or a search keeps inside it is no run of the history's.
_INNER = ("cells", "trials", "repro", "bisect", "explain")


class Run(NamedTuple):
    folder: Path
    started_at: datetime
    results: Results

    @property
    def date(self) -> str:
        return f"{self.started_at:%Y-%m-%d %H:%M}"


def read_runs(paths: Sequence[Path]) -> tuple[list[Run], list[str]]:
    """The runs in and under these folders, oldest first, and a warning for each that is left out."""
    runs, warnings, seen = [], [], set[object]()
    shared: dict[object, dict[str, str]] = {}
    for path in paths:
        if not path.is_dir():
            raise UserError(f"{path}: is not a folder; name results folders, or a folder that holds them")
        for folder in _folders(path):
            try:
                data = (folder / "results.json").read_bytes()
                require_known_format(data, folder / "results.json")
                results = msgspec.json.decode(data, type=Results)
                # A run that is there twice counts once.
                if (identity := hashlib.sha256(data).digest() if results.run else folder.resolve()) not in seen:
                    seen.add(identity)
                    runs.append(_run(folder, _sharing_settings(results, shared)))
            except UserError as error:
                warnings.append(f"{error}; it is left out")
            except (OSError, ValueError, msgspec.DecodeError) as error:
                warnings.append(f"{folder / 'results.json'} is left out, since it cannot be read ({error})")
    return sorted(runs, key=lambda run: (run.started_at, run.folder)), warnings


def _folders(path: Path) -> Iterator[Path]:
    for folder, inner, files in os.walk(path):
        is_ours = not {"results.json", "bisect.json", "explain.json", "limit.json"}.isdisjoint(files)
        inner[:] = sorted(name for name in inner if not name.startswith(".") and not (is_ours and name in _INNER))
        if "results.json" in files:
            yield Path(folder)


def _sharing_settings(results: Results, shared: dict[object, dict[str, str]]) -> Results:
    """Most nights have the settings of the night before, and a year of copies would take a gigabyte."""

    def sharing(cell: CellResult) -> CellResult:
        own, last = cell.environment.settings, shared.get(cell.id)
        if own and own == last:
            return replace(cell, environment=replace(cell.environment, settings=last))
        shared[cell.id] = own
        return cell

    return replace(results, cells=tuple(map(sharing, results.cells)))


def _run(folder: Path, results: Results) -> Run:
    results = completed_results(results, folder)
    if results.started_at:
        return Run(folder, datetime.fromisoformat(results.started_at).astimezone(UTC), results)
    return Run(folder, datetime.fromtimestamp((folder / "results.json").stat().st_mtime, UTC), results)
