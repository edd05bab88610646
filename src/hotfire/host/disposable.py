"""A container that is removed whatever happens, even if hotfire is killed."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import docker
import docker.errors
from docker.models.containers import Container

from hotfire.common import interruption
from hotfire.common.errors import RunnerError
from hotfire.common.threads import in_background
from hotfire.common.vocabulary import OWNER_LABEL
from hotfire.host import daemon
from hotfire.host import owner as owners
from hotfire.host.container_watchdog import remove_with_volumes
from hotfire.host.watchdog import start_watchdog

# After a signal there is no time to wait for a slow daemon; the watchdog finishes the job.
_PATIENCE_WHEN_INTERRUPTED_S = 3


def labels_of(owner: owners.Owner, kind: str) -> dict[str, str]:
    return {daemon.LABEL: kind, OWNER_LABEL: owner.id}


@contextmanager
def disposable_container(
    client: docker.DockerClient, owner: owners.Owner, image: str, **options: Any
) -> Iterator[Container]:
    """Creates a container without starting it, and removes it when the block ends."""
    with cleaned_up(client, owner):
        yield create_container(client, owner, image, **options)


def create_container(client: docker.DockerClient, owner: owners.Owner, image: str, **options: Any) -> Container:
    """The owner's one container. `auto_remove` would take the exit state with it."""
    with interruption.held(), daemon.docker_errors("create the container"):
        return client.containers.create(
            image, name=f"hotfire-{owner.id}", labels=labels_of(owner, "container"), **options
        )


@contextmanager
def cleaned_up(client: docker.DockerClient, owner: owners.Owner, inherit: Sequence[int] = ()) -> Iterator[None]:
    """Removes the container and the volumes that are made for the owner in this block."""
    name = f"hotfire-{owner.id}"
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    watchdog = start_watchdog(
        "container_watchdog", [name], (owner.descriptor, *inherit), stdin=subprocess.PIPE, **silent
    )
    assert watchdog.stdin
    try:
        yield
    finally:
        with interruption.held(), watchdog.stdin:
            _remove(client, name)
            with suppress(OSError):
                watchdog.stdin.write(b"\n")
                watchdog.stdin.close()
            watchdog.wait()


def _remove(client: docker.DockerClient, name: str) -> None:
    removal = in_background(lambda: remove_with_volumes(client, name))
    try:
        with daemon.docker_errors(f"remove the container {name}"):
            removal.result(_PATIENCE_WHEN_INTERRUPTED_S if interruption.requested.is_set() else None)
    except (RunnerError, TimeoutError) as error:
        if interruption.requested.is_set():
            raise KeyboardInterrupt from None
        raise RunnerError(f"{error}. Then run hotfire clean") from None
