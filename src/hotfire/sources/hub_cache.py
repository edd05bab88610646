"""hotfire's own cache of the hub. The host's, which production may run from, is read and never written.

The own one has a link to each file of the host's, so nothing is downloaded twice. The links go through a folder
beside it, which is the host's cache: a link on the host, and a read-only mount in a container.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from hotfire.common.errors import RunnerError
from hotfire.common.files import fingerprint, no_home
from hotfire.matrix.command import HUB_IN_CONTAINER, hub_caches

SHARED_IN_CONTAINER = HUB_IN_CONTAINER.with_name("shared-hub")
# What is in these does not change, and is large.
_LINKED = ("blobs", "snapshots")


def shared_cache() -> Path:
    from huggingface_hub import constants  # Slow to import.

    if constants.HF_HUB_CACHE.startswith("~"):
        raise no_home("HF_HUB_CACHE")
    return Path(constants.HF_HUB_CACHE).absolute()


def own_cache() -> Path:
    return hub_caches() / fingerprint(str(shared_cache())) / HUB_IN_CONTAINER.name


def cache_variables(cache: Path) -> dict[str, str]:
    """What makes the hub's clients keep all that they write there."""
    return {
        **dict.fromkeys(("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), str(cache)),
        "HF_XET_CACHE": str(cache / ".xet"),
        "HF_MODULES_CACHE": str(cache / ".modules"),
    }


def link_shared_cache(*, with_its_refs: bool) -> None:
    """Gives the own cache all that the host's has. `with_its_refs`, names such as `main` mean what they mean there."""
    own, shared = own_cache(), shared_cache()
    repositories = [path for path in shared.glob("*--*") if not path.name.startswith("datasets--")]
    try:
        if repositories:
            own.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                own.with_name(SHARED_IN_CONTAINER.name).symlink_to(shared)
        _remove_dead_links(own)
        for repository in repositories:
            for folder, _, names in os.walk(repository):
                for path in (Path(folder, name) for name in names if not name.endswith((".incomplete", ".lock"))):
                    _take(path, path.relative_to(shared), own, with_its_refs=with_its_refs)
    except OSError as error:
        raise RunnerError(
            f"{own} cannot be written ({error.strerror}); set HOTFIRE_CACHE to a folder that can"
        ) from None


def _take(path: Path, name: Path, own: Path, *, with_its_refs: bool) -> None:
    target, kind = own / name, name.parts[1]
    if (os.path.lexists(target) and not (kind == "refs" and with_its_refs)) or not os.access(path, os.R_OK):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if kind not in _LINKED:
        shutil.copyfile(path, target)
        return
    # Another run may have been quicker.
    with suppress(FileExistsError):
        target.symlink_to(os.path.relpath(own.with_name(SHARED_IN_CONTAINER.name) / name, target.parent))


def _remove_dead_links(own: Path) -> None:
    """Of files that the host's cache has lost since. The hub's client could not download over them."""
    for folder, _, names in os.walk(own):
        for path in (Path(folder, name) for name in names):
            if path.is_symlink() and not path.exists():
                path.unlink(missing_ok=True)
