"""What differs between the version that passes and the one that fails."""

import re

from hotfire.common.units import format_size
from hotfire.engines.versions import release_of
from hotfire.matrix.cell import Cell
from hotfire.records.results import CellResult


def _facts(result: CellResult) -> dict[str, str | None]:
    sizes = {
        "KV cache size": result.capacity.kv_bytes,
        "weights": result.capacity.weights_bytes,
        "host memory peak": result.memory.host.peak_bytes,
        **{f"GPU {number} peak": gpu.peak_bytes for number, gpu in enumerate(result.memory.gpus)},
    }
    environment, tokens = result.environment, result.capacity.kv_tokens
    return {
        "version, as it reports it": environment.engine_version,
        "image digest": environment.image_digest,
        "KV cache tokens": None if tokens is None else f"{tokens:,}",
        **{name: None if size is None else format_size(size) for name, size in sizes.items()},
        **{f"package {name}": version for name, version in environment.packages.items()},
    }


def differences(passing: CellResult, failing: CellResult) -> dict[str, tuple[str | None, str | None]]:
    one, other = _facts(passing), _facts(failing)
    return {name: (one.get(name), other.get(name)) for name in one | other if one.get(name) != other.get(name)}


def compare_url(cell: Cell, older: str, newer: str) -> str | None:
    refs = []
    for version in (older, newer):
        if release := release_of(version):
            refs.append(cell.profile.release_tag.replace("{version}", str(release)))
        elif commit := re.search(r"\b[0-9a-f]{7,40}$", version):
            refs.append(commit[0])
    return (
        f"{cell.profile.repository}/compare/{'...'.join(refs)}" if cell.profile.repository and len(refs) == 2 else None
    )
