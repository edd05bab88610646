"""Runs `docker compose config` on the files of a tree.

Compose works in a folder of links, which gets each file when Compose asks for it. So it can read a git ref, a missing
env file stops nothing, and hotfire learns which files were read.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hotfire.common.errors import UserError
from hotfire.common.files import beside
from hotfire.common.redaction.origins import is_harmless
from hotfire.common.text import excerpt
from hotfire.common.typed_yaml.convert import as_json
from hotfire.common.typed_yaml.nodes import Node, Place, Problems
from hotfire.common.typed_yaml.read import parse_documents
from hotfire.deployment.container import Outside
from hotfire.deployment.tools import COMPOSE, Ran, run_tool
from hotfire.deployment.tree import Tree

USUAL_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
REFERENCE = re.compile(r"\$\$|\$\{?([A-Za-z_]\w*)(:?[-+])?")
_MOST_FILES = 100
_NOT_SET = re.compile(r'The \\"(\w+)\\" variable is not set')


def names_in(text: str) -> list[str]:
    return [found[1] for found in REFERENCE.finditer(text) if found[1]]


def files_named_beside(path: Path, tree: Tree) -> list[Path]:
    """Those in COMPOSE_FILE."""
    dot_env = path.with_name(".env")
    named = (tree.variables(dot_env) if tree.has(dot_env) else {}) | os.environ
    return [beside(path.parent, name) for name in named.get("COMPOSE_FILE", "").split(":") if name]


class Loader:
    def __init__(self, files: Sequence[Path], env_file: Path | None, tree: Tree, links: Path) -> None:
        self._env_file = env_file
        self._tree = tree
        self._links = links
        self._folder = files[0].parent
        self.source = tree.name_of(files[-1])
        # With those that would be read if they were there.
        self.files: list[Path] = []
        self.documents: list[Node] = []
        self.outside: dict[str, Outside] = {}
        # The variables of which Compose has warned, or that it has demanded.
        self.not_set: set[str] = set()
        for path in files:
            self._link_yaml(path)
        self._options = [word for path in files for word in ("--file", str(self._link_of(path)))]
        if not files[1:] and files[0].name in USUAL_NAMES and not files_named_beside(files[0], tree):
            # As for `docker compose up` in its folder: with its override.
            self._options = []
            for name in USUAL_NAMES:
                self._link_yaml(files[0].with_name(name.replace(".", ".override.")))

        if env_file:
            tree.text(env_file)
            self.link(env_file)
            self._options += ["--env-file", str(self._link_of(env_file))]

    def _link_of(self, path: Path) -> Path:
        return self._links / path.relative_to("/")

    def link(self, path: Path, *, or_empty: bool = False) -> None:
        if path not in self.files:
            self.files.append(path)
        link = self._link_of(path)
        link.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(link):
            return
        if self._tree.has(path) and not self._tree.current(path).is_dir():
            # That reads it within hotfire's limits.
            self._tree.text(path)
            link.symlink_to(self._tree.current(path))
        elif or_empty:
            link.touch()

    def _link_yaml(self, path: Path) -> None:
        self.link(path)
        self.link(path.with_name(".env"))
        if self._tree.has(path):
            self.documents += parse_documents(self._tree.text(path), self._tree.name_of(path), Problems())

    def _run(self, words: Sequence[str], env: Mapping[str, str], stdin: str = "") -> Ran:
        env = os.environ | {"PWD": str(self._folder)} | dict(env)
        ran = run_tool(COMPOSE, words, self.source, self._link_of(self._folder), env, stdin)
        return ran._replace(output=ran.output.replace(str(self._links), ""))

    def config(self, options: Sequence[str], stand_ins: Mapping[str, str]) -> Any:
        """The model, or None if Compose demands a variable that `not_set` did not have yet."""
        words = [*self._options, "--profile", "*", "config", "--format", "json", "--no-consistency", *options]
        for _ in range(_MOST_FILES):
            ran = self._run(words, stand_ins)
            known = len(self.not_set)
            self.not_set.update(_NOT_SET.findall(ran.errors), re.findall(r"required variable (\w+) is", ran.errors))
            if ran.succeeded:
                return json.loads(ran.output)
            if len(self.not_set) > known:
                return None
            if not self._link_what_it_lacks(ran.errors):
                break
        self.look_up()
        raise UserError(self._explain(ran.errors))

    def _link_what_it_lacks(self, errors: str) -> bool:
        lacking = re.search(re.escape(str(self._links)) + r'(/[^:"\n]*?)(: no such file| not found)', errors)
        if not lacking or os.path.lexists(self._link_of(path := Path(lacking[1]))):
            return False
        if path.suffix in (".yaml", ".yml", ".json"):
            self._link_yaml(path)
        else:
            self.link(path, or_empty=True)
        return os.path.lexists(self._link_of(path))

    @property
    def written(self) -> str:
        """All its files, with nothing filled in."""
        return json.dumps(list(map(as_json, self.documents)))

    def written_for(self, service: str) -> list[tuple[str, Any]]:
        """The keys of a service in every file, and those of the services that it extends."""
        names, keys = [service], list[tuple[str, Any]]()
        for name in names:
            for document in self.documents:
                own = document.entries.get("services", document).entries.get(name)
                keys += [(key, as_json(node)) for key, node in own.entries.items()] if own else []
            bases = (
                str(base.get("service") if isinstance(base, dict) else base) for key, base in keys if key == "extends"
            )
            names += {*bases} - {*names}
        return keys

    def look_up(self, more_names: Sequence[str] = ()) -> None:
        """Has Compose say what the variables are, since only it knows how it reads a .env file."""
        names = list(dict.fromkeys([*names_in(self.written), *more_names]))
        probe = {
            "services": {"p": {"image": "p", "environment": {name: f"${{{name}+=}}${{{name}-}}" for name in names}}}
        }
        dot_envs = (path for path in self.files if path.name == ".env" and self._tree.has(path))
        for dot_env in (*filter(None, [self._env_file]), *dot_envs):
            words = ["--project-name", "p", "--env-file", str(self._link_of(dot_env)), "--file", "-", "config"]
            ran = self._run([*words, "--format", "json"], {}, json.dumps(probe))
            if not ran.succeeded:
                raise UserError(self._explain(ran.errors))
            for name, value in json.loads(ran.output)["services"]["p"]["environment"].items():
                if value:
                    self.outside.setdefault(name, Outside(value[1:].replace("$$", "$"), dot_env))
        self.outside |= {name: Outside(os.environ[name]) for name in names if name in os.environ and name != "PWD"}

    def place_of(self, *keys: str) -> Place:
        """Where the files have these nested keys, or as many of them as any has."""
        found = [(0, Place(self.source))]
        for node in self.documents:
            for depth, key in enumerate(keys, 1):
                if key not in node.entries:
                    break
                node = node.entries[key]
                found.append((depth, node.place))
        return max(found, key=lambda each: each[0])[1]

    def _explain(self, errors: str) -> str:
        said = " ".join(line for line in errors.replace(str(self._links), "").splitlines() if "level=warn" not in line)
        # The rest of that message quotes the line.
        if unreadable := re.search(r"failed to read (/[^:]*):( line (\d+))?", said):
            place = Place(self._tree.name_of(Path(unreadable[1])), int(unreadable[3] or 0))
            return f"{place}: Compose cannot read this env file; write each line as NAME=value, and close its quotes"
        for name, each in self.outside.items():
            if not is_harmless(name, each.value):
                said = said.replace(each.value, f"${{{name}}}")
        keys = re.search(r"services[.[]([\w-]+)[].]*([\w-]*)", said)
        place = self.place_of("services", *keys.groups()) if keys else Place(self.source)
        return f"{place}: Compose says {excerpt(said, 300)!r}; correct that, as docker compose config shows it"
