"""The table of a cell's probes in report.html, with the request and both responses of each loss."""

import json
from typing import NamedTuple

from hotfire.common.text import excerpt
from hotfire.common.vocabulary import Verdict
from hotfire.features.probes.api.catalog import probe_behind
from hotfire.features.probes.api.outcomes import Fate, ProbeOutcome, probe_outcomes
from hotfire.records.record import Record

_LONGEST_REQUEST = 1200
_COLOURS = {Fate.LOST: Verdict.FAIL, Fate.CHANGED: Verdict.UNKNOWN, Fate.UNTESTED: Verdict.SKIP}


class ProbeRow(NamedTuple):
    outcome: ProbeOutcome
    colour: Verdict
    # Titles and texts.
    evidence: list[tuple[str, str]]


class ProbeTable(NamedTuple):
    rows: list[ProbeRow]

    @property
    def tally(self) -> str:
        fates = [row.outcome.fate for row in self.rows]
        return ", ".join(f"{fates.count(fate)} {fate}" for fate in dict.fromkeys(fates))

    @property
    def has_losses(self) -> bool:
        return any(row.outcome.fate is Fate.LOST for row in self.rows)


def probe_table(record: Record | None, baseline: Record | None) -> ProbeTable:
    if not (record and record.probing and baseline and baseline.probing):
        return ProbeTable([])
    rows = []
    for outcome in probe_outcomes(record.probing, baseline.probing, record.cell.settings.probes):
        evidence = _evidence(outcome, record, baseline) if outcome.fate in (Fate.LOST, Fate.CHANGED) else []
        rows.append(ProbeRow(outcome, _COLOURS.get(outcome.fate, Verdict.PASS), evidence))
    return ProbeTable(rows)


def _evidence(outcome: ProbeOutcome, record: Record, baseline: Record) -> list[tuple[str, str]]:
    evidence = []
    if record.probing and outcome.before and (probe := probe_behind(outcome.before)):
        path = probe.path_for(record.cell.profile.metrics.path)
        body = probe.requests(record.probing.common_fields)[0]
        request = f"POST {path} {json.dumps(body, ensure_ascii=False)}" if body else f"GET {path}"
        evidence.append(("Request", excerpt(request, _LONGEST_REQUEST)))
    for version, result in ((baseline.cell.version, outcome.before), (record.cell.version, outcome.now)):
        if result and result.response:
            evidence.append((version, result.response))
    return evidence
