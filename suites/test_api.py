"""What clients can rely on from the baseline, they can rely on from this version."""

import pytest

from hotfire.checks import (
    AlreadyFailed,
    BaselineFailed,
    Cell,
    Failed,
    Probing,
    Record,
    Warn,
    api_changes,
    describe_changes,
    probing_of,
    unknown,
    untried_probes,
)


def test_api(cell: Cell, hotfire_probing: Probing, hotfire_baseline: Record | None, hotfire_warn: Warn) -> None:
    now, baseline, settings = hotfire_probing, hotfire_baseline, cell.settings.probes
    hold_to_living(cell, now, baseline, hotfire_warn)
    if baseline is None:
        pytest.skip("there is no baseline")
    before, old = probing_of(baseline), baseline.cell.version
    if now.deaths_in_answers.keys() - before.deaths.keys():
        raise AlreadyFailed("the engine died before the probes")

    changes = api_changes(now.api, before.api, settings.skip)
    failures = [change for change in changes if change.is_promised or settings.strict]
    if others := [change for change in changes if change not in failures]:
        hotfire_warn(
            f"its API differs from that of {old}, which only probes.strict would fail: "
            f"{describe_changes(others, with_fix=False)}"
        )
    assert not failures, f"{cell.title} has lost what {old} does: {describe_changes(failures)}"
    require_a_whole_comparison(cell, now, before, old)


def hold_to_living(cell: Cell, now: Probing, baseline: Record | None, warn: Warn) -> None:
    """Fails a version that a probe killed, unless production has that fault too."""
    before = baseline.probing if baseline else None
    for probe, death in now.deaths.items():
        if probe in now.deaths_in_answers or probe in cell.settings.probes.skip:
            continue
        if cell.is_baseline:
            warn(f"the probe {probe} killed it: {death.evidence}")
        elif before and probe in before.deaths:
            warn(f"the probe {probe} kills both versions, so any client can; add it to probes.skip")
        else:
            spared = baseline and before and any(result.name == probe for result in before.api)
            but = f", and not {baseline.cell.version}" if spared else ""
            fix = f"To leave it out, set probes.skip: [{probe}]"
            raise Failed("death", f"the probe {probe} killed {cell.title} ({death.evidence}){but}. {fix}")


def require_a_whole_comparison(cell: Cell, now: Probing, before: Probing, old: str) -> None:
    accepted = {*cell.settings.probes.skip, *now.deaths, *before.deaths}
    tried, tried_before = ({result.name for result in each.api} for each in (now, before))
    honoured = {result.name for result in before.api if result.honoured} - accepted
    if now.is_cut_short or before.is_cut_short:
        unknown("timeouts.probes ran out before every probe was tried; raise that")
    if now.deaths and (untried_probes(now, honoured - tried) - accepted):
        killers = ", ".join(probe or "answers" for probe in now.deaths)
        unknown(f"not every probe was tried, since the engine died of {killers}; add that to probes.skip")
    if before.deaths and (untried_probes(before, tried - tried_before) - accepted):
        if before.second_death and before.second_death.probe is None:
            raise BaselineFailed(f"the baseline {old} dies of ordinary prompts")
        killers = ", ".join(probe or "answers" for probe in before.deaths)
        unknown(f"not every probe was tried, since the baseline {old} died of {killers}; add that to probes.skip")
    if not honoured & tried:
        if tried <= accepted:
            pytest.skip("probes.skip leaves no probe")
        unknown(f"the baseline {old} honours none of the probes that were tried")
