"""The version says what its baseline says, as far as arithmetic allows."""

import pytest

from hotfire.checks import (
    BaselineFailed,
    Cell,
    Failed,
    Probing,
    Record,
    Warn,
    answer_differences,
    judge_answers,
    nonsense_in,
    probing_of,
    unknown,
)


def test_answers(
    cell: Cell, hotfire_probing: Probing, record: Record, hotfire_baseline: Record | None, hotfire_warn: Warn
) -> None:
    now, baseline = hotfire_probing, hotfire_baseline
    if not cell.settings.probes.asks_questions:
        pytest.skip("probes.skip has answers")
    hold_to_living(cell, now, baseline, hotfire_warn)
    if now.is_cut_short and not now.api:
        unknown("timeouts.probes ran out before it had answered all the prompts; raise that")
    if baseline is None:
        # Random weights loop too, so without a baseline only answers with no word in them fail.
        if not cell.is_baseline and (wordless := nonsense_in(record, only_wordless=True)):
            raise Failed("nonsense", f"{cell.title} answers nonsense: {wordless}")
        if nonsense := nonsense_in(record):
            hotfire_warn(f"it answers nonsense: {nonsense}")
        pytest.skip("there is no baseline")
    try:
        compare(cell, record, baseline, hotfire_warn)
    except BaselineFailed:
        if nonsense := nonsense_in(record):
            raise Failed("nonsense", f"{cell.title} answers nonsense: {nonsense}") from None
        raise


def hold_to_living(cell: Cell, now: Probing, baseline: Record | None, warn: Warn) -> None:
    """Fails a version that the questions killed, unless production has that fault too."""
    if (death := now.deaths.get(None)) is None:
        return
    if cell.is_baseline:
        warn(f"ordinary prompts after the load killed it: {death.evidence}")
    elif baseline and baseline.probing and None in baseline.probing.deaths:
        warn(f"ordinary prompts after the load killed both versions: {death.evidence}")
    else:
        raise Failed("death", f"{cell.title} failed on ordinary prompts after the load: {death.evidence}")


def compare(cell: Cell, record: Record, baseline: Record, warn: Warn) -> None:
    now, before, old = probing_of(record), probing_of(baseline), baseline.cell.version
    if nonsense_in(baseline) and not nonsense_in(record):
        raise BaselineFailed(f"the baseline {old} answers nonsense")
    agreement = judge_answers(now.answers, before.answers, cell.limits.answer_drift)
    differences = answer_differences(agreement, record, baseline)
    assert not differences, f"{cell.title} does not answer as {old} does: {'. '.join(differences)}"

    if before.is_cut_short and not before.api:
        unknown(f"timeouts.probes ran out before the baseline {old} had answered all the prompts; raise that")
    if now.second_death and now.second_death.probe is None:
        unknown(f"ordinary prompts killed both versions, also on fresh engines: {now.second_death.evidence}")
    if not agreement.compared:
        problem = next((answer.problem for answer in before.answers if answer.problem), "it died")
        if before.deaths or not baseline.has_load_figures:
            raise BaselineFailed(f"the baseline {old} answered none of the prompts ({problem})")
        unknown(f"the baseline {old} answered none of the prompts that this version was asked ({problem})")
    if agreement.is_too_noisy:
        unknown(
            f"the baseline {old} does not give the same answer twice, so the answers cannot be compared; "
            "make it honour temperature 0, or leave this check out with probes.skip: [answers]"
        )
    if alone := {answer.asked for answer in now.answers} - {answer.asked for answer in before.answers}:
        warn(f"{len(alone)} prompts were not compared, since the baseline {old} did not get to answer them")
    for caveat in agreement.caveats:
        warn(caveat)
