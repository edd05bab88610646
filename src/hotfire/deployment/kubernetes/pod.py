"""A container of a pod, with the ConfigMaps and Secrets that it names."""

import base64
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hotfire.common.files import fingerprint
from hotfire.common.typed_yaml.convert import as_json, text_of
from hotfire.common.typed_yaml.nodes import Node
from hotfire.common.units import GIB, MIB
from hotfire.deployment.container import ALL_GPUS, Container, Mount, Need, is_hub_token
from hotfire.deployment.docker_options import note_accelerator, note_mig_profile, note_probe
from hotfire.deployment.gaps import unset
from hotfire.deployment.held_files import as_a_folder
from hotfire.deployment.kubernetes.fields import Objects, at, quantity, text_at
from hotfire.deployment.kubernetes.template import VARIABLE, PodTemplate, Reference, kind_of_source
from hotfire.deployment.shell.variables import MOST_FILLED_CHARACTERS, TOO_LARGE

WHOLE_OR_SLICED = re.compile(
    r"^nvidia\.com/(v?gpu($|\.)|mig-)|^volcano\.sh/vgpu-number$|^amd\.com/(gpu|[a-z]px_nps\d)$"
)
# The resources that give a part of a GPU's memory, by how they end, with the bytes in their unit.
_GPU_MEMORY = {"/gpumem": MIB, "/vgpu-memory": MIB, "/gpu-mem": GIB}
_SHARE_OF_A_GPU = re.compile(r"/(gpumem-percentage|vgpu-memory-percentage|gpu-memory-ratio)$")
_TAKEN = ("name", "image", "command", "args", "env", "envFrom", "resources", "volumeMounts", "workingDir")
_PROBES = ("readinessProbe", "startupProbe", "livenessProbe")
# What the Downward API would give a pod that has no cluster.
_OWN_FIELDS = {"status.podIP": "127.0.0.1", "status.hostIP": "127.0.0.1", "metadata.namespace": "default"}
_OWN_FIELDS |= {"metadata.name": "hotfire-0", "spec.nodeName": "localhost", "metadata.uid": "0"}


