"""The version says what its baseline says, as far as arithmetic allows."""

import pytest

from hotfire.checks import (
    BaselineFailed,
    Cell,
    Failed,
    Probing,
    Record,
    Warn,
    agreement_of,
    answer_differences,
    compare_further,
    describe_loss,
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
    before = baseline.probing.deaths if baseline and baseline.probing else {}
    for part, death in now.deaths_in_answers.items():
        prompts = f"the prompts of {part}" if part else "ordinary prompts after the load"
        if cell.is_baseline:
            warn(f"{prompts} killed it: {death.evidence}")
        elif part in before:
            warn(f"{prompts} killed both versions: {death.evidence}")
        else:
            fix = f". To leave them out, set probes.skip: [{part}]" if part else ""
            raise Failed("death", f"{cell.title} failed on {prompts}: {death.evidence}{fix}")


def compare(cell: Cell, record: Record, baseline: Record, warn: Warn) -> None:
    now, before, old = probing_of(record), probing_of(baseline), baseline.cell.version
    if nonsense_in(baseline) and not nonsense_in(record):
        raise BaselineFailed(f"the baseline {old} answers nonsense")
    agreement, further = agreement_of(record, baseline), compare_further(record, baseline)
    if loss := describe_loss(answer_differences(agreement, record, baseline), further, record, baseline):
        raise Failed(*loss)

    if before.is_cut_short and not before.api:
        unknown(f"timeouts.probes ran out before the baseline {old} had answered all the prompts; raise that")
    if now.second_death and now.second_death.probe is None:
        unknown(f"ordinary prompts killed both versions, also on fresh engines: {now.second_death.evidence}")
    if record.pooled:
        require_pooled_answers(before, old)
        return
    if not agreement.compared:
        problem = next((answer.problem for answer in before.answers if answer.problem), "it died")
        if before.deaths or not baseline.has_load_figures:
            raise BaselineFailed(f"the baseline {old} answered none of the prompts ({problem})")
        unknown(f"the baseline {old} answered none of the prompts that this version was asked ({problem})")
    if agreement.is_too_noisy and further.tasks_are_a_test:
        warn(f"the baseline {old} does not give the same answer twice, so only tasks with known answers were compared")
    elif agreement.is_too_noisy:
        unknown(
            f"the baseline {old} does not give the same answer twice, so the answers cannot be compared; "
            "make it honour temperature 0, or leave this check out with probes.skip: [answers]"
        )
    if further.baseline_was_too_slow_for_images:
        unknown(
            f"the baseline {old} did not answer about an image in time; raise timeouts.stall, "
            "or set probes.skip: [answers.images]"
        )
    if alone := {answer.asked for answer in now.answers} - {answer.asked for answer in before.answers}:
        warn(f"{len(alone)} prompts were not compared, since the baseline {old} did not get to answer them")
    for caveat in (*agreement.caveats, *further.caveats()):
        warn(caveat)


def require_pooled_answers(before: Probing, old: str) -> None:
    if before.embeddings or before.rankings:
        return
    if before.deaths:
        raise BaselineFailed(f"the baseline {old} died before it gave a vector or a score")
    unknown(f"the baseline {old} gave no vector and no score to compare with")
