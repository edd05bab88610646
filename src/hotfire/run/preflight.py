"""The mistakes that a plan does not show by itself. They have to show before anything starts."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hotfire.common.errors import RunnerError, UserError
from hotfire.deployment.container import Mount
from hotfire.load.prompt_file import prompts_id_of
from hotfire.matrix.cell import Cell
from hotfire.matrix.named_files import mounts_of
from hotfire.run.features import all_features


def check_feature_settings(cells: Sequence[Cell]) -> None:
    for feature in all_features():
        if feature.check_settings:
            feature.check_settings(cells)


def check_before_running(cells: Sequence[Cell]) -> None:
    """Raises `UserError` for whatever would keep these cells from running as they are meant to."""
    cells = [cell for cell in cells if not cell.is_stored]
    for cell in cells:
        prompts_id_of(cell)
        if cell.deployed and cell.deployed.missing:
            raise UserError("\n".join(f"{cell.deployed.file}: needs {each}" for each in cell.deployed.missing))
    check_feature_settings(cells)
    _check_volumes([cell for cell in cells if cell.backend.is_on_this_host])
    _check_images([cell for cell in cells if not cell.backend.is_on_this_host])


def _check_images(cells: Sequence[Cell]) -> None:
    """Raises `UserError` for an image that only this host has, unless the pod says that its node has it too."""
    pulled = (
        cell
        for cell in cells
        if not (cell.pod_template and cell.pod_template.container.get("imagePullPolicy") == "Never")
    )
    for image, cell in {cell.settings.image: cell for cell in pulled if cell.settings.image}.items():
        from hotfire.sources.image import was_built_here  # Slow to import.

        with suppress(RunnerError):
            if was_built_here(image):
                raise UserError(
                    f"{cell.file}: {image} was built on this host, so no cluster can pull it; docker push it"
                )


def _check_volumes(cells: Sequence[Cell]) -> None:
    """Raises `UserError` if a model is in a named volume that this host does not have."""
    holders = {mount: cell for cell in cells if cell.deployed for mount in _volumes_with_the_model(cell)}
    if not holders:
        return
    from hotfire.host import daemon  # Slow to import.
    from hotfire.host.copy_on_write import find_volume

    # Without a daemon, each cell says so itself.
    with suppress(RunnerError), daemon.connect() as client:
        for mount, cell in holders.items():
            if find_volume(client, mount.source) is None:
                raise UserError(
                    f"{cell.file}: the model is in the volume {mount.source}, which this host does not have; run where "
                    f"production does, or add docker: {{volumes: [./folder:{mount.target}]}}"
                )


def _volumes_with_the_model(cell: Cell) -> list[Mount]:
    named = (mount for mount in mounts_of(cell) if "/" not in mount.source and cell.protects(mount.target))
    return [mount for mount in named if Path(cell.model).is_relative_to(mount.target)]
