"""Which cell's launch is stressed: one for each way of starting a version, however many loads it has.

It is the heaviest load's. A fault which that load shows already ends the launch, and so does not fail twice.
"""

import functools
from collections.abc import Iterable

from hotfire.common.files import fingerprint
from hotfire.launch.keys import probed_key
from hotfire.launch.sharing import weight_of
from hotfire.records.folder import Trial
from hotfire.records.run_records import RunRecords


def carrier_of(trial: Trial, records: RunRecords) -> Trial | None:
    """The trial that is stressed for this one. None where there is no stress."""
    if trial.cell.is_stored or not trial.cell.is_stressed:
        return None
    return _carriers(records).get(trial.cell.id)


def is_carrier(trial: Trial, records: RunRecords) -> bool:
    carrier = carrier_of(trial, records)
    return carrier is not None and carrier.id == trial.id


@functools.lru_cache(1)
def _carriers(records: RunRecords) -> dict[str, Trial]:
    """By the id of each cell. A baseline is stressed in the cells that its candidates' are compared with."""
    firsts = [trial for trial in records.trials.values() if trial.number == 1 and trial.cell.is_stressed]
    carriers: dict[str, Trial] = {}
    for group in _by_launch(trial for trial in firsts if not trial.cell.is_baseline):
        carriers |= {trial.cell.id: group[-1] for trial in group}
    compared = {carrier.cell.baseline_id for carrier in carriers.values()}
    for group in _by_launch(trial for trial in firsts if trial.cell.is_baseline):
        heaviest = [trial for trial in group if trial.cell.id in compared] or group
        carriers |= {trial.cell.id: trial if trial.cell.id in compared else heaviest[-1] for trial in group}
    return carriers


def _by_launch(trials: Iterable[Trial]) -> list[list[Trial]]:
    """Each group has its heaviest last."""
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(fingerprint(probed_key(trial), trial.cell.settings.stress), []).append(trial)
    return [sorted(group, key=weight_of) for group in groups.values()]
