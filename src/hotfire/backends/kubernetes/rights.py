"""Whether the cluster lets hotfire do all that a launch takes. A pod that it could not delete must not be made."""

import asyncio

from hotfire.backends.kubernetes.pod import patiently
from hotfire.cluster.client import Cluster
from hotfire.cluster.loop import finish
from hotfire.common.errors import RunnerError

_NEEDED = {"pods": ("get", "list", "create", "delete"), "pods/exec": ("get", "create"), "pods/log": ("get",)}
_FROM_OUTSIDE = {"pods/portforward": ("get", "create")}


def require_rights(cluster: Cluster, *, is_patient: bool = False) -> None:
    needed = _NEEDED if cluster.access.is_inside else _NEEDED | _FROM_OUTSIDE
    rights = [(verb, resource) for resource, verbs in needed.items() for verb in verbs]

    async def ask() -> list[bool]:
        return await asyncio.gather(*(cluster.allows(*right) for right in rights))

    answers = finish(patiently(ask) if is_patient else ask())
    if missing := [" ".join(right) for right, is_given in zip(rights, answers, strict=True) if not is_given]:
        raise RunnerError(
            f"in the namespace {cluster.namespace}, hotfire may not {', '.join(missing)}; "
            "give its account the Role in runners/kubernetes/rights.yaml, or set kubernetes.namespace"
        )
