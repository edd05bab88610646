"""Splits a plan among runners. A shard is a list of rows, so a candidate always stays with its baseline."""

import math
import re
from collections.abc import Sequence

from hotfire.common.errors import UserError
from hotfire.common.text import counted
from hotfire.common.units import format_size
from hotfire.common.vocabulary import JOB_IMAGE
from hotfire.host.runner_profile import Runner, is_large_enough
from hotfire.matrix.cell import Cell, rows_of


def cells_of_shard(cells: Sequence[Cell], shard: str) -> list[Cell]:
    rows = rows_of(cells)
    spans = [re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part.strip()) for part in shard.split(",")]
    ends = [(int(span[1]), int(span[2] or span[1])) for span in spans if span]
    if len(ends) < len(spans) or not all(1 <= first <= last <= len(rows) for first, last in ends):
        raise UserError(
            f"--shard {shard}: give rows from 1 to {len(rows)}, like 1-3,7, as hotfire plan --github prints them"
        )
    return [
        cell
        for number, row in enumerate(rows, 1)
        if any(first <= number <= last for first, last in ends)
        for cell in row
    ]


def _runner_for(row: list[Cell], runners: Sequence[Runner]) -> Runner:
    """The smallest runner that will do for a row."""
    gpus, least_bytes = max(cell.gpus for cell in row), max(cell.least_gpu_bytes for cell in row)
    vendors = {cell.gpu_vendor for cell in row} - {None}
    has_pods = any(cell.settings.kubernetes.enabled for cell in row)
    able = [
        each for each in runners if each.labels and each.kubernetes == has_pods and (has_pods or each.cards >= gpus)
    ]
    if gpus and not has_pods:
        able = [each for each in able if is_large_enough(each.card_size, least_bytes) and vendors <= {each.gpu_vendor}]
    if not able:
        kind = "AMD GPU" if "amd" in vendors else "GPU"
        size = f" of {format_size(least_bytes)}" if least_bytes else ""
        lacking = "kubernetes: true" if has_pods else f"{counted(gpus, kind)}{size}"
        raise UserError(
            f"{row[0].file}: no runner has {lacking} for {row[0].id}; describe one, and name it with --runner"
        )
    return min(able, key=lambda runner: (runner.cards, runner.card_size or 0))


def _spans(numbers: Sequence[int]) -> str:
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][-1] == number - 1:
            spans[-1].append(number)
        else:
            spans.append([number])
    return ",".join(str(span[0]) if len(span) == 1 else f"{span[0]}-{span[-1]}" for span in spans)


def job_matrix(cells: Sequence[Cell], runners: dict[str, Runner], most_jobs: int) -> dict[str, list[dict[str, object]]]:
    """The job matrix for GitHub Actions. `runners` is keyed by what `--runner` is to be given."""
    numbers: dict[Runner, list[int]] = {}
    for number, row in enumerate(rows_of(cells), 1):
        numbers.setdefault(_runner_for(row, list(runners.values())), []).append(number)
    if len(numbers) > most_jobs:
        raise UserError(f"--max-jobs {most_jobs}: these cells need {len(numbers)} kinds of runner; raise it")
    size = 1
    while sum(math.ceil(len(own) / size) for own in numbers.values()) > most_jobs:
        size += 1
    names = {runner: name for name, runner in runners.items()}
    shards = [
        (runner, own[start : start + size]) for runner, own in numbers.items() for start in range(0, len(own), size)
    ]
    jobs: list[dict[str, object]] = []
    for number, (runner, rows) in enumerate(shards, 1):
        job = {"name": f"shard-{number}", "runs-on": runner.labels, "runner": names[runner], "shard": _spans(rows)}
        container = {"container": JOB_IMAGE} if runner.kubernetes else {}
        jobs.append({**job, **container})
    return {"include": jobs}
