"""The words of each answer that a version can get."""

from hotfire.common.text import counted, excerpt, in_a_row
from hotfire.common.vocabulary import Verdict
from hotfire.decision.reach import reach_of
from hotfire.decision.settings import with_its_settings
from hotfire.decision.version import JudgedVersion
from hotfire.decision.wording import Defect, defects_of, failures_of, words_for
from hotfire.records.results import CellResult, Headline

_LONGEST_DOUBT = 600


def failure(version: JudgedVersion) -> Headline:
    reason = _what_is_wrong(version, known=False)
    if version.is_baseline:
        return Headline(
            Verdict.FAIL, f"The baseline {version.title} fails", f"{reason} With --gate, that does not count."
        )
    lead = f"Do not upgrade to {version.title}" if version.pairs else f"Do not deploy {version.title}"
    return Headline(Verdict.FAIL, lead, reason)


def another_failure(version: JudgedVersion) -> Headline:
    lead = f"Could not tell whether {version.title} has the failure that --fail-on names"
    return Headline(Verdict.UNKNOWN, lead, _what_is_wrong(version, known=False))


def cannot_tell(subject: str, doubt: str) -> Headline:
    reason = f"{excerpt(doubt, _LONGEST_DOUBT).rstrip('.')}."
    return Headline(Verdict.UNKNOWN, f"Could not tell whether {subject} is safe", reason)


def known_failures(version: JudgedVersion) -> Headline:
    action = f"Upgrade to {version.title}" if version.pairs else f"Deploy {version.title}"
    lead = f"{action} only if you accept its known failures"
    reason = _what_is_wrong(version, known=True)
    if any(cell.result.known and (cell.result.failure or cell.result.requests.faults) for cell, _ in version.pairs):
        reason += " Where it fails so, its answers, its API and its speed were not compared."
    return Headline(Verdict.PASS, lead, reason, reach_of(version), known=True)


def nothing_changed(version: JudgedVersion) -> Headline:
    reason = f"{version.title} is the very same engine as {version.baseline_name}, so no upgrade was tested."
    return Headline(Verdict.PASS, "Nothing changed", reason, reach_of(version))


def not_compared(version: JudgedVersion) -> Headline:
    passed = "it passed every check that needs no baseline"
    if not version.pairs:
        return Headline(
            Verdict.PASS, f"{version.title} works", f"{passed}, and nothing was compared.", reach_of(version)
        )
    why = "the checks that compare are turned off"
    if _waived_topics(version):
        why = f"{version.baseline_name} {_baseline_fault(version)}"
    lead = f"{version.title} works, but nothing was compared"
    return Headline(Verdict.PASS, lead, f"{why}. {passed.capitalize()}.", reach_of(version))


def upgrade(version: JudgedVersion) -> Headline:
    reason = f"it passed every check that ran, against {version.baseline_name}."
    if topics := _waived_topics(version):
        reason += f" Since {version.baseline_name} {_baseline_fault(version)}, it was not compared on {topics}."
    return Headline(Verdict.PASS, f"Upgrade to {with_its_settings(version)}", reason, reach_of(version))


def _waived_topics(version: JudgedVersion) -> str:
    return in_a_row(words_for(name).topic for result in version.results for name in result.waived_checks)


def _baseline_fault(version: JudgedVersion) -> str:
    defects = (
        defect
        for cell, baseline in version.pairs
        if cell.result.waived_checks
        for defect in defects_of(baseline.result)
    )
    return min(defects, default=Defect(0, "fails in the probes")).phrase


def _what_is_wrong(version: JudgedVersion, *, known: bool) -> str:
    """A sentence on its gravest fault, and one on the others."""
    showing: dict[Defect, list[CellResult]] = {}
    for result in version.results:
        for defect in defects_of(result, known=known):
            showing.setdefault(defect, []).append(result)
    gravest, *others = sorted(showing)
    sentence = _gravest_sentence(version, gravest, showing[gravest])
    also = in_a_row(defect.phrase for defect in others if defect.phrase != gravest.phrase)
    return f"{sentence} It also {also}." if also else sentence


def _gravest_sentence(version: JudgedVersion, defect: Defect, showing: list[CellResult]) -> str:
    # The stress has loads of its own, and its cell's says nothing of them.
    where = "" if defect.rank == words_for("stress").rank else _where(version, showing)
    name = version.baseline_name
    baselines = [version.baselines[result.id].result for result in showing if result.id in version.baselines]
    if defect.worse and baselines:
        return f"it {defect.worse.format(baseline=name)}{where}."
    if baselines and all(defect.phrase in failures_of(baseline) for baseline in baselines):
        return f"it {defect.phrase}{where}, and so does {name}."
    if baselines and all(baseline.verdict is Verdict.PASS for baseline in baselines):
        return f"it {defect.phrase}{where}, and {name} does not."
    return f"it {defect.phrase}{where}."


def _where(version: JudgedVersion, showing: list[CellResult]) -> str:
    """In which of the version's cells a fault shows, as a part of a sentence."""
    ids = {result.id for result in showing}
    spared = [result for result in version.results if result.id not in ids]
    if not spared:
        return ""
    least = min(result.concurrency for result in showing)
    if all(result.concurrency < least for result in spared):
        return f" at {counted(least, 'stream')}"
    return f" in {len(showing)} of {len(version.results)} tests"
