"""The file that a workload names under `prompts`, held to the workload's other keys."""

import os
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from hotfire.common.errors import UserError
from hotfire.common.files import beside
from hotfire.matrix.cell import Cell
from hotfire.matrix.settings import Workload
from hotfire.traffic.describe import describe_traffic
from hotfire.traffic.store import Traffic, read_traffic


def traffic_of(workload: Workload, folder: str | Path) -> Traffic | None:
    if not workload.prompts:
        return None
    traffic = read_traffic(beside(folder, workload.prompts))
    if workload.replay and traffic.untimed:
        raise UserError(f"{traffic.untimed}. replay needs the time of every request; or use rate in its place")
    if workload.endpoint not in (None, "chat") and traffic.needs_chat:
        raise UserError(f"{traffic.needs_chat}: has tools or pictures, which only chat takes; remove endpoint")
    return traffic


def with_its_endpoint(workload: Workload, folder: str | Path) -> Workload:
    """The workload, on chat if all of its file goes there. Hotfire's own small requests then go there too."""
    traffic = traffic_of(workload, folder)
    is_chat = traffic and traffic.endpoints == {"chat"} and not workload.endpoint
    return replace(workload, endpoint="chat") if is_chat else workload


def prompts_id_of(cell: Cell) -> str | None:
    """A fingerprint of the requests that the cell's file holds now, however it is named or saved."""
    traffic = traffic_of(cell.settings.workload, cell.folder)
    return traffic.id if traffic else None


def describe_files(cells: Iterable[Cell]) -> dict[str, str]:
    """What each file of prompts holds. One that is not here may well be on the runner."""
    described: dict[str, str] = {}
    for cell in cells:
        if name := cell.settings.workload.prompts:
            is_here = os.access(beside(cell.folder, name), os.F_OK)
            traffic = traffic_of(cell.settings.workload, cell.folder) if is_here else None
            if name not in described:
                described[name] = describe_traffic(traffic) if traffic else "is not on this host, and a run needs it"
    return described
