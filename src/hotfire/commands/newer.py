"""Tells someone who has named no versions which ones there are."""

import shlex
from contextlib import suppress
from pathlib import Path

from hotfire.common.errors import RunnerError, UserError
from hotfire.common.text import counted
from hotfire.common.threads import in_background
from hotfire.deployment.engine import is_floating
from hotfire.engines.versions import release_of
from hotfire.matrix.deployed import CURRENT
from hotfire.matrix.plan import plan
from hotfire.sources.image import was_built_here
from hotfire.sources.published import ANY_VERSION, can_be_listed, published_after

_MOST_SHOWN = 5
_PATIENCE_S = 20


def advice_on_versions(matrix: Path, release: str | None) -> list[str]:
    """`release` is the deployed one, for a matrix that does not show it. A matrix that is not yet whole gets none."""
    with suppress(UserError):
        cells = plan([str(matrix)])
        deployed = release or cells[0].version
        if cells[0].version == CURRENT or is_floating(cells[0].settings.image or "@"):
            return list(cells[0].doubts)
        template = plan([str(matrix)], versions=ANY_VERSION)[0]
        if not can_be_listed(template) or _has_no_registry(cells[0].settings.image):
            return []
        run = f"hotfire run {shlex.quote(str(matrix))} --gate --versions"
        try:
            newer = in_background(lambda: published_after(template, deployed)).result(_PATIENCE_S)
        except (RunnerError, TimeoutError) as error:
            why = str(error) or f"there was no answer in {_PATIENCE_S} s"
            return [f"Newer releases are not known, since {why}.", f"To test one: {run} {deployed},NEW"]
        if not newer:
            return [f"No release is newer than {deployed}."] if release_of(deployed) else []
        shown = ", ".join(["..."] * (len(newer) > _MOST_SHOWN) + newer[-_MOST_SHOWN:])
        if release_of(deployed) is None:
            return [f"The latest releases: {shown}", f"To test the latest: {run} YOURS,{newer[-1]}"]
        return [
            f"{counted(len(newer), 'release')} after {deployed}: {shown}",
            f"To test the latest: {run} {shlex.quote(f'{deployed},{newer[-1]}')}",
        ]
    return []


def _has_no_registry(image: str | None) -> bool:
    with suppress(RunnerError):
        return image is not None and was_built_here(image)
    return False
