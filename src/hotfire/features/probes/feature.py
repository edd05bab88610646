"""What the probes add to a run."""

from collections.abc import Sequence

from msgspec.structs import replace

from hotfire.common.errors import UserError
from hotfire.features.probes.answers.further.tasks import TOOL_PROBE
from hotfire.features.probes.api.catalog import probe_names, probes_id_of, probes_of
from hotfire.features.probes.api.changes import mistake_in_skip
from hotfire.features.probes.restart import RestartPlanner
from hotfire.features.probes.step import PROBES
from hotfire.launch.feature import Feature
from hotfire.matrix.cell import Cell
from hotfire.matrix.settings import FURTHER_PARTS, QUESTIONS


def check_probes(cells: Sequence[Cell]) -> None:
    """Raises `UserError` for a mistake in a file of the user's probes, or in `probes.skip`."""
    for cell in {(cell.folder, cell.settings.probes): cell for cell in cells}.values():
        settings = cell.settings.probes
        if settings.files:
            probes_of(cell)
        for name in settings.skip if settings.enabled else ():
            if mistake := mistake_in_skip(
                name, [*probe_names(cell), QUESTIONS, *FURTHER_PARTS], strict=settings.strict
            ):
                raise UserError(f"{cell.file}: probes.skip: {name!r} is no probe or field of the API; {mistake}")


def only_for(cell: Cell, check: str, parts: Sequence[str]) -> Cell:
    """`api` keeps all its probes, since a field counts as gone only if no response has it."""
    probes = cell.settings.probes
    if check == "api":
        probes = replace(probes, skip=(*probes.skip, QUESTIONS))
    elif check == "answers":
        probes = replace(probes, skip=(*probes.skip, *(name for name in probe_names(cell) if name != TOOL_PROBE)))
    else:
        probes = replace(probes, enabled=False)
    return replace(cell, settings=replace(cell.settings, probes=probes))


FEATURE = Feature(
    final_step=PROBES, planner=RestartPlanner, check_settings=check_probes, fingerprint=probes_id_of, only_for=only_for
)
