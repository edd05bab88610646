"""Where a cell's engine runs, and what can be done to it there. Features and checks ask this, and never which it is."""

from typing import NamedTuple

from hotfire.matrix.settings import Settings


class BackendKind(NamedTuple):
    # The module that has its `BACKEND`.
    module: str
    # hotfire starts and stops the engine, as often as it needs to.
    can_be_started: bool = True
    # Its memory, its GPUs and its log are in sight.
    can_be_measured: bool = True
    # It has no other clients, so it may be sent what could kill it.
    can_take_harm: bool = True
    # It has this host's hardware and files. hotfire can then fetch, build and install for it.
    is_on_this_host: bool = True


_PROCESS = BackendKind("hotfire.backends.process")
_DOCKER = BackendKind("hotfire.backends.docker.backend")
_URL = BackendKind(
    "hotfire.backends.url", can_be_started=False, can_be_measured=False, can_take_harm=False, is_on_this_host=False
)
_KUBERNETES = BackendKind("hotfire.backends.kubernetes.backend", is_on_this_host=False)


def backend_kind(settings: Settings) -> BackendKind:
    if settings.url:
        return _URL
    if settings.kubernetes.enabled:
        return _KUBERNETES
    return _DOCKER if settings.image else _PROCESS
