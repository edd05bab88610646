"""Chooses the probes that a run would depend on, and runs them all at once."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from hotfire.commands.doctor import cluster, host, matrix
from hotfire.common.errors import RunnerError
from hotfire.common.files import cache_dir
from hotfire.common.text import counted
from hotfire.common.threads import in_background
from hotfire.common.units import format_size
from hotfire.host.locks import lock_dir
from hotfire.host.runner_profile import Runner
from hotfire.matrix.cell import Cell
from hotfire.matrix.pod.manifest import namespace_of
from hotfire.sources.hub_cache import own_cache

_PATIENCE_S = 10
_PROMPTS = "prompts "


class DoctorFinding(NamedTuple):
    subject: str
    # `absent` is something that is missing and that nothing asked for.
    state: Literal["ok", "absent", "problem"]
    text: str


def examine(runner: Runner, cells: Sequence[Cell]) -> list[DoctorFinding]:
    probes = {
        subject: (needed, probe)
        for subject, needed, probe in _probes(runner, cells)
        if needed or not cells or subject.startswith("hub ")
    }
    running = {subject: in_background(probe) for subject, (_, probe) in probes.items()}
    deadline = time.monotonic() + _PATIENCE_S
    findings = []
    for subject, answer in running.items():
        try:
            # A large file takes its time.
            patience_s = None if subject.startswith(_PROMPTS) else max(0, deadline - time.monotonic())
            findings.append(DoctorFinding(subject, "ok", answer.result(patience_s)))
        except (RunnerError, OSError) as error:
            text = str(error) or f"no answer in {_PATIENCE_S} s; check the network and the daemon"
            findings.append(DoctorFinding(subject, "problem" if probes[subject][0] else "absent", text))
    return findings


def _probes(runner: Runner, cells: Sequence[Cell]) -> Iterator[tuple[str, bool, Callable[[], str]]]:
    """Each probe, with its subject and whether it is needed.

    With no matrix, what is needed is what the chosen runner profile promises.
    """
    here = [cell for cell in cells if cell.backend.is_on_this_host]
    runner = next((runner.for_cell(cell) for cell in here if cell.gpus), runner)
    promises_gpus = runner.cards > 0 and not runner.kubernetes
    needs_gpus = any(cell.gpus for cell in here) if cells else promises_gpus
    needs_docker = any(cell.settings.image for cell in here) if cells else needs_gpus
    in_containers = any(cell.gpus and cell.settings.image for cell in here) if cells else needs_gpus
    if runner.kubernetes and not cells:
        yield "Kubernetes", True, partial(cluster.rights, None, None)
    yield "Docker", needs_docker, host.docker
    if runner.gpu_vendor == "nvidia":
        yield "NVIDIA toolkit", in_containers, partial(host.toolkit, runner)
    yield "driver", needs_gpus, partial(host.driver, runner)
    yield "GPUs", needs_gpus, partial(host.gpus, runner)
    yield "locks", True, lambda: str(lock_dir())
    for subject, folder in (("results", Path.cwd()), ("cache", cache_dir()), ("weights", own_cache())):
        yield f"disk for {subject}", True, partial(host.disk, folder)
    yield "disk for images", needs_docker, host.docker_disk
    yield "hub cache", any("/" in cell.model and cell.fetches_weights for cell in cells), host.hub_ownership
    yield "hub token", False, matrix.token
    for cell in cells:
        settings = cell.settings
        if cell.gpus and cell.backend.is_on_this_host:
            size = f" of {format_size(cell.least_gpu_bytes)}" if cell.least_gpu_bytes else ""
            yield (
                counted(cell.gpus, "GPU") + size,
                True,
                partial(matrix.enough_gpus, runner.for_cell(cell), cell.gpus, cell.least_gpu_bytes),
            )
        if cell.deployed:
            yield f"deployment {cell.deployed.file}", True, partial(matrix.deployment, cell.deployed)
        if settings.url:
            yield f"server {settings.url}", True, partial(matrix.server, cell)
        elif settings.kubernetes.enabled:
            context, namespace = settings.kubernetes.context, namespace_of(cell)
            yield (
                " ".join(filter(None, ["Kubernetes", context, namespace])),
                True,
                partial(cluster.rights, context, namespace),
            )
            yield f"pod of {cell.title}", True, partial(cluster.pod, cell)
        elif settings.image:
            yield f"image {settings.image}", True, partial(matrix.image, settings.image)
        elif settings.conda:
            yield f"conda {', '.join(settings.conda)}", True, partial(matrix.conda, settings.conda)
        elif not settings.pip:
            yield f"program of {cell.title}", True, partial(matrix.program, cell)
        yield f"model {cell.model}", True, partial(matrix.model, cell)
        if settings.workload.prompts:
            yield f"{_PROMPTS}{settings.workload.prompts}", True, partial(matrix.prompts, cell)
