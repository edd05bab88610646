"""A service, as `docker compose config` gives it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hotfire.deployment.container import ALL_GPUS, Build, Container, Mount
from hotfire.deployment.docker_options import (
    add_device,
    add_mount,
    add_tmpfs,
    note_accelerator,
    note_port,
    note_probe,
    note_slice,
    set_limit,
)
from hotfire.deployment.dockerfile import build_into
from hotfire.deployment.gaps import has_gap
from hotfire.deployment.held_files import as_a_file
from hotfire.deployment.tree import Tree

_LIMITS = {
    "shm_size": "shm-size",
    "mem_limit": "memory",
    "cpus": "cpus",
    "user": "user",
    "ipc": "ipc",
    "deploy.resources.limits.memory": "memory",
    "deploy.resources.limits.cpus": "cpus",
    "working_dir": "workdir",
}
_GROUPS = ("deploy", "deploy.resources", "deploy.resources.limits", "deploy.resources.reservations")


def read_service(container: Container, service: Mapping[str, Any], project: Mapping[str, Any], tree: Tree) -> None:
    reader = _Service(container, project)
    try:
        for key, value in service.items():
            reader.take(key, value)
    except ValueError as error:
        container.refusal = f"{container.place}: {error}"
    if build := service.get("build"):
        context = Path(build["context"])
        inline = build.get("dockerfile_inline")
        dockerfile = as_a_file("Dockerfile", _text(inline)) if inline else context / build["dockerfile"]
        args = {name: _text(value) for name, value in (build.get("args") or {}).items() if value is not None}
        build_into(container, Build(str(context), str(dockerfile), args, build.get("target")), tree)
    elif not container.image:
        container.refusal = f"{container.place}: {container.name} names no image; add image or build"


def _text(value: object) -> str:
    """Compose prints a model that it could read again, so a `$` is still doubled."""
    return str(value).replace("$$", "$")


class _Service:
    def __init__(self, container: Container, project: Mapping[str, Any]) -> None:
        self._container = container
        self._project = project

    def take(self, key: str, value: Any) -> None:
        container = self._container
        match key:
            case _ if value in (None, {}, {"default": None}) or key == "build" or key.startswith("x-"):
                pass
            case _ if key in _LIMITS:
                set_limit(container, _LIMITS[key], _text(value))
            case _ if key in _GROUPS:
                for name, child in value.items():
                    self.take(f"{key}.{name}", child)
            case "image":
                container.image = value
            case "entrypoint" | "command":
                setattr(container, key, list(map(_text, value)))
            case "environment":
                for name, text in value.items():
                    container.pass_on(name, None if text is None else _text(text))
            case "volumes":
                for volume in value:
                    self._take_volume(volume)
            case "secrets" | "configs":
                for file in value:
                    self._take_file(key, file)
            case "ulimits":
                for name, limit in value.items():
                    both = f"{limit.get('soft', 0)}:{limit.get('hard', 0)}" if isinstance(limit, dict) else limit
                    set_limit(container, "ulimit", f"{name}={both}")
            case "gpus" | "deploy.resources.reservations.devices":
                counts = list(map(self._gpus, value))
                container.gpus = ALL_GPUS if ALL_GPUS in counts else sum(counts)
            case "tmpfs":
                for text in value:
                    add_tmpfs(container, text)
            case "runtime" if value == "nvidia":
                container.gpus = container.gpus or ALL_GPUS
            case "devices":
                for device in value:
                    add_device(container, device["source"] if isinstance(device, dict) else device)
            case _:
                self._learn_from(key, value)
                container.left_out.append(key)

    def _learn_from(self, key: str, value: Any) -> None:
        if key == "runtime":
            note_accelerator(self._container, value)
        elif key == "healthcheck":
            note_probe(self._container, " ".join(value.get("test") or ()))
        elif key in ("ports", "expose"):
            for port in value:
                note_port(self._container, str(port["target"] if isinstance(port, dict) else port))

    def _take_volume(self, volume: Mapping[str, Any]) -> None:
        source, target = volume.get("source", ""), volume["target"]
        if not source:
            add_tmpfs(self._container, f"{target}:size={(volume.get('tmpfs') or {}).get('size', '')}")
            return
        if volume["type"] == "volume":
            declared = (self._project.get("volumes") or {}).get(source) or {}
            options = declared.get("driver_opts") or {}
            is_a_folder = "bind" in options.get("o", "").split(",") and "device" in options
            source = options["device"] if is_a_folder else declared.get("name", f"{self._project.get('name')}_{source}")
        add_mount(self._container, _text(source), target, Path("/"), read_only=bool(volume.get("read_only")))

    def _take_file(self, kind: str, file: Mapping[str, Any]) -> None:
        name = file["source"]
        target = str(Path("/run/secrets" if kind == "secrets" else "/", file.get("target") or name))
        declared = (self._project.get(kind) or {}).get(name) or {}
        if "file" in declared:
            add_mount(self._container, declared["file"], target, Path("/"), read_only=True)
        elif kind == "configs" and "content" in declared and not has_gap(declared["content"]):
            source = as_a_file(Path(target).name, _text(declared["content"]))
            self._container.mounts.append(Mount(str(source), target, read_only=True))
        else:
            self._container.lacks_volume(target, f"the {kind[:-1]} {name}")

    def _gpus(self, request: Mapping[str, Any]) -> int:
        note_accelerator(self._container, request.get("driver", ""))
        if ids := request.get("device_ids"):
            named = ",".join(ids).split(",")
            note_accelerator(self._container, named[0])
            note_slice(self._container, ",".join(named))
            return ALL_GPUS if any(each.endswith("all") or has_gap(each) for each in named) else len(named)
        count = str(request.get("count", ALL_GPUS))
        return int(count) if re.fullmatch(r"\d{1,4}", count) else ALL_GPUS
