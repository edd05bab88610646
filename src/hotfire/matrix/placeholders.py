"""`{name}` in a value. Other braces, such as JSON, `${shell}` and `{{templates}}`, are not placeholders."""

import re
from collections.abc import Mapping

from hotfire.common.typed_yaml.nodes import Node

BUILT_IN = ("version", "model", "host", "port", "gpus", "concurrency")
# Known only when an engine is launched: where the weights are, and where it listens.
AT_LAUNCH = ("model", "host", "port")

PLACEHOLDER = re.compile(r"(?<!\$)(?<!\{)\{([A-Za-z_][\w-]*)\}")


def fill(text: str, values: Mapping[str, str]) -> str:
    if "{" not in text:
        return text
    return PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), text)


def fill_node(node: Node, values: Mapping[str, str]) -> Node:
    if isinstance(node.value, dict):
        return Node({key: fill_node(child, values) for key, child in node.value.items()}, node.place)
    if isinstance(node.value, list):
        return Node([fill_node(child, values) for child in node.value], node.place)
    if node.value is None:
        return node
    # YAML needs quotes around a lone placeholder, so there they do not mean "this is text".
    quoted = node.quoted and not PLACEHOLDER.fullmatch(node.value)
    return Node(fill(node.value, values), node.place, quoted, node.keeps_lines)


def names_in(node: Node) -> list[str]:
    return [name for scalar in node.scalars() for name in PLACEHOLDER.findall(str(scalar.value))]
