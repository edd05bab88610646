"""What a feature can add to a launch, and how it asks for more launches. `features/` has one folder for each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from hotfire.launch.context import RunContext
from hotfire.launch.trial_state import TrialState
from hotfire.matrix.cell import Cell
from hotfire.records.folder import Trial
from hotfire.records.record import Record

# Takes the record so far, and returns it with its own part added.
Step = Callable[[TrialState, Record], Record]


class FinalPart(Protocol):
    @property
    def trouble(self) -> str | None:
        """Why the step was not done."""


@dataclass(frozen=True, kw_only=True)
class FinalStep:
    """A step that may harm the engine. It comes once, after the last load, for all the cells that were served."""

    # The field of `Record` that it fills.
    field: str
    # What that holds while the engine serves later loads, in case the run ends there.
    postponed: FinalPart
    # As in "running again for the probes".
    title: str
    is_wanted: Callable[[Record, RunContext], bool]
    # Gives the field's value for each of these records, by the id of its cell.
    run: Callable[[TrialState, Sequence[Record]], Mapping[str, FinalPart]]

    def part_of(self, record: Record) -> FinalPart | None:
        part: FinalPart | None = getattr(record, self.field)
        return part

    def with_part(self, record: Record, part: FinalPart | None) -> Record:
        return replace(record, **{self.field: part})

    def is_postponed(self, record: Record) -> bool:
        return self.part_of(record) == self.postponed


class SelectedTest(NamedTuple):
    """A test that is going to read a trial's record."""

    check: str
    fixtures: frozenset[str]


# By the id of the trial.
SelectedTests = Mapping[str, Sequence[SelectedTest]]


class ExtraLaunch(NamedTuple):
    """A start that adds to a trial's record. Nothing else runs beside it, and afterwards the planner is asked again."""

    trial: Trial
    # Starts the engine for these trials, and stores their records. It has to bring them nearer to wanting nothing.
    start: Callable[[Sequence[Trial]], None]
    # The ids of the trials that can share it. It waits until their own launches are over.
    shared_by: frozenset[str] = frozenset()
    # The check whose suspicion it would confirm, if that is all it is for.
    confirms: str | None = None


class Planner(Protocol):
    def wanted_for(self, trial: Trial) -> Sequence[ExtraLaunch]:
        """What has to be started before this trial can be judged. It and its baseline have had their own launches."""


@dataclass(frozen=True, kw_only=True)
class Feature:
    # After each load, if the engine has lived through it. A failure here is still blamed on the engine.
    after_load: Step | None = None
    # Once a load's figures have been taken. It must change none of them.
    after_figures: Step | None = None
    final_step: FinalStep | None = None
    # Always, once the engine has stopped or is about to serve the next cell.
    after_engine: Step | None = None
    planner: Callable[[RunContext, SelectedTests], Planner] | None = None
    # How many starts that planner asks for if these cells are healthy.
    healthy_extra_starts: Callable[[Sequence[Cell]], int] | None = None
    # Raises `UserError` for a mistake in its settings, before anything starts.
    check_settings: Callable[[Sequence[Cell]], None] | None = None
    # What its part of a record depends on. If that changes, `--resume` runs the cell again.
    fingerprint: Callable[[Cell], str] | None = None
    # For a search: the cell less whatever of this feature a shipped check, or these parts of it, do not read.
    only_for: Callable[[Cell, str, Sequence[str]], Cell] | None = None


def final_steps(context: RunContext) -> list[FinalStep]:
    return [feature.final_step for feature in context.features if feature.final_step]
