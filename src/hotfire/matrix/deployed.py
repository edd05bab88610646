"""`deployment`: the user's own server as the bottom layer of a matrix, with the matrix's keys on top."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec.structs import replace

from hotfire.common.errors import UserError
from hotfire.common.typed_yaml.convert import convert, short_for
from hotfire.common.typed_yaml.nodes import Node, Place, Problems
from hotfire.deployment.container import Container
from hotfire.deployment.engine import is_floating, known_engines, split_image
from hotfire.deployment.read import DeploymentKey
from hotfire.deployment.server import OfTheMatrix, Server, read_server
from hotfire.deployment.tree import Tree, TreeAt
from hotfire.engines.catalog import load_profile
from hotfire.matrix.placeholders import names_in
from hotfire.matrix.settings import Kubernetes

# The version that production runs on this host, whatever its tag means by now.
CURRENT = "current"
_KEY: Any = Annotated[DeploymentKey, short_for("file")]
_CLUSTER: Any = Annotated[Kubernetes, short_for("enabled")]


class Current(NamedTuple):
    """The image that production runs on this host."""

    image: str
    # It is what the Dockerfile has built, and not its base.
    is_built: bool
    # How it was found, as the end of a sentence.
    origin: str


FindCurrent = Callable[[Container, Kubernetes | None], Current | None]


@dataclass(frozen=True)
class Deployment:
    file: str
    server: Server
    # As the matrix would name it.
    model: str | None
    has_own_versions: bool
    current: Current | None = None
    # The version for which `current` stands.
    current_name: str = CURRENT

    @property
    def version_is_the_tag(self) -> bool:
        container = self.server.container
        return bool(container.image) and (container.build is None or container.build.version_from == "base")

    @property
    def version(self) -> str | None:
        """The one that it deploys, if it says."""
        container = self.server.container
        return split_image(str(container.image))[1] if self.version_is_the_tag else container.release

    @property
    def is_floating(self) -> bool:
        return self.version_is_the_tag and is_floating(str(self.server.container.image))

    @property
    def keys(self) -> dict[str, Node]:
        """The settings that it gives, less its mounts, which merge by their place in the container."""
        server, container = self.server, self.server.container
        image = container.image and container.image.rstrip(":")
        has_other_tags = self.has_own_versions and self.version_is_the_tag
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
            "image": f"{split_image(image)[0]}:{{version}}" if image and has_other_tags else image,
            "args": server.args,
            "env": container.env,
            "gpus": str(server.gpus),
            "gpu_vendor": "amd" if container.asks_for_amd else None,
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
            (each.image, each.asks_for_amd, each.release, each.requirements),
            server.launcher,
            server.args,
            server.own_start and server.own_start.words,
            each.build and replace(each.build, base_lines=(0, 0)),
            self.model,
            each.env,
            each.mounts,
            each.pod and each.pod.start,
            each.user,
            each.workdir,
            limits,
        )


def _node(value: object, place: Place) -> Node:
    if isinstance(value, dict):
        return Node({key: _node(child, place) for key, child in value.items() if child not in (None, 0)}, place)
    return Node([_node(item, place) for item in value] if isinstance(value, list) else str(value), place, quoted=True)


def with_deployment(
    document: Node, folder: Path, tree: Tree, problems: Problems, find_current: FindCurrent
) -> tuple[Node, Deployment | None]:
    """Reads a matrix's deployment. Its tag and its model become the versions and models, unless the matrix has some."""
    keys = {key: node for key, node in document.entries.items() if node.value is not None}
    if "deployment" not in keys:
        return document, None
    written = keys["deployment"]
    named = convert(
        Node({"file": written}, written.place) if written.items[1:] else written, _KEY, "deployment", problems
    )
    if not (named and named.file):
        problems.raise_if_any()
        raise UserError(f"{written.place}: deployment names no file; add one")
    variables = keys["env"].entries if "env" in keys else {}
    env = {name: node.value for name, node in variables.items() if isinstance(node.value, str) and not names_in(node)}
    is_for_amd = "gpu_vendor" in keys and str(keys["gpu_vendor"].value).lower() == "amd"
    cluster = convert(keys["kubernetes"], _CLUSTER, "kubernetes", problems) if "kubernetes" in keys else None
    cluster = cluster if cluster and cluster.enabled else None
    said = OfTheMatrix(_engine_named(keys.get("engine"), folder), env, is_for_amd, runs_as_pods=bool(cluster))
    server = read_server(named, folder, tree, said)
    model, container = server.model, server.container
    if model and not server.model_is_inner and Path(model).is_relative_to(folder):
        model = f"./{Path(model).relative_to(folder)}"
    deployment = Deployment(named.file[-1], server, model, "versions" in keys)
    deployment, versions = _with_what_runs(deployment, keys, tree, lambda: find_current(container, cluster))
    if server.own_start and model is None and len(keys["models"].items if "models" in keys else ()) > 1:
        problems.add(keys["models"].place, "the deployment's script chooses the model, so only one would run; keep one")
    axes = _node({"versions": versions, "models": model}, container.place)
    return Node(axes.entries | keys, document.place), deployment


def _with_what_runs(
    deployment: Deployment, keys: dict[str, Node], tree: Tree, find_current: Callable[[], Current | None]
) -> tuple[Deployment, list[str] | None]:
    """Also gives the versions for a matrix that lists none. A floating tag does not say what production runs."""
    own, container = deployment.version, deployment.server.container
    listed = (
        [str(node.entries.get("name", node).value) for node in keys["versions"].items] if "versions" in keys else []
    )
    is_floating = deployment.is_floating and "image" not in keys
    is_asked_for = CURRENT in listed and container.image and "image" not in keys
    current = find_current() if is_asked_for or (is_floating and (not listed or isinstance(tree, TreeAt))) else None
    deployment = dataclasses.replace(deployment, current=current)
    if isinstance(tree, TreeAt) and is_floating and not is_asked_for:
        return dataclasses.replace(deployment, current_name=str(own)), [str(own)]
    if current and not listed:
        return dataclasses.replace(deployment, has_own_versions=True), [CURRENT, str(own)]
    return deployment, [own] if own else None


def _engine_named(node: Node | None, folder: Path) -> str | None:
    try:
        name = load_profile(str(node.value), folder=folder).name if node else None
    except ValueError:
        return None  # The matrix's own check reports that.
    return name if name in known_engines() or name is None else "openai"
