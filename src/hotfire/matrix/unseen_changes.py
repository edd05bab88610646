"""Finds where `--against` would test a server against itself, though it may have changed."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hotfire.common.command_line import values_by_name
from hotfire.common.redaction.names import is_secret_name
from hotfire.deployment.container import Outside
from hotfire.deployment.engine import is_floating, split_image
from hotfire.deployment.server import Server
from hotfire.deployment.tree import TreeAt
from hotfire.matrix.cell import Cell
from hotfire.matrix.deployed_cell import HOW_TO_PIN
from hotfire.matrix.document import Matrix
from hotfire.matrix.inputs import CODE_AND_SETTINGS, all_inputs, is_code, mounted, named_files, value_files
from hotfire.matrix.sameness import launch_text

# The gate's workflow lists in it the paths whose change makes it run.
WATCHED = "HOTFIRE_WATCHED"
_PINNED = re.compile(r"(?<![<>!~])=|/|\.whl$")
_OF_ANY_SHELL = ("HOME", "PWD", "USER", "UID", "GID")
_NO_SETTINGS = (".log", ".jsonl", ".gguf", ".safetensors", ".bin")


Pairs = Sequence[tuple[Cell, Cell]]


def why_not_tested(now: Matrix, old: Matrix, cells: Sequence[Cell], tree: TreeAt, *, has_changed: bool) -> str | None:
    """Why these pairs would not test the change, with the fix. `has_changed` is about the deployment."""
    by_id = {cell.id: cell for cell in cells}
    pairs = [(cell, by_id[cell.baseline_id]) for cell in cells if cell.baseline_id]
    if unwatched := next(_unwatched(cells, tree), None):
        return f"a change to {unwatched} would not start the gate; add it to {WATCHED} in the gate's workflow"
    if not pairs:
        return None
    if why := _why_both_get_todays(now, pairs, tree):
        return why

    is_same = all((launch_text(cell), cell.model) == (launch_text(before), before.model) for cell, before in pairs)
    if has_changed and now.deployment and old.deployment:
        hidden = next(_hidden_changes(now.deployment.server, old.deployment.server, pairs), None)
        if hidden or is_same:
            what = hidden or "what changed"
            return f"{now.deployment.file} has changed, but keys of the matrix replace {what}; remove those keys"
    return _why_not_surely_the_same(now, pairs[0][0], tree) if is_same else None


def _why_both_get_todays(now: Matrix, pairs: Pairs, tree: TreeAt) -> str | None:
    """What the baseline cannot be given as it was."""
    for cell, baseline in pairs:
        if cell.settings.url and cell.settings.url == baseline.settings.url:
            return f"git does not show what ran at {cell.settings.url}; name two servers, and run without --against"
    for baseline in {baseline.version: baseline for _, baseline in pairs if not baseline.settings.image}.values():
        if script := next((path for path in named_files(baseline) if tree.current(path) != path), None):
            return (
                f"{script.name} has changed, and both sides would run today's; keep the old one under another name, "
                "and give each its own version in the matrix"
            )
    for cell, baseline in pairs:
        image = baseline.settings.image
        if baseline.deployed and image and image != cell.settings.image and is_floating(image):
            return f"{image} is a floating tag, so git does not show what production runs; {HOW_TO_PIN}"
    for own, old in ((cell.pod_template, baseline.pod_template) for cell, baseline in pairs):
        for source in own.only_by_reference if own and old else ():
            if own and old and old.held.get(source) not in (None, own.held.get(source)):
                fix = "give the changed one a new name, and apply it first"
                return f"{source} has changed, and both pods would get the cluster's; {fix}"
    in_image = now.deployment.server.container.outside_in_image if now.deployment else {}
    if _have_one_image(pairs) and (origin := next(_not_in_git(in_image, tree), None)):
        return (
            f"the image comes from {origin}, which git does not hold, so both sides would get today's; "
            "list both tags under versions, and run without --against"
        )
    return None


def _have_one_image(pairs: Pairs) -> bool:
    return all(cell.settings.image == baseline.settings.image for cell, baseline in pairs)


def _hidden_changes(server: Server, before: Server, pairs: Pairs) -> Iterator[str]:
    """What the deployment has changed, and both sides get alike all the same."""
    cell, baseline = pairs[0]
    if server.container.image != before.container.image and cell.settings.image and _have_one_image(pairs):
        yield "its image"
    programs = {(*(each.launcher or ()), "")[0] for each in (server, before) if each.container.is_process}
    has_a_source = cell.settings.image or cell.settings.pip or cell.settings.conda
    if len(programs) > 1 and has_a_source and server.container.release == before.container.release:
        yield "its program"
    for name, value in server.container.env.items():
        if value != before.container.env.get(name) and cell.settings.env.get(name) == baseline.settings.env.get(name):
            yield name
    new, old, given, was_given = (
        values_by_name(words) for words in (server.args, before.args, cell.settings.args, baseline.settings.args)
    )
    for flag in new.keys() & old.keys():
        if new[flag] != old[flag] and given.get(flag) == was_given.get(flag):
            yield flag


def _why_not_surely_the_same(now: Matrix, cell: Cell, tree: TreeAt) -> str | None:
    outside = now.deployment.server.container.outside if now.deployment else {}
    if origins := [*_not_in_git(outside, tree), *_files_not_in_git(cell, tree)]:
        return (
            f"nothing that git holds has changed, and git does not hold {origins[0]}, so it cannot show that both "
            "sides are the same; commit that, or write the old and the new value as two versions of the matrix"
        )
    image = cell.settings.image
    moving = [f"the package {spec}" for spec in (*cell.settings.pip, *cell.settings.conda) if not _PINNED.search(spec)]
    if image and is_floating(image):
        moving.append(f"the tag {split_image(image)[1]}")
    if moving:
        return (
            f"{moving[-1]} moves, so git does not show what ran then; pin it to a release or a digest, and commit that"
        )
    return None


def _not_in_git(variables: Mapping[str, Outside], tree: TreeAt) -> Iterator[str]:
    for name, each in variables.items():
        if each.file and tree.is_unknown_to_git(each.file):
            yield f"{name} in {each.file.name}"
        # A key or a token decides who gets in, and not how the engine runs.
        elif not each.file and name not in _OF_ANY_SHELL and not is_secret_name(name):
            yield f"the shell's {name}"


def _files_not_in_git(cell: Cell, tree: TreeAt) -> Iterator[str]:
    others = [path for path in (*mounted(cell), *named_files(cell)) if tree.is_in_repository(path)]
    # An env file counts only for the values that are taken from it.
    own = [path for path in map(Path, cell.deployed.files if cell.deployed else ()) if not _is_env_file(path)]
    for path in (*value_files(cell), *own, *(each for each in others if each.suffix not in _NO_SETTINGS)):
        if path.is_file() and tree.is_unknown_to_git(path):
            yield path.name
    # A mounted folder of which git holds nothing is weights or a cache.
    for folder in filter(Path.is_dir, (*own, *filter(tree.tracked_name, others))):
        yield from (path.name for path in tree.new_files_in(folder) if _may_be_used(path, cell))


def _is_env_file(path: Path) -> bool:
    """Such as .env, prod.env and .env.local."""
    return path.suffix == ".env" or (path.name.split(".")[:2] == ["", "env"] and path.suffix not in CODE_AND_SETTINGS)


def _may_be_used(path: Path, cell: Cell) -> bool:
    """Whether it is code or settings, and no file of hotfire's."""
    is_ours = path == Path(cell.file).resolve() or any((folder / "plan.json").exists() for folder in path.parents)
    is_settings = path.suffix in CODE_AND_SETTINGS and path.suffix not in _NO_SETTINGS and not _is_env_file(path)
    return (is_settings or is_code(path)) and not is_ours


def _unwatched(cells: Sequence[Cell], tree: TreeAt) -> Iterator[str]:
    """In the gate's workflow, the tracked files that the test depends on and that its list lacks."""
    watched = [line.strip() for line in os.environ.get(WATCHED, "").splitlines() if line.strip()]
    paths = {path for cell in cells if watched and not cell.is_baseline for path in all_inputs(cell)}
    for name in filter(None, map(tree.tracked_name, sorted(paths))):
        if not any(Path(name).is_relative_to(each) for each in watched):
            yield name
