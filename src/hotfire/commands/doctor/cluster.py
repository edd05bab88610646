"""Probes of a Kubernetes cluster. Each returns what it found, or raises `RunnerError` with the fix."""

from functools import partial

from hotfire.backends.kubernetes.backend import cluster_of
from hotfire.backends.kubernetes.handover import require_small
from hotfire.backends.kubernetes.pod import create_at_lowest_priority
from hotfire.backends.kubernetes.rights import require_rights
from hotfire.cluster.client import Cluster, ClusterError
from hotfire.cluster.loop import finish
from hotfire.common.errors import RunnerError
from hotfire.common.text import excerpt
from hotfire.matrix.cell import Cell
from hotfire.matrix.model import ModelKind
from hotfire.matrix.pod.handover import files_for
from hotfire.matrix.pod.manifest import planned_pod
from hotfire.matrix.secrets import redactor_for


def rights(context: str | None, namespace: str | None) -> str:
    try:
        require_rights(cluster := Cluster(context, namespace))
    except ClusterError as error:
        raise RunnerError(
            f"it does not answer ({excerpt(error.said, 200)}); check that kubectl get pods works"
        ) from None
    way = "to each pod's address" if cluster.access.is_inside else "through a forwarded port"
    return f"hotfire has its rights in the namespace {cluster.namespace}, and sends the load {way}"


def pod(cell: Cell) -> str:
    """The API server validates and admits it, and creates nothing."""
    if cell.located_model.kind is not ModelKind.BUILTIN:
        require_small(files_for(cell))
    try:
        is_lowest = finish(create_at_lowest_priority(partial(cluster_of(cell).create, dry_run=True), planned_pod(cell)))
    except ClusterError as error:
        said = redactor_for([cell]).text(excerpt(error.said, 400))
        raise RunnerError(f"the cluster refuses it ({said}); hotfire plan --json shows it") from None
    if not is_lowest:
        return "the cluster would take it, at its default priority; runners/kubernetes/priority.yaml lowers that"
    return "the cluster would take it, at a priority that evicts nothing"
