"""Finds a profile by name or path, and applies the changes that it lists for a version."""

import functools
from pathlib import Path

from hotfire.common.errors import UserError
from hotfire.common.files import beside
from hotfire.common.text import suggest
from hotfire.common.typed_yaml.convert import convert, text_of
from hotfire.common.typed_yaml.nodes import Node, Place, Problems, merge
from hotfire.common.typed_yaml.read import read_documents
from hotfire.engines.profile import Profile
from hotfire.engines.versions import in_range

_SHIPPED = Path(__file__).parent / "profiles"
_OTHER_NAMES = {"llamacpp": "llama.cpp", "llama-cpp": "llama.cpp", "trtllm": "tensorrt-llm"}


@functools.cache
def engine_names() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.yaml"))


@functools.cache
def load_profile(engine: str, release: str = "newest", folder: Path = Path()) -> Profile:
    """An engine's profile at a release.

    Raises `ValueError` for an engine that is not known, and `UserError` for a bad profile file.
    """
    path = _locate(engine, folder)
    changes = _read(path)[1]
    return _with_changes(path, tuple(node for when, node in changes if in_range(release, when)))


@functools.cache
def _locate(engine: str, folder: Path) -> Path:
    name = _OTHER_NAMES.get(engine.lower(), engine.lower())
    if name in engine_names():
        return _SHIPPED / f"{name}.yaml"
    path = beside(folder, engine)
    if path.suffix in (".yaml", ".yml") or path.is_file():
        return path
    raise ValueError(f"{engine!r} is not a known engine or a profile's path; {suggest(name, engine_names())}")


@functools.cache
def _read(path: Path) -> tuple[Node, list[tuple[str, Node]]]:
    problems = Problems()
    documents = read_documents(path, problems)
    if len(documents) != 1 or not documents[0].entries:
        raise UserError(f"{path}: a profile is one mapping, with keys such as command and port")
    entries = {"name": Node(path.stem, Place(str(path)))} | documents[0].entries
    releases = entries.pop("releases", None)
    base = Node(entries, documents[0].place)
    convert(base, Profile, "the profile", problems)
    changes = []
    for change in releases.items if releases else ():
        keys = dict(change.entries)
        try:
            when = text_of(keys.pop("when", Node(None, change.place)))
            in_range("1", when)
        except ValueError as error:
            problems.add(change.place, f'releases: each needs a range, as in when: "<0.6" ({error})')
            continue
        changes.append((when, Node(keys, change.place)))
        convert(merge(base, changes[-1][1]), Profile, "the profile", problems)
    problems.raise_if_any()
    return base, changes


@functools.cache
def _with_changes(path: Path, changes: tuple[Node, ...]) -> Profile:
    problems = Problems()
    profile = convert(functools.reduce(merge, changes, _read(path)[0]), Profile, "the profile", problems)
    problems.raise_if_any()
    assert profile is not None
    return profile
