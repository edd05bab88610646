"""The version bears all that its baseline bears, up to the limits that the baseline declares."""

import pytest

from hotfire.checks import (
    AlreadyFailed,
    BaselineFailed,
    Cell,
    Failed,
    Record,
    Verdict,
    Warn,
    agreement_of,
    answer_differences,
    compare_further,
    describe_loss,
    judge_stress,
    only_if,
    require_whole_load,
    unknown,
    was_killed_by_a_probe,
)


@only_if(lambda cell: cell.is_stressed, "stress is off")
def test_stress(cell: Cell, record: Record, hotfire_baseline: Record | None, hotfire_warn: Warn) -> None:
    baseline = hotfire_baseline
    require_whole_load(record)
    if record.stress and record.stress.elsewhere:
        pytest.skip(f"that follows only the load of {record.stress.elsewhere}; see that test")
    if cell.is_baseline or cell.is_stored:
        pytest.skip("there is no baseline")
    if was_killed_by_a_probe(record, baseline):
        raise AlreadyFailed("the engine died before the stress")
    if baseline and not baseline.started:
        raise BaselineFailed(f"the baseline {baseline.cell.version} did not start")

    finding = judge_stress(record, baseline)
    for warning in finding.warnings:
        hotfire_warn(warning)
    if finding.kind == "answers" and has_failed_answers(record, baseline):
        raise AlreadyFailed("it answers wrongly with no stress too")
    if finding.verdict is Verdict.FAIL:
        failure = finding.summary.failure
        raise Failed(finding.kind, finding.message, failure.cause if failure else None)
    if finding.lacks_a_start:
        raise AlreadyFailed(finding.message)
    if finding.verdict is Verdict.UNKNOWN:
        unknown(finding.message)
    if baseline and not (baseline.stress and baseline.stress.waves):
        pytest.skip(f"it lived through the stress, but {baseline.cell.version} was not stressed")


def has_failed_answers(record: Record, baseline: Record) -> bool:
    if not (record.probing and baseline.probing):
        return False
    differences = answer_differences(agreement_of(record, baseline), record, baseline)
    return describe_loss(differences, compare_further(record, baseline), record, baseline) is not None
