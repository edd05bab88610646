"""`deployment`: the user's own server as the bottom layer of a matrix, with the matrix's keys on top."""

import os
import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Struct
from msgspec.structs import replace

from hotfire.common.command_line import CommandLine, is_flag
from hotfire.common.files import beside
from hotfire.common.text import counted
from hotfire.common.typed_yaml.convert import convert, short_for
from hotfire.common.typed_yaml.nodes import Node, Place, Problems
from hotfire.common.units import format_size
from hotfire.deployment.container import Mount, Need
from hotfire.deployment.engine import known_engines, split_image
from hotfire.deployment.server import HUB_VARIABLES, Server, mentions, read_server
from hotfire.deployment.tree import Tree
from hotfire.engines.catalog import load_profile
from hotfire.engines.profile import Profile
from hotfire.engines.versions import shape_of
from hotfire.matrix.cell import Cell, Deployed
from hotfire.matrix.secrets import with_secrets

# Ollama's switch for using every GPU, which it does not do in production unless it is told to.
_SPREADS = "OLLAMA_SCHED_SPREAD"
_FLAVOURED = re.compile(
    r"(?P<before>(server|full|light)(-[a-z]{2,}\d*)*)(-b\d+)?"
    r"|v?\d[\w.]*(?P<after>-(cu(da)?[\d.]+|cuda|cpu|intel|xeon|runtime|a[\w]+64|x86_64|ubuntu[\d.]*)(-[\w.]+)*)"
)


class DeploymentKey(Struct, frozen=True):
    file: str
    service: str | None = None


_KEY: Any = Annotated[DeploymentKey, short_for("file")]


@dataclass(frozen=True)
class Deployment:
    file: str
    server: Server
    # As the matrix would name it.
    model: str | None
    has_own_versions: bool

    @property
    def keys(self) -> dict[str, Node]:
        """The settings that it gives, less its mounts, which merge by their place in the container."""
        server, container = self.server, self.server.container
        image = container.image and container.image.rstrip(":")
        docker = {
            "entrypoint": container.entrypoint,
            "shm_size": container.shm_bytes and f"{container.shm_bytes}B",
            "ipc": container.ipc,
            "ulimits": container.ulimits,
            "cpus": container.cpus if container.cpus != "0" else None,
            "user": container.user,
            "workdir": container.workdir,
        }
        keys = {
            "engine": server.engine,
            "image": f"{split_image(image)[0]}:{{version}}" if image and self.has_own_versions else image,
            "args": server.args,
            "env": container.env,
            "gpus": str(server.gpus),
            "memory": container.memory_bytes and f"{container.memory_bytes}B",
            "simulate_card_size": container.slice_bytes and f"{container.slice_bytes}B",
            "docker": docker if image else None,
        }
        return _node(keys, container.place).entries

    @property
    def launch(self) -> tuple[object, ...]:
        """All of it that decides how the engine runs."""
        server, each = self.server, self.server.container
        limits = (each.memory_bytes, each.shm_bytes, each.slice_bytes, each.ipc, each.cpus, each.ulimits, server.gpus)
        return (
            each.image,
            server.launcher,
            server.args,
            self.model,
            each.env,
            each.mounts,
            each.user,
            each.workdir,
            limits,
        )


def _node(value: object, place: Place) -> Node:
    if isinstance(value, dict):
        return Node({key: _node(child, place) for key, child in value.items() if child not in (None, 0)}, place)
    return Node([_node(item, place) for item in value] if isinstance(value, list) else str(value), place, quoted=True)


def with_deployment(document: Node, folder: Path, tree: Tree, problems: Problems) -> tuple[Node, Deployment | None]:
    """Reads a matrix's deployment. Its tag and its model become the versions and models, unless the matrix has some."""
    keys = {key: node for key, node in document.entries.items() if node.value is not None}
    if "deployment" not in keys:
        return document, None
    if (named := convert(keys["deployment"], _KEY, "deployment", problems)) is None:
        problems.raise_if_any()
    assert named
    server = read_server(beside(folder, named.file), named.service, _engine_named(keys.get("engine"), folder), tree)
    model, container = server.model, server.container
    if model and not server.model_is_inner and Path(model).is_relative_to(folder):
        model = f"./{Path(model).relative_to(folder)}"
    axes = _node({"versions": container.image and split_image(container.image)[1], "models": model}, container.place)
    return Node(axes.entries | keys, document.place), Deployment(named.file, server, model, "versions" in keys)


def _engine_named(node: Node | None, folder: Path) -> str | None:
    try:
        name = load_profile(str(node.value), folder=folder).name if node else None
    except ValueError:
        return None  # The matrix's own check reports that.
    return name if name in known_engines() or name is None else "openai"


