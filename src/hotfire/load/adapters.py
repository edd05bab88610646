"""The LoRA adapters that a server has, and how a request chooses each."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from hotfire.matrix.cell import Cell
from hotfire.matrix.command import GivenFlags

ADAPTER_ROUTES = ("/v1/models", "/lora-adapters")


class Adapter(NamedTuple):
    name: str
    # The fields of a request that choose it, and those that choose the model without it.
    choice: Mapping[str, Any]
    base: Mapping[str, Any]


def adapters_of(cell: Cell, model: str, listed: Any, loaded: Any) -> list[Adapter]:
    """From the JSON of /v1/models, that of llama.cpp's /lora-adapters, and the engine's flags."""
    entries = _objects(listed.get("data") if isinstance(listed, dict) else None)
    bases = {str(entry.get("id")): entry["parent"] for entry in entries if entry.get("parent")}
    if cell.profile.lists_adapters:
        bases |= {str(entry.get("id")): entries[0].get("id") for entry in entries[1:]}
    if named := cell.profile.adapters_flag and GivenFlags(cell).get(cell.profile.adapters_flag):
        bases |= {each.partition("=")[0].partition("@")[0].strip(): cell.profile.model_id for each in named.split(",")}
    # Where the workload names an adapter, the base model has to be asked for.
    adapters = [
        Adapter(name, {cell.profile.adapter_field: name}, {"model": base} if model in bases else {})
        for name, base in bases.items()
    ]
    for entry in _objects(loaded):
        name = PurePosixPath(str(entry.get("path"))).name
        name = f"{name} ({entry.get('id')})" if any(each.name == name for each in adapters) else name
        with_it, without = ({"lora": [{"id": entry.get("id"), "scale": scale}]} for scale in (1, 0))
        adapters.append(Adapter(name, with_it, without))
    return sorted(adapters, key=lambda adapter: adapter.name)


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
