"""What a model's name means: a built-in model, a local path, a hub id, or only a name."""

import functools
import os
import re
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from hotfire.common.files import beside, cache_dir
from hotfire.common.text import suggest

BUILTIN_MODELS = ("builtin:tiny", "builtin:wide-kv", "builtin:sharp")


class ModelKind(Enum):
    BUILTIN = auto()
    LOCAL = auto()
    HUB = auto()
    NAME = auto()


class Model(NamedTuple):
    kind: ModelKind
    path: Path | None = None


def locate_model(name: str, folder: str) -> Model:
    if not name.startswith("builtin:"):
        return _locate_outside(name, folder)
    if name not in BUILTIN_MODELS:
        raise ValueError(f"there is no {name!r}; {suggest(name, BUILTIN_MODELS)}")
    return Model(ModelKind.BUILTIN, cache_dir() / "models" / f"{name.removeprefix('builtin:')}.gguf")


@functools.lru_cache(4096)
def _locate_outside(name: str, folder: str) -> Model:
    path = beside(folder, name)
    if name.startswith(("/", "./", "../", "~")) or name.endswith(".gguf") or os.access(path, os.F_OK):
        return Model(ModelKind.LOCAL, path)
    if re.fullmatch(r"[\w.-]+/[\w.-]+(:[\w.-]+)?", name):
        return Model(ModelKind.HUB)
    return Model(ModelKind.NAME)


def gguf_parts(file: str) -> list[str]:
    """The names of all parts of a split GGUF file, or its own name if it is in one piece."""
    split = re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", file)
    return [f"{split[1]}-{n:05}-of-{split[2]}.gguf" for n in range(1, int(split[2]) + 1)] if split else [file]
