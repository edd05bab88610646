"""A `docker run` line, and the `docker build` before it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from hotfire.common.command_line import CommandLine, flags_in, is_flag
from hotfire.common.files import beside
from hotfire.deployment.container import ALL_GPUS, Build, Container, Need, Outside
from hotfire.deployment.docker_options import (
    add_device,
    add_mount,
    add_tmpfs,
    add_volume,
    count_gpus,
    note_accelerator,
    note_port,
    note_probe,
    note_slice,
    set_limit,
)
from hotfire.deployment.engine import split_image
from hotfire.deployment.gaps import GAP, has_gap, how_to_fill
from hotfire.deployment.shell.dry_run import ScriptCommand
from hotfire.deployment.shell.wrappers import program_of
from hotfire.deployment.tree import Tree

_SHORT = {"d": "detach", "i": "interactive", "t": "tty", "P": "publish-all", "q": "quiet"}
_SHORT |= {"e": "env", "v": "volume", "p": "publish", "m": "memory", "u": "user", "w": "workdir"}
# Of docker, podman and nerdctl. Every other option takes a value, unless another option follows it.
_SWITCHES = {
    *("detach", "disable-content-trust", "init", "interactive", "no-healthcheck", "oom-kill-disable", "privileged"),
    *("publish-all", "quiet", "read-only", "replace", "rm", "sig-proxy", "tty", "use-api-socket"),
    *("env-host", "http-proxy", "no-hostname", "no-hosts", "passwd", "read-only-tmpfs", "rmi", "rootfs", "tls-verify"),
    "unsetenv-all",
}


def after_docker(words: list[str], *actions: str) -> list[str] | None:
    """The words that follow `docker ACTION`, if that is what they begin with."""
    rest = [word for word in words[1:3] if word not in ("container", "image", "buildx")] + words[3:]
    is_docker = program_of(words) in ("docker", "podman", "nerdctl")
    return rest[1:] if is_docker and rest and rest[0] in actions else None


def read_docker_run(line: ScriptCommand, tree: Tree) -> Container:
    return _Run(line, tree).read(after_docker(line.words, "run", "create") or [])


def read_docker_build(line: ScriptCommand) -> tuple[str, Build] | None:
    """The image's name, and how it is built."""
    if (words := after_docker(line.words, "build")) is None:
        return None
    flags = CommandLine(words)
    is_switch = re.compile(r"(?!-)|.*=|--(no-cache|pull|load|push|rm|quiet)$|-q$").match
    places = (word for before, word in zip(["", *words], words, strict=False) if word[:1] != "-" and is_switch(before))
    context = beside(line.folder, next(places, "."))
    named = flags.get(["-f", "--file"])
    given = (flag.value.partition("=") for flag in flags_in(words) if flag.name == "--build-arg")
    args = {name: value for name, equals, value in given if equals}
    dockerfile = beside(line.folder, named) if named else context / "Dockerfile"
    return flags.get(["-t", "--tag"]) or "", Build(str(context), str(dockerfile), args, flags.get(["--target"]))


def read_docker_exec(words: list[str]) -> tuple[str, list[str]] | None:
    """The container's name, and what is run in it."""
    rest = after_docker(words, "exec") or []
    list(_options(rest))
    return (rest[0], rest[1:]) if rest else None


def _stands_for_options(words: list[str]) -> bool:
    gap = GAP.fullmatch(words[0])
    return bool(gap and words[1:] and not re.search(r"(?i)image|img|tag|container|^\$", gap[2]))


def _options(words: list[str]) -> Iterator[tuple[str, str]]:
    """Takes the options off the start of `words`, each by its long name."""
    while words and (words[0].startswith("-") or _stands_for_options(words)):
        word = words.pop(0)
        if has_gap(word[:1] + word[-1:]):
            yield "", word
            continue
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
    def __init__(self, line: ScriptCommand, tree: Tree) -> None:
        self._container = Container("", line.place)
        self._exported = line.exported
        self._host_env = os.environ | line.exported
        self._folder = Path(line.folder)
        self._tree = tree
        self._from_files: dict[str, str] = {}

    def read(self, words: list[str]) -> Container:
        container = self._container
        for name, value in _options(words):
            try:
                self._take(name, value)
            except ValueError as error:
                container.refusal = container.refusal or f"{container.place}: --{name}: {error}"
        if not words:
            container.refusal = f"{container.place}: docker run names no image; is a \\ missing, or a variable not set?"
        container.image, *container.command = words or [""]
        container.name = container.name or Path(split_image(container.image)[0]).name
        container.env = self._from_files | container.env
        return container

    def _take(self, name: str, value: str) -> None:
        container = self._container
        key, equals, rest = value.partition("=")
        match name:
            case "" if gap := GAP.search(value):
                container.needs.append(Need("variable", gap[2], how_to_fill(gap)))
            case "name":
                container.name = value
            case "ipc" | "cpus" | "user" | "workdir" | "memory" | "shm-size" | "ulimit":
                set_limit(container, name, value)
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
            case "gpus":
                container.gpus = _gpus(value.strip("\"'"))
                note_slice(container, value)
            case "runtime" if value == "nvidia":
                container.gpus = container.gpus or ALL_GPUS
            case "device":
                add_device(container, value)
            case _:
                note_port(container, value if name == "publish" else "")
                note_probe(container, value if name == "health-cmd" else "")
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
    if has_gap(request):
        return ALL_GPUS
    if devices := re.search(r"device=((?:[^,=]+(?:,|$))+)", request):
        return ALL_GPUS if devices[1] == "all" else len(devices[1].strip(",").split(","))
    count = re.search(r"(?:^|count=)([^,=]+)(,|$)", request)
    return count_gpus(count[1]) if count else 1
