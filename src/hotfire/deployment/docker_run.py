"""A file that holds a `docker run` line."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from hotfire.common.command_line import is_flag
from hotfire.common.errors import UserError
from hotfire.common.files import beside
from hotfire.common.typed_yaml.nodes import Place
from hotfire.deployment.container import ALL_GPUS, Container, Need, Outside, is_hub_token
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
from hotfire.deployment.shell import Script, ScriptCommand, commands_in
from hotfire.deployment.tree import Tree
from hotfire.deployment.variables import Variables, of_the_shell

RUN_LINE = re.compile(r"(?m)^[^#:\n]*\b(docker|podman|nerdctl)\s+(container\s+)?run\s")
_SHORT = {"d": "detach", "i": "interactive", "t": "tty", "P": "publish-all", "q": "quiet"}
_SHORT |= {"e": "env", "v": "volume", "p": "publish", "m": "memory", "u": "user", "w": "workdir"}
# Of docker, podman and nerdctl. Every other option takes a value, unless another option follows it.
_SWITCHES = {
    *("detach", "disable-content-trust", "init", "interactive", "no-healthcheck", "oom-kill-disable", "privileged"),
    *("publish-all", "quiet", "read-only", "replace", "rm", "sig-proxy", "tty", "use-api-socket"),
    *("env-host", "http-proxy", "no-hostname", "no-hosts", "passwd", "read-only-tmpfs", "rmi", "rootfs", "tls-verify"),
    "unsetenv-all",
}


def read_docker_run(text: str, path: Path, tree: Tree) -> list[Container]:
    source = tree.name_of(path)
    variables = Variables({"PWD": str(path.parent)}, of_the_shell())
    containers, others = [], []
    try:
        # As pasted from a terminal or from Markdown.
        for line in commands_in(re.sub(r"(?m)^[ \t]*(\$ |```\w*$)", "", text), variables):
            program, *words = _without_sudo(line.words)
            words = words[words[:1] == ["container"] :]
            if program not in ("docker", "podman", "nerdctl", "echo", "mkdir"):
                raise Script(f"{program}, on line {line.number}")
            if words[:1] == ["run"]:
                containers.append(_Run(Place(source, line.number), line, path.parent, tree).read(words[1:], variables))
            else:
                others.append(f"the command on line {line.number}")
    except Script as script:
        fix = "put the docker run line in a file of its own, with its values written out"
        raise UserError(f"{source}: is a shell script ({script}), and no shell reads it; {fix}") from None
    except ValueError as error:
        raise UserError(f"{source}: {error}") from None
    for container in containers:
        container.left_out += others
    return containers


def _without_sudo(words: list[str]) -> list[str]:
    while words[1:] and re.fullmatch(r"sudo|-E", words[0]):
        words = words[1:]
    return words


def _options(words: list[str]) -> Iterator[tuple[str, str]]:
    """Takes the options off the start of `words`, each by its long name."""
    while words and words[0].startswith("-"):
        word = words.pop(0)
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            is_switch = name in _SWITCHES or not words or is_flag(words[0])
            yield name, value if equals or is_switch else words.pop(0)
            continue
        for place, letter in enumerate(word[1:], 2):
            if (name := _SHORT.get(letter, letter)) not in _SWITCHES:
                yield name, word[place:].removeprefix("=") or "".join(words[:1] and words.pop(0))
                break
            yield name, ""


class _Run:
    def __init__(self, place: Place, line: ScriptCommand, folder: Path, tree: Tree) -> None:
        self._container = Container("", place)
        self._exported = line.exported
        self._host_env = os.environ | line.exported
        self._folder = folder
        self._tree = tree
        self._from_files: dict[str, str] = {}

    def read(self, words: list[str], variables: Variables) -> Container:
        container = self._container
        for name, value in _options(words):
            try:
                self._take(name, value)
            except ValueError as error:
                raise UserError(f"{container.place}: --{name}: {error}") from None
        if not words:
            raise UserError(f"{container.place}: docker run names no image; is a \\ missing, or a variable not set?")
        container.image, *container.command = words
        container.name = container.name or container.image
        container.env = self._from_files | container.env
        used = variables.take_used()
        container.outside |= used
        container.outside_in_image = {name: each for name, each in used.items() if each.value in container.image}
        container.needs += [
            Need("optional_env", need.name, need.text) if is_hub_token(need.name) else need
            for need in variables.take_needs()
        ]
        return container

    def _take(self, name: str, value: str) -> None:
        container = self._container
        key, equals, rest = value.partition("=")
        match name:
            case "name" | "ipc" | "cpus" | "user" | "workdir":
                setattr(container, name, value)
            case "entrypoint":
                container.entrypoint = [value] if value else []
            case "env":
                container.pass_on(key, rest if equals else self._host_env.get(key))
                if not equals and key in os.environ and key not in self._exported:
                    container.outside[key] = Outside(os.environ[key])
            case "env-host" if value != "false":
                raise ValueError(
                    "it gives the container every variable of the host; name those that it needs with --env"
                )
            case "tmpfs":
                add_tmpfs(container, value)
            case "env-file":
                self._read_env_file(beside(self._folder, value))
            case "volume":
                add_volume(container, value, self._folder)
            case "mount":
                self._mount(dict(part.partition("=")[::2] for part in value.split(",")))
            case "memory":
                container.memory_bytes = docker_size(value)
            case "shm-size":
                container.shm_bytes = docker_size(value)
            case "ulimit":
                container.ulimits[key] = rest
            case "gpus":
                container.gpus = _gpus(value.strip("\"'"))
                note_slice(container, value)
            case "runtime" if value == "nvidia":
                container.gpus = container.gpus or ALL_GPUS
            case "device":
                add_device(container, value)
            case _:
                note_port(container, value if name == "publish" else "")
                note_accelerator(container, value if name == "runtime" else "")
                container.left_out.append(f"--{name}" if name[1:] else f"-{name}")

    def _read_env_file(self, path: Path) -> None:
        self._container.files.append(path)
        if not self._tree.has(path):
            self._container.lacks_env_file(path.name)
            return
        # Unlike Compose, docker run keeps the quotes.
        for name, equals, value in re.findall(r"(?m)^[ \t]*([^#=\s]+)(=?)(.*)", self._tree.text(path)):
            if equals or name in self._host_env:
                self._from_files[name] = value if equals else self._host_env[name]
                self._container.outside[name] = Outside(self._from_files[name], path)

    def _mount(self, parts: dict[str, str]) -> None:
        source = parts.get("source") or parts.get("src")
        target = parts.get("target") or parts.get("dst") or parts.get("destination") or ""
        if source and target:
            read_only = parts.get("readonly", parts.get("ro")) in ("", "true", "1")
            add_mount(self._container, source, target, self._folder, read_only=read_only)
        else:
            add_tmpfs(self._container, f"{target}:size={parts.get('tmpfs-size', '')}")


def _gpus(request: str) -> int:
    if devices := re.search(r"device=((?:[^,=]+(?:,|$))+)", request):
        return ALL_GPUS if devices[1] == "all" else len(devices[1].strip(",").split(","))
    count = re.search(r"(?:^|count=)([^,=]+)(,|$)", request)
    return count_gpus(count[1]) if count else 1
