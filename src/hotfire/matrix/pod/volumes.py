"""Production's volumes are read-only in a test's pod, and the engine can still write wherever production's can."""

import re
from pathlib import Path
from typing import Any

from hotfire.deployment.mounts import GIVES_THE_HOST, mentions
from hotfire.matrix.cell import Cell
from hotfire.matrix.pod.helper import helper

Json = dict[str, Any]

# What these hold belongs to one pod, or cannot be changed from it.
_PRIVATE = {"emptyDir", "ephemeral", "configMap", "secret", "downwardAPI", "projected", "image"}
_CAN_BE_READ_ONLY = ("persistentVolumeClaim", "nfs", "csi")
_PLACE_OF_CACHES = re.compile(r"/root|/home(/[^/]+)?|.*cache.*")
# For each pair of paths: a link to each file of the first, or a copy if it is small and so may be rewritten.
_MIRROR = """command -v find && command -v cp || exit
while [ "$1" ]; do
  if [ -f "$1" ]; then mkdir -p "${2%/*}" && cp --remove-destination "$1" "$2" || exit; shift 2; continue; fi
  mkdir -p "$2" && cd "$2" || exit
  cp -Rs "$1"/. .
  cd "$1" && find . -type f -size -1024k -exec sh -c 'cp --parents --remove-destination "$@" "$0"' "$2" {} +
  shift 2
done
chmod -R u+w /hotfire/copies 2>/dev/null
exit 0"""


def protect_volumes(spec: Json, cell: Cell) -> None:
    engine, containers = spec["containers"][0], [*spec["initContainers"], *spec["containers"]]
    volumes, spec["volumes"] = spec.get("volumes") or [], []
    folders: list[str] = []
    mirrored: list[Json] = []
    for volume in volumes:
        name = volume.get("name")
        mounts = [mount for each in containers for mount in each.get("volumeMounts", ()) if mount.get("name") == name]
        if _gives_the_node(volume) or not mounts:
            _unmount(containers, name)
            continue
        spec["volumes"].append(volume)
        # Only a privileged container may pass its mounts on to the node.
        for mount in (each for each in mounts if each.get("mountPropagation") == "Bidirectional"):
            mount["mountPropagation"] = "HostToContainer"
        if not _PRIVATE.isdisjoint(volume):
            continue
        for kind in volume.keys() & _CAN_BE_READ_ONLY:
            volume[kind]["readOnly"] = True
        written = [
            mount for mount in mounts if not mount.get("readOnly") and not _only_holds_the_model(mount, engine, cell)
        ]
        if written and not _may_be_a_file(volume):
            copy = {"name": f"hotfire-copy-{len(mirrored) // 2}", "emptyDir": {}}
            spec["volumes"].append(copy)
            mirrored += [
                {"name": name, "mountPath": f"/hotfire/production/{name}", "readOnly": True},
                {"name": copy["name"], "mountPath": f"/hotfire/copies/{name}"},
            ]
            for part in dict.fromkeys(mount.get("subPath", "") for mount in mounts):
                folders += [str(Path(each["mountPath"], part)) for each in mirrored[-2:]]
            _mount_the_copy(containers, mirrored[-2], str(copy["name"]))
        else:
            for mount in mounts:
                mount["readOnly"] = True
    if mirrored:
        spec["initContainers"].insert(0, helper("hotfire-copy", engine, [_MIRROR, "sh", *folders], mirrored))


def _gives_the_node(volume: Json) -> bool:
    path = volume.get("hostPath", {}).get("path", "-").rstrip("/") or "/"
    return bool(GIVES_THE_HOST.fullmatch(path)) and not path.startswith("/dev/shm/")


def _may_be_a_file(volume: Json) -> bool:
    """No empty volume can take the place of a file. Only the node knows what a path with no type is."""
    kind, path = (volume.get("hostPath", {}).get(key, "") for key in ("type", "path"))
    return kind.startswith("File") if kind else bool(re.match(r"/(etc|usr)/|.*[^/]\.[a-z][a-z\d]{0,10}$", path))


def _unmount(containers: list[Json], name: str) -> None:
    for container in (each for each in containers if "volumeMounts" in each):
        container["volumeMounts"] = [mount for mount in container["volumeMounts"] if mount.get("name") != name]


def _only_holds_the_model(mount: Json, engine: Json, cell: Cell) -> bool:
    """Whether the engine loads its weights from there, and nothing suggests that it writes there."""
    target = mount.get("mountPath", "").rstrip("/")
    is_the_engines = any(mount is each for each in engine.get("volumeMounts", ()))
    if not is_the_engines or _PLACE_OF_CACHES.fullmatch(target) or (cell.deployed and cell.deployed.runs_as_it_is):
        return False
    settings = cell.settings
    others = [word for word in (*settings.args, *settings.env.values()) if not word.endswith(cell.model)]
    has_hidden_variables = bool(engine.get("envFrom"))
    return Path(cell.model).is_relative_to(target) and not (mentions(others, target) or has_hidden_variables)


def _mount_the_copy(containers: list[Json], original: Json, copy: str) -> None:
    for container in containers:
        own = [mount for mount in container.get("volumeMounts", ()) if mount.get("name") == original["name"]]
        for mount in own:
            mount["name"] = copy
        # The links lead there.
        if own:
            container["volumeMounts"].append(dict(original))


def add_empty_volume(spec: Json, name: str, target: str, settings: Json) -> None:
    spec["volumes"].append({"name": name, "emptyDir": settings})
    mount_in_the_engine(spec, {"name": name, "mountPath": target})


def mount_in_the_engine(spec: Json, mount: Json) -> None:
    """It takes the place of what was mounted there."""
    engine = spec["containers"][0]
    others = [each for each in engine.get("volumeMounts", ()) if Path(each["mountPath"]) != Path(mount["mountPath"])]
    engine["volumeMounts"] = [*others, mount]
    containers = (*spec["initContainers"], engine)
    used = {each["name"] for container in containers for each in container.get("volumeMounts", ())}
    spec["volumes"] = [volume for volume in spec["volumes"] if volume["name"] in used]
