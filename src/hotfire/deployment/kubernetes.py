"""The containers of the workloads in a Kubernetes manifest, with the ConfigMaps and Secrets beside them."""

import base64
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from hotfire.common.errors import UserError
from hotfire.common.files import cache_dir, fingerprint, write_atomically
from hotfire.common.typed_yaml.convert import text_of
from hotfire.common.typed_yaml.nodes import Node
from hotfire.common.units import GIB, MIB
from hotfire.deployment.container import ALL_GPUS, Container, Mount, Need, is_hub_token
from hotfire.deployment.docker_options import note_accelerator
from hotfire.deployment.unsupported import SEVERAL_NODES
from hotfire.deployment.variables import MOST_FILLED_CHARACTERS, TOO_LARGE

RENDER = (
    "give the rendered Kubernetes manifest (helm template, or kubectl get deployment NAME -o yaml), "
    "or write its image and args in the matrix"
)
_SCALES: dict[str, float] = {"": 1, "m": 1e-3, **{unit: 1000**power for power, unit in enumerate("kMGT", 1)}}
_SCALES |= {f"{unit}i": 1024**power for power, unit in enumerate("KMGT", 1)}
_WHOLE_OR_SLICED = re.compile(r"^nvidia\.com/(v?gpu($|\.)|mig-)|^volcano\.sh/vgpu-number$")
# The resources that give a part of a GPU's memory, by how they end, with the bytes in their unit.
_GPU_MEMORY = {"/gpumem": MIB, "/vgpu-memory": MIB, "/gpu-mem": GIB}
_SHARE_OF_A_GPU = re.compile(r"/(gpumem-percentage|vgpu-memory-percentage|gpu-memory-ratio)$")
_TAKEN = ("name", "image", "command", "args", "env", "envFrom", "resources", "volumeMounts", "workingDir")
_MADE_BY_AN_OPERATOR = (
    *("InferenceService", "LLMInferenceService", "ServingRuntime", "ClusterServingRuntime"),
    *("HelmRelease", "Kustomization", "LeaderWorkerSet", "RayService"),
)


def _at(node: Node, path: str) -> Node:
    for key in path.split("."):
        node = node.entries.get(key) or Node(None, node.place)
    return node


def _text(node: Node, path: str) -> str:
    return "" if (found := _at(node, path)).value is None else text_of(found)


def _quantity(text: str) -> float:
    found = re.fullmatch(r"(\d{1,15}\.?\d*(?:[eE]\d\d?)?)([a-zA-Z]*)", text.strip())
    if not found or found[2] not in _SCALES:
        raise ValueError(f"{text!r} is not a quantity; write it like 16Gi or 500m")
    return float(found[1]) * _SCALES[found[2]]


def read_kubernetes(documents: Sequence[Node], path: Path) -> list[Container]:
    objects = [each for document in documents for each in _at(document, "items").items or [document]]
    by_name = {(_text(each, "kind"), _text(each, "metadata.name")): each for each in objects if _is_named(each)}
    containers = []
    for workload in objects:
        template = workload if _at(workload, "kind").value == "Pod" else _at(workload, "spec.template")
        pod = _at(template, "spec")
        # Run:ai and KAI take a share of a GPU from these.
        shares = [
            name for name in ("gpu-fraction", "gpu-memory") if name in _at(template, "metadata.annotations").entries
        ]
        for node in _at(pod, "containers").items if _at(workload, "kind").value not in _MADE_BY_AN_OPERATOR else ():
            name = f"{_at(workload, 'metadata.name').value}/{_at(node, 'name').value}"
            container = Container(name, node.place, slice=f"the share in {shares[0]}" if shares else None)
            containers.append(_PodReader(container, node, pod, by_name, path).read())
    if not containers:
        kinds = [str(_at(each, "kind").value) for each in objects]
        kind = next((kind for kind in kinds if kind in _MADE_BY_AN_OPERATOR), None)
        for group in (each for each in objects if _text(each, "spec.leaderWorkerTemplate.size") not in ("", "1")):
            raise UserError(f"{group.place}: {SEVERAL_NODES}")
        problem = f"only the cluster knows what this {kind} runs" if kind else "it holds no workload with containers"
        raise UserError(f"{documents[0].place}: {problem}; {RENDER}")
    return containers


