"""An init container that waits for hotfire. There hotfire learns which values to mask, and leaves this host's files."""

from pathlib import Path
from typing import Any

from hotfire.deployment.container import Mount
from hotfire.matrix.cell import Cell
from hotfire.matrix.command import weights_mount
from hotfire.matrix.named_files import mounts_of
from hotfire.matrix.pod.helper import helper
from hotfire.matrix.pod.volumes import add_empty_volume, mount_in_the_engine

HANDOVER = "hotfire-handover"
FILES = "/hotfire/files"
GO_ON = f"{FILES}/go-on"
# Before the name of each variable that the engine will get from the cluster.
OF_A_SECRET, OF_A_CONFIG_MAP = "HOTFIRE_SECRET_", "HOTFIRE_CONFIG_"
# If hotfire has gone, the engine never starts.
_WAIT = f"n=0; until [ -e {GO_ON} ]; do n=$((n + 1)); [ $n -lt 9000 ] && sleep 0.2 || exit 1; done"


def files_for(cell: Cell) -> list[Mount]:
    """What the pod needs of this host. The cluster has its own copy of a ConfigMap, and Ollama is sent its model."""
    mounts = [each for each in mounts_of(cell) if "/" in each.source and not _is_in_the_cluster(each, cell)]
    weights = cell.located_model.path
    if weights and cell.profile.weights != "ollama":
        shared = weights_mount(weights)
        mounts.append(Mount(str(shared.source), str(shared.target), read_only=True))
    return mounts


def _is_in_the_cluster(mount: Mount, cell: Cell) -> bool:
    if not (template := cell.pod_template) or not cell.protects(mount.target):
        return False
    places = template.container.get("volumeMounts") or ()
    name = next((each["name"] for each in places if Path(each["mountPath"]) == Path(mount.target)), None)
    sources = (each.get("configMap", {}) for each in template.spec.get("volumes") or () if each.get("name") == name)
    return any(f"ConfigMap/{each.get('name')}" not in template.by_value for each in sources)


def add_handover(spec: dict[str, Any], cell: Cell) -> None:
    engine, files = spec["containers"][0], files_for(cell)
    for number, mount in enumerate(each for each in mounts_of(cell) if "/" not in each.source):
        add_empty_volume(spec, f"hotfire-volume-{number}", mount.target, {})
    secrets = [each for each in engine["env"] if "secretKeyRef" in each.get("valueFrom", {})]
    if not (files or secrets or engine.get("envFrom")):
        return
    init = helper(HANDOVER, engine, [_WAIT], [{"name": "hotfire-files", "mountPath": FILES}])
    init["env"] = [each | {"name": OF_A_SECRET + each["name"]} for each in secrets]
    init["envFrom"] = [
        each | {"prefix": (OF_A_SECRET if "secretRef" in each else OF_A_CONFIG_MAP) + each.get("prefix", "")}
        for each in engine.get("envFrom", ())
    ]
    spec["initContainers"].append({key: value for key, value in init.items() if value})
    spec["volumes"].append({"name": "hotfire-files", "emptyDir": {}})
    for number, file in enumerate(files):
        mount_in_the_engine(spec, {"name": "hotfire-files", "mountPath": file.target, "subPath": str(number)})
