"""What stands when a trial has been run again, or has followed others on its engine."""

from collections.abc import Sequence

from msgspec.structs import replace

from hotfire.common.text import in_a_row
from hotfire.records.record import Record


def after_second_try(record: Record, suspected: str) -> Record:
    """The record of a second try. It asks for no third."""
    suspicion = record.suspicion
    if suspicion is None or suspicion.kind != suspected:
        return replace(record, suspicion=None)
    note = "it ended alike twice on a runner where its baseline works, so this version needs something new"
    return replace(record, trouble=None, suspicion=None, failure=suspicion.failure, warnings=(*record.warnings, note))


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
        return replace(replayed, warnings=(*replayed.warnings, did_not_count(first)))
    what = first.failure.in_brief
    once = f"it failed once on an engine that other cells had used ({what}), and not when that was replayed"
    # What is wrong with a baseline must not keep its fix from being tested.
    if replayed.cell.is_baseline:
        return replace(replayed, warnings=(*replayed.warnings, once))
    if any(is_known_failure(check, first) for check in ("no_oom", "alive", "complete")):
        return replace(first, warnings=(*first.warnings, once))
    return replace(first, trouble=f"{once}; to see how often it fails, set repeat")


def did_not_count(first: Record) -> str:
    return f"its first try did not count, since {first.trouble}".rstrip(".")


def is_known_failure(check: str, record: Record) -> bool:
    return any(known.covers(check, record.cause) for known in record.cell.known_failures)
