"""The connection to Docker, and its errors as runner errors."""

from collections.abc import Iterator
from contextlib import contextmanager

import docker
import docker.errors
import requests
import urllib3

from hotfire.common.errors import RunnerError
from hotfire.common.text import excerpt

LABEL = "hotfire"
DAEMON_ERRORS = (docker.errors.DockerException, requests.RequestException, urllib3.exceptions.HTTPError)

_FIXES = {
    "permission denied": "add this user to the docker group (sudo usermod -aG docker $USER) and log in again",
    "no space left": "free some disk space (docker system df shows what uses it)",
    "could not select device driver": "install the NVIDIA Container Toolkit and restart Docker",
    "nvidia-container": "check the driver and the NVIDIA Container Toolkit with hotfire doctor",
    "unknown runtime": "register the runtime: sudo nvidia-ctk runtime configure --runtime=docker",
    "cdi": "generate the CDI spec: sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml",
    "no command specified": "the image has no command of its own; add command to the matrix",
}


def explain(error: BaseException) -> str:
    if isinstance(error, docker.errors.APIError):
        return excerpt(str(error.explanation or error))
    while error.__context__ is not None:
        error = error.__context__
    return excerpt(str(error))


def describe_error(error: BaseException, doing: str) -> str:
    said = explain(error)
    if isinstance(error, docker.errors.APIError):
        problem, otherwise = f"Docker could not {doing}", "see the daemon's log"
    else:
        problem = f"The Docker daemon cannot be reached to {doing}"
        otherwise = "start the daemon (sudo systemctl start docker) or check DOCKER_HOST"
    return f"{problem} ({said}); {next((fix for words, fix in _FIXES.items() if words in said.lower()), otherwise)}"


@contextmanager
def docker_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except DAEMON_ERRORS as error:
        raise RunnerError(describe_error(error, doing)) from None


@contextmanager
def connect(timeout_s: int = 120) -> Iterator[docker.DockerClient]:
    with docker_errors("run an image"):
        client = docker.from_env(timeout=timeout_s)
    try:
        yield client
    finally:
        client.close()