def _is_named(node: Node) -> bool:
    return all(isinstance(_at(node, path).value, str) for path in ("kind", "metadata.name"))


class _PodReader:
    def __init__(
        self, container: Container, node: Node, pod: Node, objects: dict[tuple[str, str], Node], file: Path
    ) -> None:
        self._file = file
        self._container = container
        self._node = node
        self._pod = pod
        self._objects = objects
        self._filled_characters = 0

    def read(self) -> Container:
        container, node = self._container, self._node
        try:
            container.image = _text(node, "image") or None
            self._take_env()
            command, container.command = (
                [self._fill(text_of(each)) for each in _at(node, key).items] for key in ("command", "args")
            )
            container.entrypoint = command or None
            self._take_resources()
            for mount in _at(node, "volumeMounts").items:
                self._take_mount(mount)
            self._take_the_rest()
        except ValueError as error:
            container.refusal = f"{container.place}: {error}"
        return container

    def _fill(self, text: str) -> str:
        def value(found: re.Match[str]) -> str:
            if any(need.name == found[1] for need in self._container.needs):
                self._container.needs.append(Need("variable", found[1], f"the variable {found[1]}: export it"))
            filled = self._container.env.get(found[1], found[0]) if found[1] else "$"
            self._filled_characters += len(filled)
            if self._filled_characters > MOST_FILLED_CHARACTERS:
                raise ValueError(TOO_LARGE)
            return filled

        return re.sub(r"\$\$|\$\(([\w.-]+)\)", value, text)

    def _data(self, kind: str, name: str) -> dict[str, str] | None:
        """What a ConfigMap or a Secret holds, if it is in the file."""
        if (found := self._objects.get((kind, name))) is None:
            return None
        data = {key: str(node.value or "") for key, node in _at(found, "data").entries.items()}
        try:
            data = {key: base64.b64decode(text).decode() for key, text in data.items()} if kind == "Secret" else data
        except ValueError:
            return None
        return data | {key: str(node.value or "") for key, node in _at(found, "stringData").entries.items()}

    def _take_env(self) -> None:
        container = self._container
        for source in _at(self._node, "envFrom").items:
            kind, key = ("Secret", "secretRef") if "secretRef" in source.entries else ("ConfigMap", "configMapRef")
            data = self._data(kind, name := _text(source, f"{key}.name"))
            if data is None:
                is_optional = _text(source, f"{key}.optional") == "true"
                (container.left_out.append if is_optional else container.lacks_env_file)(f"the {kind} {name}")
            values = {_text(source, "prefix") + name: value for name, value in (data or {}).items()}
            container.env |= values
            if kind == "Secret":
                container.take_from_outside(values, self._file, is_secret=True)
        for variable in _at(self._node, "env").items:
            if "valueFrom" in variable.entries:
                self._take_reference(_text(variable, "name"), _at(variable, "valueFrom"))
            else:
                container.env[_text(variable, "name")] = self._fill(_text(variable, "value"))

    def _take_reference(self, name: str, source: Node) -> None:
        container = self._container
        key, reference = next(iter(source.entries.items()), ("", source))
        kind = {"secretKeyRef": "Secret", "configMapKeyRef": "ConfigMap"}.get(key, "")
        held = self._data(kind, _text(reference, "name")) or {}
        if (value := held.get(_text(reference, "key"))) is not None:
            container.env[name] = value
            if kind == "Secret":
                container.take_from_outside({name: value}, self._file, is_secret=True)
            return
        if name in os.environ:
            container.take_from_outside({name: os.environ[name]}, None, is_secret=kind == "Secret")
            return
        is_optional = not kind or is_hub_token(name) or _text(reference, "optional") == "true"
        origin = f"the {kind} {_text(reference, 'name')}" if kind else "the cluster"
        container.needs.append(
            Need("optional_env" if is_optional else "env", name, f"{name}, from {origin}: export it")
        )

    def _take_resources(self) -> None:
        container = self._container
        limits, requests = (_at(self._node, f"resources.{key}").entries for key in ("limits", "requests"))
        for name, node in (requests | limits).items():
            note_accelerator(container, name)
            if _WHOLE_OR_SLICED.search(name):
                container.gpus += int(_quantity(text_of(node)))
                self._take_mig(name)
            elif unit := next((size for ending, size in _GPU_MEMORY.items() if name.endswith(ending)), None):
                container.slice, container.slice_bytes = name, int(_quantity(text_of(node)) * unit)
            elif _SHARE_OF_A_GPU.search(name):
                container.slice = container.slice or name
            elif name == "memory" and name in limits:
                container.memory_bytes = int(_quantity(text_of(node)))
            elif name == "cpu" and name in limits:
                container.cpus = f"{_quantity(text_of(node)):g}"
            else:
                container.left_out.append(f"the request for {name}")

        for key in ("nodeSelector", "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"):
            for label in _at(self._pod, key).scalars():
                self._take_mig(str(label.value))
        # Only the cluster knows what a claim holds. A runtime class gives it the node's GPUs.
        asks_otherwise = _at(self._node, "resources.claims").items or _text(self._pod, "runtimeClassName") == "nvidia"
        if not container.gpus and (asks_otherwise or container.slice):
            container.gpus = ALL_GPUS

    def _take_mig(self, name: str) -> None:
        if profile := re.search(r"\b\dg\.(\d{1,4})gb\b", name):
            self._container.slice, self._container.slice_bytes = f"the MIG profile {profile[0]}", int(profile[1]) * GIB

    def _take_mount(self, mount: Node) -> None:
        container, target, part = self._container, _text(mount, "mountPath").rstrip("/"), _text(mount, "subPath")
        named = (each for each in _at(self._pod, "volumes").items if _text(each, "name") == _text(mount, "name"))
        volume = next(named, Node(None, mount.place))
        if target == "/dev/shm":
            size = _text(volume, "emptyDir.sizeLimit")
            container.shm_bytes = int(_quantity(size)) if size else None
        elif path := _text(volume, "hostPath.path"):
            note_accelerator(container, path)
            container.mounts.append(Mount(str(Path(path, part)), target, _text(mount, "readOnly") == "true"))
        elif files := self._data("ConfigMap", _text(volume, "configMap.name")):
            container.mounts.append(Mount(str(_as_folder(files, volume) / part), target, read_only=True))
        elif "emptyDir" in volume.entries and not _at(self._pod, "initContainers").items:
            container.left_out.append(f"the empty volume {target}")
        else:
            claim = _text(volume, "persistentVolumeClaim.claimName")
            container.lacks_volume(target, f"the claim {claim}" if claim else f"the volume {_text(mount, 'name')}")

    def _take_the_rest(self) -> None:
        container, node, pod = self._container, self._node, self._pod
        user, group = (
            _text(node, key) or _text(pod, key) for key in ("securityContext.runAsUser", "securityContext.runAsGroup")
        )
        container.user = f"{user}:{group}".rstrip(":") if user else None
        container.workdir = _text(node, "workingDir") or None
        container.ipc = "host" if _text(pod, "hostIPC") == "true" else None
        ports = (_text(each, "containerPort") for each in _at(node, "ports").items)
        container.port = next((int(port) for port in ports if port.isdecimal()), None)
        container.left_out += [key for key in node.entries if key not in _TAKEN]
        container.left_out += [key for key in pod.entries if key not in ("containers", "volumes", "hostIPC")]


def _as_folder(files: dict[str, str], volume: Node) -> Path:
    """A ConfigMap's files, in hotfire's cache."""
    renamed = dict(_items(volume, files)) or files
    folder = cache_dir() / "config-maps" / fingerprint(renamed)
    for name, text in renamed.items():
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise ValueError(f"{name!r} cannot name a file of a ConfigMap; give a path inside its volume")
        if not (folder / name).exists():
            write_atomically(folder / name, text.encode())
    return folder


def _items(volume: Node, files: dict[str, str]) -> Iterator[tuple[str, str]]:
    return ((_text(item, "path"), files.get(_text(item, "key"), "")) for item in _at(volume, "configMap.items").items)
