"""The trials that a row's verdicts ask to have run again before they stand."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from hotfire.judge.outcome import CheckOutcome
from hotfire.matrix.cell import Cell
from hotfire.records.folder import Trial
from hotfire.records.record import Record
from hotfire.text import in_a_row
from hotfire.vocabulary import SHIPPED_PREFIX, Phase, Verdict

# A fresh engine has nothing to add to these. A load cannot cause the failure, or a replay has confirmed it,
# or it is just what the loads do to the engine that the check is for.
_FINAL_ON_A_SHARED_ENGINE = ("startup", "no_oom", "complete", "alive", "capacity", "isolation", "answers", "api")


class Retrial(NamedTuple):
    trial: Trial
    # For the progress, as the end of "running again".
    why: str
    # A warning for the new record, on why it was run again.
    note: str | None = None
    # The kind of trouble that is this version's own failure if it shows again.
    suspected: str | None = None


def may_ask_for_retrials(cell: Cell) -> bool:
    """Whether `retrials` has to be asked about this cell's row. Other rows are judged once, trial by trial."""
    return cell.settings.reuse_engine


def retrials(row: Sequence[tuple[Trial, Record]], outcomes: Sequence[CheckOutcome]) -> list[Retrial]:
    """The trials on a shared engine that fail only by figures which its earlier cells may have raised.

    Their baseline is run again too, so that fresh is compared with fresh. This is asked again after each round,
    so every rule here must end by asking for nothing.
    """
    in_doubt = {trial.id for trial, record in row if _may_be_of_earlier_loads(trial, record, outcomes)}
    again = []
    for trial, record in row:
        if not record.environment.engine_reused or trial.cell.is_stored or not record.served_whole_load:
            continue
        if trial.id in in_doubt:
            note = "it first failed a check on an engine that other cells had used"
            again.append(Retrial(trial, "on a fresh engine, since earlier loads may have caused its failure", note))
        elif in_doubt and trial.cell.baseline_id is None and not _has_failed_for_good(trial, record, outcomes):
            again.append(Retrial(trial, "on a fresh engine, to be compared with another"))
    return again


def _failed_checks(trial: Trial, outcomes: Sequence[CheckOutcome]) -> list[CheckOutcome]:
    return [each for each in outcomes if each.subject.trial == trial.id and each.verdict is Verdict.FAIL]


def _is_final(failure: CheckOutcome) -> bool:
    return failure.is_shipped and failure.subject.check.removeprefix(SHIPPED_PREFIX) in _FINAL_ON_A_SHARED_ENGINE


def _is_known(check: str, record: Record) -> bool:
    return any(known.excuses(check, record.cause) for known in record.cell.known_failures)


def _has_failed_for_good(trial: Trial, record: Record, outcomes: Sequence[CheckOutcome]) -> bool:
    """Whether it has a failure that counts, and that a new record must not wipe out."""
    final = filter(_is_final, _failed_checks(trial, outcomes))
    return any(not _is_known(each.subject.check, record) for each in final)


def _may_be_of_earlier_loads(trial: Trial, record: Record, outcomes: Sequence[CheckOutcome]) -> bool:
    doubtful = {each.subject.check for each in _failed_checks(trial, outcomes) if not _is_final(each)}
    # Extra starts have already had their say on its speed.
    if not doubtful or ("speed" in doubtful and record.speed_rounds):
        return False
    return not _has_failed_for_good(trial, record, outcomes)


def after_shared_engine(record: Record, served_before: Sequence[Record], first_failure: Record | None) -> Record:
    """The record of a trial that followed others on its engine, or that failed so once and has been replayed."""
    if record.served_whole_load:
        return _unconfirmed(first_failure, record) if first_failure else record
    if not served_before:
        return record
    earlier = in_a_row(each.cell.id for each in served_before)
    how_often = "twice " if first_failure else ""
    note = f"it failed {how_often}on an engine that other cells had used, and may need their loads to fail: {earlier}"
    # A second try would leave those loads out, and could pass for that.
    return replace(record, suspicion=None, warnings=(*record.warnings, note))


def _unconfirmed(first: Record, replayed: Record) -> Record:
    """What stands when a replay has gone well."""
    if first.trouble or first.failure is None:
        return replace(replayed, warnings=(*replayed.warnings, _did_not_count(first)))
    what = first.failure.in_brief
    once = f"it failed once on an engine that other cells had used ({what}), and not when that was replayed"
    # What is wrong with a baseline must not keep its fix from being tested.
    if replayed.cell.is_baseline:
        return replace(replayed, warnings=(*replayed.warnings, once))
    if any(_is_known(check, first) for check in ("no_oom", "alive", "complete")):
        return replace(first, warnings=(*first.warnings, once))
    return replace(first, trouble=f"{once}; to see how often it fails, set repeat")


def _did_not_count(first: Record) -> str:
    return f"its first try did not count, since {first.trouble}".rstrip(".")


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
    why = "to see whether the runner or the version is at fault"
    return Retrial(trial, why, _did_not_count(record), suspicion.kind)


def after_second_try(record: Record, suspected: str) -> Record:
    """The record of that start. It asks for no third."""
    suspicion = record.suspicion
    if suspicion is None or suspicion.kind != suspected:
        return replace(record, suspicion=None)
    note = "it ended alike twice on a runner where its baseline works, so this version needs something new"
    return replace(record, trouble=None, suspicion=None, failure=suspicion.failure, warnings=(*record.warnings, note))
