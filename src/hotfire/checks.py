"""All that a check needs beyond `assert` and pytest. docs/python.md describes each name.

A check passes by returning, fails by an assertion, and does not apply by `pytest.skip`. Any other exception
makes it `unknown`.
"""

from collections.abc import Callable
from typing import NoReturn, TypeVar

import pytest

from hotfire.common.units import GIB, KIB, MIB, format_size, format_time
from hotfire.common.vocabulary import OUT_OF_MEMORY, Cause, Phase, Step, Verdict
from hotfire.features.memory.leak import project
from hotfire.features.probes.answers.agreement import agreement_of, judge_answers
from hotfire.features.probes.answers.degenerate import nonsense_in
from hotfire.features.probes.answers.further.losses import compare_further
from hotfire.features.probes.answers.sentences import answer_differences, describe_loss
from hotfire.features.probes.api.changes import api_changes, describe_changes
from hotfire.features.responses.sentences import describe_faults
from hotfire.features.speed.caps import judge_caps
from hotfire.features.speed.comparison import judge_slowdown
from hotfire.features.speed.finding import SpeedFinding
from hotfire.features.stress.judgement import judge_stress, was_killed_by_a_probe
from hotfire.features.survival.sentences import describe_failure
from hotfire.matrix.cell import Cell
from hotfire.matrix.settings import Limits
from hotfire.records.folder import read_record
from hotfire.records.format1 import untried_probes
from hotfire.records.load import Fault, LoadResult
from hotfire.records.memory_growth import fit_growth
from hotfire.records.memory_increase import card_noise_bytes, host_noise_bytes, increases
from hotfire.records.probes import Probing
from hotfire.records.record import Record

__all__ = [
    "GIB",
    "KIB",
    "MIB",
    "OUT_OF_MEMORY",
    "AlreadyFailed",
    "BaselineFailed",
    "Cause",
    "Cell",
    "Failed",
    "Fault",
    "LoadResult",
    "Phase",
    "Probing",
    "Record",
    "Step",
    "Unknown",
    "Verdict",
    "Warn",
    "agreement_of",
    "answer_differences",
    "api_changes",
    "card_noise_bytes",
    "compare_further",
    "describe_changes",
    "describe_failure",
    "describe_faults",
    "describe_loss",
    "fit_growth",
    "format_size",
    "format_time",
    "host_noise_bytes",
    "increases",
    "judge_answers",
    "judge_caps",
    "judge_slowdown",
    "judge_stress",
    "measured",
    "needs_host",
    "needs_limit",
    "nonsense_in",
    "only_if",
    "probing_of",
    "project",
    "read_record",
    "require_host",
    "require_started",
    "require_whole_load",
    "sets_a_cap",
    "sets_a_comparison",
    "unknown",
    "untried_probes",
    "uphold",
    "was_killed_by_a_probe",
]

T = TypeVar("T")
Warn = Callable[[str], None]
_ELSEWHERE = "already running at a url, where hotfire cannot see its host's memory, GPUs or log"


class Unknown(Exception):
    """The check should have been judged, and could not be."""


class AlreadyFailed(pytest.skip.Exception):  # type: ignore[misc, name-defined]
    """The check cannot be judged, because of a failure that another check reports."""


class BaselineFailed(Unknown):
    """The baseline's own failure left nothing to compare with. Under `--gate` the check is skipped for that."""


class Failed(AssertionError):
    """A failure of a check that has several ways to fail. `kind` is one of those in its feature's checks.yaml.

    `cause` is for an end of the engine that came after the load, and so is not the record's.
    """

    def __init__(self, kind: str, message: str, cause: Cause | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.cause = cause


def unknown(reason: str) -> NoReturn:
    """Ends the check as `unknown`."""
    __tracebackhide__ = True
    raise Unknown(reason)


def measured(value: T | None, what: str) -> T:
    """The figure, or `unknown` if there is none."""
    __tracebackhide__ = True
    if value is None:
        unknown(f"{what} could not be measured")
    return value


def require_started(record: Record) -> None:
    """Skips the check if the engine did not start, which `startup` reports."""
    __tracebackhide__ = True
    if not record.started:
        raise AlreadyFailed("the engine did not start")


def require_whole_load(record: Record) -> None:
    """Skips the check unless every response was whole. For a figure that a load cut short would flatter."""
    __tracebackhide__ = True
    require_started(record)
    if not record.served_whole_load:
        raise AlreadyFailed("the engine did not complete its load")


def require_host(record: Record) -> None:
    """Skips the check if this record, which may be the baseline's, is of a server that was already running."""
    __tracebackhide__ = True
    if not record.cell.backend.can_be_measured:
        pytest.skip(f"{record.cell.version} is {_ELSEWHERE}")


def probing_of(record: Record) -> Probing:
    """What the engine said after its load. Skips the check, with the reason, if it was not asked."""
    __tracebackhide__ = True
    if record.probing and record.probing.trouble:
        unknown(f"{record.cell.title} could not be probed: {record.probing.trouble}")
    if record.probing:
        return record.probing
    settings = record.cell.settings
    if record.cell.is_stored and record.outlived_load and not (settings.probes.enabled and record.has_load_figures):
        unknown(f"the stored baseline {record.cell.version} was not probed; store it again, or set probes: false")
    if not settings.probes.enabled:
        why = "probes is false"
    elif not (record.outlived_load and record.has_load_figures):
        if record.cell.is_baseline:
            raise BaselineFailed(f"the baseline {record.cell.version} failed before it could be probed")
        why = "it did not outlive its load"
    else:
        why = "its record is from an earlier release, which did not do that"
    pytest.skip(f"{record.cell.title} was not probed: {why}")


def sets_a_cap(limits: Limits) -> bool:
    return limits.sets_speed_cap


def sets_a_comparison(limits: Limits) -> bool:
    return limits.sets_speed_comparison


def uphold(finding: SpeedFinding, warn: Warn) -> None:
    """Ends the check as a finding on speed says."""
    __tracebackhide__ = True
    for warning in finding.warnings:
        warn(warning)
    if finding.verdict is Verdict.SKIP:
        pytest.skip(finding.message)
    if finding.verdict is Verdict.UNKNOWN:
        unknown(finding.message)
    if finding.verdict is Verdict.FAIL:
        raise Failed(finding.kind, finding.message)


def only_if(applies: Callable[[Cell], object], otherwise: str) -> pytest.MarkDecorator:
    """Skips the check, for a reason known beforehand, before it asks for a record or a baseline."""
    return pytest.mark.hotfire_only_if(applies=applies, otherwise=otherwise)


def needs_limit(name: str) -> pytest.MarkDecorator:
    """Skips the check for a cell that does not set this key of `limits`."""
    return only_if(lambda cell: getattr(cell.limits, name) is not None, f"limits.{name} is not set")


needs_host = only_if(lambda cell: cell.backend.can_be_measured, f"it is {_ELSEWHERE}")
