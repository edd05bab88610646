"""One pod of hotfire's, from its creation to its deletion."""

import asyncio
import os
import socket
import time
import uuid
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from hotfire.backends.kubernetes.keeper import keeper_for
from hotfire.cluster.client import Cluster, ClusterError
from hotfire.cluster.loop import finish
from hotfire.cluster.pod_state import PodState
from hotfire.common import interruption
from hotfire.common.vocabulary import OWNER_LABEL
from hotfire.matrix.pod.manifest import Json

T = TypeVar("T")

# runners/kubernetes/priority.yaml makes it: it is below every ordinary pod, and evicts none.
_PRIORITY_CLASS = "hotfire"
# How long the API server or a node may be silent.
PATIENCE_S = 30
_GOING_S = 10
_DELETING_WHEN_INTERRUPTED_S = 1.5


async def patiently(call: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """An API server is away for a moment whenever it is upgraded."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            return await call()
        except ClusterError as error:
            if not error.may_pass or time.monotonic() > deadline or interruption.requested.is_set():
                raise
        await asyncio.sleep(0.5)


async def create_at_lowest_priority(create: Callable[[Json], Awaitable[None]], manifest: Json) -> bool:
    """False if the cluster lacks that class, so that the pod has the default priority."""
    try:
        await create(manifest | {"spec": manifest["spec"] | {"priorityClassName": _PRIORITY_CLASS}})
    except ClusterError as error:
        if "no PriorityClass" not in error.said:
            raise
        await create(manifest)
        return False
    return True


class Pod:
    def __init__(self, cluster: Cluster, manifest: Json) -> None:
        self.cluster = cluster
        self.name = f"hotfire-{uuid.uuid4().hex[:12]}"
        self.manifest = manifest
        # Its container's name.
        self.engine: str = manifest["spec"]["containers"][0]["name"]
        self.owner = keeper_for(cluster).owner.id

    async def create(self) -> None:
        metadata = {key: value for key, value in self.manifest["metadata"].items() if key != "generateName"}
        metadata |= {
            "name": self.name,
            "labels": metadata["labels"] | {OWNER_LABEL: self.owner},
            "ownerReferences": await self._owners(),
        }
        await create_at_lowest_priority(self._create, self.manifest | {"metadata": metadata})

    async def _create(self, manifest: Json) -> None:
        try:
            await patiently(lambda: self.cluster.create(manifest))
        except ClusterError as error:
            # An attempt whose answer was lost has made it.
            if "already exists" not in error.said:
                raise

    async def _owners(self) -> list[dict[str, str]]:
        """hotfire's own pod, so that the cluster deletes this one with it. An owner has to be in its namespace."""
        access = self.cluster.access
        if not access.is_inside or access.config.namespace != self.cluster.namespace:
            return []
        own = await patiently(lambda: self.cluster.get(os.environ.get("HOSTNAME") or socket.gethostname()))
        return [{"apiVersion": "v1", "kind": "Pod", "name": own.metadata.name, "uid": own.metadata.uid}] if own else []

    async def state(self) -> PodState | None:
        """A node says why it stopped a pod only when it calls the pod ended, which is after its containers."""
        deadline = time.monotonic() + _GOING_S
        while True:
            state = await patiently(lambda: self.cluster.get(self.name))
            is_ending = state and state.container(self.engine).state.terminated and not state.has_ended
            if not is_ending or time.monotonic() > deadline:
                return state
            await asyncio.sleep(0.3)

    async def delete(self) -> None:
        """It waits until the pod is gone, since the next one may need its GPU or its quota."""
        await patiently(lambda: self.cluster.delete(self.name))
        keeper_for(self.cluster).pods.discard(self.name)
        deadline = time.monotonic() + _GOING_S
        while time.monotonic() < deadline and not interruption.requested.is_set() and await self.cluster.get(self.name):
            await asyncio.sleep(0.3)


@contextmanager
def kept(pod: Pod) -> Iterator[Pod]:
    """Deletes the pod when the block ends. What cannot be deleted then is left to the watchdog."""
    keeper_for(pod.cluster).pods.add(pod.name)
    try:
        yield pod
    finally:
        patience_s = _DELETING_WHEN_INTERRUPTED_S if interruption.requested.is_set() else None
        with suppress(ClusterError, TimeoutError):
            finish(asyncio.wait_for(pod.delete(), patience_s))
