"""What `docker compose up` would run, with where each value came from."""

import itertools
import json
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hotfire.common.typed_yaml.convert import as_json
from hotfire.common.typed_yaml.nodes import Node
from hotfire.deployment.compose.loader import REFERENCE, USUAL_NAMES, Loader, files_named_beside, names_in
from hotfire.deployment.compose.service import read_service
from hotfire.deployment.container import Container, Outside
from hotfire.deployment.gaps import unset
from hotfire.deployment.tree import Tree

_NUMERIC = ("ports", "expose", "deploy", "gpus", "cpus", "mem_limit", "memswap_limit", "shm_size", "ulimits")
_WITHOUT_ENV_FILES = ["--no-env-resolution"]


def with_its_base(path: Path, document: Node, tree: Tree) -> list[Path]:
    """The file, with those that COMPOSE_FILE lays it over, or with the usual one if it only changes that one."""
    if path in (listed := files_named_beside(path, tree)):
        return listed
    services = document.entries["services"].entries.values()
    is_partial = any(service.entries.keys().isdisjoint(("image", "build", "extends")) for service in services)
    base = next(filter(tree.has, map(path.with_name, USUAL_NAMES)), path)
    return [base, path] if is_partial and path.name not in USUAL_NAMES and base != path else [path]


def read_compose(files: Sequence[Path], env_file: Path | None, tree: Tree) -> list[Container]:
    with tempfile.TemporaryDirectory(prefix="hotfire-compose-") as links:
        project = _Project(Loader(files, env_file, tree, Path(links).resolve()), tree)
        return list(project.containers(files[0].parent))


class _Project:
    def __init__(self, loader: Loader, tree: Tree) -> None:
        self._loader = loader
        self._tree = tree
        self._bare = self._model(_WITHOUT_ENV_FILES)
        services = self._bare.get("services") or {}
        passed_on = [name for service in services for name in self._passed_on(service)]
        loader.look_up([*passed_on, "COMPOSE_PROFILES"])
        env_files = [path for name in services for path, _ in self._env_files(name)]
        for path in env_files:
            loader.link(path, or_empty=True)
        self._whole = self._model([]) if env_files else self._bare

    def _passed_on(self, service: str) -> Iterator[str]:
        """The variables that it names with no value."""
        written = self._loader.written_for(service)
        lists = [value for key, value in written if key == "environment"]
        lists += [value.get("args") for key, value in written if key == "build" and isinstance(value, dict)]
        for listed in filter(None, lists):
            bare = [name for name in listed if listed[name] is None] if isinstance(listed, dict) else listed
            yield from filter(str.isidentifier, map(str, bare))

    def _model(self, options: Sequence[str]) -> dict[str, Any]:
        while True:
            stand_ins = self._stand_ins()
            model = self._loader.config(options, stand_ins)
            if model is not None and stand_ins == self._stand_ins():
                return dict(_with_gaps(model, stand_ins))

    def _stand_ins(self) -> dict[str, str]:
        """For each variable that is not set, a value that Compose accepts where it stands, and that can be found."""
        services = (each.entries.get("services", each).entries.values() for each in self._loader.documents)
        keys = [(key, node) for some in services for service in some for key, node in service.entries.items()]
        numeric = names_in(json.dumps([as_json(node) for key, node in keys if key in _NUMERIC]))
        sources = json.dumps([as_json(node) for key, node in keys if key == "volumes"])
        text = self._loader.written
        numbers = (str(number) for number in itertools.count(61_001) if str(number) not in text)
        # A value would take the place of the default.
        with_default = {found[1] for found in REFERENCE.finditer(text) if found[2]}
        stand_ins = {}
        # What follows a $ in an env file may be the rest of a password.
        for name in sorted(self._loader.not_set.intersection(names_in(text))):
            if name in with_default and not re.search(rf"\{{{name}:?\?", text):
                continue
            if name in numeric:
                is_address = re.search(r"(^|_)(IP|HOST|ADDR|ADDRESS|BIND)$", name)
                stand_ins[name] = "127.0.0.1" if is_address else next(numbers)
            else:
                stand_ins[name] = "/" * bool(re.search(rf'"\$\{{?{name}\b', sources)) + unset(name)
        return stand_ins

    def _env_files(self, name: str) -> Iterator[tuple[Path, bool]]:
        for entry in self._bare["services"][name].get("env_file") or ():
            yield Path(entry["path"]), entry.get("required", True)

    def containers(self, folder: Path) -> Iterator[Container]:
        chosen = self._loader.outside.get("COMPOSE_PROFILES", Outside("")).value.split(",")
        for name, service in (self._whole.get("services") or {}).items():
            not_its_own = self._env_files_of_others(name)
            files = [path for path in self._loader.files if path not in not_its_own]
            container = Container(name, self._loader.place_of("services", name), files=files)
            container.labels = {
                "com.docker.compose.project.working_dir": str(folder),
                "com.docker.compose.service": name,
            }
            container.is_off = bool(service.get("profiles")) and set(service["profiles"]).isdisjoint(chosen)
            read_service(container, service, self._whole, self._tree)
            self._note_origins(container)
            yield container

    def _env_files_of_others(self, name: str) -> set[Path]:
        every = {path for other in self._bare["services"] for path, _ in self._env_files(other) if path.name != ".env"}
        return every - {path for path, _ in self._env_files(name)}

    def _note_origins(self, container: Container) -> None:
        written, outside = self._loader.written_for(container.name), self._loader.outside
        # Where its ports are published is left out, and so is whatever fills that in.
        used = names_in(json.dumps([value for key, value in written if key not in container.left_out]))
        in_image = names_in(json.dumps([value for key, value in written if key in ("image", "build")]))
        container.outside |= {
            name: outside[name] for name in (*used, *self._passed_on(container.name)) if name in outside
        }
        container.outside_in_image = {name: outside[name] for name in in_image if name in outside}

        own = self._bare["services"][container.name].get("environment") or {}
        from_files = {name: value for name, value in container.env.items() if own.get(name) is None}
        for path, is_required in self._env_files(container.name):
            if self._tree.has(path):
                names = self._tree.variables(path).keys()
                container.take_from_outside({name: from_files[name] for name in names if name in from_files}, path)
            elif is_required:
                container.lacks_env_file(path.name)
            else:
                container.left_out.append(f"{path.name}, which is not here")
        container.outside = {name: Outside(value) for name, value in from_files.items()} | container.outside


def _with_gaps(value: Any, stand_ins: Mapping[str, str]) -> Any:
    """The model as a container gets it, with a gap for each stand-in."""
    if isinstance(value, dict):
        return {key: _with_gaps(child, stand_ins) for key, child in value.items()}
    if isinstance(value, list):
        return [_with_gaps(child, stand_ins) for child in value]
    for name, stand_in in stand_ins.items():
        if stand_in != "127.0.0.1" and stand_in in str(value):
            value = str(value).replace(stand_in, unset(name))
    return value
