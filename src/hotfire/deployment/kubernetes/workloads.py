"""The containers of every resource that holds a pod template, at whatever depth."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from hotfire.common.errors import UserError
from hotfire.common.typed_yaml.nodes import Node, Problems
from hotfire.common.typed_yaml.read import parse_documents
from hotfire.deployment.container import Container
from hotfire.deployment.kubernetes.fields import Objects, at, identity
from hotfire.deployment.kubernetes.kserve import RUNTIMES, read_inference_service
from hotfire.deployment.kubernetes.pod import PodReader
from hotfire.deployment.kubernetes.template import PodTemplate
from hotfire.deployment.tree import Tree
from hotfire.deployment.unsupported import SEVERAL_NODES, SPLIT

_GET_THE_POD = "give its pod, from kubectl get pod NAME -o yaml"
_REFERRED_TO = ("ConfigMap", "Secret", *RUNTIMES)
_MOST_NEIGHBOURS = 100


def read_kubernetes(documents: Sequence[Node], path: Path, tree: Tree, *, is_whole: bool) -> list[Container]:
    """Unless the documents are whole, what they refer to may be in a file beside them."""
    resources = _resources(documents)
    beside, files = ({}, {}) if is_whole else _beside(path, tree)
    objects = _Looked(beside | {identity(each): each for each in resources})
    containers: list[Container] = []
    for resource in resources:
        _refuse_a_group(resource)
        if identity(resource)[0] in RUNTIMES:
            continue
        read = read_inference_service if identity(resource)[0] == "InferenceService" else _containers
        namespace = at(resource, "metadata.namespace").value
        for container in read(resource, objects, path):
            if container.pod and isinstance(namespace, str):
                container.pod = replace(container.pod, namespace=namespace)
            containers.append(container)
    if not containers:
        own = next((kind for kind, _ in map(identity, resources) if kind not in ("Service", "ConfigMap", "Secret")), "")
        problem = f"only the cluster knows what this {own} runs" if own else "it holds no workload"
        way_on = "give the InferenceService that uses it" if own in RUNTIMES else _GET_THE_POD
        raise UserError(f"{documents[0].place if documents else tree.name_of(path)}: {problem}; {way_on}")
    for container in containers:
        container.files += [files[key] for key in objects.asked if key in files]
    return containers


class _Looked(dict[tuple[str, str], Node]):
    """Objects that remember which were asked for."""

    def __init__(self, objects: Objects) -> None:
        super().__init__(objects)
        self.asked: dict[tuple[str, str], None] = {}

    def __getitem__(self, key: tuple[str, str]) -> Node:
        self.asked[key] = None
        return super().__getitem__(key)


def _resources(documents: Sequence[Node]) -> list[Node]:
    return [each for document in documents for each in at(document, "items").items or [document]]


def _beside(path: Path, tree: Tree) -> tuple[Objects, dict[tuple[str, str], Path]]:
    """A name that two files have, as for staging and production, is not taken from either."""
    found: dict[tuple[str, str], list[tuple[Node, Path]]] = {}
    for file in sorted(path.parent.glob("*.y*ml"))[:_MOST_NEIGHBOURS]:
        with suppress(UserError):
            is_wanted = file != path and tree.has(file) and not {"example", "sample", "template"} & _parts(file)
            documents = parse_documents(tree.text(file), tree.name_of(file), Problems()) if is_wanted else []
            for resource in _resources(documents):
                found.setdefault(identity(resource), []).append((resource, file))
    sure = {key: each[0] for key, each in found.items() if key[0] in _REFERRED_TO and not each[1:]}
    return {key: node for key, (node, _) in sure.items()}, {key: file for key, (_, file) in sure.items()}


def _parts(file: Path) -> set[str]:
    return set(file.name.replace("-", ".").replace("_", ".").split("."))


def _refuse_a_group(resource: Node) -> None:
    sizes = (at(resource, f"spec.{path}").value for path in ("leaderWorkerTemplate.size", "predictor.workerSpec"))
    if any(size not in (None, "1") for size in sizes):
        raise UserError(f"{resource.place}: {SEVERAL_NODES}")
    if at(resource, "spec.prefill").entries:
        raise UserError(f"{resource.place}: {SPLIT}")
    if identity(resource)[0] == "RayService":
        raise UserError(f"{resource.place}: Ray Serve starts this engine; start both versions, and name them under url")


def _containers(resource: Node, objects: Objects, path: Path) -> Iterator[Container]:
    kind, name = identity(resource)
    for template, pod in _pods(resource):
        # Run:ai and KAI take a share of a GPU from these.
        annotations = at(template, "metadata.annotations").entries
        share = next((f"the share in {key}" for key in ("gpu-fraction", "gpu-memory") if key in annotations), None)
        for node in at(pod, "containers").items:
            container = Container(f"{name}/{at(node, 'name').value}", node.place, slice=share)
            container.is_off = kind in ("Job", "CronJob") or at(resource, "spec.replicas").value == "0"
            PodReader(container, node, pod, objects, path).read()
            container.pod = container.pod and _of_its_workload(container.pod, resource, template)
            if not container.image:
                container.refusal = f"{container.place}: only the cluster knows this {kind}'s image; {_GET_THE_POD}"
            yield container


def _of_its_workload(pod: PodTemplate, resource: Node, template: Node) -> PodTemplate:
    labels, annotations = (
        {key: str(node.value or "") for key, node in at(template, f"metadata.{part}").entries.items()}
        for part in ("labels", "annotations")
    )
    # The claims of a StatefulSet's first pod.
    names = (identity(each)[1] for each in at(resource, "spec.volumeClaimTemplates").items)
    claims = [
        {"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{identity(resource)[1]}-0"}} for name in names
    ]
    spec = pod.spec | ({"volumes": [*(pod.spec.get("volumes") or ()), *claims]} if claims else {})
    return replace(pod, spec=spec, labels=labels, annotations=annotations)


def _pods(node: Node, parent: Node | None = None) -> Iterator[tuple[Node, Node]]:
    """Each pod's spec, after the node that holds it."""
    if any(each.entries for each in at(node, "containers").items):
        yield parent or node, node
        return
    children = [child for key, child in node.entries.items() if key not in ("status", "metadata", "data")]
    for child in children or (node.value if isinstance(node.value, list) else ()):
        yield from _pods(child, node)
