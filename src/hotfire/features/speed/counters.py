"""What the engine's own counters say that it saved. They need no clock, so a busy runner cannot hide their collapse."""

from collections.abc import Mapping

from msgspec.structs import replace

from hotfire.launch.trial_state import TrialState
from hotfire.records.load import LoadResult
from hotfire.records.record import Record


def count_in_the_load(state: TrialState, record: Record) -> Record:
    """Adds the shares of the load's tokens that came from the prefix cache, and from accepted drafts."""
    load = record.load
    if not (load and load.timing and state.gauges and _has_the_counters_to_itself(state)):
        return record
    counted = state.gauges.counted_since()
    timing = replace(
        load.timing,
        cached_share=_cached_share(counted, _prompt_tokens(load)),
        drafted_share=_share(counted["accepted_tokens"], load.tokens) if "accepted_tokens" in counted else None,
    )
    return replace(record, load=replace(load, timing=timing))


def count_for_a_repeated_prompt(state: TrialState, record: Record) -> Record:
    """Adds the share of a prompt that comes from the cache when it is sent again. Most loads repeat no prompt."""
    load = record.load
    if not (load and load.timing and state.gauges and _has_the_counters_to_itself(state)):
        return record
    # It has just failed to answer such a prompt, or was not asked.
    if load.timing.warm_first_token_s is None:
        return record
    state.client.send_spare_prompt()
    before = state.gauges.read()
    outcome = state.client.send_spare_prompt()
    if outcome.first_token_at is None:
        return record
    share = _cached_share(state.gauges.counted_since(before), outcome.prompt_tokens or 0)
    return replace(record, load=replace(load, timing=replace(load.timing, repeat_cached_share=share)))


def _has_the_counters_to_itself(state: TrialState) -> bool:
    """A server that was already running counts other clients too, and one with a timer counts late."""
    metrics = state.cell.profile.metrics
    # Engines do not count the tokens of embeddings in any one way.
    if state.client.pooled:
        return False
    return state.cell.backend.can_be_started and metrics.has_counters and not metrics.refresh


def _prompt_tokens(load: LoadResult) -> float:
    """0 if a request broke or hung up, since its prompt may or may not have been read."""
    return (load.mean_prompt_tokens or 0) * load.sent if load.complete == load.sent else 0


def _cached_share(counted: Mapping[str, float], prompt_tokens: float) -> float | None:
    if "cached_tokens" in counted:
        return _share(counted["cached_tokens"], prompt_tokens)
    # Every request computes at least its last token, so a counter that stands still is broken.
    if counted.get("computed_tokens"):
        return _share(prompt_tokens - counted["computed_tokens"], prompt_tokens)
    return None


def _share(part: float, whole: float) -> float | None:
    return round(min(max(part / whole, 0.0), 1.0), 3) if whole else None
