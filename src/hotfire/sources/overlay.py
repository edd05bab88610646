"""Looks into an image's Python, and derives an image with pip packages on top."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
import docker.errors
import msgspec
from docker.models.containers import Container
from docker.types import Mount

from hotfire.common.errors import RunnerError
from hotfire.common.files import cache_dir, fingerprint, slug, write_atomically
from hotfire.common.progress import Activity, Say
from hotfire.common.vocabulary import OWNER_LABEL
from hotfire.host import daemon, owner
from hotfire.host.disposable import disposable_container
from hotfire.matrix.cell import Cell
from hotfire.packages.cache import cache_lock
from hotfire.packages.source import Source
from hotfire.sources.pip import PipInstall, Python, installed_packages, run_pip

REPOSITORY = "hotfire-overlay"
_WHEELS = Path("/hotfire/wheels")
_PASSED_TO_PIP = (
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_TRUSTED_HOST",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
)


@contextmanager
def _python_in(
    client: docker.DockerClient, image: str, program: str, mounts: Sequence[Mount] = ()
) -> Iterator[tuple[Container, Python]]:
    """An idle container of the image, and a way to run its Python.

    pip runs by `exec`, so that an index's password in its arguments is not kept in the image's settings.
    """
    env = {name: os.environ[name] for known in _PASSED_TO_PIP for name in (known, known.lower()) if name in os.environ}
    env |= {"PIP_BREAK_SYSTEM_PACKAGES": "1", "PIP_NO_CACHE_DIR": "1", "PIP_ROOT_USER_ACTION": "ignore"}
    idle: dict[str, Any] = {"entrypoint": [""], "command": [program, "-c", "import signal; signal.pause()"]}
    with (
        owner.owning() as owning,
        disposable_container(client, owning, image, network_mode="host", mounts=list(mounts), **idle) as container,
    ):

        def python(arguments: Sequence[str]) -> tuple[int, str]:
            code, output = container.exec_run([program, *arguments], environment=env, user="0")
            assert isinstance(output, bytes)
            return 1 if code is None else code, output.decode(errors="replace")

        with daemon.docker_errors(f"run {program} in the image (set python to the path that it has there)"):
            container.start()
        with daemon.docker_errors("install into the image"):
            yield container, python


def overlay_label() -> str:
    """Names the cache, so that pruning one user's leaves another's images alone."""
    return f"{daemon.LABEL}=overlay-{fingerprint(str(cache_dir()))}"


def packages_in(image_id: str, program: str) -> dict[str, str]:
    """The versions of an image's Python packages. Empty for an image with no Python."""
    note = cache_dir() / "images" / f"{slug(image_id + program)}.json"
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(note.read_bytes(), type=dict[str, str])
    try:
        with daemon.connect() as client, _python_in(client, image_id, program) as (_, python):
            packages = installed_packages(python)
    except RunnerError:
        return {}
    write_atomically(note, msgspec.json.encode(packages))
    return packages


def overlay(base: Source, cell: Cell, say: Say) -> Source:
    assert base.image_id
    say(Activity.INSTALL, f"{', '.join(cell.settings.pip)} on {cell.settings.image}")
    install, program, image = PipInstall.of(cell), cell.settings.python or "python3", base.image_id
    # Committing many gigabytes is one long call.
    with daemon.connect(timeout_s=3600) as client:

        def resolve(arguments: Sequence[str]) -> str:
            with _python_in(client, image, program) as (_, python):
                install.upgrade_pip(python)
                return run_pip(python, *arguments)

        identity, notes = install.identity((image, program, overlay_label()), resolve)
        with cache_lock(REPOSITORY, identity), daemon.docker_errors("derive an image"):
            try:
                derived = str(client.images.get(f"{REPOSITORY}:{identity}").id)
            except docker.errors.ImageNotFound:
                derived = _derive(client, image, program, install, identity)
    return msgspec.structs.replace(base, id=derived, image_id=derived, notes=(*base.notes, *notes))


def _derive(client: docker.DockerClient, image: str, program: str, install: PipInstall, tag: str) -> str:
    inside = [str(_WHEELS / path.parent.name / path.name) for path in install.archives]
    mounts = [
        Mount(target, str(path), "bind", read_only=True) for target, path in zip(inside, install.archives, strict=True)
    ]
    settings = client.images.get(image).attrs["Config"] or {}
    changes = [
        f"ENTRYPOINT {json.dumps(settings.get('Entrypoint') or [])}",
        f"CMD {json.dumps(settings.get('Cmd') or [])}",
        # Or `hotfire clean` would take the user's own containers of this image for leftovers.
        f'LABEL {overlay_label()} {OWNER_LABEL}=""',
    ]
    with _python_in(client, image, program, mounts) as (container, python):
        install.upgrade_pip(python)
        install.install(python, inside)
        return str(container.commit(REPOSITORY, tag, changes="\n".join(changes)).id)
