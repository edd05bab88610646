"""A cell, started as its deployment starts it."""

import os
import re
from collections.abc import Iterator, Sequence, Set
from pathlib import Path

from msgspec.structs import replace

from hotfire.common.command_line import CommandLine, flag_name, is_flag
from hotfire.common.text import counted
from hotfire.common.units import format_size
from hotfire.deployment.as_is import OwnStart
from hotfire.deployment.container import Mount, Need
from hotfire.deployment.engine import engine_of_image, installed_by, replaces_the_engine
from hotfire.deployment.gaps import has_gap
from hotfire.deployment.mounts import HUB_VARIABLES, mentions
from hotfire.deployment.server import Server
from hotfire.deployment.tree import Tree
from hotfire.engines.profile import Metrics, Profile
from hotfire.matrix.cell import Cell, Deployed
from hotfire.matrix.deployed import CURRENT, Deployment
from hotfire.matrix.deployed_source import with_its_source, with_the_files_that_it_names, without_productions_install
from hotfire.matrix.secrets import with_secrets

# Ollama's switch for using every GPU, which it does not do in production unless it is told to.
_SPREADS = "OLLAMA_SCHED_SPREAD"
_HOLDS_AN_ENGINE = re.compile(r"-packages(/(vllm|sglang|lmdeploy))?$|/llama-server$|/bin/ollama$")
HOW_TO_PIN = (
    "run hotfire where production runs, or pin it as in versions: [TAG@sha256:..., TAG]. The digest is a pod's "
    "imageID, or docker image inspect --format '{{.RepoDigests}}' $(docker inspect --format '{{.Image}}' CONTAINER)"
)


def as_deployed(
    cell: Cell, deployment: Deployment, tree: Tree, *, matrix_sets_gpus: bool, matrix_sets_image: bool
) -> Cell:
    """Also gives the cell an account of what became of the deployment."""
    server, container = deployment.server, deployment.server.container
    if container.pod:
        cell = replace(cell, pod_template=replace(container.pod, has_own_gpus=matrix_sets_gpus))
    own_start = server.own_start if cell.settings.command is None else None
    is_inner = server.model_is_inner and (cell.model == deployment.model or deployment.model is None)
    own_flags = {flag_name(word) for word in cell.settings.args[len(server.args) :]}
    own_targets = {Mount.parse(volume).target for volume in cell.settings.docker.volumes}
    cell = cell if matrix_sets_image else with_its_source(cell, deployment, tree)
    cell, not_given = without_productions_install(cell, deployment)
    cell = replace(cell, profile=_fitted(cell, server, keeps_model=is_inner, matrix_sets_gpus=matrix_sets_gpus))
    cell = _with_its_settings(cell, deployment, own_flags, own_targets, is_inner=is_inner)
    cell = with_the_files_that_it_names(cell, deployment)
    cell = _started_its_own_way(cell, own_start) if own_start else cell
    cell = with_secrets(cell, container.outside)

    needs = [
        each for each in dict.fromkeys(container.needs) if not _is_met(each, cell, deployment, own_targets | own_flags)
    ]
    settings = cell.settings
    used = [*(settings.command or ()), *settings.args, *settings.env.values(), *cell.config.values()]
    used += [cell.model] if is_inner else []
    missing = [
        need for need in needs if (mentions(used, need.name) if need.kind == "volume" else need.kind != "optional_env")
    ]
    left_out = [*container.left_out, *(f"{name}, which leads to production's install" for name in not_given)]
    deployed = Deployed(
        file=deployment.file,
        container=container.name,
        taken=tuple(_taken(deployment)),
        left_out=tuple(dict.fromkeys(left_out)),
        missing=_once_each(missing),
        wanted=_once_each([need for need in needs if need not in missing]),
        secret_names=tuple(sorted(cell.secrets.keys() & settings.env.keys())),
        model_is_inner=is_inner,
        is_offline=server.is_offline and is_inner,
        own_volumes=tuple(sorted(own_targets)),
        files=tuple(map(str, [*container.files, *(container.build.inputs if container.build else ())])),
        runs_as_it_is=own_start is not None,
        takes_flags=own_start is None or own_start.takes_flags,
    )
    return replace(cell, deployed=deployed, doubts=(*cell.doubts, *_doubts(cell, deployment)))


def _once_each(needs: Sequence[Need]) -> tuple[str, ...]:
    """A variable may be needed in several places."""
    by_subject: dict[str, str] = {}
    for need in needs:
        by_subject.setdefault(need.text.partition(": ")[0], need.text)
    return tuple(by_subject.values())


