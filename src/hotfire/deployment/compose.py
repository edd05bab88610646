"""The services of a compose file."""

import re
from collections.abc import Mapping
from pathlib import Path

from hotfire.common.files import beside
from hotfire.common.redaction.origins import is_harmless
from hotfire.common.shell_words import split_words
from hotfire.common.typed_yaml.convert import text_of
from hotfire.common.typed_yaml.nodes import Node
from hotfire.deployment.container import ALL_GPUS, Container, Mount, Need, Outside, is_hub_token
from hotfire.deployment.docker_options import (
    add_device,
    add_mount,
    add_tmpfs,
    add_volume,
    count_gpus,
    docker_size,
    note_accelerator,
    note_port,
    note_slice,
)
from hotfire.deployment.tree import Tree
from hotfire.deployment.variables import Variables, of_the_shell

_RESOLVE = "give the output of docker compose config in its place"


def read_compose(document: Node, path: Path, tree: Tree) -> list[Container]:
    dot_env = path.with_name(".env")
    from_file = tree.variables(dot_env, expand=True) if tree.has(dot_env) else {}
    outside = {name: Outside(value, dot_env) for name, value in from_file.items()} | of_the_shell()
    containers = [
        _Service(name, document, path.parent, tree, Variables({"PWD": str(path.parent)}, outside)).read()
        for name in document.entries["services"].entries
    ]
    may_override = [path.with_name(f"{path.stem}.override.{end}") for end in ("yaml", "yml")]
    overrides = list(filter(tree.has, may_override))
    for container in containers:
        container.files += [dot_env, *may_override]
        container.left_out += ["include"] if "include" in document.entries else []
        its_key = rf"(?m)(^|[{{,])\s*['\"]?{re.escape(container.name)}['\"]? *:"
        for override in (each for each in overrides if re.search(its_key, tree.text(each))):
            container.refusal = f"{container.place}: {override.name} changes this service; {_RESOLVE}"
    return containers


