"""Removes the leftovers of dead runs, and on request what hotfire has cached."""

import shutil
from contextlib import suppress

import docker.errors

from hotfire.common.errors import RunnerError
from hotfire.common.files import cache_dir
from hotfire.host import daemon, leftovers, locks, owner
from hotfire.host.runner_profile import choose_runner
from hotfire.sources.overlay import REPOSITORY, overlay_label

# Not `engines`, which holds weights that an engine downloaded.
_CACHED = ("environments", "conda", "pip", "wheels", "images", "models", "worktrees", "prompts", "held-files", "refs")


def clean_up(*, prune: bool) -> tuple[list[str], list[str]]:
    """Removes the leftovers, and gives what was removed and notes on what could not be."""
    choose_runner().apply()
    removed, notes = leftovers.end_processes(owner.is_dead), []
    leftovers.remove_folders(owner.is_dead)
    owner.sweep_dead_owners()
    if prune and any(locks.lock_dir().glob("owner-*")):
        prune = False
        notes.append("nothing was pruned, since a run is live and may need it")
    try:
        removed += leftovers.remove_containers(owner.is_dead)
        removed += _prune_images() if prune else []
    except RunnerError as error:
        notes.append(f"containers were not looked at: {error}")
    for folder in (cache_dir() / name for name in _CACHED if prune):
        if folder.exists():
            shutil.rmtree(folder)
            removed.append(str(folder))
    return removed, notes


def _prune_images() -> list[str]:
    removed = []
    with daemon.connect() as client, daemon.docker_errors("list images"):
        bases = client.images.list(f"{REPOSITORY}:base-*")
        for image in (*client.images.list(REPOSITORY, filters={"label": overlay_label()}), *bases):
            for tag in (tag for tag in image.tags if tag.startswith(f"{REPOSITORY}:")):
                # One that a container of the user's needs stays.
                with suppress(docker.errors.APIError):
                    client.images.remove(tag)
                    removed.append(f"image {tag}")
    return removed
