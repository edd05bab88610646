"""A results folder: where each file is, and how records are read and written."""

import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from hotfire.common.errors import UserError
from hotfire.common.files import partial_file, slug, write_atomically
from hotfire.common.redaction import Redactor
from hotfire.common.shipped_checks import FIRST_CHECKS, SHIPPED_PREFIX
from hotfire.common.text import in_a_row
from hotfire.matrix.cell import Cell
from hotfire.records.record import FORMAT, Record

REPORTS = ("results.json", "report.html", "summary.md", "junit.xml")
# A folder holds a run for as long as it has a plan, so that is the first to go and the last to come.
_OURS = ("plan.json", "cells", "repro", *REPORTS)
_OF_A_SEARCH = ("trials", "bisect.json", "limit.json", "explain.json")


class Trial(NamedTuple):
    cell: Cell
    number: int

    @property
    def id(self) -> str:
        return self.cell.id if self.cell.settings.repeat == 1 else f"{self.cell.id}#{self.number}"


def trials_of(cell: Cell) -> list[Trial]:
    return [Trial(cell, number) for number in range(1, cell.settings.repeat + 1)]


class Plan(msgspec.Struct, frozen=True):
    """What a run set out to do, so that a cell which it never reached is missed."""

    run: str
    cells: tuple[Cell, ...]
    strict: bool = False
    gate: bool = False
    format: int = FORMAT
    fail_on: tuple[str, ...] = ()
    # The names of the user's checks, so that a report misses them too.
    own_checks: tuple[str, ...] = ()
    # Those of the release that wrote it.
    shipped_checks: tuple[str, ...] = FIRST_CHECKS

    def is_own(self, check: str) -> bool:
        renamed = (SHIPPED_PREFIX + name for name in self.shipped_checks if name not in FIRST_CHECKS)
        return check in self.own_checks or check not in (*self.shipped_checks, *renamed)


class _Header(msgspec.Struct):
    format: int


class ResultsFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.plan_path = self.path / "plan.json"

    def cell_path(self, cell: Cell) -> Path:
        return self.path / "cells" / slug(cell.id)

    def speed_path(self, cell: Cell) -> Path:
        """Where the extra starts for a cell's speed have their records and logs, laid out as a run's are."""
        return self.cell_path(cell) / "speed"

    def _file(self, trial: Trial, stem: str, suffix: str) -> Path:
        number = "" if trial.number == 1 else f"-{trial.number}"
        return self.cell_path(trial.cell) / f"{stem}{number}{suffix}"

    def log_path(self, trial: Trial) -> Path:
        return self._file(trial, "engine", ".log")

    def record_path(self, trial: Trial) -> Path:
        return self._file(trial, "record", ".json")

    def name_of(self, path: Path) -> str | None:
        """How records and results name a file of this folder, if it is there."""
        return str(path.relative_to(self.path)) if path.exists() else None

    def take_log(self, trial: Trial, source: Path, *, is_final: bool = False) -> str | None:
        """Makes a log from elsewhere this trial's, and gives its name. A final one is linked, if it can be."""
        log = self.log_path(trial)
        if source != log and source.exists():
            with partial_file(log.parent) as partial:
                with suppress(OSError):
                    if is_final:
                        partial.hardlink_to(source)
                if not partial.exists():
                    shutil.copyfile(source, partial)
                partial.replace(log)
        return self.name_of(log)

    def write_plan(self, plan: Plan, redactor: Redactor) -> None:
        write_atomically(self.plan_path, redactor.json(plan))

    def write(self, record: Record, redactor: Redactor) -> None:
        """Stores a record with its secrets masked. Checks read it from here, so no message of theirs can hold one."""
        write_atomically(self.record_path(Trial(record.cell, record.trial)), redactor.json(record))

    def read(self, trial: Trial) -> Record | None:
        try:
            return read_record(self.record_path(trial))
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            return None

    def require_own(self) -> None:
        """Raises `UserError` if the folder holds a file with one of a run's names, and no run or search wrote it."""
        names = (*_OURS, *_OF_A_SEARCH)
        found = [name for name in names if os.path.lexists(self.path / name)]
        if not found:
            return
        signs = [
            *(self.path / name for name in found),
            *self.path.glob("trials/*/plan.json"),
            *self.path.glob("cells/*/record.json"),
        ]
        if not any(_is_ours(path) for path in signs if path.suffix == ".json"):
            raise UserError(
                f"--out {self.path}: holds {in_a_row(found)}, which hotfire did not write and would replace; "
                "name a new folder"
            )

    def remove_reports(self) -> None:
        for name in REPORTS:
            (self.path / name).unlink(missing_ok=True)

    def set_aside(self, also: Sequence[str] = ()) -> Path | None:
        """Moves an earlier run's files to `earlier/`, so that they are neither reused nor destroyed."""
        found = [self.path / name for name in (*_OURS, *also) if (self.path / name).exists()]
        if not found:
            return None
        name = time.strftime("%Y-%m-%d-%H%M%S", time.localtime(max(path.stat().st_mtime for path in found)))
        earlier = self.path / "earlier" / name
        while earlier.exists():
            earlier = earlier.with_name(earlier.name + "+")
        earlier.mkdir(parents=True)
        for path in found:
            path.rename(earlier / path.name)
        return earlier

    def replace_with(self, finished: "ResultsFolder") -> None:
        """Sets this folder's run aside, and moves in one that was written on the same file system."""
        self.set_aside()
        for path in (finished.path / name for name in reversed(_OURS)):
            if path.exists():
                path.rename(self.path / path.name)


def _is_ours(path: Path) -> bool:
    """Whether a JSON file has the keys that one of hotfire's has, in any format."""
    try:
        keys = msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw]).keys()
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return False
    return "format" in keys and not keys.isdisjoint(("cells", "cell", "answer", "limits"))


def make_out_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise UserError(f"--out {path}: is a file, or inside one; name a folder") from None


def read_record(path: Path) -> Record:
    """Opens a `record.json` of this or any earlier release."""
    data = path.read_bytes()
    require_known_format(data, path)
    return msgspec.json.decode(data, type=Record)


def require_known_format(data: bytes, path: Path) -> None:
    if (found := msgspec.json.decode(data, type=_Header).format) > FORMAT:
        raise UserError(f"{path}: is in format {found}, and this hotfire reads up to {FORMAT}; upgrade hotfire")
