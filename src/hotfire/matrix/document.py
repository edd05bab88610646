"""One matrix as it is written: its axes, and the layers of settings that combine into cells."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from hotfire.common.shipped_checks import CHECKS
from hotfire.common.text import printable, suggest
from hotfire.common.typed_yaml.convert import convert, known_entries
from hotfire.common.typed_yaml.nodes import Node, Place, Problems
from hotfire.common.vocabulary import Cause
from hotfire.deployment.tree import Tree
from hotfire.engines.versions import release_of
from hotfire.matrix.cell import KnownFailure
from hotfire.matrix.deployed import Deployment, FindCurrent, with_deployment
from hotfire.matrix.placeholders import BUILT_IN, names_in
from hotfire.matrix.selector import AXES, Selector, read_selector
from hotfire.matrix.settings import MOST_CONCURRENCY, Settings

SETTING_KEYS = Settings.__struct_fields__
MATRIX_KEYS = (
    *("name", "deployment", "versions", "models", "concurrency", "params"),
    *SETTING_KEYS,
    *("overrides", "exclude", "known_failures"),
)
_Concurrency: Any = Annotated[int, Meta(ge=1, le=MOST_CONCURRENCY)]
# What an axis is called when the matrix does not list it.
UNNAMED = "default"


@dataclass(frozen=True, eq=False)
class Layer:
    """Settings that hold for some cells. `name` is the value on an axis that they belong to."""

    name: str
    keys: dict[str, Node]


@dataclass(frozen=True)
class Matrix:
    name: str
    place: Place
    # The line of each top-level key.
    places: dict[str, Place]
    folder: Path
    # Where the files that it names are read.
    tree: Tree
    deployment: Deployment | None
    top: Layer
    versions: list[Layer]
    models: list[Layer]
    workloads: list[Layer]
    concurrency: list[int]
    params: dict[str, list[str]]
    overrides: list[tuple[Selector, Layer]]
    exclude: list[Selector]
    known_failures: list[tuple[Selector, KnownFailure]]


def read_matrix(document: Node, path: Path, problems: Problems, tree: Tree, find_current: FindCurrent) -> Matrix:
    document, deployment = with_deployment(document, path.absolute().parent, tree, problems, find_current)
    return _MatrixReader(document, problems).read(path, tree, deployment)


def _several_names(key: str, name: str) -> list[str]:
    """The names that were meant, if this is a list without its brackets or its commas."""
    parts = re.split(r"[,\s]+", name.strip())
    if key == "versions":
        return parts if "," in name or (parts[1:] and all(map(release_of, parts))) else []
    return parts if key == "models" and ", " in name else []


class _MatrixReader:
    def __init__(self, document: Node, problems: Problems) -> None:
        self._problems = problems
        self._place = document.place
        # Keys that start with x- hold YAML anchors, as in a Compose file.
        if document.entries:
            kept = {key: node for key, node in document.entries.items() if not key.startswith("x-")}
            document = Node(kept, document.place)
        self._entries = known_entries(document, MATRIX_KEYS, "the matrix", problems)
        self._params = self._read_params()

    def read(self, path: Path, tree: Tree, deployment: Deployment | None) -> Matrix:
        workloads = self._workloads()
        name = self._entries.get("name")
        return Matrix(
            name=self._name(name, "name") if name else path.stem,
            place=self._place,
            places={key: node.place for key, node in self._entries.items()},
            folder=path.absolute().parent,
            tree=tree,
            deployment=deployment,
            top=self._layer("", self._entries),
            versions=self._named_axis("versions"),
            models=self._named_axis("models"),
            workloads=workloads,
            concurrency=self._concurrency(),
            params=self._params,
            overrides=[self._override(node) for node in self._list("overrides")],
            exclude=[self._selector(node.entries.get("when", node)) for node in self._list("exclude")],
            known_failures=[known for node in self._list("known_failures") if (known := self._known(node))],
        )

    def _list(self, key: str) -> list[Node]:
        return self._entries[key].items if key in self._entries else []

    def _axis(self, key: str) -> list[Node]:
        if key in self._entries and not self._list(key):
            self._problems.add(self._entries[key].place, f"{key} is empty, which leaves no cell; add a value")
        return self._list(key)

    def _name(self, node: Node, key: str) -> str:
        name = convert(node, str, key, self._problems)
        if name is not None and (not name.strip() or printable(name) != name or "\n" in name):
            self._problems.add(node.place, f"{key}: {name!r} is not a name; write one line of plain text")
        if name and (parts := _several_names(key, name)):
            self._problems.add(node.place, f"{key}: {name!r} is one name; for several, write [{', '.join(parts)}]")
        elif name and key == "models":
            self._refuse_variables(node, r"^\$\{?\w+\}?", "write the model's name or path")
        return name or UNNAMED

    def _refuse_variables(self, node: Node, pattern: str, fix: str) -> None:
        for scalar in node.scalars():
            if found := re.search(pattern, str(scalar.value)):
                self._problems.add(scalar.place, f"nothing fills in {found[0]}; {fix}")

    def _refuse_repeats(self, key: str, nodes: list[Node], names: list[Any]) -> None:
        seen = set()
        for node, name in zip(nodes, names, strict=True):
            if name in seen and name is not None:
                self._problems.add(node.place, f"{key} lists {name!r} twice; keep one")
            seen.add(name)

    def _read_params(self) -> dict[str, list[str]]:
        node = self._entries.get("params", Node({}, self._place))
        if not isinstance(node.value, dict):
            self._problems.add(node.place, "params: expected a mapping, as in {ctx: [4096, 8192]}")
        params = {}
        plain = [name for name, values in node.entries.items() if not names_in(values)]
        for name, child in node.entries.items():
            if name in (*BUILT_IN, *AXES) or not re.fullmatch(r"[A-Za-z_][\w-]*", name):
                self._problems.add(child.place, f"params: {name!r} cannot name a param; choose another word")
            if not child.items:
                self._problems.add(child.place, f"params.{name} is empty, which leaves no cell; add a value")
            key = f"params.{name}"
            if isinstance(child.value, str) and not child.quoted and re.fullmatch(r"[\d.]+(, [\d.]+)+", child.value):
                self._problems.add(child.place, f"{key}: this is one value; for several, write [{child.value}]")
            self._check_placeholders(child, [*BUILT_IN, *plain])
            params[name] = [
                "" if item.value is None else convert(item, str, key, self._problems) or "" for item in child.items
            ]
            self._refuse_repeats(key, child.items, params[name])
        return params

    def _check_placeholders(self, node: Node, known: Sequence[str]) -> None:
        for scalar in node.scalars():
            for used in names_in(scalar):
                if used not in known:
                    self._problems.add(scalar.place, f"unknown placeholder {{{used}}}; {suggest(used, known)}")
                elif used in ("version", "model") and f"{used}s" not in self._entries:
                    self._problems.add(scalar.place, f"{{{used}}} has no value; add {used}s: [...]")

    def _layer(self, name: str, entries: dict[str, Node]) -> Layer:
        keys = {key: node for key, node in entries.items() if key in SETTING_KEYS}
        for node in keys.values():
            self._check_placeholders(node, [*BUILT_IN, *self._params])
        for key in keys.keys() & {"image", "conda", "pip"}:
            self._refuse_variables(keys[key], r"\$\{?\w+\}?|\{\{ *\w+ *\}\}", "write a placeholder like {version}")
        if "url" in keys and (other := keys.keys() & {"image", "conda", "pip", "command"}):
            self._problems.add(
                keys["url"].place, f"url is a server that already runs, and {min(other)} starts one; keep one"
            )
        if "docker" in keys and (volumes := keys["docker"].entries.get("volumes")):
            self._refuse_variables(volumes, r"^\$[{(]?\w+[})]?", "start the path with ~/ or ./")
        for value in keys["env"].entries.values() if "env" in keys else ():
            if not value.quoted:
                fix = "a process inherits hotfire's variables and a container HF_TOKEN; for the text itself, add quotes"
                self._refuse_variables(value, r"(?<![^:])\$\{?[A-Za-z_]\w*\}?(?![^/:])", fix)
        return Layer(name, keys)

    def _named_axis(self, key: str) -> list[Layer]:
        layers = []
        for node in self._axis(key):
            if not isinstance(node.value, dict):
                layers.append(Layer(self._name(node, key), {}))
                continue
            entries = known_entries(node, ("name", *SETTING_KEYS), key, self._problems)
            if "name" not in entries:
                self._problems.add(node.place, f"{key}: a mapping needs a name, as in {{name: v1, args: --flag}}")
            layers.append(self._layer(self._name(entries["name"], key) if "name" in entries else UNNAMED, entries))
        self._refuse_repeats(key, self._list(key), [layer.name for layer in layers])
        return layers or [Layer(UNNAMED, {})]

    def _workloads(self) -> list[Layer]:
        nodes = self._axis("workload")
        self._entries.pop("workload", None)
        layers = []
        for node in nodes:
            name = node.entries.get("name")
            if name is None and len(nodes) > 1:
                self._problems.add(node.place, "workload: each one in a list needs a name, as in {name: long}")
            layers.append(self._layer(self._name(name, "workload") if name else "", {"workload": node}))
        self._refuse_repeats("workload", nodes, [layer.name or None for layer in layers])
        return layers or [Layer("", {})]

    def _concurrency(self) -> list[int]:
        nodes = self._axis("concurrency")
        levels = [convert(node, _Concurrency, "concurrency", self._problems) for node in nodes]
        self._refuse_repeats("concurrency", nodes, levels)
        return [level for level in levels if level] or [1]

    def _selector(self, node: Node) -> Selector:
        return read_selector(node, self._params, self._problems)

    def _when(self, node: Node, key: str) -> Selector:
        if "when" in node.entries:
            return self._selector(node.entries["when"])
        self._problems.add(node.place, f"{key}: add the cells that this is for, as in when: {{version: v0.5.0}}")
        return Selector({})

    def _override(self, node: Node) -> tuple[Selector, Layer]:
        entries = known_entries(node, ("when", *SETTING_KEYS), "overrides", self._problems)
        return self._when(node, "overrides"), self._layer("", entries)

    def _known(self, node: Node) -> tuple[Selector, KnownFailure] | None:
        selector = self._when(node, "known_failures")
        rest = Node({key: child for key, child in node.entries.items() if key != "when"}, node.place)
        known = convert(rest, KnownFailure, "known_failures", self._problems)
        # Other names may be the user's own checks.
        for check in known.checks if known else ():
            if check in ("oom", *Cause):
                fix = "write checks: [no_oom]" if check == "oom" else f"write cause: {check}"
                self._problems.add(node.place, f"known_failures: there is no check {check!r}; {fix}")
            elif check not in CHECKS and difflib.get_close_matches(check, CHECKS, cutoff=0.8):
                self._problems.add(node.place, f"known_failures: there is no check {check!r}; {suggest(check, CHECKS)}")
        return (selector, known) if known else None
