"""Has Helm or Kustomize make the manifests that the cluster would get."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from hotfire.common.errors import UserError
from hotfire.common.files import beside
from hotfire.common.redaction.names import is_secret_name
from hotfire.common.text import excerpt
from hotfire.common.typed_yaml.nodes import Node, Problems
from hotfire.common.typed_yaml.read import parse_documents
from hotfire.deployment.container import Container, Outside
from hotfire.deployment.kubernetes.fields import at
from hotfire.deployment.kubernetes.template import NO_RELEASE
from hotfire.deployment.kubernetes.workloads import read_kubernetes
from hotfire.deployment.tools import HELM, KUBECTL, Ran, run_tool
from hotfire.deployment.tree import Tree

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_NO_NAMESPACE = "default"
_NEVER_AN_ENGINE = re.compile(r"(?m)^kind: *(CustomResourceDefinition|\w*Role|\w*RoleBinding|PrometheusRule) *$")


def chart_of(path: Path, tree: Tree) -> Path | None:
    """The chart that a file belongs to, or else the only one in its folder."""
    around = (folder for folder in path.parents[:3] if tree.has(folder / "Chart.yaml"))
    inside = [each.parent for pattern in ("*/Chart.yaml", "*/*/Chart.yaml") for each in path.parent.glob(pattern)]
    return next(around, inside[0] if len(inside) == 1 else None)


def read_chart(
    chart: Path | str, values: Sequence[Path], source: Path, tree: Tree, release: str | None
) -> list[Container]:
    """A `chart` that is no path is one that Helm fetches."""
    location = str(tree.current(chart)) if isinstance(chart, Path) else chart
    words = [word for path in values for word in ("--values", str(tree.current(path)))]
    ran = run_tool(
        HELM,
        ["template", "--skip-tests", *words, "--namespace", _NO_NAMESPACE, "--", release or NO_RELEASE, location],
        tree.name_of(source),
        Path("/"),
    )
    fix = "run helm dependency build" if "dependenc" in ran.errors else "correct that, as helm template shows it"
    inputs = [*values, *([chart] if isinstance(chart, Path) else [])]
    containers = _containers(ran, "Helm", fix, source, inputs, tree)
    secrets = {name: each for path in values for name, each in _secrets_in(path, tree)}
    for container in containers:
        given = " ".join([*container.words, *container.env.values()])
        container.outside |= {name: each for name, each in secrets.items() if each.value in given}
        if container.pod and container.pod.namespace == _NO_NAMESPACE:
            container.pod = replace(container.pod, namespace=None)
    return containers


def _secrets_in(values: Path, tree: Tree) -> Iterator[tuple[str, Outside]]:
    """All of a file that is named for its secrets, and of any other the values that are named so."""
    holds_secrets = re.search(r"(?i)secret|credential|token", values.name)
    nodes = [("", each) for each in parse_documents(tree.text(values), tree.name_of(values), Problems())]
    for key, node in nodes:
        nodes += [(key, each) for each in node.value] if isinstance(node.value, list) else node.entries.items()
        if isinstance(node.value, str) and (holds_secrets or is_secret_name(key)):
            yield f"{key} on line {node.place.line}", Outside(node.value, values, is_secret=True)


def read_kustomization(path: Path, tree: Tree) -> list[Container]:
    inputs = _inputs(path.parent, tree, [])
    root = next(folder for folder in path.parents if all(each.is_relative_to(folder) for each in inputs))
    # At a ref, its bases have to be those of the ref too.
    folder = tree.whole_folder(root, inputs) / path.parent.relative_to(root)
    ran = run_tool(KUBECTL, ["kustomize", str(folder)], tree.name_of(path), Path("/"))
    return _containers(ran, "Kustomize", "correct that, as kubectl kustomize shows it", path, inputs, tree)


def _inputs(folder: Path, tree: Tree, found: list[Path]) -> list[Path]:
    """The folders of a kustomization and of all that it builds on."""
    found.append(folder)
    for file in filter(tree.has, (folder / name for name in KUSTOMIZATIONS)):
        for document in parse_documents(tree.text(file), tree.name_of(file), Problems()):
            named = (each for key in ("resources", "bases", "components") for each in at(document, key).scalars())
            for base in (beside(folder, str(each.value)) for each in named):
                if base not in found and any(tree.has(base / name) for name in KUSTOMIZATIONS):
                    _inputs(base, tree, found)
    return found


def _containers(ran: Ran, tool: str, fix: str, source: Path, inputs: list[Path], tree: Tree) -> list[Container]:
    name = tree.name_of(source)
    if not ran.succeeded:
        said = " ".join(line for line in ran.errors.splitlines() if not re.match(r"# Warning|.*WARN|Use --debug", line))
        raise UserError(f"{name}: {tool} says {excerpt(said, 300)!r}; {fix}")
    documents: list[Node] = []
    line = 0
    # One at a time, since a chart's other resources may be larger than any file that hotfire reads.
    for text in re.split(r"(?m)^(?=---)", ran.output):
        if not _NEVER_AN_ENGINE.search(text):
            documents += parse_documents("\n" * line + text, f"{name}, as {tool} renders it", Problems())
        line += text.count("\n")
    containers = read_kubernetes(documents, source, tree, is_whole=True)
    for container in containers:
        container.files += inputs
    return containers
