"""Keys that are right alone and wrong together. Each problem comes with the key to point at."""

import re
from collections.abc import Iterator
from pathlib import Path

from hotfire.deployment.gaps import has_gap
from hotfire.engines.catalog import engine_names
from hotfire.matrix.cell import Cell
from hotfire.matrix.document import UNNAMED
from hotfire.matrix.layers import Stack
from hotfire.matrix.model import ModelKind
from hotfire.matrix.named_files import mounts_of

Found = Iterator[tuple[str, str]]


def contradictions(cell: Cell, stack: Stack) -> Found:
    if not stack.node("url"):
        yield from _of_source(cell, stack)
        yield from _of_gpus(cell, stack)
        yield from _of_model(cell, stack)
        yield from _of_a_pod(cell) if cell.settings.kubernetes.enabled else ()
    if not cell.profile.stream.completions_finish and not cell.settings.workload.is_chat:
        problem = f"{cell.title} sends no finish reason on completions, so a cut response would look complete"
        yield "workload", f"{problem}; set workload.endpoint: chat"
    if (pooled := cell.settings.workload.pooled) and (cell.limits.token_time or cell.limits.token_gap):
        yield "limits", f"token_time and token_gap are times inside a stream, and {pooled} has none; remove them"
    elif not cell.settings.workload.stream and (cell.limits.token_time or cell.limits.token_gap):
        yield "limits", "token_time and token_gap are times inside a stream; remove them, or workload.stream: false"


def _of_source(cell: Cell, stack: Stack) -> Found:
    settings, command = cell.settings, stack.node("command")
    if settings.conda and (settings.image or settings.pip):
        yield (
            "conda",
            f"conda and {'image' if settings.image else 'pip'} are two sources for one engine; keep one",
        )
    if settings.pip_force and not (stack.node("image") or stack.node("pip")):
        yield "pip_force", "pip_force changes an install; add image or pip"
    if stack.node("docker") and not stack.node("image"):
        yield "docker", "docker settings need an image; add image, or remove docker"
    if not command and not stack.node("image") and not cell.profile.command:
        yield "engine", "nothing to start; add an engine, an image or a command"
    if command and not command.value and not settings.image:
        yield "command", "command is empty; name the program to run"
    if settings.command and not settings.image and re.match(r"[A-Za-z_]\w*=", settings.command[0]):
        yield (
            "command",
            f"{settings.command[0].partition('=')[0]}= is shell syntax, and no shell reads this; move it to env",
        )


def _of_a_pod(cell: Cell) -> Found:
    settings, push = cell.settings, "push an image of each version to a registry, and name that under image"
    if not settings.image or settings.pip or settings.pip_force or cell.build:
        yield "kubernetes", f"a cluster runs only what it can pull, so hotfire cannot install or build for it; {push}"
    if settings.simulate_card_size:
        yield "simulate_card_size", "simulate_card_size cannot hold memory in a cluster; ask for a MIG slice in the pod"
    asked = (cell.pod_template.container.get("resources") or {}) if cell.pod_template else {}
    if shared := next((name for name in asked.get("limits", ()) if name.endswith(".shared")), None):
        problem = f"{shared} is a GPU whose memory other pods share, so a test could bring them down"
        yield "kubernetes", f"{problem}; test with a copy of the manifest that asks for a whole GPU or a MIG slice"
    if not re.fullmatch(r"\d+(:\d+)?", settings.docker.user or "0"):
        yield "docker", "a pod takes its user by number; write docker.user like 1000:1000"
    for mount in mounts_of(cell):
        if "/" not in mount.source and Path(cell.model).is_relative_to(mount.target):
            yield "kubernetes", f"the model is in Docker's volume {mount.source}; give a manifest with a claim instead"


def _of_gpus(cell: Cell, stack: Stack) -> Found:
    settings, limits = cell.settings, cell.limits
    if not cell.gpus and (limits.gpu_peak or limits.gpu_headroom):
        yield "limits", "a GPU limit is set, but the cell has no GPU; add gpus: 1"
    if not cell.gpus and settings.simulate_card_size:
        yield "simulate_card_size", "simulate_card_size is set, but the cell has no GPU; add gpus: 1"
    if settings.simulate_card_size and cell.gpu_vendor == "amd":
        yield "simulate_card_size", "simulate_card_size holds memory through CUDA, so it needs NVIDIA's GPU; remove it"
    if settings.simulate_card_size and cell.profile.card_budget.basis == "other":
        problem = (
            f"{cell.title} sizes itself from the whole GPU, so filling a part of it would not act as a smaller one"
        )
        fix = "remove simulate_card_size and use a GPU of that size"
        if cell.deployed and (node := stack.node("simulate_card_size")) and node.place.source != cell.file:
            fix = "the deployment gets only a slice of a GPU, so start both versions on one and name them under url"
        yield "simulate_card_size", f"{problem}; {fix}"


def _of_model(cell: Cell, stack: Stack) -> Found:
    try:
        kind = cell.located_model.kind
    except ValueError as error:
        yield "models", f"models: {error}"
        return
    if kind is not ModelKind.NAME or stack.node("command") or not cell.profile.command:
        return
    if cell.deployed and cell.deployed.model_is_inner:
        return
    if has_gap(cell.model):
        return  # The plan asks for what fills it.
    if cell.model == UNNAMED:
        example = "name:tag" if cell.profile.weights == "ollama" else "org/name"
        yield "models", f"{cell.profile.name} needs a model; add models: [{example}]"
    # An image may hold its own model, and Ollama or a user's own engine may have names of its own.
    elif not cell.settings.image and cell.profile.weights != "ollama" and cell.profile.name in engine_names():
        shapes = "write it like org/name, ./folder or builtin:tiny"
        yield "models", f"models: {cell.model!r} is not a hub id, a path or a built-in model; {shapes}"
