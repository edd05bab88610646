"""What speed adds to a run."""

from collections.abc import Sequence

from msgspec.structs import replace

from hotfire.features.speed.comparison import is_timed_twice
from hotfire.features.speed.counters import count_for_a_repeated_prompt, count_in_the_load
from hotfire.features.speed.extra_start import timing_key
from hotfire.features.speed.first_token import time_first_token
from hotfire.features.speed.rounds import SpeedPlanner
from hotfire.launch.feature import Feature
from hotfire.launch.trial_state import TrialState
from hotfire.matrix.cell import Cell
from hotfire.records.folder import Trial
from hotfire.records.record import Record


def count_second_starts(cells: Sequence[Cell]) -> int:
    """Each way of launching a baseline is timed once more, after its candidate."""
    by_id = {cell.id: cell for cell in cells}
    launches = set()
    for cell in cells:
        baseline = by_id.get(cell.baseline_id or "")
        if baseline and is_timed_twice(baseline, cell):
            launches.add(timing_key(Trial(baseline, 1)))
    return len(launches)


def add_figures(state: TrialState, record: Record) -> Record:
    if not (record.outlived_load and record.served_most_of_load):
        return record
    with state.engine.memory.paused():
        for step in (count_in_the_load, time_first_token, count_for_a_repeated_prompt):
            record = step(state, record)
    return record


def only_for(cell: Cell, check: str, parts: Sequence[str]) -> Cell:
    if check != "speed":
        return cell.without_extra_starts
    # On a shared engine, another failure would leave the slowdown unconfirmed. One load has nothing to share anyway.
    return replace(cell, settings=replace(cell.settings, reuse_engine=False))


FEATURE = Feature(
    after_figures=add_figures, planner=SpeedPlanner, healthy_extra_starts=count_second_starts, only_for=only_for
)
