"""Asks Docker or the cluster which image production runs. A floating tag does not say."""

from contextlib import closing, suppress
from typing import Any

from hotfire.common.errors import RunnerError, UserError
from hotfire.common.vocabulary import OWNER_LABEL
from hotfire.deployment.container import Container
from hotfire.deployment.engine import split_image
from hotfire.matrix.deployed import Current
from hotfire.matrix.settings import Kubernetes


def find_current(container: Container, cluster: Kubernetes | None) -> Current | None:
    return _in_the_cluster(container, cluster) if cluster else _on_this_host(container)


def _in_the_cluster(container: Container, settings: Kubernetes) -> Current | None:
    """The image of the pods that have production's labels. Without a cluster there is none."""
    from hotfire.cluster.client import Cluster  # Slow to import.
    from hotfire.cluster.loop import finish

    if not (container.pod and container.pod.labels):
        return None
    try:
        cluster = Cluster(settings.context, settings.namespace or container.pod.namespace)
        pods = finish(cluster.pods(container.pod.labels))
    except RunnerError:
        return None
    running = {pod.metadata.name: pod.container(container.pod.container.get("name", "")) for pod in pods}
    digests = {each.digest: name for name, each in running.items() if each.digest and each.state.running}
    if len(digests) > 1:
        names = " and ".join(sorted(digests.values())[:2])
        raise UserError(f"{container.place}: the pods {names} run different images; pin the one to compare with")
    for digest, name in digests.items():
        pinned = f"{split_image(str(container.image))[0]}@{digest}"
        return Current(pinned, False, f"what the pod {name} runs: {pinned}")
    return None


def _on_this_host(container: Container) -> Current | None:
    """The image of the running container, or else the one that has the tag here. Without a daemon there is none."""
    import docker  # Slow to import.
    import requests

    name = str(container.image)
    with (
        suppress(docker.errors.DockerException, requests.RequestException),
        closing(docker.from_env(timeout=10)) as client,
    ):
        running = [client.api.inspect_container(each["Id"]) for each in client.api.containers() if _may_be_it(each)]
        found = _productions(container, running)
        if len({each["Image"] for each in found}) > 1:
            names = " and ".join(sorted(each["Name"].lstrip("/") for each in found))
            raise UserError(f"{container.place}: {names} run different images of {name}; pin the one to compare with")
        image = client.images.get(found[0]["Image"] if found else name).attrs
        is_built = bool(found and container.build)
        pinned = _by_digest(name, image) or image["Id"]
        holder = f"the container {found[0]['Name'].lstrip('/')} runs" if found else f"{name} means on this host"
        return Current(image["Id"] if is_built else pinned, is_built, f"what {holder}: {pinned}")
    return None


def _may_be_it(listed: dict[str, Any]) -> bool:
    return not (listed.get("Labels") or {}).get(OWNER_LABEL)


def _productions(container: Container, running: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those that Compose has labelled as its service, or else the one of its name, or else all of its image."""
    labelled = [each for each in running if container.labels.items() <= (each["Config"]["Labels"] or {}).items()]
    if container.labels and (labelled or container.build):
        return labelled
    wanted = _plainly(str(container.image))
    of_its_image = [each for each in running if _plainly(each["Config"]["Image"]) == wanted and not container.build]
    return [each for each in of_its_image if each["Name"] == f"/{container.name}"] or of_its_image


def _plainly(image: str) -> tuple[str, str]:
    repository, tag = split_image(image)
    return repository.removeprefix("docker.io/").removeprefix("library/"), tag


def _by_digest(name: str, image: dict[str, Any]) -> str | None:
    """An image that was built here has none."""
    return next((each for each in image.get("RepoDigests") or () if _plainly(each)[0] == _plainly(name)[0]), None)