class PodReader:
    def __init__(self, container: Container, node: Node, pod: Node, objects: Objects, file: Path) -> None:
        self._file = file
        self._container = container
        self._node = node
        self._pod = pod
        self._objects = objects
        self._filled_characters = 0
        self._sources: dict[str, str] = {}
        self._held: dict[str, str] = {}

    def read(self) -> Container:
        container, node = self._container, self._node
        try:
            container.image = text_at(node, "image") or None
            self._take_env()
            command, container.command = (
                [self._fill(text_of(each)) for each in at(node, key).items] for key in ("command", "args")
            )
            container.entrypoint = command or None
            self._take_resources()
            for mount in at(node, "volumeMounts").items:
                self._take_mount(mount)
            self._take_the_rest()
            container.is_of_a_pod, container.pod = True, self._template()
        except ValueError as error:
            container.refusal = f"{container.place}: {error}"
        return container

    def _template(self) -> PodTemplate:
        own = {
            key: _as_written(key, node) for key, node in self._node.entries.items() if key not in ("command", "args")
        }
        own["env"] = [each for each in own.get("env") or () if isinstance(each, dict) and "valueFrom" in each]
        volumes = (each for each in at(self._pod, "volumes").items if "configMap" not in each.entries)
        others = [source for node in (*at(self._pod, "initContainers").items, *volumes) for source in _sources_in(node)]
        for kind, name in others:
            self._data(kind, name)
        return PodTemplate(
            only_by_reference=tuple(f"{kind}/{name}" for kind, name in others),
            spec={key: _as_written(key, node) for key, node in self._pod.entries.items() if key != "containers"},
            container=own,
            references={name: Reference(each, self._container.env.get(name)) for name, each in self._sources.items()},
            held=self._held,
        )

    def _fill(self, text: str) -> str:
        def value(found: re.Match[str]) -> str:
            self._container.filled_in.add(found[1] or "")
            if any(need.name == found[1] or need.kind == "env_file" for need in self._container.needs):
                return self._container.env.get(found[1], unset(found[1])) if found[1] else "$"
            filled = self._container.env.get(found[1], found[0]) if found[1] else "$"
            self._filled_characters += len(filled)
            if self._filled_characters > MOST_FILLED_CHARACTERS:
                raise ValueError(TOO_LARGE)
            return filled

        return VARIABLE.sub(value, text)

    def _data(self, kind: str, name: str) -> dict[str, str] | None:
        """What a ConfigMap or a Secret holds, if it is in the file."""
        if (kind, name) not in self._objects:
            return None
        found = self._objects[kind, name]
        data = {key: str(node.value or "") for key, node in at(found, "data").entries.items()}
        try:
            data = {key: base64.b64decode(text).decode() for key, text in data.items()} if kind == "Secret" else data
        except ValueError:
            return None
        data |= {key: str(node.value or "") for key, node in at(found, "stringData").entries.items()}
        self._held[f"{kind}/{name}"] = fingerprint(data)
        return data

    def _take_env(self) -> None:
        container = self._container
        for source in at(self._node, "envFrom").items:
            kind, key = kind_of_source(source.entries)
            data = self._data(kind, name := text_at(source, f"{key}.name"))
            if data is None:
                is_optional = text_at(source, f"{key}.optional") == "true"
                (container.left_out.append if is_optional else container.lacks_env_file)(f"the {kind} {name}")
            values = {text_at(source, "prefix") + variable: value for variable, value in (data or {}).items()}
            container.env |= values
            self._sources |= dict.fromkeys(values, f"{kind}/{name}")
            if kind == "Secret":
                container.take_from_outside(values, self._file, is_secret=True)
        for variable in at(self._node, "env").items:
            if "valueFrom" in variable.entries:
                self._take_reference(text_at(variable, "name"), at(variable, "valueFrom"))
            else:
                self._sources.pop(text_at(variable, "name"), None)
                container.env[text_at(variable, "name")] = self._fill(text_at(variable, "value"))

    def _take_reference(self, name: str, source: Node) -> None:
        container = self._container
        key, reference = next(iter(source.entries.items()), ("", source))
        kind = {"secretKeyRef": "Secret", "configMapKeyRef": "ConfigMap"}.get(key, "")
        self._sources[name] = f"{kind}/{text_at(reference, 'name')}"
        held = self._data(kind, text_at(reference, "name")) or {}
        if (value := held.get(text_at(reference, "key"))) is not None:
            container.env[name] = value
            if kind == "Secret":
                container.take_from_outside({name: value}, self._file, is_secret=True)
            return
        if own := _OWN_FIELDS.get(text_at(source, "fieldRef.fieldPath")):
            container.env[name] = own
            return
        if name in os.environ:
            container.take_from_outside({name: os.environ[name]}, None, is_secret=kind == "Secret")
            return
        is_optional = not kind or is_hub_token(name) or text_at(reference, "optional") == "true"
        origin = f"the {kind} {text_at(reference, 'name')}" if kind else "the cluster"
        container.needs.append(
            Need("optional_env" if is_optional else "env", name, f"{name}, from {origin}: export it")
        )

    def _take_resources(self) -> None:
        container = self._container
        limits, requests = (at(self._node, f"resources.{key}").entries for key in ("limits", "requests"))
        for name, node in (requests | limits).items():
            note_accelerator(container, name)
            if WHOLE_OR_SLICED.search(name):
                container.gpus += int(quantity(text_of(node)))
                note_mig_profile(container, name)
            elif unit := next((size for ending, size in _GPU_MEMORY.items() if name.endswith(ending)), None):
                container.slice, container.slice_bytes = name, int(quantity(text_of(node)) * unit)
            elif _SHARE_OF_A_GPU.search(name):
                container.slice = container.slice or name
            elif name == "memory" and name in limits:
                container.memory_bytes = int(quantity(text_of(node)))
            elif name == "cpu" and name in limits:
                container.cpus = f"{quantity(text_of(node)):g}"
            else:
                container.left_out.append(f"the request for {name}")

        for key in ("nodeSelector", "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"):
            for label in at(self._pod, key).scalars():
                note_mig_profile(container, str(label.value))
        # Only the cluster knows what a claim holds. A runtime class gives it the node's GPUs.
        asks_otherwise = at(self._node, "resources.claims").items or text_at(self._pod, "runtimeClassName") == "nvidia"
        if not container.gpus and (asks_otherwise or container.slice):
            container.gpus = ALL_GPUS

    def _take_mount(self, mount: Node) -> None:
        container, target, part = self._container, text_at(mount, "mountPath").rstrip("/"), text_at(mount, "subPath")
        named = (each for each in at(self._pod, "volumes").items if text_at(each, "name") == text_at(mount, "name"))
        volume = next(named, Node(None, mount.place))
        if target == "/dev/shm":
            size = text_at(volume, "emptyDir.sizeLimit")
            container.shm_bytes = int(quantity(size)) if size else None
        elif path := text_at(volume, "hostPath.path"):
            note_accelerator(container, path)
            container.mounts.append(Mount(str(Path(path, part)), target, text_at(mount, "readOnly") == "true"))
        elif files := self._data("ConfigMap", text_at(volume, "configMap.name")):
            container.mounts.append(
                Mount(str(as_a_folder(dict(_items(volume, files)) or files) / part), target, read_only=True)
            )
        elif "emptyDir" in volume.entries and not at(self._pod, "initContainers").items:
            container.left_out.append(f"the empty volume {target}")
        else:
            claim = text_at(volume, "persistentVolumeClaim.claimName")
            container.lacks_volume(target, f"the claim {claim}" if claim else f"the volume {text_at(mount, 'name')}")

    def _take_the_rest(self) -> None:
        container, node, pod = self._container, self._node, self._pod
        user, group = (
            text_at(node, key) or text_at(pod, key)
            for key in ("securityContext.runAsUser", "securityContext.runAsGroup")
        )
        container.user = f"{user}:{group}".rstrip(":") if user else None
        container.workdir = text_at(node, "workingDir") or None
        container.ipc = "host" if text_at(pod, "hostIPC") == "true" else None
        ports = (text_at(each, "containerPort") for each in at(node, "ports").items)
        container.port = next((int(port) for port in ports if port.isdecimal()), None)
        for probe in (at(node, key) for key in _PROBES):
            port = text_at(probe, "httpGet.port") or text_at(probe, "tcpSocket.port")
            named = (each for each in at(node, "ports").items if port and text_at(each, "name") == port)
            note_probe(container, f"localhost:{next((text_at(each, 'containerPort') for each in named), port)}")
        hooks = (*at(pod, "initContainers").items, at(node, "lifecycle.postStart.exec"))
        container.commands_nearby += [
            [self._fill(text_of(word)) for key in ("command", "args") for word in at(each, key).items] for each in hooks
        ]
        container.left_out += [key for key in node.entries if key not in _TAKEN]
        container.left_out += [key for key in pod.entries if key not in ("containers", "volumes", "hostIPC")]


