"""Finds and removes what trials started. Nothing without an owner's mark is ever touched."""

import shutil
from collections.abc import Callable
from contextlib import suppress

import psutil

from hotfire.common.vocabulary import OWNER_LABEL
from hotfire.host import cgroup, daemon, owner

Chosen = Callable[[str], bool]


def end_processes(chosen: Chosen) -> list[str]:
    """Kills the processes whose owner is chosen, and names them."""
    marked = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if chosen(process.environ().get(owner.VARIABLE, "")):
                marked.append((process, f"process {process.pid} ({process.name()})"))
                process.kill()
    psutil.wait_procs([process for process, _ in marked], timeout=1)
    return [name for _, name in marked]


def remove_containers(chosen: Chosen) -> list[str]:
    removed = []
    with daemon.connect() as client, daemon.docker_errors("remove leftover containers"):
        for container in client.api.containers(all=True, filters={"label": OWNER_LABEL}):
            if chosen(container["Labels"][OWNER_LABEL]):
                client.api.remove_container(container["Id"], v=True, force=True)
                removed.append(f"container {container['Id'][:12]}")
        for volume in client.api.volumes({"label": OWNER_LABEL})["Volumes"] or ():
            if chosen(volume["Labels"][OWNER_LABEL]):
                client.api.remove_volume(volume["Name"], force=True)
                removed.append(f"volume {volume['Name']}")
    return removed


def remove_folders(chosen: Chosen) -> None:
    """Removes the chosen owners' compile caches and cgroups, which are named after them."""
    for folder in (folder for root in owner.scratch_roots() for folder in root.glob("hotfire-*-*-*-*")):
        if chosen("-".join(folder.name.split("-")[1:4])):
            shutil.rmtree(folder, ignore_errors=True)
    own = cgroup.memory_cgroup("self")
    for folder in own.glob("hotfire-*") if own else ():
        if chosen(folder.name.removeprefix("hotfire-")):
            with suppress(OSError):
                folder.rmdir()
