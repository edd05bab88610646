"""`--set` and `--versions`: changes to a matrix, as if they had been made in the file."""

import re
from collections.abc import Mapping, Sequence

from hotfire.common.errors import UserError
from hotfire.common.typed_yaml.nodes import Node, Place, Problems
from hotfire.common.typed_yaml.read import parse_documents
from hotfire.matrix.placeholders import PLACEHOLDER

_AXIS_KEY = re.compile(r"versions|models|concurrency|params\.[^.]+")


def with_setting(document: Node, assignment: str, problems: Problems) -> Node:
    key, equals, text = assignment.partition("=")
    key = key.strip()
    if not equals or not all(key.split(".")):
        raise UserError(f"--set {key}: write it as KEY=VALUE, like --set workload.max_tokens=64")
    place = Place(f"--set {key}")
    if text.startswith(("[", "{")) and not PLACEHOLDER.match(text) and not key.startswith("env."):
        value = parse_documents(text, place.source, problems)[0]
    elif _AXIS_KEY.fullmatch(key) and text:
        value = Node([Node(item.strip(), place) for item in text.split(",")], place)
    else:
        value = Node(text or None, place)
    return _replace(document, key.split("."), value)


def _replace(node: Node | None, path: Sequence[str], value: Node) -> Node:
    if not path:
        return value
    if node and isinstance(node.value, list) and all(item.entries for item in node.value):
        return Node([_replace(item, path, value) for item in node.value], node.place)
    entries = node.entries if node else {}
    changed = _replace(entries.get(path[0]), path[1:], value)
    return Node(entries | {path[0]: changed}, node.place if node else value.place)


def with_versions(document: Node, names: Sequence[str]) -> Node:
    """The matrix with these versions. A version that the file lists keeps the keys that it has there."""
    place = Place("--versions")
    listed = document.entries.get("versions", Node(None, place)).items
    by_name = {str(node.entries.get("name", node).value): node for node in listed}
    versions = [by_name.get(name) or _at_a_digest(name, by_name, place) or Node(name, place) for name in names]
    return _replace(document, ["versions"], Node(versions, place))


def _at_a_digest(name: str, listed: Mapping[str, Node], place: Place) -> Node | None:
    """`nightly@sha256:...` is the version `nightly`, as it was when its tag led to that digest."""
    tag, _, digest = name.partition("@sha256:")
    if not digest or not (keys := dict(listed[tag].entries) if tag in listed else {}):
        return None
    if (image := keys.get("image")) and "{version}" not in str(image.value):
        keys["image"] = Node(f"{str(image.value).partition('@')[0]}@sha256:{digest}", image.place)
    return Node(keys | {"name": Node(name, place)}, place)
