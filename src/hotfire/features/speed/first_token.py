"""Times the first token with nothing else open, cold and from a warm cache. In a load, a lost cache would hide."""

import itertools
import statistics

from msgspec.structs import replace

from hotfire.launch.trial_state import TrialState
from hotfire.records.record import Record

_PROMPTS = 3


def time_first_token(state: TrialState, record: Record) -> Record:
    if not (record.load and record.load.timing):
        return record
    # Only a baseline is timed with responses that broke.
    if not (record.has_load_figures or state.cell.is_baseline):
        return record
    times = list(itertools.islice(state.client.first_token_times(), _PROMPTS))
    if len(times) < _PROMPTS:
        warning = "after the load it gave no token for a prompt that was sent alone, new and then again; see its log"
        return replace(record, warnings=(*record.warnings, warning))
    cold, warm = (round(statistics.median(each), 6) for each in zip(*times, strict=True))
    timing = replace(record.load.timing, cold_first_token_s=cold, warm_first_token_s=warm)
    return replace(record, load=replace(record.load, timing=timing))
