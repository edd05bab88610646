"""The trials that have to be run again before their verdicts stand. Their new records replace the old."""

from collections.abc import Sequence

from hotfire.common.shipped_checks import shipped_check
from hotfire.common.vocabulary import Phase, Verdict
from hotfire.decision.outcome import CheckOutcome
from hotfire.records.folder import Trial
from hotfire.records.record import Record
from hotfire.run.load_launch import LoadLaunch
from hotfire.run.second_records import did_not_count, is_known_failure


def second_try(trial: Trial, record: Record, baseline: Record) -> LoadLaunch | None:
    """Another start for a version that met a runner error which its baseline did not meet there."""
    suspicion = record.suspicion
    if suspicion is None or baseline.cell.is_stored or baseline.trouble or not baseline.started:
        return None
    # A baseline that never got as far shows nothing about the runner.
    if suspicion.failure.phase is not Phase.STARTUP and not baseline.has_load_figures:
        return None
    why = "to see whether the runner or the version is at fault"
    return LoadLaunch([trial], why, note=did_not_count(record), suspected=suspicion.kind)


def fresh_engines(row: Sequence[tuple[Trial, Record]], outcomes: Sequence[CheckOutcome]) -> list[LoadLaunch]:
    """One for each trial on a shared engine that fails only by figures which its earlier cells may have raised.

    Their baseline is run again too, so that fresh is compared with fresh. This is asked again after each launch,
    so every rule here must end by asking for nothing.
    """
    in_doubt = {trial.id for trial, record in row if _may_be_of_earlier_loads(trial, record, outcomes)}
    again = []
    for trial, record in row:
        if not record.environment.engine_reused or trial.cell.is_stored or not record.served_whole_load:
            continue
        if trial.id in in_doubt:
            why = "on a fresh engine, since earlier loads may have caused its failure"
            note = "it first failed a check on an engine that other cells had used"
            again.append(LoadLaunch([trial], why, note=note))
        elif in_doubt and trial.cell.baseline_id is None and not _has_failed_for_good(trial, record, outcomes):
            again.append(LoadLaunch([trial], "on a fresh engine, to be compared with another"))
    return again


def failed_checks(trial: Trial, outcomes: Sequence[CheckOutcome]) -> list[CheckOutcome]:
    return [each for each in outcomes if each.subject.trial == trial.id and each.verdict is Verdict.FAIL]


def _is_final(failure: CheckOutcome) -> bool:
    check = shipped_check(failure.subject.check) if failure.is_shipped else None
    return check is not None and (not check.needs_fresh_engine or failure.kind in check.final_kinds)


def _has_failed_for_good(trial: Trial, record: Record, outcomes: Sequence[CheckOutcome]) -> bool:
    """Whether it has a failure that counts, and that a new record must not wipe out."""
    final = filter(_is_final, failed_checks(trial, outcomes))
    return any(not is_known_failure(each.subject.check, record) for each in final)


def _may_be_of_earlier_loads(trial: Trial, record: Record, outcomes: Sequence[CheckOutcome]) -> bool:
    doubtful = {each.subject.check for each in failed_checks(trial, outcomes) if not _is_final(each)}
    # Extra starts have already had their say on its speed.
    if not doubtful or ("speed" in doubtful and record.speed_rounds):
        return False
    return not _has_failed_for_good(trial, record, outcomes)
