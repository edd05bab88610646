"""Which trials share a start of an engine."""

from collections.abc import Iterable

from hotfire.launch.keys import engine_key
from hotfire.records.folder import Trial


def weight_of(trial: Trial) -> tuple[int, int]:
    """Sorts an engine's loads, lightest first."""
    workload = trial.cell.settings.workload
    return trial.cell.concurrency * (workload.prompt_tokens.high + workload.max_tokens.high), trial.cell.concurrency


def launches_of(trials: Iterable[Trial]) -> list[list[Trial]]:
    """The trials of each start. Without `reuse_engine` that is one."""
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        key = engine_key(trial) if trial.cell.settings.reuse_engine else trial.id
        groups.setdefault(key, []).append(trial)
    return [sorted(group, key=weight_of) for group in groups.values()]
