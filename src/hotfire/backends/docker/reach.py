"""Whether hotfire can reach and measure a container from where it runs."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import docker
import docker.errors

from hotfire.common.errors import RunnerError
from hotfire.host import cgroup, daemon


def require_reach(client: docker.DockerClient, shared_paths: Iterable[Path]) -> None:
    """Raises `RunnerError` if hotfire could not reach or measure a container.

    `shared_paths` have to be the same for hotfire and for the daemon.
    """
    address = urlsplit(client.api.base_url)
    if (address.scheme == "http+docker" and address.hostname == "ssh") or address.hostname not in (
        "localhost",
        "127.0.0.1",
        "::1",
    ):
        raise RunnerError(
            "DOCKER_HOST is another machine, whose ports and memory hotfire cannot see; run hotfire there"
        )
    if (own := _own_container(client)) and (missing := _missing_options(own, shared_paths)):
        raise RunnerError(
            "hotfire runs in a container from which it cannot reach or measure its siblings; start that "
            f"container with {' '.join(missing)}"
        )


def _own_container(client: docker.DockerClient) -> dict[str, Any] | None:
    """The container that hotfire runs in, if the daemon knows one.

    Docker mounts /etc/hostname from a folder named after the container.
    """
    match = re.search(r"/containers/([0-9a-f]{64})/hostname ", Path("/proc/self/mountinfo").read_text())
    with daemon.docker_errors("inspect this container"):
        try:
            return dict(client.api.inspect_container(match[1])) if match else None
        except docker.errors.NotFound:
            return None  # The daemon runs in here too.


def _missing_options(own: dict[str, Any], shared_paths: Iterable[Path]) -> list[str]:
    settings = own["HostConfig"]
    wanted = {"NetworkMode": "--network=host", "PidMode": "--pid=host", "CgroupnsMode": "--cgroupns=host"}
    missing = [option for key, option in wanted.items() if settings.get(key, "host") != "host"]
    same = [Path(mount["Destination"]) for mount in own["Mounts"] if mount["Source"] == mount["Destination"]]
    for path in (cgroup.ROOT, *shared_paths):
        if not any(path.is_relative_to(mounted) for mounted in same):
            missing.append(f"--volume={path}:{path}{':ro' if path == cgroup.ROOT else ''}")
    return missing
