"""Where each version of a deployed engine comes from: a tag, a Dockerfile, a package, or what runs now."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from hotfire.deployment.container import Build
from hotfire.deployment.engine import split_image
from hotfire.deployment.tree import Tree
from hotfire.engines.versions import shape_of
from hotfire.matrix.cell import Cell
from hotfire.matrix.deployed import Deployment

_FLAVOURED = re.compile(
    r"(?P<before>(server|full|light)(-[a-z]{2,}\d*)*)(-b\d+)?"
    r"|v?\d[\w.]*(?P<after>-(cu(da)?[\d.]+|cuda|rocm[\d.]*|cpu|intel|xeon|runtime|a[\w]+64|x86_64|ubuntu[\d.]*)(-[\w.]+)*)"
)


_OF_THE_SYSTEM = ("/usr/", "/bin/", "/lib", "/dev/", "/proc/", "/sys/", "/run/", "/var/run/")
# Each could make a process load production's own copy of the engine.
_FINDS_THE_PROGRAM = (
    *("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX"),
    *("GGML_BACKEND_PATH", "OLLAMA_LIBRARY_PATH"),
)
_OF_AN_ENGINE = re.compile(r"(?i)ggml|llama|vllm|sglang|site-packages")


def with_its_source(cell: Cell, deployment: Deployment, tree: Tree) -> Cell:
    """For a cell whose matrix names no image."""
    container = deployment.server.container
    if container.is_process:
        return _with_its_package(cell, deployment)
    image = cell.settings.image
    if image and deployment.has_own_versions and deployment.version_is_the_tag:
        image = _with_its_flavour(image, str(container.image))
    current = deployment.current if cell.version == deployment.current_name else None
    cell = replace(cell, settings=replace(cell.settings, image=current.image if current else image))
    if container.build is None or (current and current.is_built):
        return cell
    return _with_its_build(cell, deployment, _as_it_is_in(container.build, tree))


def _with_its_flavour(image: str, deployed: str) -> str:
    """The image, for the hardware that the deployed one is for: `b6999` on `server-cuda-b6441` is a CUDA build."""
    repository, tag = split_image(image)
    shape, flavour = shape_of(tag), _FLAVOURED.fullmatch(split_image(deployed)[1])
    if flavour is None or shape not in (("", ""), ("v", ""), ("b", "")) or "@" in image:
        return image
    if flavour["before"]:
        tag = f"{flavour['before']}-b{tag.removeprefix('b')}"
    return f"{repository}:{tag}{flavour['after'] or ''}"


def _as_it_is_in(build: Build, tree: Tree) -> Build:
    context = tree.whole_folder(Path(build.context), list(map(Path, build.inputs)))
    return replace(build, context=str(context), dockerfile=str(tree.current(Path(build.dockerfile))))


def _with_its_build(cell: Cell, deployment: Deployment, build: Build) -> Cell:
    if deployment.has_own_versions and build.version_from == "argument":
        build = replace(build, args=build.args | {str(build.version_name): cell.version})
    elif deployment.has_own_versions and build.version_from == "clone":
        is_bare = cell.version[:1].isdigit()
        build = replace(build, ref=cell.profile.release_tag.format(version=cell.version) if is_bare else cell.version)
    elif deployment.has_own_versions and build.version_from == "pip" and not cell.settings.pip:
        requirement = f"{build.version_name}=={cell.version.removeprefix('v')}"
        cell = replace(cell, settings=replace(cell.settings, pip=(requirement,)))
    return replace(cell, build=build)


def _with_its_package(cell: Cell, deployment: Deployment) -> Cell:
    settings, package, container = cell.settings, deployment.server.habits.pip, deployment.server.container
    has_a_release = deployment.has_own_versions or container.release
    # The packages of PyPI are built for CUDA.
    if package and has_a_release and not (container.asks_for_amd or settings.pip or settings.conda or settings.command):
        settings = replace(settings, pip=(f"{package}=={cell.version.removeprefix('v')}", *container.requirements))
    return replace(cell, settings=settings)


def without_productions_install(cell: Cell, deployment: Deployment) -> tuple[Cell, list[str]]:
    """A process of the version under test, with the names of the variables that it does not get."""
    settings, container = cell.settings, deployment.server.container
    if not (container.is_process and (settings.image or settings.pip or settings.conda)):
        return cell, []
    names = [name for name in _FINDS_THE_PROGRAM if settings.env.get(name, "") == container.env.get(name)]
    # An allocator that is loaded this way is a part of how production runs.
    names += ["LD_PRELOAD"] if _OF_AN_ENGINE.search(container.env.get("LD_PRELOAD", "")) else []
    env = {name: value for name, value in settings.env.items() if name not in names}
    return replace(cell, settings=replace(settings, env=env)), names


def with_the_files_that_it_names(cell: Cell, deployment: Deployment) -> Cell:
    """A process that is tested in an image finds its templates and adapters where it does on the host."""
    settings = cell.settings
    if not (deployment.server.container.is_process and settings.image):
        return cell
    values = (word.rpartition("=")[2] for word in (*deployment.server.args, *deployment.server.container.env.values()))
    paths = dict.fromkeys(
        value for value in values if re.fullmatch(r"(/[^/:]+){2,}", value) and os.access(value, os.R_OK)
    )
    volumes = (
        *(f"{path}:{path}:ro" for path in paths if not path.startswith(_OF_THE_SYSTEM)),
        *settings.docker.volumes,
    )
    return replace(cell, settings=replace(settings, docker=replace(settings.docker, volumes=volumes)))
