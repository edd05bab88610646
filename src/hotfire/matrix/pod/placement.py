"""On which nodes a pod may run."""

import copy
from collections.abc import Sequence
from typing import Any

from hotfire.deployment.kubernetes.template import PodTemplate
from hotfire.matrix.cell import Cell
from hotfire.matrix.pod.resources import gpu_resource

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def placement(cell: Cell, template: PodTemplate) -> dict[str, Any]:
    """Production's, less its rules for keeping pods apart, which would keep production's own off the test's node."""
    own = copy.deepcopy(template.spec)
    spec = {key: own[key] for key in ("nodeSelector", "tolerations") if own.get(key)}
    spec["affinity"] = {key: value for key, value in (own.get("affinity") or {}).items() if key != "podAntiAffinity"}
    if cell.gpus and not cell.pod_template:
        spec["tolerations"] = [{"key": gpu_resource(cell), "operator": "Exists", "effect": "NoSchedule"}]
    # With the name alone, it would go round the scheduler.
    if own.get("nodeName"):
        steer(spec, only=[own["nodeName"]])
    # A claim may be one that only a single node can mount at a time.
    if template.labels and any("persistentVolumeClaim" in each for each in own.get("volumes") or ()):
        beside = {"labelSelector": {"matchLabels": template.labels}, "topologyKey": "kubernetes.io/hostname"}
        wishes = spec["affinity"].setdefault("podAffinity", {}).setdefault(_PREFERRED, [])
        wishes.append({"weight": 100, "podAffinityTerm": beside})
    return spec


def steer(
    spec: dict[str, Any], *, only: Sequence[str] = (), rather: Sequence[str] = (), never: Sequence[str] = ()
) -> None:
    """Narrows the nodes that a pod may have, by their names. Kubernetes takes one name in each rule."""
    if not (only or rather or never):
        return
    affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    if rather:
        wishes = [{"weight": 100, "preference": {"matchFields": [_rule("In", node)]}} for node in rather]
        affinity[_PREFERRED] = [*affinity.get(_PREFERRED, ()), *wishes]
    if only or never:
        terms = affinity.get(_REQUIRED, {}).get("nodeSelectorTerms") or [{}]
        choices = [[_rule("In", node)] for node in only] or [[_rule("NotIn", node) for node in never]]
        narrowed = [
            term | {"matchFields": [*term.get("matchFields", ()), *rules]} for term in terms for rules in choices
        ]
        affinity[_REQUIRED] = {"nodeSelectorTerms": narrowed}


def _rule(operator: str, node: str) -> dict[str, Any]:
    return {"key": "metadata.name", "operator": operator, "values": [node]}
