"""A shell script that starts an engine as its trial did. Every word in it is quoted."""

import json
import re
import shlex
from collections.abc import Iterator

from hotfire.commands.repro.downloads import HUB_FILE, WHEELS, archives_of, fetch_archives, fetch_hub_file
from hotfire.commands.repro.pod_script import pod_script
from hotfire.commands.repro.shell import Quoter
from hotfire.common.redaction import MASK
from hotfire.deployment.container import Build, Mount
from hotfire.matrix.cell import Cell
from hotfire.matrix.command import weights_mount
from hotfire.matrix.model import ModelKind
from hotfire.records.record import Record
from hotfire.sources.pip import ADD_PIP, install_arguments, install_steps

PORT = 18_000
_BUILT = "reproduction-base"
_ALREADY_RUNNING = "This server was already running. Start one like it, and give its URL to send_requests.py."


def start_script(record: Record) -> str:
    cell, environment, quoter = record.cell, record.environment, Quoter()
    if cell.settings.url:
        return f"#!/bin/sh\necho {shlex.quote(_ALREADY_RUNNING)}\n"
    kind, weights = cell.located_model
    lines = ["#!/bin/sh", "set -eu", 'cd "$(dirname "$0")"', f"PORT=${{PORT:-{PORT}}}"]
    if environment.pod:
        return "\n".join([*lines, *pod_script(record)]) + "\n"
    lines.append('[ -n "${HF_TOKEN:-}" ] || unset HF_TOKEN')
    if masked := [name for name, value in environment.env.items() if value == MASK and name.isidentifier()]:
        lines.append(f"# Export these first, if the engine needs them: {', '.join(masked)}")
    # What the engine was given in place of $MODEL.
    given = None
    if weights:
        own = f"${{MODEL:-{shlex.quote(str(weights))}}}"
        lines.append(f'MODEL="$PWD/{weights.name}"' if kind is ModelKind.BUILTIN else f"MODEL={own}")
        named = (word for word in environment.command if word.endswith(f"/{weights.name}"))
        given = str(weights_mount(weights).weights) if environment.image else next(named, None)
    elif hub_file := next(filter(None, map(HUB_FILE.fullmatch, environment.command)), None):
        lines += fetch_hub_file(cell, hub_file)
        given = hub_file["snapshot"]
    lines += fetch_archives(cell, quoter)
    env = {name: value for name, value in environment.env.items() if value != MASK}
    lines += (_in_docker if environment.image else _as_process)(record, env, quoter, given)
    return "\n".join(lines) + "\n"


def _pip_commands(cell: Cell, folder: str) -> Iterator[list[str]]:
    """Python's arguments for each step of the install. `folder` holds the reproduction's wheels."""
    archives = archives_of(cell)
    wheels = [f"{folder}/{place}" for place in archives.values()]
    requirements = [entry for entry in cell.settings.pip if entry not in archives]
    if cell.settings.pip_before:
        yield ["-m", "pip", "install", "--upgrade", "pip"]
    for step in install_steps(install_arguments(cell), wheels, requirements) if cell.settings.pip else ():
        yield ["-m", "pip", *step]
    if cell.settings.pip_force:
        yield ["-m", "pip", "install", "--no-deps", *install_arguments(cell), *cell.settings.pip_force]


def _derive_image(cell: Cell, base: str, quoter: Quoter) -> Iterator[str]:
    commands = ([cell.settings.python or "python3", *words] for words in (["-c", ADD_PIP], *_pip_commands(cell, "")))
    recipe = [
        f"FROM {base}",
        *("ARG URL_SECRET", "ARG OWN_USER", "ARG PIP_BREAK_SYSTEM_PACKAGES=1", "USER 0"),
        *([f"COPY {WHEELS} /{WHEELS}"] if archives_of(cell) else []),
        # An image may have no shell, so one is used only to fill in a secret.
        *(f"RUN {quoter.words(words) if MASK in ' '.join(words) else json.dumps(words)}" for words in commands),
        "USER ${OWN_USER:-0}",
    ]
    image, arguments = shlex.quote(base), '--build-arg URL_SECRET --build-arg "OWN_USER=$OWN_USER"'
    yield "IMAGE=${IMAGE:-reproduction}"
    yield f"docker image inspect {image} >/dev/null || docker pull {image}"
    yield f"OWN_USER=$(docker image inspect --format '{{{{.Config.User}}}}' {image})"
    build = f'| docker build --force-rm --network host {arguments} --tag "$IMAGE" --file - .'
    yield " \\\n  ".join(["printf '%s\\n'", *map(shlex.quote, recipe), build])


def _build_image(build: Build, base: str, quoter: Quoter) -> Iterator[str]:
    """The Dockerfile is the user's, and is not copied into a folder that is meant to be shared."""
    yield "# This needs the deployment's Dockerfile and its context. Set DOCKERFILE and CONTEXT if they are elsewhere."
    yield f"DOCKERFILE=${{DOCKERFILE:-{shlex.quote(build.dockerfile)}}}"
    yield f"CONTEXT=${{CONTEXT:-{shlex.quote(build.context)}}}"
    first, last = build.base_lines
    edit = f'NR == {last} {{ print "FROM", base, (tolower($(NF - 1)) == "as" ? "AS " $NF : "") }}'
    edit += f" NR >= {first} && NR <= {last} {{ next }}"
    edit += ' ref && /llama.cpp|vllm|sglang|ollama/ { sub(/git clone/, "& --branch " ref) } { print }'
    options = [f"--build-arg {quoter.word(f'{name}={value}')}" for name, value in build.args.items()]
    options += [f"--target {shlex.quote(build.target)}"] if build.target else []
    rebased = f'awk -v base={shlex.quote(base)} -v ref={shlex.quote(build.ref)} {shlex.quote(edit)} "$DOCKERFILE"'
    yield " ".join([rebased, "| docker build --tag", _BUILT, *options, '--file - "$CONTEXT"'])


