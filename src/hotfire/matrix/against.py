"""`--against`: the matrix and its deployment at a git ref are the baseline of what stands now."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from hotfire.common.errors import UserError
from hotfire.common.files import beside
from hotfire.common.typed_yaml.nodes import Node, Problems
from hotfire.common.typed_yaml.read import parse_documents
from hotfire.deployment.container import Mount
from hotfire.deployment.tree import TreeAt
from hotfire.engines.versions import release_or_newest
from hotfire.matrix.cell import Cell, rows_of
from hotfire.matrix.deployed import CURRENT
from hotfire.matrix.document import Matrix
from hotfire.matrix.edits import with_versions
from hotfire.matrix.sameness import launch_text

# These say how a server is tested and not what it is, so both sides have today's.
_KEYS_OF_THE_TEST = ("workload", "limits", "timeouts", "probes", "stress", "repeat", "kubernetes")


def as_it_was(document: Node, path: Path, tree: TreeAt, problems: Problems) -> Node:
    """The matrix at the ref. A new one stands for itself, with the deployment of then or its first version."""
    olds = parse_documents(tree.text(path), tree.name_of(path), problems) if tree.was_tracked(path) else []
    name = document.entries.get("name")
    named = (old for old in olds if not olds[1:] or (name and old.entries.get("name", old).value == name.value))
    if old := next(named, None):
        return _tested_as(document, old)
    key = document.entries.get("deployment")
    files = key.entries.get("file", key).items if key else []
    if not (files and tree.was_tracked(beside(path.absolute().parent, str(files[0].value)))):
        if len(listed := document.entries.get("versions", Node(None, document.place)).items) > 1:
            return Node(document.entries | {"versions": listed[0]}, document.place)
        raise UserError(f"--against {tree.ref}: neither {path} nor its deployment is in git there; name a later ref")
    return _without(document, "versions")


def deployment_has_changed(now: Matrix, old: Matrix, tree: TreeAt) -> bool:
    if not (now.deployment and old.deployment):
        return False
    container = old.deployment.server.container
    built_from = (container.build.dockerfile, *container.build.inputs) if container.build else ()
    mounts = [*container.mounts, *(Mount(path, "/") for path in built_from)]
    return now.deployment.launch != old.deployment.launch or any(tree.mounts(each) != [each] for each in mounts)


def following_the_deployment(document: Node, was: Node, now: Matrix, old: Matrix) -> tuple[Node, Node]:
    """The matrix of now and that of then, so that no list in them stands in for what a change has deployed."""
    assert now.deployment and old.deployment  # noqa: PT018
    if now.deployment.model and old.deployment.model and now.deployment.model != old.deployment.model:
        document, was = _without(document, "models"), _without(was, "models")
    if now.deployment.version != old.deployment.version and now.deployment.server.container.release:
        return _without(document, "versions"), _without(was, "versions")
    image, old_image = (each.server.container.image or ":" for each in (now.deployment, old.deployment))
    if image.endswith(":") or old_image.endswith(":"):
        return document, was
    tag = now.deployment.version
    if image != old_image or "@" in image or not (tag and now.deployment.version_is_the_tag):
        return _without(document, "versions"), _without(was, "versions")

    known = {tag, *(layer.name for layer in old.versions)}
    added = [layer.name for layer in now.versions if layer.name not in {*known, CURRENT}]
    newer = [name for name in added if release_or_newest(name) >= release_or_newest(tag)]
    return with_versions(document, [tag, *newer]), with_versions(was, [tag])


def _without(document: Node, key: str) -> Node:
    return Node({name: node for name, node in document.entries.items() if name != key}, document.place)


def _tested_as(now: Node, then: Node) -> Node:
    """The earlier matrix, with today's load."""
    keys = (*_KEYS_OF_THE_TEST, "name", "concurrency")
    kept = {key: node for key, node in then.entries.items() if key not in keys}
    return Node(kept | {key: now.entries[key] for key in keys if key in now.entries}, then.place)


def paired(now: Sequence[Cell], then: Sequence[Cell], ref: str, *, only_new: bool) -> list[Cell]:
    """In each row, the last version of then is the baseline of today's.

    With `only_new`, those are the versions that are new, or else the last one.
    """
    earlier = rows_of(then)
    by_row = {row[0].row: row for row in earlier}
    by_other_axes = {_without_model(row[0]): row for row in earlier} if len({cell.model for cell in then}) == 1 else {}
    cells = []
    for row in rows_of(now):
        old = by_row.get(row[0].row) or by_other_axes.get(_without_model(row[0])) or []
        known = {cell.version for cell in old or then} if only_new else set()
        candidates = [cell for cell in row if cell.version not in {*known, CURRENT}] or row[-1:]
        baseline = _as_baseline(old[-1], candidates, ref) if old else None
        if baseline:
            baseline, *candidates = _bringing_what_differs([baseline, *candidates])
        cells += [baseline] if baseline else []
        for cell in candidates:
            reference = baseline.id if baseline else None
            if baseline and (launch_text(cell), cell.model) == (launch_text(baseline), baseline.model):
                doubt = f"{cell.version} starts just as it did at {ref}"
                cell = replace(cell, doubts=(*cell.doubts, doubt))
            cells.append(replace(cell, baseline_id=reference, is_baseline=False, baseline_is_excluded=not baseline))
    return cells


def _bringing_what_differs(row: Sequence[Cell]) -> list[Cell]:
    """A cluster has one state of a ConfigMap or a Secret, so one that has changed cannot be referred to."""
    held = [set(cell.pod_template.held.items()) for cell in row if cell.pod_template]
    sources = {source for one in held for other in held for source, _ in one - other}
    changed = tuple(sorted(sources.union(*(cell.pod_template.by_value for cell in row if cell.pod_template))))
    return [
        replace(cell, pod_template=cell.pod_template and replace(cell.pod_template, by_value=changed)) for cell in row
    ]


def _without_model(cell: Cell) -> object:
    return tuple(pair for pair in cell.row if pair[0] != "model")


def _as_baseline(old: Cell, candidates: Sequence[Cell], ref: str) -> Cell:
    first = candidates[0]
    version = f"{old.version}@{ref}" if any(cell.version == old.version for cell in candidates) else old.version
    settings = replace(old.settings, **{key: getattr(first.settings, key) for key in _KEYS_OF_THE_TEST})
    start = len(first.matrix) + 1 if first.id.startswith(f"{first.matrix}-{first.version}-") else 0
    return replace(
        old,
        id=first.id[:start] + version + first.id[start + len(first.version) :],
        version=version,
        settings=settings,
        file=first.file,
        line=first.line,
        baseline_id=None,
        is_baseline=True,
        baseline_is_excluded=False,
        doubts=(),
        row_model=first.model if first.model != old.model else None,
    )
