"""What became of each probe from a baseline to its candidate, so that a report can show what a pass rests on."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from hotfire.features.probes.api.changes import ApiChange, api_changes
from hotfire.matrix.settings import Probes
from hotfire.records.probes import ProbeResult, Probing

_NO_SUCH_ROUTE = (404, 405, 501)


class Fate(StrEnum):
    LOST = "lost"
    # In a way that only `probes.strict` fails.
    CHANGED = "changed"
    UNTESTED = "never tested"
    NEW = "new"
    KEPT = "kept"


class ProbeOutcome(NamedTuple):
    name: str
    fate: Fate
    why: str
    now: ProbeResult | None
    before: ProbeResult | None


def probe_outcomes(now: Probing, before: Probing, settings: Probes) -> list[ProbeOutcome]:
    """One for each probe that either version was sent or never got to, the losses first."""
    changes: dict[str, list[ApiChange]] = {}
    for change in api_changes(now.api, before.api, settings.skip):
        changes.setdefault(change.probe, []).append(change)
    own, earlier = ({result.name: result for result in each.api} for each in (now, before))
    outcomes = []
    for name in dict.fromkeys(_names_in(before, now)):
        new, old = own.get(name), earlier.get(name)
        if name in now.deaths and name not in before.deaths:
            fate, why = Fate.LOST, f"it killed this version: {now.deaths[name].evidence}"
        elif name in changes:
            fate = Fate.LOST if settings.strict or any(change.is_promised for change in changes[name]) else Fate.CHANGED
            why = "; ".join(change.what.removeprefix(f"{name}: ") for change in changes[name])
        elif name in before.pointless and not (new and new.honoured):
            fate, why = Fate.UNTESTED, "the baseline does not pass the probe that it builds on"
        else:
            fate, why = _unchanged(new, old)
        outcomes.append(ProbeOutcome(name, fate, why, new, old))
    return sorted(outcomes, key=lambda outcome: list(Fate).index(outcome.fate))


def _names_in(*probings: Probing) -> Iterator[str]:
    for probing in probings:
        yield from (result.name for result in probing.api)
        yield from (name for name in probing.deaths if name and name not in probing.deaths_in_answers)
        yield from probing.untried or ()
        yield from probing.pointless


def _unchanged(new: ProbeResult | None, old: ProbeResult | None) -> tuple[Fate, str]:
    if old is None or (new and new.asked != old.asked):
        return Fate.UNTESTED, "the baseline was not sent it"
    if old.honoured and new:
        return (Fate.KEPT, "") if new.honoured else (Fate.UNTESTED, "its loss is accepted in probes.skip")
    if old.honoured:
        return Fate.UNTESTED, "this version was not sent it"
    if new and new.honoured:
        return Fate.NEW, "only this version passes it"
    if old.status in _NO_SUCH_ROUTE:
        return Fate.UNTESTED, "the baseline has no such route"
    if old.problem:
        return Fate.UNTESTED, f"the baseline does not pass it: {old.problem}"
    return Fate.UNTESTED, "the baseline's model ran out of tokens first"
