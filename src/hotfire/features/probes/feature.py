"""What the probes add to a run."""

from collections.abc import Sequence

from hotfire.common.errors import UserError
from hotfire.features.probes.api.catalog import probe_names, probes_id_of, probes_of
from hotfire.features.probes.api.changes import mistake_in_skip
from hotfire.features.probes.restart import RestartPlanner
from hotfire.features.probes.step import PROBES
from hotfire.launch.feature import Feature
from hotfire.matrix.cell import Cell


def check_probes(cells: Sequence[Cell]) -> None:
    """Raises `UserError` for a mistake in a file of the user's probes, or in `probes.skip`."""
    for cell in {(cell.folder, cell.settings.probes): cell for cell in cells}.values():
        settings = cell.settings.probes
        if settings.files:
            probes_of(cell)
        for name in settings.skip if settings.enabled else ():
            if mistake := mistake_in_skip(name, probe_names(cell), strict=settings.strict):
                raise UserError(f"{cell.file}: probes.skip: {name!r} is no probe or field of the API; {mistake}")


FEATURE = Feature(final_step=PROBES, planner=RestartPlanner, check_settings=check_probes, fingerprint=probes_id_of)
