"""Resolves an image's name to what it is today, and pulls it."""

import re
import time
from pathlib import Path

import docker
import docker.errors
import docker.utils
from docker.models.images import Image

from hotfire.common.errors import RunnerError
from hotfire.common.files import cache_dir, fingerprint, write_atomically
from hotfire.common.progress import Activity, Say
from hotfire.common.text import excerpt
from hotfire.common.units import format_size
from hotfire.deployment.engine import is_floating
from hotfire.host import daemon
from hotfire.packages.source import Source

_PAUSES_S = (1, 3)
_MISSING = re.compile(r"not found|manifest unknown|does not exist|no matching manifest|invalid reference", re.I)
_FINAL = {
    "toomanyrequests": "the registry's rate limit is reached; log in with docker login, or wait",
    "no space left": "free some disk space (docker system df shows what uses it)",
    "unauthorized": "check the name, or log in with docker login",
    "denied": "check the name, or log in with docker login",
    "no basic auth": "log in with docker login",
}


def pull_image(name: str, say: Say, *, keeps_tag: bool = False) -> Source:
    """With `keeps_tag`, what the name means on this host does not change: production may restart from it."""
    with daemon.connect() as client:
        local = _local(client, name)
        # An image that was built or tagged here has no digest under this name, and no registry to ask.
        if local and ("@" in name or _digest(local, name) is None):
            return _source(local, name)
        if local and not _came_from_its_registry(client, local, name):
            kept = f"{name} was built or tagged on this host, as far as Docker tells, so its registry was not asked"
            return _source(local, name, f"{kept}; docker rmi makes hotfire pull it")
        wanted, problem = _as_a_digest(client, name) if keeps_tag and (local or is_floating(name)) else (name, None)
        problem = problem or _pull_patiently(client, wanted, say, () if local else _PAUSES_S)
        if problem and local:
            return _source(
                local,
                name,
                f"{name} could not be checked for a newer image, so the local one was used ({problem})",
            )
        pulled = None if problem else _local(client, wanted)
        if pulled is None:
            raise RunnerError(
                f"the image {name} is not here and could not be pulled ({problem}); "
                f"{_fix(problem or '') or 'check the name and the network'}"
            )
        write_atomically(_note_of_pull(pulled, name), b"")
        return _source(pulled, name)


def was_built_here(name: str) -> bool:
    with daemon.connect(timeout_s=8) as client:
        return (local := _local(client, name)) is not None and _digest(local, name) is None


def _as_a_digest(client: docker.DockerClient, name: str) -> tuple[str, str | None]:
    """What the registry has under this name today, and the problem if it does not say."""
    try:
        return f"{docker.utils.parse_repository_tag(name)[0]}@{client.images.get_registry_data(name).id}", None
    except daemon.DAEMON_ERRORS as error:
        return name, daemon.explain(error)


def _came_from_its_registry(client: docker.DockerClient, image: Image, name: str) -> bool:
    """Whether an image with a digest under this name was pulled. A pull must not replace the user's own build.

    The containerd image store gives every tag a digest, and says where an image came from only from Docker 29.2.
    """
    with daemon.docker_errors("describe itself"):
        store = dict(client.info().get("DriverStatus") or ()).get("driver-type", "")
    pulls = (image.attrs.get("Identity") or {}).get("Pull") or ()
    # It leaves out the registry's port.
    origins = {re.sub(r":\d+/", "/", _repository(pull["Repository"])) for pull in pulls}
    is_named = re.sub(r":\d+/", "/", _repository(name)) in origins
    return "containerd" not in store or is_named or _note_of_pull(image, name).exists()


def _note_of_pull(image: Image, name: str) -> Path:
    return cache_dir() / "pulls" / fingerprint(_repository(name), image.id)


def _repository(name: str) -> str:
    return re.sub(r"^(index\.)?docker\.io/(library/)?|^library/", "", docker.utils.parse_repository_tag(name)[0])


def _local(client: docker.DockerClient, name: str) -> Image | None:
    with daemon.docker_errors(f"look up the image {name}"):
        try:
            return client.images.get(name)
        except docker.errors.NotFound:
            return None


def _digest(image: Image, name: str) -> str | None:
    digests = (str(entry).partition("@") for entry in image.attrs.get("RepoDigests") or ())
    return next((digest for owner, _, digest in digests if owner == _repository(name)), None)


def _source(image: Image, name: str, *notes: str) -> Source:
    return Source(
        id=str(image.id),
        image_id=image.id,
        image_digest=_digest(image, name) or image.id,
        entrypoint=tuple((image.attrs.get("Config") or {}).get("Entrypoint") or ()),
        notes=notes,
    )


def _fix(problem: str) -> str | None:
    """The advice for a failed pull, or None for a problem that may pass by itself."""
    if _MISSING.search(problem):
        return "check that the registry has this name and tag"
    return next((fix for words, fix in _FINAL.items() if words in problem.lower()), None)


def _pull_patiently(client: docker.DockerClient, name: str, say: Say, pauses_s: tuple[int, ...]) -> str | None:
    for pause_s in pauses_s:
        problem = _pull(client, name, say)
        if problem is None or _fix(problem):
            return problem
        say(Activity.RETRY, f"{name}: {problem}")
        time.sleep(pause_s)
    return _pull(client, name, say)


def _pull(client: docker.DockerClient, name: str, say: Say) -> str | None:
    """Pulls once, and gives the problem if that fails.

    `images.pull` drops the errors that come in the progress stream, so the stream is read here.
    """
    repository, tag = docker.utils.parse_repository_tag(name)
    layers: dict[str, tuple[int, int]] = {}
    say(Activity.PULL, name)
    try:
        for event in client.api.pull(repository, tag or "latest", stream=True, decode=True):
            if "error" in event:
                return excerpt(str(event["error"]), 300)
            detail = event.get("progressDetail") or {}
            if event.get("status") == "Downloading" and detail.get("total"):
                layers[event["id"]] = (detail.get("current", 0), detail["total"])
                done, total = map(sum, zip(*layers.values(), strict=True))
                say(Activity.PULL, f"{name}: {format_size(done)} of {format_size(total)}")
    except daemon.DAEMON_ERRORS as error:
        return daemon.explain(error)
    return None
