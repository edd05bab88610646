"""Tells a deployment's kind from its content, and finds the engine's container in it."""

import re
from pathlib import Path

from hotfire.common.errors import UserError
from hotfire.common.text import suggest
from hotfire.common.typed_yaml.nodes import Node, Problems
from hotfire.common.typed_yaml.read import parse_documents
from hotfire.deployment.compose import read_compose
from hotfire.deployment.config_file import words_of_config
from hotfire.deployment.container import ALL_GPUS, Container
from hotfire.deployment.docker_run import RUN_LINE, read_docker_run
from hotfire.deployment.engine import recognise
from hotfire.deployment.kubernetes import RENDER, read_kubernetes
from hotfire.deployment.tree import Tree
from hotfire.deployment.unsupported import SPLIT, is_half_of_a_split

_KINDS = "give a compose file, a Kubernetes workload, or a file with a docker run line"
# What a container runs that has the engine's image and is no server. A flag such as --download-dir is none of it.
_HELPER = re.compile(r"(?<![\w/.-])(pull|\w*download|bench|sleep|[\w.]*router)(?![\w/-])|\bpython[\d.]* -c\b")
_VLLM_KEY = re.compile(r"(tensor|pipeline).parallel.size|max.model.len|gpu.memory.utilization|served.model.name|dtype")


def find_engine(path: Path, service: str | None, tree: Tree) -> Container:
    """Raises `UserError`, with what to give instead, for a file that cannot be read without guessing."""
    containers = _containers(path, tree)
    for container in containers if service is None else ():
        if is_half_of_a_split(container):
            raise UserError(f"{container.place}: {SPLIT}")
    chosen = _choose(containers, service, tree.name_of(path))
    chosen.files.append(path)
    if chosen.refusal:
        raise UserError(chosen.refusal)
    chosen.left_out += [f"the container {other.name}" for other in containers if other is not chosen]
    return chosen


def _containers(path: Path, tree: Tree) -> list[Container]:
    text, source = tree.text(path), tree.name_of(path)
    if not re.search(r"(?m)^(services|kind) *:", text):
        if RUN_LINE.search(text):
            return read_docker_run(text, path, tree)
        if text.startswith("#!") or path.suffix == ".sh":
            raise UserError(f"{source}: is a shell script with no docker run line, and no shell reads it; {_KINDS}")
    if re.search(r"\{\{-? *(\.Values|\.Release|include |if |range )", text):
        raise UserError(f"{source}: is a Helm template; {RENDER}")
    problems = Problems()
    documents = parse_documents(text, source, problems)
    problems.raise_if_any()
    if any("kind" in document.entries for document in documents):
        return read_kubernetes(documents, path)
    first = documents[0].entries if documents else {}
    if "services" in first and all(node.entries for node in first["services"].entries.values()):
        return read_compose(documents[0], path, tree)
    if _is_vllm_config(first):
        words = [word for flag in words_of_config(documents[0]) for word in flag]
        return [Container("vllm", documents[0].place, command=words, gpus=ALL_GPUS)]
    if "include" in first:
        raise UserError(f"{source}: includes its services; give the output of docker compose config in its place")
    if any(node.entries for node in first.values()):
        raise UserError(f"{source}: looks like Helm values, and only their chart says what they run; {RENDER}")
    raise UserError(f"{source}: describes no server; {_KINDS}")


def _is_vllm_config(keys: dict[str, Node]) -> bool:
    are_flags = all(re.fullmatch(r"[a-z0-9_-]+", key) for key in keys) and not keys.keys() & {"image", "resources"}
    return are_flags and (
        any(map(_VLLM_KEY.fullmatch, keys)) or ("model" in keys and isinstance(keys["model"].value, str))
    )


def _choose(containers: list[Container], service: str | None, source: str) -> Container:
    names = [container.name for container in containers]
    if service:
        containers = [each for each in containers if service in (each.name, *each.name.split("/"))]
        if not containers:
            raise UserError(f"{source}: has no service {service!r}; {suggest(service, names)}")
    if not containers:
        raise UserError(f"{source}: describes no server; {_KINDS}")
    # An engine's image is as sure a sign as its launcher, unless it is there to run something else.
    signs = [min(recognise(each)[0], 2) or int(bool(each.gpus)) for each in containers]
    ranks = [(bool(sign) and _serves(each), sign, _serves(each)) for each, sign in zip(containers, signs, strict=True)]
    best = [each for each, rank in zip(containers, ranks, strict=True) if rank == max(ranks)]
    if best[1:]:
        fix = f"name one, as in deployment: {{file: {Path(source).name}, service: {best[0].name}}}"
        raise UserError(f"{source}: any of {', '.join(each.name for each in best)} may be the engine; {fix}")
    return best[0]


def _serves(container: Container) -> bool:
    line = " ".join([*(container.entrypoint or ()), *container.command])
    return recognise(container)[0] == 3 or not _HELPER.search(line)
