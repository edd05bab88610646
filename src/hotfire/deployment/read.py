"""Tells a deployment's kind from its content, and finds the engine's container in it."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from hotfire.common.errors import UserError
from hotfire.common.files import beside
from hotfire.common.text import suggest
from hotfire.common.typed_yaml.nodes import Node, Place, Problems
from hotfire.common.typed_yaml.read import parse_documents
from hotfire.common.typed_yaml.types import Words
from hotfire.deployment.compose.loader import USUAL_NAMES
from hotfire.deployment.compose.project import read_compose, with_its_base
from hotfire.deployment.config_file import words_of_config
from hotfire.deployment.container import ALL_GPUS, Build, Container
from hotfire.deployment.dockerfile import FROM_LINE, build_into
from hotfire.deployment.engine import launch_in, recognise
from hotfire.deployment.inside import look_inside
from hotfire.deployment.kubernetes.envsubst import substituted
from hotfire.deployment.kubernetes.render import KUSTOMIZATIONS, chart_of, read_chart, read_kustomization
from hotfire.deployment.kubernetes.workloads import read_kubernetes
from hotfire.deployment.script import read_script
from hotfire.deployment.shell.wrappers import OWN_PROGRAM, SHELL, program_of
from hotfire.deployment.systemd import UNIT, read_unit
from hotfire.deployment.tree import Tree
from hotfire.deployment.unsupported import SPLIT, is_half_of_a_split

_KINDS = "give a compose file, a script, a systemd unit, a Dockerfile, a Kubernetes manifest or a chart's values"
_IN_A_FOLDER = (*USUAL_NAMES, "Chart.yaml", *KUSTOMIZATIONS, "Dockerfile")
_IS_A_SCRIPT = re.compile(r"(?m)\A#!|^[^#:\n]*\b(docker|podman|nerdctl)\s+(container\s+)?run\s")
_TEMPLATE = re.compile(r"\{\{-? *(\$?\.Values|\$?\.Release|include |if |range )")
# What a container runs that has the engine's image and is no server. A flag such as --download-dir is none of it.
_HELPER = re.compile(r"(?<![\w/.-])(pull|\w*download|bench|sleep|[\w.]*router)(?![\w/-])|\bpython[\d.]* -c\b")
_VLLM_KEY = re.compile(r"(tensor|pipeline).parallel.size|max.model.len|gpu.memory.utilization|served.model.name|dtype")


class DeploymentKey(Struct, frozen=True):
    # Several are laid over each other, as with `-f` of Compose and of Helm.
    file: tuple[str, ...]
    service: str | None = None
    # As for `docker compose --env-file`.
    env_file: str | None = None
    chart: str | None = None
    # Helm's, after which a chart names its claims and Secrets.
    release: str | None = None
    # Those of a script.
    args: Words = ()


def find_engine(key: DeploymentKey, folder: Path, tree: Tree) -> tuple[Container, list[Container]]:
    """Its container and the others. Raises `UserError`, with the way on, for what cannot be read without guessing."""
    paths = [_file_in(beside(folder, name), tree) for name in key.file]
    containers = _containers(paths, key, folder, tree)
    for container in containers:
        inside = [] if container.is_process else look_inside(container, tree).commands
        container.commands_inside = [each.words for each in inside] or [container.words]
        if key.service is None and is_half_of_a_split(container):
            raise UserError(f"{container.place}: {SPLIT}")
    chosen = _choose(containers, key.service, tree.name_of(paths[-1]))
    chosen.files += paths
    if chosen.refusal:
        raise UserError(chosen.refusal)
    others = [other for other in containers if other is not chosen]
    chosen.left_out += [f"the {'server' if other.is_process else 'container'} {other.name}" for other in others]
    return chosen, others


def _file_in(path: Path, tree: Tree) -> Path:
    if not tree.current(path).is_dir():
        return path
    if found := next(filter(tree.has, (path / name for name in _IN_A_FOLDER)), None):
        return found
    raise UserError(
        f"{tree.name_of(path)}: is a folder with no compose file, chart or kustomization; name a file in it"
    )


def _containers(paths: Sequence[Path], key: DeploymentKey, folder: Path, tree: Tree) -> list[Container]:
    path = paths[0]
    text, source = tree.text(path), tree.name_of(path)
    if key.chart:
        local = beside(folder, key.chart)
        return read_chart(local if tree.has(local) else key.chart, paths, path, tree, key.release)
    if path.name in KUSTOMIZATIONS:
        return read_kustomization(path, tree)
    if UNIT.search(text) and not text.startswith("#!"):
        return read_unit(path, tree)
    if FROM_LINE.match(text) or re.search(r"(?i)^(docker|container)file|\.dockerfile$", path.name):
        return [_of_a_dockerfile(path, tree)]
    is_yaml = re.search(r'(?m)^(services|kind) *:|\A\s*\{\s*"', text) or path.suffix in (".yaml", ".yml")
    is_named_as_a_script = text.startswith("#!") or path.suffix in (".sh", ".bash", ".sbatch", ".slurm")
    if is_named_as_a_script or (not is_yaml and (_IS_A_SCRIPT.search(text) or launch_in(text.split(), anywhere=True))):
        return read_script(text, path, key.args, tree)
    if path.name == "Chart.yaml" or (_TEMPLATE.search(text) and re.search(r"(?m)^kind:", text)):
        if not (chart := chart_of(path, tree)):
            raise UserError(f"{source}: is a Helm template with no Chart.yaml around it; give the chart's values")
        return read_chart(chart, [], path, tree, key.release)
    return _of_yaml(paths, key, folder, tree)


def _of_yaml(paths: Sequence[Path], key: DeploymentKey, folder: Path, tree: Tree) -> list[Container]:
    path, source, problems = paths[0], tree.name_of(paths[0]), Problems()
    text = tree.text(path)
    text, from_the_shell = substituted(text) if re.search(r"(?m)^kind:", text) else (text, {})
    documents = parse_documents(text, source, problems)
    first = documents[0].entries if documents else {}
    services = first["services"].entries.values() if "services" in first else ()
    # Compose has tags of its own, such as !override, and reports the file's mistakes itself.
    if ("include" in first or (services and all(node.entries for node in services))) and "kind" not in first:
        files = paths if paths[1:] or not services else with_its_base(path, documents[0], tree)
        return read_compose(files, beside(folder, key.env_file) if key.env_file else None, tree)
    is_a_manifest = any("kind" in document.entries for document in documents)
    if (chart := chart_of(path, tree)) and not (is_a_manifest and "metadata" in first) and not _is_vllm_config(first):
        return read_chart(chart, paths, path, tree, key.release)
    problems.raise_if_any()
    if is_a_manifest:
        more = (parse_documents(tree.text(each), tree.name_of(each), problems) for each in paths[1:])
        containers = read_kubernetes(
            [*documents, *(each for some in more for each in some)], path, tree, is_whole=False
        )
        for container in containers:
            container.outside = from_the_shell | container.outside
            in_image = {name: each for name, each in from_the_shell.items() if each.value in str(container.image)}
            container.outside_in_image = in_image
        return containers
    if _is_vllm_config(first):
        words = [word for flag in words_of_config(documents[0]) for word in flag]
        return [Container("vllm", documents[0].place, command=words, gpus=ALL_GPUS)]
    if any(node.entries for node in first.values()):
        fix = f"name it, as in deployment: {{file: {path.name}, chart: ./folder}}, or with oci://... or REPO/NAME"
        raise UserError(f"{source}: looks like Helm values, and only their chart says what they run; {fix}")
    raise UserError(f"{source}: describes no server; {_KINDS}")


def _of_a_dockerfile(path: Path, tree: Tree) -> Container:
    """No file says what its context is, so that is the nearest folder that holds what it copies."""
    containers = []
    for context in path.parents[:3]:
        containers.append(container := Container(path.name, Place(tree.name_of(path), 1), gpus_are_unsaid=True))
        build_into(container, Build(str(context), str(path)), tree)
        if container.build is None:
            raise UserError(container.unbuildable)
        if all(tree.has(Path(each)) for each in container.build.inputs):
            return container
    return containers[0]


def _is_vllm_config(keys: dict[str, Node]) -> bool:
    are_flags = all(re.fullmatch(r"[a-z0-9_-]+", key) for key in keys) and not keys.keys() & {"image", "resources"}
    return are_flags and (
        any(map(_VLLM_KEY.fullmatch, keys)) or ("model" in keys and isinstance(keys["model"].value, str))
    )


def _choose(containers: list[Container], service: str | None, source: str) -> Container:
    _name_apart(containers)
    names = [container.name for container in containers]
    if service:
        exact = [each for each in containers if service == each.name]
        containers = exact or [each for each in containers if service in each.name.split("/")]
        if not containers:
            raise UserError(f"{source}: has no service {service!r}; {suggest(service, names)}")
    if not containers:
        raise UserError(f"{source}: describes no server; {_KINDS}")
    ranks = list(map(_rank, containers))
    best = [each for each, rank in zip(containers, ranks, strict=True) if rank == max(ranks)]
    # Of two that start alike, one with no port is there for its command line.
    with_a_port = [(each.image, each.words) for each in best if each.port or each.probed_port]
    best = [each for each in best if each.port or each.probed_port or (each.image, each.words) not in with_a_port]
    if any(_start_of(each) != _start_of(best[0]) for each in best):
        fix = f"name one, as in deployment: {{file: {Path(source).name}, service: {best[0].name}}}"
        raise UserError(f"{source}: any of {', '.join(each.name for each in best)} may be the engine; {fix}")
    return best[0]


def _name_apart(containers: Sequence[Container]) -> None:
    seen: dict[str, int] = {}
    for container in containers:
        seen[container.name] = count = seen.get(container.name, 0) + 1
        container.name += f"-{count}" if count > 1 else ""


def _rank(container: Container) -> tuple[bool, bool, int, bool, bool]:
    # An engine's image is as sure a sign as its launcher, unless it is there to run something else.
    surely = recognise(container)[0]
    sign = min(surely, 2) or int(bool(container.gpus))
    lines = map(" ".join, [container.words, *container.commands_inside])
    is_a_client = (
        re.match(r"(https?://)?(?!localhost)[a-z]", container.env.get("OLLAMA_HOST", "")) and not container.port
    )
    is_only_a_shell = len(container.words) == 1 and SHELL.fullmatch(container.words[0])
    serves = surely == 3 or not (is_a_client or is_only_a_shell or any(map(_HELPER.search, lines)))
    is_an_application = surely < 3 and OWN_PROGRAM.fullmatch(program_of(container.words))
    return bool(sign) and serves, not container.is_off, sign, serves, not is_an_application


def _start_of(container: Container) -> object:
    """Equal for replicas, which differ only in their port and in which GPU they get."""
    line = re.sub(r"--port[ =]\d+", "", " ".join(container.words))
    env = {name: value for name, value in container.env.items() if not name.endswith(("VISIBLE_DEVICES", "PORT"))}
    return container.image, container.build, line, env, container.gpus
