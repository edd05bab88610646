"""Checks and causes in plain words."""

import sys
from typing import NamedTuple

from hotfire.common.shipped_checks import ShippedCheck, shipped_check
from hotfire.common.vocabulary import Cause, Verdict
from hotfire.matrix.cell import KnownFailure
from hotfire.records.results import CellResult, CheckResult

_CAUSES = {
    Cause.GPU_OOM: "runs out of GPU memory",
    Cause.HOST_OOM: "runs out of host memory",
    Cause.DOES_NOT_FIT: "needs more memory than there is",
    Cause.UNSUPPORTED_GPU: "fails on this GPU",
    Cause.SHARED_MEMORY: "runs out of shared memory",
    Cause.BAD_CONFIG: "rejects its settings",
    Cause.MODEL_UNAVAILABLE: "fails to get its model",
    Cause.CRASH: "crashes",
    Cause.HANG: "hangs",
}


class Defect(NamedTuple):
    """One thing that a version does wrong. These sort with the gravest first."""

    rank: int
    # As in "breaks responses".
    phrase: str
    # The same with `{baseline}` in it, if it is a comparison that says so.
    worse: str = ""


def words_for(check: str) -> ShippedCheck:
    """Also for a check of the user's, which ranks last."""
    own = ShippedCheck(rank=sys.maxsize, topic=f"your check {check}", failure=f"fails your check {check}")
    return shipped_check(check) or own


def defects_of(cell: CellResult, *, known: bool | None = None) -> list[Defect]:
    """What the cell's failed checks amount to, the gravest first. With `known`, only those that are or are not.

    An engine that dies fails several checks, and that is one thing.
    """
    failed = {name: check for name, check in cell.checks_that_are(Verdict.FAIL).items() if known in (None, check.known)}
    death = KnownFailure(cause=cell.cause)
    found = set()
    for name, check in failed.items():
        if cell.cause in _CAUSES and death.covers(name, cell.cause):
            found.add(Defect(-1, _CAUSES[cell.cause]))
        else:
            found.add(_defect(name, check))
    return sorted(found)


def _defect(name: str, check: CheckResult) -> Defect:
    words = words_for(name)
    if check.kind in words.kinds:
        return Defect(words.rank, words.kinds[check.kind])
    return Defect(words.rank, words.failure, words.worse if check.against_baseline else "")


def failures_of(cell: CellResult) -> list[str]:
    return [defect.phrase for defect in defects_of(cell)]
