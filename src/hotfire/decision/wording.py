"""Checks and causes in plain words."""

import functools
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from hotfire.judge.results import CellResult, CheckResult
from hotfire.matrix.cell import KnownFailure
from hotfire.typed_yaml.read import read_table
from hotfire.vocabulary import SHIPPED_PREFIX, Cause, Verdict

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


class Words(Struct, frozen=True):
    topic: str
    failure: str
    fix: str = ""
    worse: str = ""
    kinds: dict[str, str] = {}


class Wrong(NamedTuple):
    """One thing that a version does wrong. These sort with the gravest first."""

    rank: int
    # As in "breaks responses".
    phrase: str
    # The same with `{baseline}` in it, if it is a comparison that says so.
    worse: str = ""


@functools.cache
def _table() -> dict[str, Words]:
    return read_table(Path(__file__).with_name("checks.yaml"), dict[str, Words])


def words_for(check: str) -> Words:
    return _table().get(check.removeprefix(SHIPPED_PREFIX)) or Words(f"your check {check}", f"fails your check {check}")


def wrongs_of(cell: CellResult, *, known: bool | None = None) -> list[Wrong]:
    """What the cell's failed checks amount to, the gravest first. With `known`, only those that are or are not.

    An engine that dies fails several checks, and that is one thing.
    """
    failed = {name: check for name, check in cell.checks_that_are(Verdict.FAIL).items() if known in (None, check.known)}
    death = KnownFailure(cause=cell.cause)
    found = set()
    for name, check in failed.items():
        if cell.cause in _CAUSES and death.excuses(name, cell.cause):
            found.add(Wrong(-1, _CAUSES[cell.cause]))
        else:
            found.add(_wrong(name, check))
    return sorted(found)


def _wrong(name: str, check: CheckResult) -> Wrong:
    words, ranks = words_for(name), list(_table().values())
    rank = ranks.index(words) if words in ranks else len(ranks)
    if check.kind in words.kinds:
        return Wrong(rank, words.kinds[check.kind])
    return Wrong(rank, words.failure, words.worse if check.against_baseline else "")


def failures_of(cell: CellResult) -> list[str]:
    return [wrong.phrase for wrong in wrongs_of(cell)]
