"""Reads the fields of a manifest."""

import re

from hotfire.common.typed_yaml.convert import text_of
from hotfire.common.typed_yaml.nodes import Node
from hotfire.deployment.gaps import GAP, how_to_fill

_SCALES: dict[str, float] = {"": 1, "m": 1e-3, **{unit: 1000**power for power, unit in enumerate("kMGT", 1)}}
_SCALES |= {f"{unit}i": 1024**power for power, unit in enumerate("KMGT", 1)}

# By kind and name.
Objects = dict[tuple[str, str], Node]


def at(node: Node, path: str) -> Node:
    for key in path.split("."):
        node = node.entries.get(key) or Node(None, node.place)
    return node


def text_at(node: Node, path: str) -> str:
    return "" if (found := at(node, path)).value is None else text_of(found)


def identity(node: Node) -> tuple[str, str]:
    kind, name = (at(node, path).value for path in ("kind", "metadata.name"))
    return kind if isinstance(kind, str) else "", name if isinstance(name, str) else ""


def quantity(text: str) -> float:
    if gap := GAP.search(text):
        raise ValueError(f"it needs {how_to_fill(gap)}")
    found = re.fullmatch(r"(\d{1,15}\.?\d*(?:[eE]\d\d?)?)([a-zA-Z]*)", text.strip())
    if not found or found[2] not in _SCALES:
        raise ValueError(f"{text!r} is not a quantity; write it like 16Gi or 500m")
    return float(found[1]) * _SCALES[found[2]]
