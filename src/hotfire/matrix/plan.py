"""From what the user typed to the cells of a run."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from hotfire.common.errors import UserError
from hotfire.common.files import bundled
from hotfire.common.text import suggest
from hotfire.common.typed_yaml.nodes import Node, Place, Problems
from hotfire.common.typed_yaml.read import read_documents
from hotfire.deployment.tree import Tree, TreeAt
from hotfire.engines.versions import is_range
from hotfire.matrix.against import as_it_was, deployment_has_changed, following_the_deployment, paired
from hotfire.matrix.cell import Cell
from hotfire.matrix.current import find_current
from hotfire.matrix.document import Matrix, read_matrix
from hotfire.matrix.edits import with_setting, with_versions
from hotfire.matrix.expand import expand, refuse_too_many_cells
from hotfire.matrix.placeholders import fill_node
from hotfire.matrix.sameness import repeated_versions
from hotfire.matrix.selector import read_selector
from hotfire.matrix.unseen_changes import why_not_tested


def plan(
    matrices: Sequence[str],
    *,
    versions: str | None = None,
    sets: Sequence[str] = (),
    only: Sequence[str] = (),
    constants: Mapping[str, str] | None = None,
    to_run: bool = False,
    against: str | None = None,
) -> list[Cell]:
    """The cells of these matrices. Raises `UserError` with every problem that the files have.

    The commands give `to_run`, which makes it a problem too if two versions would run the same thing.
    """
    problems = Problems()
    read, earlier, changed_deployments = [], {}, set()

    def matrix_of(document: Node, path: Path, tree: Tree, versions: str | None) -> Matrix:
        for assignment in sets:
            document = with_setting(document, assignment, problems)
        if versions is not None:
            document = with_versions(document, [name.strip() for name in versions.split(",")])
        return read_matrix(
            fill_node(document, constants) if constants else document, path, problems, tree, find_current
        )

    for path in map(find_matrix, matrices):
        documents = read_documents(path, problems)
        if not documents:
            problems.add(Place(str(path), 1), "the file is empty; start from the matrix in the README")
        then = TreeAt(against, path.absolute().parent) if against is not None else None
        for document in documents:
            if len(documents) > 1 and "name" not in document.entries:
                problems.add(document.place, "this file holds several matrices; give each a name")
            now = matrix_of(document, path, Tree(), versions)
            if then:
                was = as_it_was(document, path, then, problems)
                old = matrix_of(was, path, then, None)
                if deployment_has_changed(now, old, then):
                    changed_deployments.add(now.name)
                    document, was = following_the_deployment(document, was, now, old)
                    now, old = matrix_of(document, path, Tree(), versions), matrix_of(was, path, then, None)
                earlier[now.name] = old, then
            read.append(now)
    refuse_too_many_cells(read)
    cells: list[Cell] = []
    names = set()
    for matrix in read:
        if matrix.name in names:
            problems.add(matrix.place, f"another matrix is also called {matrix.name!r}; give it its own name")
        names.add(matrix.name)
        expanded = expand(matrix, problems, named=len(read) > 1, own_versions=versions is None)
        if not expanded and matrix.exclude:
            problems.add(matrix.place, "exclude leaves no cell; narrow its selectors")
        if against is not None:
            old, then = earlier[matrix.name]
            has_changed = matrix.name in changed_deployments
            at_ref = expand(old, problems, named=len(read) > 1)
            expanded = paired(expanded, at_ref, then.ref, only_new=versions is None and not has_changed)
            if to_run and (why := why_not_tested(matrix, old, expanded, then, has_changed=has_changed)):
                problems.add(matrix.place, f"--against {then.ref}: {why}")
        elif to_run and not (matrix.deployment and problems.count):
            _refuse_repeated_versions(matrix, expanded, problems)
        cells += expanded
    problems.raise_if_any()
    repeated, count = Counter(cell.id for cell in cells).most_common(1)[0]
    if count > 1:
        raise UserError(f"{read[0].place}: two cells would both be called {repeated!r}; rename a value")
    return _select(cells, only) if only else cells


def _refuse_repeated_versions(matrix: Matrix, cells: Sequence[Cell], problems: Problems) -> None:
    for earlier, later in itertools.islice(repeated_versions(cells), 1):
        source = next((key for key in ("url", "image", "conda", "pip") if getattr(later.settings, key)), None)
        fix = f"put {{version}} in {source}" if source else "add an image, conda or pip that holds {version}"
        problems.add(
            matrix.places.get(source or "versions", matrix.place),
            f"{earlier.version} and {later.version} would run the very same thing, which always passes; {fix}. "
            'To compare an engine with itself on purpose, add env: {NAME: "{version}"}',
        )


def find_matrix(name: str) -> Path:
    shipped = {path.stem: path for path in sorted(bundled("matrices").glob("*.yaml"))}
    path = Path(name)
    if path.exists() and not path.is_dir():
        return path
    if name in shipped:
        return shipped[name]
    raise UserError(f"{name}: no such file, and no shipped matrix of that name; {suggest(path.stem, shipped)}")


def _select(cells: list[Cell], only: Sequence[str]) -> list[Cell]:
    """The cells that match, and their baselines."""
    place = Place("--only")
    wanted: dict[str, list[Node]] = {}
    for choice in only:
        axis, equals, text = choice.partition("=")
        if not equals:
            raise UserError(f"--only {choice}: write it as AXIS=VALUE, like --only concurrency=30")
        values = [text] if is_range(text) else text.split(",")
        wanted.setdefault(axis, []).extend(Node(value, place) for value in values)
    problems = Problems()
    params: dict[str, set[str]] = {}
    for name, value in sorted({pair for cell in cells for pair in cell.params.items()}):
        params.setdefault(name, set()).add(value)
    selector = read_selector(Node({axis: Node(wanted[axis], place) for axis in wanted}, place), params, problems)
    problems.raise_if_any()
    chosen = [cell for cell in cells if selector.matches(cell.axes, cell.settings.behaves_as)]
    if not chosen:
        have = {axis: dict.fromkeys(cell.axes.get(axis, "") for cell in cells) for axis in wanted}
        listed = "; ".join(f"{axis} is one of {', '.join(values)}" for axis, values in have.items())
        raise UserError(f"--only {' '.join(only)} leaves no cell; {listed}")
    ids = {cell.id for cell in chosen} | {cell.baseline_id for cell in chosen}
    return [cell for cell in cells if cell.id in ids]
