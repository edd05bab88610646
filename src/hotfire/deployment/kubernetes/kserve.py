"""The pod that KServe makes of an InferenceService and its runtime."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from hotfire.common.errors import UserError
from hotfire.common.typed_yaml.nodes import Node, merge
from hotfire.deployment.container import Container
from hotfire.deployment.kubernetes.fields import Objects, at, identity
from hotfire.deployment.kubernetes.pod import PodReader
from hotfire.deployment.kubernetes.template import PodTemplate

RUNTIMES = ("ServingRuntime", "ClusterServingRuntime")
_MODELS = "/mnt/models"
_OF_THE_MODEL = ("runtime", "runtimeVersion", "modelFormat", "storageUri", "storage", "protocolVersion", "name")


def read_inference_service(service: Node, objects: Objects, path: Path) -> Iterator[Container]:
    name, predictor = identity(service)[1], at(service, "spec.predictor")
    model = at(predictor, "model")
    pod = predictor if "containers" in predictor.entries else _with_its_runtime(predictor, objects)
    for node in at(pod, "containers").items:
        container = PodReader(
            Container(f"{name}/{at(node, 'name').value}", node.place), node, pod, objects, path
        ).read()
        if (version := at(model, "runtimeVersion").value) and container.image and "image" not in model.entries:
            container.image = re.sub(r"(:[\w.-]+)?(@.*)?$", f":{version}", container.image, count=1)
        uri = str(at(model, "storageUri").value or container.env.pop("STORAGE_URI", ""))
        _fill_in(container, name, uri)
        container.pod = container.pod and _with_its_storage(container.pod, uri)
        if uri and not uri.startswith("hf://"):
            container.lacks_volume(_MODELS, uri.partition("?")[0])
        elif at(model, "storage").entries:
            container.lacks_volume(_MODELS, "its storage")
        yield container


def _with_its_storage(pod: PodTemplate, uri: str) -> PodTemplate:
    """A claim is mounted as KServe does it. Any other store needs KServe's own downloader."""
    claim, _, part = uri.removeprefix("pvc://").partition("/")
    if not uri.startswith("pvc://"):
        return pod
    volume = {"name": "kserve-pvc-source", "persistentVolumeClaim": {"claimName": claim}}
    mount = {"name": volume["name"], "mountPath": _MODELS, "subPath": part.strip("/"), "readOnly": True}
    mounts = [*(pod.container.get("volumeMounts") or ()), mount]
    spec = pod.spec | {"volumes": [*(pod.spec.get("volumes") or ()), volume]}
    return replace(pod, spec=spec, container=pod.container | {"volumeMounts": mounts})


def _with_its_runtime(predictor: Node, objects: Objects) -> Node:
    model = at(predictor, "model")
    if not model.entries:
        raise UserError(f"{predictor.place}: its predictor has neither model nor containers; add one")
    runtime = at(_runtime_of(model, objects), "spec")
    first, *others = at(runtime, "containers").items or [Node({}, runtime.place)]
    own = {key: node for key, node in model.entries.items() if key not in _OF_THE_MODEL}
    # A later variable wins, and so do the service's flags.
    for key in own.keys() & {"args", "env", "volumeMounts"}:
        own[key] = Node([*at(first, key).items, *own[key].items], own[key].place)
    pod = {key: node for key, node in (runtime.entries | predictor.entries).items() if key != "model"}
    pod["volumes"] = Node([*at(predictor, "volumes").items, *at(runtime, "volumes").items], predictor.place)
    pod["containers"] = Node([merge(first, Node(own, first.place)), *others], predictor.place)
    return Node(pod, predictor.place)


def _runtime_of(model: Node, objects: Objects) -> Node:
    named, wanted = at(model, "runtime").value, str(at(model, "modelFormat.name").value).lower()
    for key, runtime in objects.items():
        formats = (str(at(each, "name").value).lower() for each in at(runtime, "spec.supportedModelFormats").items)
        if key[0] in RUNTIMES and (key[1] == named if named else wanted in formats):
            return objects[key]
    name = named or f"kserve-{wanted}server"
    raise UserError(
        f"{model.place}: only the cluster has its runtime; save that beside this file, with "
        f"kubectl get servingruntime,clusterservingruntime {name} --ignore-not-found -o yaml > runtime.yaml"
    )


def _fill_in(container: Container, name: str, uri: str) -> None:
    """A model of the hub is named in place of the folder that KServe would download it to."""
    hub_model, _, revision = uri.removeprefix("hf://").partition(":")

    def filled(text: str) -> str:
        text = re.sub(r"\{\{ *\.Name *}}", name, text)
        return re.sub(rf"{_MODELS}/?(?![\w./-])", hub_model, text) if uri.startswith("hf://") else text

    container.entrypoint = container.entrypoint and list(map(filled, container.entrypoint))
    container.command = list(map(filled, container.command))
    container.command += ["--revision", revision] if uri.startswith("hf://") and revision else []
    container.env = {key: filled(value) for key, value in container.env.items()}
