"""What a pod's engine asks the scheduler for: production's resources, with what the matrix changes."""

import copy
import re
from contextlib import suppress
from typing import Any

from hotfire.deployment.kubernetes.fields import quantity
from hotfire.deployment.kubernetes.pod import WHOLE_OR_SLICED
from hotfire.deployment.kubernetes.template import PodTemplate
from hotfire.matrix.cell import Cell

_SHARE_OF_A_GPU = re.compile(r"gpu-(fraction|memory)")


def gpu_resource(cell: Cell) -> str:
    return f"{cell.gpu_vendor or 'nvidia'}.com/gpu"


def is_the_quantity(written: object, number: float) -> bool:
    with suppress(ValueError):
        return abs(quantity(str(written)) - number) < 1e-3
    return False


def resources(cell: Cell, template: PodTemplate) -> dict[str, Any]:
    asked = copy.deepcopy(template.container.get("resources") or {})
    limits, requests = asked.setdefault("limits", {}), asked.setdefault("requests", {})
    for name, limit in (("memory", cell.settings.memory), ("cpu", cell.settings.docker.cpus)):
        if limit and not is_the_quantity(limits.get(name), limit):
            limits[name] = str(limit)
            if name in requests and quantity(str(requests[name])) > limit:
                requests[name] = limits[name]

    names = [name for name in requests | limits if WHOLE_OR_SLICED.search(name)]
    asks_otherwise = asked.get("claims") or any(map(_SHARE_OF_A_GPU.search, template.annotations))
    # A pod that finds GPUs without asking for them may find production's.
    if (template.has_own_gpus and names) or not (names or asks_otherwise or any("gpu" in name for name in limits)):
        for name in names:
            limits.pop(name, None)
            requests.pop(name, None)
        limits |= {next(iter(names), gpu_resource(cell)): cell.gpus} if cell.gpus else {}
    return {key: value for key, value in asked.items() if value}