def _with_its_settings(
    cell: Cell, deployment: Deployment, own_flags: Set[str], own_targets: Set[str], *, is_inner: bool
) -> Cell:
    server, settings, profile = deployment.server, cell.settings, cell.profile
    theirs, own = CommandLine(settings.args[: len(server.args)]), settings.args[len(server.args) :]
    with_a_gap = {flag_name(need.name) for need in server.container.needs if need.kind == "flag"}
    theirs.remove([flag for flag in own_flags if flag and (server.habits.refuses_repeated_flags or flag in with_a_gap)])
    args = [*theirs.words, *own]
    words = [*(profile.image_command or ()), *args, *(word for value in profile.flags.values() for word in value)]
    is_in_its_image = server.launcher is not None and not server.container.is_process
    if is_in_its_image and cell.model != deployment.model and "{model}" not in words:
        args += [*server.habits.model[:1], "{model}"] if server.habits.model or server.habits.positional else []
    volumes = [str(each) for each in server.container.mounts if each.target not in own_targets]
    env = dict(settings.env)
    if server.is_offline and not is_inner:
        # Production's cache does not hold this model, and hotfire's will.
        env = {
            name: text
            for name, text in env.items()
            if name not in HUB_VARIABLES or text != server.container.env.get(name)
        }
    docker = replace(settings.docker, volumes=(*volumes, *settings.docker.volumes))
    return replace(cell, settings=replace(settings, args=tuple(args), env=env, docker=docker))


def _started_its_own_way(cell: Cell, start: OwnStart) -> Cell:
    profile, args = cell.profile, cell.settings.args
    # Those that only make it say more, such as its gauges.
    telling = {names.split()[0]: value for names, value in profile.flags.items() if "{" not in "".join(value)}
    lacking = [flag for flag in telling if start.flags.get([flag]) is None and flag not in args]
    if start.takes_flags and start.is_seen:
        args = (*(word for flag in lacking for word in (flag, *telling[flag])), *args)
    elif any("metrics" in flag for flag in lacking):
        profile = replace(profile, metrics=Metrics())
    profile = replace(profile, port=start.port, revision_flag=None)
    settings = replace(cell.settings, command=tuple(start.words), args=args)
    return replace(cell, profile=profile, settings=settings, config=start.settings(cell.profile))


def _doubts(cell: Cell, deployment: Deployment) -> Iterator[str]:
    image = deployment.server.container.image
    if deployment.current and cell.version == deployment.current_name:
        yield f"{cell.version} is {deployment.current.origin}"
    elif deployment.is_floating and not deployment.has_own_versions and not deployment.current:
        yield f"{image} is a floating tag, and this host does not have what production runs; {HOW_TO_PIN}"


def unfaithful(cell: Cell, deployment: Deployment, *, matrix_sets_image: bool) -> str | None:
    """Why the cell would not run what the deployment does, with the keys that would mend that."""
    container, settings = deployment.server.container, cell.settings
    if not matrix_sets_image and (why := _why_it_has_no_source(cell, deployment)):
        return why
    if container.pod and not settings.kubernetes.enabled:
        return "it is read for the cluster; set kubernetes for all versions, at the top of the matrix"
    if container.slice and cell.gpus and not (settings.simulate_card_size or settings.min_card_size):
        return (
            f"{container.name} gets {container.slice} and not a whole GPU; set simulate_card_size to the memory of "
            "that, or min_card_size if a whole GPU will do"
        )
    if not (cell.deployed and cell.deployed.runs_as_it_is):
        return None
    if deployment.model not in (None, cell.model) and cell.profile.weights != "ollama":
        return f"its script chooses the model, {deployment.model}, so {cell.model} would not run; remove models"
    has_flags_for_it = settings.args or (settings.simulate_card_size and cell.profile.card_budget.flag)
    if has_flags_for_it and not cell.deployed.takes_flags:
        key = "args" if settings.args else "simulate_card_size"
        return f'its script passes no flags on, as {key} needs; end the engine\'s command in it with "$@"'
    return None


def _why_it_has_no_source(cell: Cell, deployment: Deployment) -> str | None:
    container, settings, habits = deployment.server.container, cell.settings, deployment.server.habits
    if container.unbuildable:
        return (
            f"{container.unbuildable}; correct that, or name built images in the matrix, as in image: org/a:{{version}}"
        )
    if container.image and cell.version == CURRENT and deployment.current is None:
        return f"no container here runs {container.image}, and the image is not here either; {HOW_TO_PIN}"
    if not deployment.has_own_versions or settings.pip or settings.conda:
        return None
    if deployment.version_is_the_tag and (own := _its_own_engine(deployment)):
        return (
            f"{own}, so every tag would run the same engine; remove versions, and test a change to it with --against, "
            'or set image in the matrix and pass the version in, as in env: {VERSION: "{version}"}'
        )
    if container.build and container.build.version_from is None:
        return (
            "nothing in its Dockerfile names the engine's version; give it an ARG such as LLAMA_VERSION, "
            "or remove versions and test a change to it with --against"
        )
    if container.is_process and not settings.command:
        example = f'conda: "{habits.conda} =={{version}}", or ' if habits.conda else ""
        return f"it does not say where versions of {cell.profile.name} come from; add {example}image: NAME:{{version}}"
    return None


