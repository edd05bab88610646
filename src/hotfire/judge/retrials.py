"""The trials that a row's verdicts ask to have run again before they stand."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from hotfire.judge.outcome import CheckOutcome
from hotfire.matrix.cell import Cell
from hotfire.records.folder import Trial
from hotfire.records.record import Record
from hotfire.vocabulary import Phase, Verdict


class Retrial(NamedTuple):
    trial: Trial
    # A warning for the new record, on why it was run again.
    note: str | None = None
    # The kind of trouble that is this version's own failure if it shows again.
    suspected: str | None = None


def may_ask_for_retrials(cell: Cell) -> bool:
    """Whether `retrials` has to be asked about this cell's row. Other rows are judged once, trial by trial."""
    return cell.settings.reuse_engine


def retrials(row: Sequence[tuple[Trial, Record]], outcomes: Sequence[CheckOutcome]) -> list[Retrial]:
    """The failed trials that ran on a shared engine, since earlier cells may have left it in that state.

    Their baseline is run again too, so that fresh is compared with fresh. This is asked again after each round,
    so every rule here must end by asking for nothing.
    """
    # Fresh engines have already had their say on these trials' speed.
    settled = {(trial.id, "speed") for trial, record in row if record.speed_rounds}
    failures = (outcome.subject for outcome in outcomes if outcome.verdict is Verdict.FAIL)
    failed = {subject.trial for subject in failures if (subject.trial, subject.check) not in settled}
    note = "it first failed a check on an engine that other cells had used"
    return [
        Retrial(trial, note if trial.id in failed else None)
        for trial, record in row
        if record.environment.engine_reused and not trial.cell.is_stored
        if trial.id in failed or (failed and trial.cell.id == trial.cell.reference_id)
    ]


def unfinished_probes(record: Record, baseline: Record) -> list[Record]:
    """Of a version and its baseline, those whose engine died before the two could be compared.

    A version that died where its baseline did not has failed, and then nobody needs the rest.
    """
    if record.probing is None or not record.served_whole_load or baseline.trouble or not baseline.started:
        return []
    if _is_unfinished(baseline):
        return [baseline]
    dies_alike = baseline.probing and record.probing.deaths.keys() <= baseline.probing.deaths.keys()
    return [record] if dies_alike and _is_unfinished(record) else []


def _is_unfinished(record: Record) -> bool:
    cell, probing = record.cell, record.probing
    if cell.is_stored or cell.settings.url or not cell.settings.probes.enabled:
        return False
    if probing is None:
        return not record.outlived_load
    return bool(probing.death and probing.untried) and not probing.is_resumed


def second_try(trial: Trial, record: Record, baseline: Record) -> Retrial | None:
    """Another start for a version that met a trouble of the runner which its baseline did not meet there."""
    suspicion = record.suspicion
    if suspicion is None or baseline.cell.is_stored or baseline.trouble or not baseline.started:
        return None
    # A baseline that never got as far shows nothing about the runner.
    if suspicion.failure.phase is not Phase.STARTUP and not baseline.has_load_figures:
        return None
    return Retrial(trial, f"its first try did not count, since {record.trouble}".rstrip("."), suspicion.kind)


def after_second_try(record: Record, suspected: str) -> Record:
    """The record of that start. It asks for no third."""
    suspicion = record.suspicion
    if suspicion is None or suspicion.kind != suspected:
        return replace(record, suspicion=None)
    note = "it ended alike twice on a runner where its baseline works, so this version needs something new"
    return replace(record, trouble=None, suspicion=None, failure=suspicion.failure, warnings=(*record.warnings, note))
