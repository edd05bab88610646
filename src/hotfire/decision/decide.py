"""The one function that answers "can I upgrade?".

Each version gets a headline, and the gravest headline is the exit code. So the two cannot disagree.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hotfire.common.vocabulary import ExitCode, Verdict, gravity
from hotfire.decision import headlines
from hotfire.decision.same_failure import Sought, Symptom
from hotfire.decision.verdicts import Policy, known_reason
from hotfire.decision.version import JudgedCell, JudgedVersion, deciding_versions
from hotfire.matrix.cell import Cell
from hotfire.matrix.sameness import launch_text
from hotfire.records.results import CellResult, Headline

_EXIT_CODES = {Verdict.PASS: ExitCode.PASSED, Verdict.UNKNOWN: ExitCode.UNTESTED, Verdict.FAIL: ExitCode.FAILED}
_INTERRUPTED = "the run was interrupted; go on with --resume"


class Decision(NamedTuple):
    exit_code: ExitCode
    # The gravest first.
    headlines: tuple[Headline, ...]


def decide(
    cells: Sequence[Cell],
    results: Mapping[str, CellResult],
    policy: Policy,
    *,
    gaps: Sequence[str] = (),
    interrupted: bool = False,
) -> Decision:
    """`gaps` say what is missing from the run as a whole, such as a shard that never came."""
    gaps = [*gaps, _INTERRUPTED] if interrupted else gaps
    versions = deciding_versions(cells, results)
    found = [_headline(version, policy, gaps) for version in versions if not version.is_baseline]
    found = found or [headlines.cannot_tell("the upgrade", "no new version was judged")]
    # A baseline is spoken of only where it makes the answer worse.
    gravest = max(map(_gravity, found))
    of_baselines = [_headline(version, policy, gaps) for version in versions if version.is_baseline]
    found += [each for each in of_baselines if _gravity(each) > gravest]
    found.sort(key=_gravity, reverse=True)
    return Decision(ExitCode.INTERRUPTED if interrupted else _EXIT_CODES[found[0].verdict], tuple(found))


def _gravity(headline: Headline) -> int:
    return gravity(headline.verdict)


def _headline(version: JudgedVersion, policy: Policy, gaps: Sequence[str]) -> Headline:
    if any(_fails_as_sought(cell, policy) for cell in version.cells):
        return headlines.failure(version)
    if any(check.verdict is Verdict.FAIL and not check.known for check in version.checks):
        return headlines.another_failure(version)
    if doubt := next(iter([*_doubts(version), *gaps]), None):
        return headlines.cannot_tell(version.title, doubt)

    if any(result.known for result in version.results):
        return headlines.known_failures(version)
    if _is_unchanged(version):
        return headlines.nothing_changed(version)
    if not any(check.compared for check in version.checks):
        return headlines.not_compared(version)
    return headlines.upgrade(version)


def _fails_as_sought(cell: JudgedCell, policy: Policy) -> bool:
    """Whether it has a failure that is not known, and is of a kind that `--fail-on` names if that is given."""
    sought = Sought(policy.fail_on)
    for name, check in cell.result.checks_that_are(Verdict.FAIL).items():
        for cause in () if check.known else check.causes or (cell.result.cause,):
            if known_reason(cell.planned, name, cause, policy) is None and sought.matches(Symptom(name, cause)):
                return True
    return False


def _doubts(version: JudgedVersion) -> list[str]:
    """Why a version with no new failure has still not been shown to be safe."""
    doubts = [check.message or "a check was not judged" for check in version.checks if check.verdict is Verdict.UNKNOWN]
    doubts += [check.not_judged for check in version.checks if check.not_judged]
    if not version.is_baseline and all(check.verdict is Verdict.SKIP for check in version.checks):
        doubts.append("every check was skipped")
    if _is_unchanged(version) and all(_is_only_a_name(cell, baseline) for cell, baseline in version.pairs):
        doubts.append(
            f"it was started just as {version.baseline_name} was, so no upgrade was tested; put {{version}} in its "
            'command, or add env: {NAME: "{version}"} to compare an engine with itself'
        )
    return doubts


def _is_unchanged(version: JudgedVersion) -> bool:
    return bool(version.pairs) and all(cell.result.same_as_baseline for cell, _ in version.pairs)


def _is_only_a_name(cell: JudgedCell, baseline: JudgedCell) -> bool:
    """Whether a version has another name than its baseline, and nothing in the matrix follows from that name."""
    own, before = cell.planned, baseline.planned
    is_renamed = before.version != own.version and not before.version.startswith((f"{own.version}@", f"{own.version} "))
    return is_renamed and launch_text(own) == launch_text(before)
