"""What the stress adds to a run."""

from collections.abc import Sequence

from msgspec.structs import replace

from hotfire.common.files import fingerprint
from hotfire.common.vocabulary import StressStep
from hotfire.features.stress.planner import StressPlanner
from hotfire.features.stress.step import STRESS, declare_limits, name_the_carrier
from hotfire.launch.feature import Feature
from hotfire.matrix.cell import Cell


def only_for(cell: Cell, check: str, parts: Sequence[str]) -> Cell:
    """A search has its own ways with a failure that comes and goes, so it replays none."""
    if check != "stress":
        return cell.with_stress(enabled=False)
    others = [step for step in StressStep if parts and step not in parts]
    return cell.with_stress(skip=(*cell.settings.stress.skip, *others), replay_starts=0)


def what_is_sent(cell: Cell) -> str:
    return fingerprint(replace(cell.settings.stress, enabled=cell.is_stressed, replay_starts=0))


FEATURE = Feature(
    after_load=declare_limits,
    final_step=STRESS,
    after_engine=name_the_carrier,
    planner=StressPlanner,
    fingerprint=what_is_sent,
    only_for=only_for,
)