def _its_own_engine(deployment: Deployment) -> str | None:
    """What takes the place of the engine in its image."""
    container = deployment.server.container
    lines = list(map(" ".join, container.commands_inside))
    if replaces_the_engine(lines) or (installed_by(lines)[0] and not engine_of_image(str(container.image))):
        return "its script installs the engine"
    replaced = (each.target for each in container.mounts if _HOLDS_AN_ENGINE.search(each.target))
    return next((f"the mount at {target} holds the engine" for target in replaced), None)


def _fitted(cell: Cell, server: Server, *, keeps_model: bool, matrix_sets_gpus: bool) -> Profile:
    """The profile, less what would make the engine run otherwise than it is deployed."""
    profile, launcher = cell.profile, server.launcher
    is_process = server.container.is_process
    names_the_model = "{model}" in (launcher or ()) and not (is_process and cell.settings.image)
    unwanted = [("{model}",)] * ((keeps_model and not (is_process and server.model)) or names_the_model)
    unwanted += [("{gpus}",)] * (not matrix_sets_gpus)
    profile = replace(profile, flags={names: value for names, value in profile.flags.items() if value not in unwanted})
    if _SPREADS in profile.env and not matrix_sets_gpus:
        env = {name: value for name, value in profile.env.items() if name != _SPREADS}
        profile = replace(profile, env=env, uses_every_gpu=False)
    if server.container.pod:
        # It has production's store of models.
        profile = replace(profile, env={name: value for name, value in profile.env.items() if "{cache}" not in value})
    if launcher and is_process:
        profile = replace(profile, command=(_program(cell, launcher[0]), *launcher[1:]))
    elif launcher is not None:
        profile = replace(profile, image_command=tuple(launcher), by_entrypoint={})
    if not profile.command and not profile.flags:
        profile = replace(profile, port=server.container.probed_port or server.container.port or profile.port)
    return profile


def _program(cell: Cell, deployed: str) -> str:
    """The version under test has its own, wherever production's is."""
    if not (cell.settings.pip or cell.settings.conda or has_gap(deployed)):
        return deployed
    name = Path(deployed).name
    return "python" if name.startswith("python") or has_gap(name) else "llama-server" if name == "server" else name


def _is_met(need: Need, cell: Cell, deployment: Deployment, given: Set[str]) -> bool:
    """`given` has the matrix's own flags, and the places of its own mounts."""
    settings = cell.settings
    match need.kind:
        case "env" | "optional_env":
            return need.name in settings.env or (need.name == "HF_TOKEN" and need.name in os.environ)
        case "env_file":
            return bool(settings.docker.env_file)
        case "volume" | "cache":
            return any(Path(target).is_relative_to(need.name) for target in given)
        case "flag":
            return flag_name(need.name) in given
        case "model":
            return cell.model != deployment.model
    return need.kind == "tag" and deployment.has_own_versions


def _taken(deployment: Deployment) -> Iterator[str]:
    server, container = deployment.server, deployment.server.container
    words = server.own_start.flags.words if server.own_start else server.args
    pools = server.habits.pools and re.search(server.habits.pools, " ".join(words))
    facts = {
        "engine": server.engine,
        "image": container.image,
        "model": deployment.model,
        "built by": container.build and Path(container.build.dockerfile).name,
        "": "its own start, run as it is" if server.own_start else counted(sum(map(is_flag, words)), "flag"),
        "it serves": pools and "embeddings or reranking",
        "variables": " ".join(container.env),
        "GPUs": f"{server.gpus}{' of AMD' * container.asks_for_amd}" if server.gpus else "none",
        "the memory of": container.slice_bytes and container.slice,
        "memory": container.memory_bytes and format_size(container.memory_bytes),
        "shared memory": container.shm_bytes and format_size(container.shm_bytes),
        "ipc": container.ipc,
        "cpus": container.cpus,
        "user": container.user,
        "workdir": container.workdir,
        "ulimits": " ".join(container.ulimits),
        "mounts": " ".join(mount.target for mount in container.mounts if not container.pod),
        "its pod's": container.pod and "resources, placement, volumes and references",
    }
    return (f"{name} {value}".strip() for name, value in facts.items() if value)