def _items(volume: Node, files: dict[str, str]) -> Iterator[tuple[str, str]]:
    return (
        (text_at(item, "path"), files.get(text_at(item, "key"), "")) for item in at(volume, "configMap.items").items
    )


def _sources_in(node: Node) -> Iterator[tuple[str, str]]:
    """The kind and the name of each ConfigMap and Secret that is named anywhere in it."""
    for key, child in node.entries.items():
        if found := re.fullmatch(r"(secret|configMap)(Ref|KeyRef)?", key):
            name = at(child, "name").value or at(child, "secretName").value
            yield found[1][0].upper() + found[1][1:], str(name)
    for child in node.value if isinstance(node.value, list) else node.entries.values():
        yield from _sources_in(child)


def _as_written(key: str, node: Node) -> Any:
    """As JSON, read as kubectl reads YAML: a mode such as 0755 is octal. An empty field is left out."""
    if isinstance(node.value, dict):
        return {name: _as_written(name, child) for name, child in node.value.items() if child.value is not None}
    if isinstance(node.value, list):
        return [_as_written(key, child) for child in node.value]
    is_octal = key in ("mode", "defaultMode") and re.fullmatch(r"0o?[0-7]{1,4}", node.value or "")
    return int(str(node.value), 8) if is_octal else as_json(node)
