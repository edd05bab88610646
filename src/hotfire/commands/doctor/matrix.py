"""Probes of what a matrix names. Each returns what it found, or raises `RunnerError` with the fix."""

from collections.abc import Sequence

import docker.errors
import huggingface_hub
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

from hotfire.backends.url import reach
from hotfire.common.errors import RunnerError, UserError
from hotfire.common.text import excerpt
from hotfire.host import daemon
from hotfire.host.gpus.lease import suitable_gpus
from hotfire.host.runner_profile import Runner
from hotfire.load.prompt_file import traffic_of
from hotfire.matrix.cell import Cell, Deployed
from hotfire.matrix.command import build_command
from hotfire.matrix.model import ModelKind
from hotfire.packages.conda import channel_versions
from hotfire.packages.source import Source
from hotfire.sources.prepare import find_program
from hotfire.traffic.describe import describe_traffic


def image(name: str) -> str:
    with daemon.connect(timeout_s=8) as client, daemon.docker_errors(f"look up {name}"):
        try:
            client.images.get(name)
        except docker.errors.NotFound:
            try:
                client.images.get_registry_data(name)
            except docker.errors.APIError as error:
                raise RunnerError(
                    "it is not here, and asking its registry gave: "
                    f"{daemon.explain(error)}; check the tag, the network and docker login"
                ) from None
            return "in its registry; the first run pulls it"
    return "on this host"


def conda(specs: Sequence[str]) -> str:
    missing = [spec for spec in specs if not channel_versions(spec)]
    if missing:
        raise RunnerError(f"the channel has no {missing[0]}; check the version, which is a bare number there")
    return "in its channel"


def token() -> str:
    if not huggingface_hub.get_token():
        raise RunnerError("none is set; gated and private models need HF_TOKEN, or hf auth login")
    return "set"


def model(cell: Cell) -> str:
    kind, path = cell.located_model
    if kind is ModelKind.LOCAL and path and not path.exists():
        raise RunnerError(f"{path} does not exist on this host; check its path")
    if kind is not ModelKind.HUB or not cell.fetches_weights:
        return "on this host" if path else "left to the engine"
    try:
        info = huggingface_hub.model_info(cell.model.partition(":")[0], timeout=8)
        if info.gated:
            huggingface_hub.auth_check(info.id)
    except GatedRepoError:
        raise RunnerError("it is gated; accept its licence on huggingface.co, and set HF_TOKEN") from None
    except RepositoryNotFoundError:
        raise RunnerError("the hub has no such model, or it is private; check its name and HF_TOKEN") from None
    except Exception as error:
        raise RunnerError(f"the hub cannot be asked ({excerpt(str(error), 200)}); check the network") from None
    return "on the hub"


def program(cell: Cell) -> str:
    return find_program(cell, Source(), build_command(cell).words[0])


def enough_gpus(runner: Runner, count: int, least_bytes: int) -> str:
    return ", ".join(suitable_gpus(runner, count, least_bytes))


def prompts(cell: Cell) -> str:
    try:
        traffic = traffic_of(cell.settings.workload, cell.folder)
    except UserError as error:
        raise RunnerError(str(error)) from None
    return describe_traffic(traffic) if traffic else ""


def deployment(deployed: Deployed) -> str:
    if deployed.missing:
        raise RunnerError(f"it needs {'; '.join(deployed.missing)}")
    return f"{deployed.container} is the engine" + "".join(f"; it may need {each}" for each in deployed.wanted)


def server(cell: Cell) -> str:
    reach(cell)
    return "it answers"
