"""Probes of a Kubernetes cluster. Each returns what it found, or raises `RunnerError` with the fix."""

from hotfire.backends.kubernetes.backend import cluster_of
from hotfire.backends.kubernetes.handover import require_small
from hotfire.backends.kubernetes.pod import PRIORITY_CLASS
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
    cluster, manifest = cluster_of(cell), planned_pod(cell)
    lowest = manifest | {"spec": manifest["spec"] | {"priorityClassName": PRIORITY_CLASS}}
    try:
        try:
            finish(cluster.create(lowest, dry_run=True))
        except ClusterError as error:
            if "no PriorityClass" not in error.said:
                raise
            finish(cluster.create(manifest, dry_run=True))
            return "the cluster would take it, at its default priority; runners/kubernetes/priority.yaml lowers that"
    except ClusterError as error:
        said = redactor_for([cell]).text(excerpt(error.said, 400))
        raise RunnerError(f"the cluster refuses it ({said}); hotfire plan --json shows it") from None
    return "the cluster would take it, at a priority that evicts nothing"
