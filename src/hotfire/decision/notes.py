"""What only shows when cells are seen together."""

from collections.abc import Iterator, Mapping, Sequence

from hotfire.common.text import and_more
from hotfire.common.vocabulary import OUT_OF_MEMORY, Cause, Verdict, worst
from hotfire.engines.versions import release_of
from hotfire.matrix.cell import Cell, rows_of
from hotfire.matrix.sameness import launch_text
from hotfire.records.results import CellResult


def notes(cells: Sequence[Cell], results: Mapping[str, CellResult], *, gate: bool) -> Iterator[str]:
    judged = [cell for cell in cells if cell.id in results]
    yield from dict.fromkeys(doubt for cell in cells for doubt in cell.doubts)
    for cell in judged:
        yield from _mended(cell, results[cell.id])
    if gate:
        yield from _not_compared(cells, results)
    rows = rows_of(judged)
    for row in rows:
        yield from _failing_alike([results[cell.id] for cell in row])
    yield from dict.fromkeys(note for row in rows for note in (*_same_engine(row, results), *_backwards(row)))


def _mended(cell: Cell, result: CellResult) -> Iterator[str]:
    for known in cell.known_failures:
        named = [result.checks[name] for name in known.checks or result.checks if name in result.checks]
        if worst(check.verdict for check in named) is Verdict.PASS and result.verdict is not Verdict.UNKNOWN:
            what = " and ".join(known.checks) or known.cause
            yield f"{cell.id} has a known failure ({what}) that now passes; remove it from known_failures"


def _not_compared(cells: Sequence[Cell], results: Mapping[str, CellResult]) -> Iterator[str]:
    """What a gate let through without a comparison."""
    by_checks: dict[tuple[str, ...], list[str]] = {}
    for result in (result for result in results.values() if result.waived_checks):
        by_checks.setdefault(result.waived_checks, []).append(result.id)
    for checks, ids in by_checks.items():
        yield (
            f"--gate did not compare {', '.join(checks)} for {and_more(ids)}, since the baseline's own failure "
            "left nothing to compare with; only what needs no baseline holds there"
        )
    if not any(cell.baseline_id or cell.baseline_is_excluded for cell in cells):
        yield "--gate had only one version, so nothing was compared; list the version that you run now first"


def _failing_alike(row: Sequence[CellResult]) -> Iterator[str]:
    failures = [result.failure for result in row if result.failure and result.verdict is Verdict.FAIL]
    if len(failures) == len(row) > 1 and len({(failure.cause, failure.phase) for failure in failures}) == 1:
        cause = failures[0].cause
        what = "a sizing problem" if cause in (*OUT_OF_MEMORY, Cause.DOES_NOT_FIT) else "a problem of the set-up"
        yield f"every version fails as {row[0].id} does ({cause}), so this is {what} and not a regression"


def _backwards(row: Sequence[Cell]) -> Iterator[str]:
    first, *others = row
    for cell in others:
        if (new := release_of(cell.version)) and (old := release_of(first.version)) and new < old:
            yield f"{cell.version} is older than its baseline {first.version}; list versions oldest first"


def _same_engine(row: Sequence[Cell], results: Mapping[str, CellResult]) -> Iterator[str]:
    """A note for each version that ran just what its baseline did."""
    for cell in (cell for cell in row if results[cell.id].same_as_baseline):
        why = "both names lead to one build" if launch_text(cell) != launch_text(row[0]) else "is {version} missing?"
        why = "it has not changed since the stored run" if row[0].is_stored else why
        why = "nothing has changed since that ref" if row[0].version.startswith(f"{cell.version}@") else why
        yield f"{cell.version} ran the very same engine and command as {row[0].version}, so it tested no upgrade; {why}"