class _Service:
    def __init__(self, name: str, document: Node, folder: Path, tree: Tree, variables: Variables) -> None:
        self._document = document
        self._node = document.entries["services"].entries[name]
        self._container = Container(name, self._node.place)
        self._folder = folder
        self._tree = tree
        self._variables = variables

    def read(self) -> Container:
        container = self._container
        # `environment` wins over `env_file`, wherever it stands.
        for key, node in sorted(self._node.entries.items(), key=lambda entry: entry[0] != "env_file"):
            try:
                if node.value is not None and not key.startswith("x-"):
                    self._take(key, node)
            except ValueError as error:
                problem = _naming_variables(str(error), self._variables.take_used())
                container.refusal = container.refusal or f"{node.place}: {key}: {problem}"
            container.needs += self._variables.take_needs()
            used = self._variables.take_used()
            if key == "image":
                container.outside_in_image = used
            # Where its ports are published is left out, and so is whatever fills that in.
            elif key not in container.left_out:
                container.outside |= used
            self._variables.marks_unset = False
        if container.image is None:
            fix = "build the image first, and name it under image"
            container.refusal = container.refusal or f"{container.place}: {container.name} names no image; {fix}"
        return container

    def _text(self, node: Node) -> str:
        return self._variables.fill(text_of(node))

    def _field(self, node: Node, key: str) -> str:
        return self._text(child) if (child := node.entries.get(key)) and child.value is not None else ""

    def _take(self, key: str, node: Node) -> None:
        container = self._container
        match key:
            case "image":
                self._take_image(node)
            case "ipc" | "cpus" | "user":
                setattr(container, key, self._text(node))
            case "working_dir":
                container.workdir = self._text(node)
            case "secrets" | "configs":
                for item in node.items:
                    self._take_file(key, item)
            case "entrypoint" | "command":
                is_list = isinstance(node.value, list)
                # Or the next flag would be shown as the value of this one.
                self._variables.marks_unset = True
                setattr(container, key, list(map(self._text, node.items)) if is_list else split_words(self._text(node)))
            case "environment":
                self._take_environment(node)
            case "env_file":
                for item in node.items:
                    self._take_env_file(item)
            case "volumes":
                for item in node.items:
                    self._take_volume(item)
            case "shm_size":
                container.shm_bytes = docker_size(self._text(node))
            case "mem_limit" | "deploy.resources.limits.memory":
                container.memory_bytes = docker_size(self._text(node))
            case "deploy.resources.limits.cpus":
                container.cpus = self._text(node)
            case "ulimits":
                for name, limit in node.entries.items():
                    both = f"{self._field(limit, 'soft')}:{self._field(limit, 'hard')}"
                    container.ulimits[name] = both if limit.entries else self._text(limit)
            case "deploy" | "deploy.resources" | "deploy.resources.limits" | "deploy.resources.reservations":
                for name, child in node.entries.items():
                    self._take(f"{key}.{name}", child)
            case "gpus" | "deploy.resources.reservations.devices":
                counts = list(map(self._gpus, node.items))
                container.gpus = ALL_GPUS if ALL_GPUS in counts else sum(counts)
            case "build":
                container.is_built = True
            case "tmpfs":
                for item in node.items:
                    add_tmpfs(container, self._text(item))
            case "runtime" if self._text(node) == "nvidia":
                container.gpus = container.gpus or ALL_GPUS
            case "runtime":
                note_accelerator(container, self._text(node))
                container.left_out.append(key)
            case "devices":
                for item in node.items:
                    add_device(container, self._field(item, "source") if item.entries else self._text(item))
            case "extends":
                raise ValueError(f"the service is spread over several places; {_RESOLVE}")
            case _:
                for item in node.items if key in ("ports", "expose") else ():
                    note_port(container, str(item.entries.get("target", item).value))
                container.left_out.append(key)

    def _take_image(self, node: Node) -> None:
        self._container.image = image = self._text(node)
        if not image and (unset := self._variables.take_unset()):
            raise ValueError(f"the variable {unset[0]} is not set; export it")
        if image.endswith(":"):
            texts = [(name, f"the variable {name}, for the tag: export it") for name in self._variables.take_unset()]
            self._container.needs += [Need("tag", *each) for each in texts]

    def _take_environment(self, node: Node) -> None:
        container, variables = self._container, self._variables
        listed = (text_of(item).partition("=") for item in (() if isinstance(node.value, dict) else node.items))
        pairs = [(name, value if equals else None) for name, equals, value in listed]
        pairs += [(name, None if child.value is None else text_of(child)) for name, child in node.entries.items()]
        for name, text in pairs:
            value = variables.get(name) if text is None else variables.fill(text)
            if unset := variables.take_unset():
                fix = f"the variable {unset[0]}: export it, or set {name} under env"
                container.needs.append(Need("optional_env" if is_hub_token(name) else "env", name, fix))
                container.env.pop(name, None)
            else:
                container.pass_on(name, value if value is not None else container.env.get(name))

    def _take_env_file(self, node: Node) -> None:
        name = self._field(node, "path") if node.entries else self._text(node)
        self._container.files.append(path := beside(self._folder, name))
        if self._tree.has(path):
            self._container.take_from_outside(self._tree.variables(path, expand=True), path)
        elif self._field(node, "required").lower() == "false":
            self._container.left_out.append(f"{name}, which is not here")
        else:
            self._container.lacks_env_file(name)

    def _take_volume(self, node: Node) -> None:
        container, known = self._container, len(self._container.mounts)
        text = f"{self._field(node, 'source')}:{self._field(node, 'target')}" if node.entries else self._text(node)
        if unset := self._variables.take_unset():
            container.lacks_volume(re.sub(r".*:(?=/)|:[^/]*$", "", text), f"${unset[0]}")
        elif not node.entries:
            add_volume(container, text, self._folder)
        elif source := self._field(node, "source"):
            read_only = self._field(node, "read_only").lower() == "true"
            add_mount(container, source, self._field(node, "target"), self._folder, read_only=read_only)
        else:
            add_tmpfs(container, f"{text[1:]}:size={self._field(node.entries.get('tmpfs', node), 'size')}")
        container.mounts[known:] = map(self._as_docker_names_it, container.mounts[known:])

    def _as_docker_names_it(self, mount: Mount) -> Mount:
        """A named volume has its project's name before its own, unless it is external or is given another."""
        if "/" in mount.source:
            return mount
        nothing = Node(None, self._node.place)
        declared = self._document.entries.get("volumes", nothing).entries.get(mount.source, nothing)
        options, external = (declared.entries.get(key, nothing) for key in ("driver_opts", "external"))
        if "bind" in self._field(options, "o").split(",") and (device := self._field(options, "device")):
            return mount._replace(source=str(beside(self._folder, device)))
        if name := self._field(declared, "name") or self._field(external, "name"):
            return mount._replace(source=name)
        if self._field(declared, "external").lower() == "true":
            return mount
        named = self._variables.values.get("COMPOSE_PROJECT_NAME") or self._field(self._document, "name")
        project = re.sub(r"[^a-z0-9_-]", "", (named or self._folder.name).lower()).lstrip("_-")
        return mount._replace(source=f"{project}_{mount.source}")

    def _take_file(self, kind: str, node: Node) -> None:
        name = self._field(node, "source") if node.entries else self._text(node)
        target = str(Path("/run/secrets" if kind == "secrets" else "/", self._field(node, "target") or name))
        declared = self._document.entries.get(kind, node).entries.get(name)
        if declared and (file := self._field(declared, "file")):
            self._container.mounts.append(Mount(str(beside(self._folder, file)), target, read_only=True))
        else:
            self._container.lacks_volume(target, f"the {kind[:-1]} {name}")

    def _gpus(self, node: Node) -> int:
        note_accelerator(self._container, self._field(node, "driver"))
        if ids := node.entries.get("device_ids"):
            named = ",".join(map(self._text, ids.items)).split(",")
            note_accelerator(self._container, named[0])
            note_slice(self._container, ",".join(named))
            return ALL_GPUS if any(each.endswith("all") for each in named) else len(named)
        return count_gpus((self._field(node, "count") or "all") if node.entries else self._text(node))


def _naming_variables(message: str, used: Mapping[str, Outside]) -> str:
    """The message with each variable's name in place of its value, which may be a secret."""
    for name, each in used.items():
        if not is_harmless(name, each.value):
            message = message.replace(each.value, f"${{{name}}}")
    return message