def _in_docker(record: Record, env: dict[str, str], quoter: Quoter, model: str | None) -> Iterator[str]:
    settings, environment = record.cell.settings, record.environment
    docker, image = settings.docker, shlex.quote(str(environment.image))
    yield f"# The image's digest was {environment.image_digest}"
    base = str(environment.image)
    if record.cell.build:
        yield from _build_image(record.cell.build, base, quoter)
        base = image = _BUILT
    if settings.pip or settings.pip_force:
        yield from _derive_image(record.cell, base, quoter)
        image = '"$IMAGE"'
    options = [f'--publish "127.0.0.1:$PORT:{environment.port}"']
    if gpus := len(record.memory.gpus):
        options.append("--device /dev/kfd --device /dev/dri" if _ran_on_amd(record) else f"--gpus {gpus}")
    if settings.memory:
        options.append(f"--memory {settings.memory} --memory-swap {settings.memory}")
    options.append(f"--ipc {shlex.quote(docker.ipc)}" if docker.ipc else f"--shm-size {docker.shm_size or '16g'}")
    options += [
        f"--{name} {shlex.quote(str(value))}"
        for name, value in (("cpus", docker.cpus), ("user", docker.user), ("workdir", docker.workdir))
        if value
    ]
    options += [f"--ulimit {shlex.quote(f'{name}={value}')}" for name, value in docker.ulimits.items()]
    volumes = [_harmless(volume, record.cell) for volume in docker.volumes]
    if volumes != list(docker.volumes):
        yield "# The deployment's mounts are read-only here. If the engine has to write to one, mount a copy of it."
    options += [f"--volume {shlex.quote(volume)}" for volume in volumes]
    if model:
        options.append(f'--volume "$MODEL":{shlex.quote(model)}:ro')
    elif not (record.cell.deployed and record.cell.deployed.is_offline):
        yield "# Weights are downloaded to ./hub. Set HUB to use another cache."
        options.append(
            '--volume "${HUB:-$PWD/hub}:/hub" --env HF_HUB_CACHE=/hub --env HUGGINGFACE_HUB_CACHE=/hub --env HF_TOKEN'
        )
    options += [f"--env {quoter.word(f'{name}={env[name]}' if name in env else name)}" for name in environment.env]
    program, *rest = docker.entrypoint or [""]
    options += [] if docker.entrypoint is None else [f"--entrypoint {shlex.quote(program)}"]
    command = f"{image} {quoter.words([*rest, *environment.command])}".rstrip()
    yield " \\\n  ".join(["exec docker run --rm --init", *options, command])


def _ran_on_amd(record: Record) -> bool:
    return (record.environment.driver or "").startswith("amdgpu")


def _harmless(volume: str, cell: Cell) -> str:
    mount = Mount.parse(volume)
    return str(mount._replace(read_only=True)) if cell.protects(mount.target) else volume


def _install(cell: Cell, quoter: Quoter) -> Iterator[str]:
    settings = cell.settings
    yield f'PREFIX="$HERE"/{shlex.quote("env-" + cell.version.replace("/", "_"))}'
    if settings.conda:
        yield "CONDA=$(command -v micromamba || command -v mamba || command -v conda)"
        create = '"$CONDA" create --yes --prefix "$PREFIX" --channel conda-forge'
        yield f'[ -d "$PREFIX" ] || {create} {quoter.words(settings.conda)}'
    else:
        python = re.sub(r"^(\d\.\d+).*", r"python\1", settings.python or "python3")
        yield f'{shlex.quote(python)} -m venv "$PREFIX"'
        quoter.replace(re.escape("{here}"), "HERE")
        yield from (f'"$PREFIX/bin/python" {quoter.words(words)}' for words in _pip_commands(cell, "{here}"))
    yield 'PATH="$PREFIX/bin:$PATH"'


def _as_process(record: Record, env: dict[str, str], quoter: Quoter, model: str | None) -> Iterator[str]:
    settings, folder = record.cell.settings, shlex.quote(record.cell.folder)
    yield "HERE=$PWD"
    yield "# Relative paths start where the matrix was. On another host, put their files beside this script."
    yield f"if [ -d {folder} ]; then cd {folder}; fi"
    if settings.conda or settings.pip:
        yield from _install(record.cell, quoter)
    quoter.replace(rf"\b{record.environment.port}\b", "PORT")
    if model:
        quoter.replace(re.escape(model), "MODEL")
    cap = (
        f"systemd-run --user --scope --quiet -p MemoryMax={settings.memory} -p MemorySwapMax=0 "
        if settings.memory
        else ""
    )
    gpus = ",".join(map(str, range(len(record.memory.gpus))))
    words = [*(f"{name}={value}" for name, value in env.items()), *record.environment.command]
    yield f"exec {cap}env CUDA_VISIBLE_DEVICES={gpus} {quoter.words(words)}"
