"""Reads from a pod's status what is the cluster's doing, and so says nothing of the engine."""

import math
import re

from hotfire.cluster.pod_state import Phase, PodState
from hotfire.common.text import excerpt

_AGAIN = "run the cell again"
_NEVER_PULLED = re.compile(r"(?i)not found|manifest unknown|does not exist|denied|unauthorized|no match for platform")
_OF_A_BUSY_NODE = re.compile(r"failed to sync \w+ cache|context deadline exceeded|failed to reserve container name")
# The kubelet tries a pull again after 10, 20 and 40 s.
_PULLING_AGAIN_S = 90
_CANNOT_START = {
    "InvalidImageName": "correct the name of its image",
    "ErrImageNeverPull": "push the image to a registry, and remove imagePullPolicy: Never",
    "CreateContainerConfigError": "set kubernetes.namespace to the one that has its Secrets and ConfigMaps",
    "CreateContainerError": "check the node's container runtime",
    "RunContainerError": "check the command, and the node's container runtime",
    "ErrImagePull": "check the image's name and the pod's imagePullSecrets",
    "ImagePullBackOff": "check the image's name and the pod's imagePullSecrets",
}
# In the place of an exit.
_NO_EXIT = ("ContainerStatusUnknown", "Unknown")


def why_lost(pod: PodState | None, engine: str) -> str | None:
    if pod is None:
        return f"someone, or the loss of its node, deleted the engine's pod; {_AGAIN}"
    status = pod.status
    if status.reason == "DeadlineExceeded":
        return "the engine's pod ran into its deadline; raise kubernetes.deadline"
    disruption = pod.condition("DisruptionTarget", "True")
    if disruption or status.reason or status.phase == "Unknown":
        said = disruption or status
        why = _in_words(said.reason or "its node is lost", said.message)
        return f"the cluster took the engine's pod away ({why}); {_AGAIN}"
    if pod.metadata.deletion_timestamp:
        return f"someone deleted the engine's pod; {_AGAIN}"
    if (ended := pod.container(engine).state.terminated) and ended.reason in _NO_EXIT:
        return f"the node lost the engine's container; {_AGAIN}"
    return None


def why_stuck(pod: PodState) -> tuple[str, float] | None:
    """Why a container does not start, with the fix, and for how many seconds that may yet pass."""
    for container in pod.containers:
        waiting = container.state.waiting or Phase()
        if fix := _CANNOT_START.get(waiting.reason):
            why = f"the engine's pod cannot start ({_in_words(waiting.reason, waiting.message)}); {fix}"
            if _OF_A_BUSY_NODE.search(waiting.message):
                return why, math.inf
            may_pass = waiting.reason in ("ErrImagePull", "ImagePullBackOff") and not _NEVER_PULLED.search(
                waiting.message
            )
            return why, _PULLING_AGAIN_S if may_pass else 0
    return None


def _in_words(reason: str, message: str) -> str:
    return f"{reason}: {excerpt(message, 300)}" if message else reason
