"""An engine's own settings file, as the flags that it stands for."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from hotfire.common.typed_yaml.convert import as_json
from hotfire.common.typed_yaml.nodes import Node, Problems
from hotfire.common.typed_yaml.read import parse_documents
from hotfire.deployment.container import Mount
from hotfire.deployment.tree import Tree


def words_of_config(document: Node) -> Iterator[list[str]]:
    """Each key as a flag with its values. As in vLLM, true is a bare flag and false is none."""
    for key, node in document.entries.items():
        flag, value = f"--{key.lstrip('-').replace('_', '-')}", as_json(node)
        if value is True:
            yield [flag]
        elif isinstance(value, dict):
            yield [flag, json.dumps(value)]
        elif value is not False and node.items:
            yield [
                flag,
                *(item.value if isinstance(item.value, str) else json.dumps(as_json(item)) for item in node.items),
            ]


def read_config(path: Path, tree: Tree) -> dict[str, str]:
    """What the file sets, by flag. A file that is not here sets nothing."""
    if not tree.has(path):
        return {}
    documents = parse_documents(tree.text(path), tree.name_of(path), Problems())
    return {flag: " ".join(values) for document in documents for flag, *values in words_of_config(document)}


def on_the_host(inner: str, mounts: Sequence[Mount]) -> Path | None:
    """Where a path in the container is on this host, if a mounted file or folder holds it."""
    holding = [mount for mount in mounts if Path(inner).is_relative_to(mount.target)]
    mount = max(holding, key=lambda mount: len(mount.target), default=None)
    return Path(mount.source, Path(inner).relative_to(mount.target)) if mount and "/" in mount.source else None
