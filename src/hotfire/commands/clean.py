"""Removes the leftovers of dead runs, and on request what hotfire has cached."""

import shutil
from contextlib import suppress
from pathlib import Path

import docker.errors

from hotfire.backends.kubernetes.keeper import Whereabouts, noted_leftovers, remove_leftovers
from hotfire.common.errors import RunnerError
from hotfire.common.files import cache_dir
from hotfire.common.text import counted
from hotfire.host import daemon, leftovers, locks, owner
from hotfire.host.runner_profile import choose_runner
from hotfire.sources.overlay import REPOSITORY, overlay_label

# Not `engines`, which holds weights that an engine downloaded.
_CACHED = ("environments", "conda", "pip", "wheels", "images", "models", "worktrees", "prompts", "held-files", "refs")


def clean_up(*, prune: bool, context: str | None = None, namespace: str | None = None) -> tuple[list[str], list[str]]:
    """Removes the leftovers, and gives what was removed and notes on what could not be."""
    choose_runner().apply()
    removed, notes = leftovers.end_processes(owner.is_dead), list[str]()
    leftovers.remove_folders(owner.is_dead)
    owner.sweep_dead_owners()
    _remove_pods(Whereabouts(context, namespace), removed, notes)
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


def _remove_pods(named: Whereabouts, removed: list[str], notes: list[str]) -> None:
    """No cluster is asked unless it is named, or a dead run of this host's had pods in it."""
    places: list[tuple[Path | None, Whereabouts]] = [*noted_leftovers(), *([(None, named)] if any(named) else [])]
    for note, where in places:
        try:
            names, others = remove_leftovers(where, note.name if note else None)
        except RunnerError as error:
            notes.append(f"pods were not looked at: {error}")
            continue
        removed += (f"pod {name}" for name in names)
        if note:
            note.unlink(missing_ok=True)
        elif others:
            notes.append(f"{counted(others, 'pod')} of hotfire's may be a live run's, and will end by the deadline")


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
