"""A systemd unit with its drop-ins, or a Podman Quadlet."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from hotfire.common.errors import UserError
from hotfire.common.files import beside
from hotfire.common.shell_words import split_words
from hotfire.common.typed_yaml.nodes import Place
from hotfire.deployment.container import Container, Need, Outside
from hotfire.deployment.docker_options import docker_size
from hotfire.deployment.gaps import unset
from hotfire.deployment.script import dry_run_on_the_host, started_by, why_nothing_starts
from hotfire.deployment.shell.dry_run import DryRun
from hotfire.deployment.shell.variables import Variables
from hotfire.deployment.tree import Tree

UNIT = re.compile(r"(?m)^\s*\[(Service|Container)]\s*$")
_SETTING = re.compile(r"(?m)^[ \t]*(\w+)[ \t]*=((?:.*\\[ \t]*\n(?:[ \t]*[#;].*\n)*)*.*)")
_QUADLET_OPTIONS = {
    "Environment": "--env",
    "EnvironmentFile": "--env-file",
    "Volume": "--volume",
    "PublishPort": "--publish",
    "AddDevice": "--device",
    "ShmSize": "--shm-size",
    "ContainerName": "--name",
    "Entrypoint": "--entrypoint",
    "Memory": "--memory",
    "Ulimit": "--ulimit",
    "WorkingDir": "--workdir",
    "HealthCmd": "--health-cmd",
}


def read_unit(path: Path, tree: Tree) -> list[Container]:
    return _Unit(path, tree).containers()


class _Unit:
    def __init__(self, path: Path, tree: Tree) -> None:
        self._tree = tree
        main = path.parent.with_suffix("") if path.parent.suffix == ".d" else path
        self._path = path
        drop_ins = sorted(tree.current(Path(f"{main}.d")).glob("*.conf"))
        self._files = [main, *(Path(f"{main}.d", each.name) for each in drop_ins)]
        self._settings: dict[str, list[tuple[str, Place]]] = {}
        for file in filter(tree.has, self._files):
            self._read(file)
        self._needs: list[Need] = []
        self._outside: dict[str, Outside] = {}

    def _read(self, file: Path) -> None:
        text, line, position = self._tree.text(file), 1, 0
        for found in _SETTING.finditer(text):
            line, position = line + text.count("\n", position, found.start()), found.start()
            value = re.sub(r"\\[ \t]*\n(?:[ \t]*[#;].*\n)*", " ", found[2]).strip()
            earlier = self._settings.get(found[1], [])
            # An empty value clears the list.
            self._settings[found[1]] = [*earlier, (value, Place(self._tree.name_of(file), line))] if value else []

    def _values(self, key: str) -> list[str]:
        return [self._with_specifiers(value) for value, _ in self._settings.get(key, ())]

    def _with_specifiers(self, text: str) -> str:
        instance = self._path.stem.partition("@")[2] or os.environ.get("INSTANCE") or unset("INSTANCE")
        known = {
            "%": "%",
            "h": str(Path.home()),
            "n": self._path.name,
            "N": self._path.stem,
            "i": instance,
            "I": instance,
        }
        # An installer fills these in.
        text = re.sub(r"@([A-Z][A-Z_]+)@", lambda found: os.environ.get(found[1]) or unset(found[1]), text)
        return re.sub(r"%([%hnNiI])", lambda found: known[found[1]], text)

    def containers(self) -> list[Container]:
        try:
            return self._started()
        except ValueError as error:
            raise UserError(f"{self._tree.name_of(self._path)}: {error}") from None

    def _started(self) -> list[Container]:
        is_quadlet = "Image" in self._settings
        run = dry_run_on_the_host(self._path, {"HOME": str(Path.home())}, {}, self._tree)
        env = {} if is_quadlet else self._environment(run)
        folder = (self._values("WorkingDirectory") or ["/"])[-1].lstrip("-")
        run.variables.arrays |= {name: [value] for name, value in (env | {"PWD": str(beside("/", folder))}).items()}
        run.variables.exported.update(env)
        run.variables.reads.from_outside |= self._outside
        for words, place in self._quadlet() if is_quadlet else self._commands(run.variables):
            run.run_command(words, place)
        if not (containers := started_by(run, self._tree)):
            raise ValueError(why_nothing_starts(run))
        for container in containers:
            container.files += self._files
            container.needs += self._needs
            for limit in self._values("MemoryMax")[-1:]:
                container.memory_bytes = docker_size(limit) if limit[0].isdigit() and "%" not in limit else None
        return containers

    def _environment(self, run: DryRun) -> dict[str, str]:
        assignments = (word for value in self._values("Environment") for word in split_words(value))
        env = dict(word.partition("=")[::2] for word in assignments if "=" in word)
        for name in self._values("EnvironmentFile"):
            path = run.find(name.lstrip("-")) or Path(name)
            self._files.append(path)
            if self._tree.has(path) and os.access(path, os.R_OK):
                env |= (values := self._tree.variables(path))
                self._outside |= {key: Outside(value, path) for key, value in values.items()}
            else:
                text = f"{path}, which the unit reads and hotfire cannot: run where production does, as a user who can"
                self._needs.append(Need("optional_env" if name.startswith("-") else "variable", "", text))
        removed = " ".join(self._values("UnsetEnvironment")).split()
        return {name: value for name, value in env.items() if name not in removed and f"{name}={value}" not in removed}

    def _commands(self, variables: Variables) -> Iterator[tuple[list[str], Place]]:
        if not self._settings.get("ExecStart") and any(name.startswith("OLLAMA_") for name in variables.exported):
            # A drop-in for the unit that Ollama's installer writes.
            yield ["ollama", "serve"], Place(self._tree.name_of(self._path))
        for key in ("ExecStart", "ExecStartPost"):
            for value, place in self._settings.get(key, ()):
                words = split_words(self._with_specifiers(value).lstrip("-@:+!"))
                yield [part for word in words for part in _filled(word, variables)], place

    def _quadlet(self) -> Iterator[tuple[list[str], Place]]:
        words = ["podman", "run"]
        for key, option in _QUADLET_OPTIONS.items():
            for value in self._values(key):
                words += [f"{option}={each}" for each in (split_words(value) if key == "Environment" else [value])]
        for key in ("PodmanArgs", "Image", "Exec"):
            words += [word for value in self._values(key) for word in split_words(value)]
        yield words, self._settings["Image"][0][1]


def _filled(word: str, variables: Variables) -> list[str]:
    """As in systemd: `$NAME` alone is split into words, and `${NAME}` never is."""

    def value(name: str) -> str:
        if not variables.items_of(name) and name in os.environ:
            variables.reads.from_outside[name] = Outside(os.environ[name])
            return os.environ[name]
        return "".join(variables.items_of(name) or [unset(name)])

    if alone := re.fullmatch(r"\$(\w+)", word):
        return split_words(value(alone[1]))
    return [re.sub(r"\$\$|\$\{(\w+)}", lambda found: value(found[1]) if found[1] else "$", word)]
