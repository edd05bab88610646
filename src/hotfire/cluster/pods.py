"""Finds the pods that hotfire has made. Nothing without an owner's label is ever touched."""

import asyncio
from collections.abc import Callable

from hotfire.cluster.client import Cluster
from hotfire.cluster.pod_state import PodState
from hotfire.common.vocabulary import OWNER_LABEL


async def delete_pods(
    cluster: Cluster, chosen: Callable[[PodState], bool], owner: str | None = None
) -> tuple[list[str], int]:
    """Gives the names of those that it deleted, and how many others there are."""
    pods = await cluster.pods({OWNER_LABEL: owner})
    names = [pod.metadata.name for pod in pods if chosen(pod)]
    await asyncio.gather(*map(cluster.delete, names))
    return names, len(pods) - len(names)