def as_deployed(cell: Cell, deployment: Deployment, *, matrix_sets_gpus: bool, matrix_sets_image: bool) -> Cell:
    """The cell, started as the deployment starts it, and with an account of what became of the deployment."""
    server, settings = deployment.server, cell.settings
    is_inner = server.model_is_inner and cell.model == deployment.model
    args = list(settings.args)
    if server.habits.refuses_repeated_flags:
        theirs, own = CommandLine(args[: len(server.args)]), args[len(server.args) :]
        theirs.remove(list(filter(is_flag, own)))
        args = theirs.words + own
    profile = _fitted(cell.profile, server, keeps_model=is_inner, matrix_sets_gpus=matrix_sets_gpus)
    words = [*(profile.image_command or ()), *args, *(word for value in profile.flags.values() for word in value)]
    if server.launcher is not None and cell.model != deployment.model and "{model}" not in words:
        args += [*server.habits.model[:1], "{model}"] if server.habits.model or server.habits.positional else []
    own_targets = {Mount.parse(volume).target for volume in settings.docker.volumes}
    volumes = (
        *(str(each) for each in server.container.mounts if each.target not in own_targets),
        *settings.docker.volumes,
    )
    docker = replace(settings.docker, volumes=volumes)
    if server.is_offline and not is_inner:
        # Production's cache does not hold this model, and hotfire's will.
        theirs_alone = {name for name in HUB_VARIABLES if settings.env.get(name) == server.container.env.get(name)}
        settings = replace(
            settings, env={name: value for name, value in settings.env.items() if name not in theirs_alone}
        )
    image = settings.image
    if image and deployment.has_own_versions and not matrix_sets_image:
        image = _with_its_flavour(image, str(server.container.image))
    cell = replace(cell, profile=profile, settings=replace(settings, image=image, args=tuple(args), docker=docker))
    cell = with_secrets(cell, server.container.outside)
    needs = [need for need in dict.fromkeys(server.container.needs) if not _is_met(need, cell, deployment, own_targets)]
    used = [*args, *settings.env.values(), *([cell.model] if is_inner else [])]
    missing = [
        need for need in needs if (mentions(used, need.name) if need.kind == "volume" else need.kind != "optional_env")
    ]
    deployed = Deployed(
        file=deployment.file,
        container=server.container.name,
        taken=tuple(_taken(deployment)),
        left_out=tuple(dict.fromkeys(server.container.left_out)),
        missing=tuple(need.text for need in missing),
        wanted=tuple(need.text for need in needs if need not in missing),
        secret_names=tuple(sorted(cell.secrets.keys() & settings.env.keys())),
        model_is_inner=is_inner,
        is_offline=server.is_offline and is_inner,
        own_volumes=tuple(sorted(own_targets)),
        files=tuple(map(str, server.container.files)),
    )
    return replace(cell, deployed=deployed)


def _with_its_flavour(image: str, deployed: str) -> str:
    """The image, for the hardware that the deployed one is for: `b6999` on `server-cuda-b6441` is a CUDA build."""
    repository, tag = split_image(image)
    shape, flavour = shape_of(tag), _FLAVOURED.fullmatch(split_image(deployed)[1])
    if flavour is None or shape not in (("", ""), ("v", ""), ("b", "")) or "@" in image:
        return image
    if flavour["before"]:
        tag = f"{flavour['before']}-b{tag.removeprefix('b')}"
    return f"{repository}:{tag}{flavour['after'] or ''}"


def unfaithful(cell: Cell, deployment: Deployment, *, matrix_sets_image: bool) -> str | None:
    """Why the cell would not run what the deployment does, with the keys that would mend that."""
    container, settings = deployment.server.container, cell.settings
    if container.is_built and not matrix_sets_image:
        return (
            f"{container.name} is built from a Dockerfile, and hotfire builds no image; build one for each version, "
            "and name them in the matrix, as in image: org/name:{version}"
        )
    if container.slice and cell.gpus and not (settings.simulate_card_size or settings.min_card_size):
        return (
            f"{container.name} gets {container.slice} and not a whole GPU; set simulate_card_size to the memory of "
            "that, or min_card_size if a whole GPU will do"
        )
    return None


def _fitted(profile: Profile, server: Server, *, keeps_model: bool, matrix_sets_gpus: bool) -> Profile:
    """The profile, less what would make the engine run otherwise than it is deployed."""
    unwanted = [("{model}",)] * keeps_model + [("{gpus}",)] * (not matrix_sets_gpus)
    profile = replace(profile, flags={names: value for names, value in profile.flags.items() if value not in unwanted})
    if _SPREADS in profile.env and not matrix_sets_gpus:
        env = {name: value for name, value in profile.env.items() if name != _SPREADS}
        profile = replace(profile, env=env, uses_every_gpu=False)
    if server.launcher is not None:
        profile = replace(profile, image_command=tuple(server.launcher), by_entrypoint={})
    if not profile.command and not profile.flags:
        profile = replace(profile, port=server.container.port or profile.port)
    return profile


def _is_met(need: Need, cell: Cell, deployment: Deployment, own_targets: Set[str]) -> bool:
    settings = cell.settings
    match need.kind:
        case "env" | "optional_env":
            return need.name in settings.env or (need.name == "HF_TOKEN" and need.name in os.environ)
        case "env_file":
            return bool(settings.docker.env_file)
        case "volume" | "cache":
            return any(Path(target).is_relative_to(need.name) for target in own_targets)
    return need.kind == "tag" and deployment.has_own_versions


def _taken(deployment: Deployment) -> Iterator[str]:
    server, container = deployment.server, deployment.server.container
    flags = sum(bool(re.match(r"--?[A-Za-z]", word)) for word in server.args)
    facts = {
        "engine": server.engine,
        "image": container.image,
        "model": deployment.model,
        "": counted(flags, "flag"),
        "variables": " ".join(container.env),
        "GPUs": server.gpus or "none",
        "the memory of": container.slice_bytes and container.slice,
        "memory": container.memory_bytes and format_size(container.memory_bytes),
        "shared memory": container.shm_bytes and format_size(container.shm_bytes),
        "ipc": container.ipc,
        "cpus": container.cpus,
        "user": container.user,
        "workdir": container.workdir,
        "ulimits": " ".join(container.ulimits),
        "mounts": " ".join(mount.target for mount in container.mounts),
    }
    return (f"{name} {value}".strip() for name, value in facts.items() if value)
