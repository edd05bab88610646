"""Stamps what an engine reads besides its program and its weights, so that `--resume` sees an edit."""

import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from hotfire.common.files import fingerprint
from hotfire.matrix.cell import Cell
from hotfire.matrix.inputs import CODE_AND_SETTINGS, named_files
from hotfire.matrix.named_files import mounts_of

_MOST_FILES = 50_000
# Stands for what cannot be looked at. No later run has it, so none takes a record as current.
_UNSEEN = uuid.uuid4().hex


def stamp_inputs(cell: Cell) -> str:
    stamps: list[object] = [_stamp(path) for path in named_files(cell)]
    for mount in mounts_of(cell):
        if "/" not in mount.source and not cell.backend.is_on_this_host:
            continue
        source = Path(mount.source) if "/" in mount.source else _folder_of_volume(mount.source)
        stamps += _stamps_under(source) if source else ()
    return fingerprint(stamps)


def _folder_of_volume(name: str) -> Path | None:
    from hotfire.host import daemon  # Slow to import.
    from hotfire.host.copy_on_write import find_volume

    with daemon.connect() as client:
        volume = find_volume(client, name)
    return Path(volume["Mountpoint"]) if volume else None


def _stamps_under(source: Path) -> Iterator[object]:
    if os.path.isfile(source):  # noqa: PTH113 (Path's raises where it may not look)
        yield _stamp(source) if source.suffix != ".log" else None
        return
    errors: list[OSError] = []
    seen = 0
    for folder, folders, names in os.walk(source, onerror=errors.append):
        folders[:] = sorted(set(folders) - {".git", "__pycache__"})
        # The results of a run, which may be in a mounted folder, change with each.
        if "plan.json" in names and "cells" in folders:
            folders.clear()
            continue
        is_refs = Path(folder).name == "refs"
        yield from (_stamp(Path(folder, name)) for name in sorted(names) if is_refs or name.endswith(CODE_AND_SETTINGS))
        if (seen := seen + len(names)) > _MOST_FILES:
            break
    if errors or seen > _MOST_FILES:
        yield _UNSEEN


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return path.name, status.st_size, status.st_mtime_ns
