"""Puts a run's results together."""

from collections.abc import Callable, Sequence

from hotfire.common.vocabulary import worst
from hotfire.decision.decide import decide
from hotfire.decision.notes import notes
from hotfire.decision.outcome import CheckOutcome
from hotfire.decision.verdicts import Policy, judge_cells
from hotfire.matrix.cell import Cell
from hotfire.records.folder import ResultsFolder, Trial
from hotfire.records.record import Record
from hotfire.records.results import Results


def conclude(
    cells: Sequence[Cell],
    outcomes: Sequence[CheckOutcome],
    read: Callable[[Trial], Record | None],
    folder: ResultsFolder,
    policy: Policy,
    *,
    gaps: Sequence[str] = (),
    interrupted: bool = False,
) -> Results:
    """`gaps` say what is missing from the run as a whole. A run with one has not passed."""
    times: list[str] = []

    def read_and_note_time(trial: Trial) -> Record | None:
        record = read(trial)
        if record and record.started_at and not trial.cell.is_stored:
            times.append(record.started_at)
        return record

    judged = judge_cells(cells, outcomes, read_and_note_time, folder, policy)
    decision = decide(cells, judged, policy, gaps=gaps, interrupted=interrupted)
    verdicts = [check.verdict for result in judged.values() for check in result.checks.values()]
    return Results(
        started_at=min(times, default=""),
        verdict=worst([*verdicts, decision.headlines[0].verdict]),
        exit_code=decision.exit_code,
        headlines=decision.headlines,
        interrupted=interrupted,
        gate=policy.gate,
        notes=(*notes(cells, judged, gate=policy.gate), *gaps),
        cells=tuple(judged.values()),
    )
