"""Sees to it that no pod outlives the process that made it, and finds those that have."""

import atexit
import functools
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import msgspec

from hotfire.cluster.client import Cluster
from hotfire.cluster.loop import finish
from hotfire.cluster.pod_state import PodState
from hotfire.cluster.pods import delete_pods
from hotfire.common.files import cache_dir, write_atomically
from hotfire.common.vocabulary import OWNER_LABEL
from hotfire.host.owner import has_ended_here, is_dead, owning
from hotfire.host.watchdog import start_watchdog

_PATIENCE_AT_EXIT_S = 3
# A run that lives deletes a pod within seconds of its end.
_LINGERING = timedelta(minutes=10)
_starting = threading.Lock()


class Whereabouts(NamedTuple):
    context: str | None
    namespace: str | None


def _notes() -> Path:
    """Has a file for each owner that may have pods, which says where."""
    return cache_dir() / "clusters"


class Keeper:
    """The owner of all of a process's pods in one namespace. A watchdog for each pod would take too much memory."""

    def __init__(self, context: str | None, namespace: str) -> None:
        # Those that have not been deleted.
        self.pods: set[str] = set()
        self._stack = ExitStack()
        self.owner = self._stack.enter_context(owning())
        note = _notes() / self.owner.id
        write_atomically(note, msgspec.json.encode(Whereabouts(context, namespace)))
        self._watchdog = start_watchdog(
            "pod_watchdog",
            [self.owner.id, str(note), namespace, context or ""],
            [self.owner.descriptor],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        atexit.register(self._close)

    def _close(self) -> None:
        with self._stack, suppress(subprocess.TimeoutExpired, OSError):
            self._watchdog.communicate(b"" if self.pods else b".", _PATIENCE_AT_EXIT_S)


_keeper = functools.cache(Keeper)


def keeper_for(cluster: Cluster) -> Keeper:
    with _starting:
        return _keeper(cluster.access.context, cluster.namespace)


def noted_leftovers() -> Iterator[tuple[Path, Whereabouts]]:
    """Where this host's dead runs had pods."""
    for note in sorted(_notes().glob("*")):
        if is_dead(note.name):
            with suppress(OSError, msgspec.DecodeError):
                yield note, msgspec.json.decode(note.read_bytes(), type=Whereabouts)


def remove_leftovers(where: Whereabouts, dead_owner: str | None = None) -> tuple[list[str], int]:
    """Gives the pods that it deleted, and the number of those that may be a live run's."""

    def is_left_over(pod: PodState) -> bool:
        owner = pod.metadata.labels[OWNER_LABEL]
        return owner == dead_owner or has_ended_here(owner) or _has_long_ended(pod)

    return finish(delete_pods(Cluster(*where), is_left_over))


def _has_long_ended(pod: PodState) -> bool:
    ends = [each.state.terminated.finished_at for each in pod.containers if each.state.terminated]
    last = max(filter(None, [pod.metadata.creation_timestamp, *ends]))
    # A pod that never got a node has no end but its deadline.
    waited = timedelta(seconds=0 if pod.has_ended else pod.spec.active_deadline_seconds)
    return (pod.has_ended or not pod.spec.node_name) and datetime.now(UTC) > last + waited + _LINGERING
