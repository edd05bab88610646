"""What a run would do."""

import functools
import shlex
from collections.abc import Mapping, Sequence

import msgspec

from hotfire.common.redaction import MASK
from hotfire.common.text import counted, inert
from hotfire.common.units import format_time
from hotfire.features.stress.sentences import STEPS
from hotfire.load.batches import BATCH_INPUTS
from hotfire.matrix.cell import Cell, Deployed
from hotfire.matrix.command import build_command
from hotfire.matrix.pod.manifest import as_it_may_be_shown, namespace_of, planned_pod
from hotfire.matrix.secrets import redactor_for
from hotfire.matrix.settings import Span


def plan_as_json(cells: Sequence[Cell]) -> bytes:
    # Large matrices repeat the same few words.
    redactor = redactor_for(cells)
    mask = functools.cache(redactor.text)
    by_json: dict[bytes, msgspec.Raw] = {}

    def masked(value: object) -> msgspec.Raw:
        if (plain := msgspec.json.encode(value)) not in by_json:
            by_json[plain] = msgspec.Raw(redactor.json(value))
        return by_json[plain]

    entries = []
    for cell in cells:
        words, env = build_command(cell)
        settings = cell.settings
        entries.append(
            {
                "id": cell.id,
                "matrix": cell.matrix,
                "version": cell.version,
                "model": cell.model,
                "concurrency": cell.concurrency,
                "workload": settings.workload.name,
                "params": cell.params,
                "baseline": cell.baseline_id,
                "engine": cell.profile.name,
                "gpus": cell.gpus,
                "url": settings.url,
                "image": settings.image,
                "build": masked(cell.build),
                "conda": [mask(spec) for spec in settings.conda],
                "pip": [mask(spec) for spec in settings.pip],
                "command": masked(words),
                "env": {name: MASK if name in cell.secrets else mask(value) for name, value in env.items()},
                "memory_bytes": settings.memory,
                "simulate_card_size_bytes": settings.simulate_card_size,
                "docker": masked(settings.docker),
                "deployment": masked(cell.deployed),
                "pod": as_it_may_be_shown(planned_pod(cell), cell, redactor) if settings.kubernetes.enabled else None,
            }
        )
    return msgspec.json.encode({"cells": entries})


def plan_as_text(cells: Sequence[Cell], files: Mapping[str, str] | None = None, starts: int = 0) -> str:
    """`files` says what each file of prompts holds, and `starts` are those of a healthy run."""
    lines = [line for cell in cells for line in _describe(cell)]
    lines += _accounts(cells)
    lines += _stresses(cells)
    lines += announcements(cells)
    lines += [f"{name}: {holds}" for name, holds in (files or {}).items()]
    if any(not (cell.settings.image or cell.settings.url) for cell in cells):
        lines.append("A process gets a free port when it starts, in place of the one shown.")
    if starts:
        lines.append(f"A healthy run takes {counted(starts, 'engine start')}. Confirming a failure takes more.")
    lines.append(f"{counted(len(cells), 'cell')}.")
    return inert(redactor_for(cells).text("\n".join(lines)))


def _stresses(cells: Sequence[Cell]) -> list[str]:
    settings = dict.fromkeys(cell.settings.stress for cell in cells if cell.is_stressed and not cell.is_stored)
    lines = []
    for each in settings:
        lines.append(f"Each version is stressed once, for up to {format_time(each.budget)}, to its baseline's limits:")
        lines += [*(f"  {step + ':':11}{STEPS[step]}" for step in each.steps), ""]
    return lines


def _accounts(cells: Sequence[Cell]) -> list[str]:
    """What became of each deployment. Several are told apart by the versions that they start."""
    versions: dict[Deployed, dict[str, None]] = {}
    for cell in cells:
        if cell.deployed:
            versions.setdefault(cell.deployed, {})[cell.version] = None
    return [line for each, names in versions.items() for line in _account(each, [*names] if len(versions) > 1 else [])]


def _account(deployed: Deployed, versions: Sequence[str]) -> list[str]:
    title = f"{deployed.file}: {deployed.container}" + (f", for {', '.join(versions)}" if versions else "")
    facts = [
        ("taken", "; ".join(deployed.taken)),
        ("left out", "; ".join(deployed.left_out)),
        *(("supply", each) for each in deployed.missing),
        *(("perhaps", each) for each in deployed.wanted),
    ]
    return [title, *(f"  {name + ':':9} {text}" for name, text in facts if text), ""]


def announcements(cells: Sequence[Cell]) -> list[str]:
    """What each server that is already running will be sent."""
    lines = []
    for cell in (cell for cell in cells if cell.settings.url and not cell.is_stored):
        settings = cell.settings
        times = f", {settings.repeat} times" if settings.repeat > 1 else ""
        probes = ", then up to about 350 short requests" if settings.probes.enabled else ""
        probes += ", then the stress, which may bring it down" if cell.is_stressed else ""
        rounds = cell.limits.speed_starts and (cell.baseline_id or cell.is_baseline or cell.limits.sets_speed_cap)
        again = (
            f" If its speed is in doubt, the load is sent up to {cell.limits.speed_starts} more times."
            if rounds
            else ""
        )
        lines.append(f"{settings.url} is already running, and gets {describe_load(cell)}{times}{probes}.{again}")
    return list(dict.fromkeys(lines))


def _length(span: Span) -> str:
    return str(span.low) if span.low == span.high else f"{span.low}-{span.high}"


def describe_load(cell: Cell) -> str:
    workload = cell.settings.workload
    count = workload.request_count(cell.concurrency)
    amount = (
        format_time(workload.duration)
        if workload.duration
        else counted(count, "request")
        if count
        else "the whole file"
    )
    if workload.pooled:
        inputs = f"inputs from {workload.prompts}"
        if not workload.prompts:
            inputs = f"each of {BATCH_INPUTS} inputs of up to {workload.prompt_tokens.high:,} tokens"
        pace = f"{workload.rate:g} a second" if workload.rate else f"{cell.concurrency} at once"
        return f"{amount} for {workload.pooled}, {pace}, {inputs}"
    parts = [
        amount,
        workload.turns > 1 and f"in conversations of {workload.turns} turns",
        workload.rate and f"{workload.rate:g} a second",
        workload.replay and f"at {workload.replay:g} times the recorded pace",
        f"{'at most ' if workload.is_open_loop else ''}{cell.concurrency} at once",
        f"prompts from {workload.prompts}" if workload.prompts else f"{_length(workload.prompt_tokens)} tokens in",
        f"{_length(workload.max_tokens)} out{' where the file gives no length' if workload.prompts else ''}",
        not workload.stream and "not streamed",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def _describe(cell: Cell) -> list[str]:
    settings = cell.settings
    words, env = build_command(cell)
    facts = {
        "url": settings.url,
        "image": settings.image,
        "pod": settings.kubernetes.enabled and f"in {namespace_of(cell) or 'the namespace of the context'}",
        "build": cell.build and cell.build.dockerfile,
        "conda": ", ".join(settings.conda),
        "pip": ", ".join(settings.pip),
        "gpus": cell.gpus,
        "env": shlex.join(f"{name}={MASK if name in cell.secrets else value}" for name, value in env.items()),
        "command": shlex.join(words) or (not settings.url and "(the image's own)"),
        "load": describe_load(cell),
        "baseline": cell.baseline_id,
    }
    return [cell.id, *(f"  {name + ':':9} {value}" for name, value in facts.items() if value), ""]
