"""What the results amount to, in words that every kind of report shares."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from hotfire.common.command_line import flags_in
from hotfire.common.text import and_more, counted, in_a_row
from hotfire.common.vocabulary import ExitCode, Verdict
from hotfire.decision.wording import failures_of
from hotfire.matrix.document import UNNAMED
from hotfire.records.results import CellResult, Headline, Results
from hotfire.records.searches import Difference, differences_of

# A failed engine fails several checks; the first of these says it best.
TELLING_FIRST = ("startup", "no_oom", "alive", "complete")
_MOST_SETTINGS = 12
_TURNED_OFF = ("", "0", "false", "none", "[]")


@dataclass(frozen=True)
class Row:
    """The cells that differ only in their version."""

    label: str
    concurrency: int
    cells: dict[str, CellResult]

    @property
    def change(self) -> str:
        first, *later = self.cells.values()
        if not later or later[0].baseline != first.id:
            return ""
        failing = [cell.version for cell in later if cell.verdict is Verdict.FAIL]
        passing = [cell.version for cell in later if cell.verdict is Verdict.PASS]
        if first.verdict is Verdict.PASS and failing:
            return "regressed" + (f" in {failing[0]}" if len(later) > 1 else "")
        if first.verdict is not Verdict.FAIL:
            return ""
        # A candidate's comparisons with a failed baseline are unknown, and it has mended that failure all the same.
        mended = first.checks_that_are(Verdict.FAIL)
        passing += [
            cell.version
            for cell in later
            if cell.verdict is Verdict.UNKNOWN
            and all(name in cell.checks and cell.checks[name].verdict is Verdict.PASS for name in mended)
        ]
        if passing:
            return "fixed" + (f" in {passing[0]}" if len(later) > 1 else "")
        return ("failing on both" if len(later) == 1 else "failing on all") if len(failing) == len(later) else ""


@dataclass(frozen=True)
class Grid:
    matrix: str
    versions: list[str]
    rows: list[Row]


def grids(results: Results) -> list[Grid]:
    by_matrix: dict[str, dict[tuple[str, int], dict[str, CellResult]]] = {}
    for cell in results.cells:
        parts = [
            "" if cell.model == UNNAMED else cell.model,
            cell.workload,
            *(f"{k}={v}" for k, v in cell.params.items()),
        ]
        key = (", ".join(filter(None, parts)), cell.concurrency)
        by_matrix.setdefault(cell.matrix, {}).setdefault(key, {})[cell.version] = cell
    found = []
    for matrix, rows in by_matrix.items():
        fullest_first = sorted(rows.values(), key=len, reverse=True)
        versions = list(dict.fromkeys(version for cells in fullest_first for version in cells))
        found.append(Grid(matrix, versions, [Row(*key, cells) for key, cells in rows.items()]))
    return found


def label(cell: CellResult) -> str:
    """The verdict for a cell of a table, as in `runs out of GPU memory`."""
    if cell.verdict is not Verdict.FAIL:
        return "passes" if cell.verdict is Verdict.PASS else "could not tell"
    trials = f" in {cell.trials.failed} of {cell.trials.run} runs" if cell.trials.run > 1 else ""
    return f"{in_a_row(failures_of(cell))}{trials}{' (known)' if cell.known else ''}"


def figures(cell: CellResult) -> str:
    awaited = cell.requests.sent - cell.requests.hung_up
    return f"{cell.requests.complete:,} of {counted(awaited, 'response')} complete" if awaited else ""


def sentences(cell: CellResult, results: Results) -> list[str]:
    """A sentence for each distinct thing that went wrong."""
    checks = cell.checks_that_are(cell.verdict) if cell.verdict is not Verdict.PASS else {}
    if cell.failure and (telling := [name for name in TELLING_FIRST if name in checks]):
        checks = {name: check for name, check in checks.items() if name not in telling[1:]}
    said = list(dict.fromkeys(check.message for check in checks.values()))
    baseline = next((other for other in results.cells if other.id == cell.baseline), None)
    # A comparison names the baseline itself.
    compared = said and next(iter(checks.values())).against_baseline
    if said and not compared and cell.verdict is Verdict.FAIL and baseline and baseline.verdict is not Verdict.UNKNOWN:
        said[0] = (
            f"{said[0].rstrip('.')}; "
            f"{baseline.version} {'passed' if baseline.verdict is Verdict.PASS else 'failed too'}"
        )
    if cell.verdict is Verdict.FAIL:
        said += dict.fromkeys(
            f"Not judged: {check.message}" for check in cell.checks_that_are(Verdict.UNKNOWN).values()
        )
    return [sentence if sentence.endswith((".", "?")) else f"{sentence}." for sentence in said]


def details(cell: CellResult) -> Iterator[tuple[str, str]]:
    failure = cell.failure
    if failure and failure.evidence and not cell.trouble:
        yield f"log line {failure.line}" if failure.line else "evidence", failure.evidence
    if failure and failure.advice and not cell.trouble:
        yield "advice", failure.advice
    if cell.notice and cell.requests.faults and not (failure or cell.trouble):
        yield "advice", cell.notice
    if cell.stress and cell.stress.advice:
        yield "advice", cell.stress.advice
    for reason in dict.fromkeys(check.reason for check in cell.checks.values() if check.known):
        yield "known", reason or "listed in known_failures"


def names_of(cell: CellResult) -> str:
    """The names that known_failures and --fail-on take."""
    cause = f"; cause: {cell.cause}" if cell.failure else ""
    return ", ".join(cell.checks_that_are(Verdict.FAIL)) + cause


def warnings(results: Results) -> list[str]:
    cells: dict[str, list[str]] = {}
    for cell in results.cells:
        for warning in cell.warnings:
            cells.setdefault(warning, []).append(cell.id)
    return [f"{and_more(ids)}: {warning}" for warning, ids in cells.items()]


def changed_settings(results: Results) -> list[str]:
    """For each version and its baseline: the user's own changes, and then what the engines say they ran with."""
    by_id = {cell.id: cell for cell in results.cells}
    pairs: dict[tuple[str, str], dict[str | Difference, None]] = {}
    for cell in results.cells:
        if (baseline := by_id.get(cell.baseline or "")) is None:
            continue
        changes = pairs.setdefault((baseline.version, cell.version), {})
        changes.update(dict.fromkeys(f"you start it {text}" for text in cell.own_changes))
        if baseline.environment.settings and cell.environment.settings:
            found = differences_of(baseline.environment.settings, cell.environment.settings)
            changes.update(
                dict.fromkeys(sorted((each for each in found if each.bad is not None), key=_by_interest(cell)))
            )
    return [
        f"Settings that changed from {old} to {new}: {listed(found, _MOST_SETTINGS)}."
        for (old, new), found in pairs.items()
        if found
    ]


