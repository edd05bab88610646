"""Finds versions that would run the very same thing, as when `{version}` is forgotten in an image's tag."""

from collections.abc import Iterator, Sequence

from hotfire.engines.catalog import engine_names
from hotfire.matrix.cell import Cell, rows_of
from hotfire.matrix.settings import Settings

_SOURCE_KEYS = ("image", "conda", "pip", "pip_args", "pip_force", "pip_before", "python")
# These say how a version is judged or waited for, and not what runs.
_OTHER_KEYS = ("limits", "timeouts", "repeat", "reuse_engine", "behaves_as", "probes", "stress")
_LAUNCH_KEYS = tuple(key for key in Settings.__struct_fields__ if key not in (*_SOURCE_KEYS, *_OTHER_KEYS))


def launch_text(cell: Cell, *, with_source: bool = True) -> list[object]:
    """What the matrix says is to be run. The flags that a profile adds for a release do not make another engine."""
    profile = cell.profile
    flags = (word for value in profile.flags.values() for word in value)
    words = (*profile.command, *(profile.image_command or ()), *flags, *profile.env.values())
    keys = _SOURCE_KEYS + _LAUNCH_KEYS if with_source else _LAUNCH_KEYS
    return [
        *(getattr(cell.settings, key) for key in keys),
        "{version}" in " ".join(words) and cell.version,
        cell.config,
        cell.pod_template and cell.pod_template.start,
        with_source and cell.build,
    ]


def _has_own_command(cell: Cell) -> bool:
    """Whether the matrix gives the command, or a profile of the user's does and there is no source."""
    settings = cell.settings
    has_source = settings.image or settings.conda or settings.pip
    return cell.has_own_command or not (has_source or cell.profile.name in engine_names())


def repeated_versions(cells: Sequence[Cell]) -> Iterator[tuple[Cell, Cell]]:
    """A version and a later one that have the same text in every row that they share.

    A `command` of the user's may tell versions apart in ways that no text shows.
    """
    texts: dict[str, dict[int, list[object]]] = {}
    first_cells: dict[str, Cell] = {}
    for number, row in enumerate(rows_of([cell for cell in cells if not _has_own_command(cell)])):
        for cell in row:
            texts.setdefault(cell.version, {})[number] = launch_text(cell)
            first_cells.setdefault(cell.version, cell)
    # Only versions with one source can be the same, which spares a long list the comparison of every pair.
    by_source: dict[tuple[object, ...], list[str]] = {}
    for version, cell in first_cells.items():
        earlier = by_source.setdefault((cell.settings.image, cell.settings.conda, cell.settings.pip), [])
        own = texts[version]
        for other in earlier:
            if (rows := own.keys() & texts[other].keys()) and all(own[row] == texts[other][row] for row in rows):
                yield first_cells[other], cell
                break
        earlier.append(version)
