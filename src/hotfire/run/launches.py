"""Which trials share a start of an engine, and so how many starts a run takes."""

from collections.abc import Iterable, Sequence

from hotfire.files import fingerprint
from hotfire.judge.speed.comparison import is_timed_twice
from hotfire.matrix.cell import Cell
from hotfire.records.folder import Trial, trials_of
from hotfire.trial.keys import engine_key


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


def timing_key(trial: Trial) -> str:
    """Equal for the trials that one extra start times again. Those share it also without `reuse_engine`."""
    if trial.cell.settings.reuse_engine:
        return engine_key(trial)
    return fingerprint(engine_key(trial), trial.cell.params)


def healthy_starts(cells: Sequence[Cell]) -> int:
    """How many engines a run starts if nothing fails or looks slow."""
    started = [cell for cell in cells if not (cell.settings.url or cell.is_stored)]
    by_id = {cell.id: cell for cell in started}
    timed_twice = {
        timing_key(Trial(baseline, 1))
        for cell in started
        if (baseline := by_id.get(cell.baseline_id or "")) and is_timed_twice(baseline, cell)
    }
    return len(launches_of(trial for cell in started for trial in trials_of(cell))) + len(timed_twice)