def _by_interest(cell: CellResult) -> Callable[[Difference], tuple[bool, ...]]:
    """First the template, then what its command sets or its failures mention, and last what is new and turned off."""
    given = {flag.name.lstrip("-").replace("-", "_") for flag in flags_in(cell.environment.command)}
    failures = " ".join(check.message for check in cell.checks_that_are(Verdict.FAIL).values())
    mentioned = set(re.findall(r"[a-z]{4,}", failures.lower()))

    def place_of(each: Difference) -> tuple[bool, ...]:
        is_idle = each.good is None and each.bad in _TURNED_OFF
        is_mentioned = not mentioned.isdisjoint(re.findall(r"[a-z]+", each.name.lower()))
        is_template = each.name == "chat_template_digest"
        return not is_template, each.name not in given, is_idle, not is_mentioned

    return place_of


def listed(things: Collection[object], most: int) -> str:
    more = [f"and {len(things) - most} more"] if len(things) > most else []
    return "; ".join([*map(str, list(things)[:most]), *more])


def tally(results: Results) -> str:
    counts = Counter(cell.verdict for cell in results.cells)
    known = sum(cell.known for cell in results.cells)
    parts = [
        f"{counts[Verdict.PASS]} passed",
        f"{counts[Verdict.FAIL]} failed" + (f" ({known} known)" if known else ""),
        *([f"{counts[Verdict.UNKNOWN]} could not be judged"] if counts[Verdict.UNKNOWN] else []),
    ]
    return f"{counted(len(results.cells), 'test')}: {', '.join(parts)}" + (
        "; interrupted" if results.interrupted else ""
    )


def colour_of(headline: Headline) -> Verdict:
    """The verdict whose colour a headline has. A known failure is not shown in green."""
    return Verdict.UNKNOWN if headline.known else headline.verdict


def has_a_failure_to_explain(results: Results) -> bool:
    return any(cell.verdict is Verdict.FAIL and cell.decides for cell in results.cells)


def gate_answer(results: Results) -> str | None:
    is_waived = any(not cell.decides and cell.verdict is Verdict.FAIL for cell in results.cells)
    answers = {
        ExitCode.PASSED: "open: the baseline's own failures do not count" if is_waived else "open",
        ExitCode.FAILED: "closed: the new version failed",
    }
    return (
        f"The gate is {answers.get(ExitCode(results.exit_code), 'closed: not everything was tested')}."
        if results.gate
        else None
    )
