"""How far a stress went, and where it fell short of a limit."""

from collections.abc import Iterator

from hotfire.common.text import counted, in_a_row
from hotfire.common.vocabulary import StressStep
from hotfire.features.stress.held import (
    LONGEST_GUESSED_TOKENS,
    Held,
    fills_the_pool,
    has_levelled_off,
    running_at_once,
)
from hotfire.features.stress.sentences import INGREDIENTS
from hotfire.records.stress import Ingredient, Stressing

_NEAR_ENOUGH = 0.95
# Those that a deployment may lack.
_NAMED = (Ingredient.IMAGE, Ingredient.ADAPTER, Ingredient.TOOLS, Ingredient.SCHEMA)


def reach_of(stressing: Stressing) -> str:
    """As in "held at 32,768 tokens, 320 streams and a full KV pool, with images and 2 adapters"."""
    held, limits = _held(stressing), stressing.own_limits
    parts = []
    if tokens := held.context_tokens:
        parts.append(
            f"{tokens:,} tokens{f' of a context of {limits.context_tokens:,}' if limits.context_tokens else ''}"
        )
    if streams := _streams_together(held):
        parts.append(counted(streams, "stream"))
    parts += filter(None, [_pool(held)])
    traces = [*held.of(StressStep.FEATURES), *held.of(StressStep.MIXED)]
    adapters = max((min(len(stressing.limits.adapters), (each.wave.requests + 1) // 2) for each in traces), default=0)
    words = INGREDIENTS | {Ingredient.ADAPTER: counted(adapters, "adapter")}
    used = in_a_row(words[each] for each in _NAMED if any(each in trace.wave.ingredients for trace in traces))
    if not parts:
        return ""
    return f"held at {in_a_row(parts)}{f', with {used}' if used else ''}"


def _held(stressing: Stressing) -> Held:
    return Held(stressing.own_limits, stressing.waves)


def _streams_together(held: Held) -> int:
    waves = held.of(StressStep.SEQUENCES)
    return max((running_at_once(each) if each.is_too_brief else each.wave.streams for each in waves), default=0)


def _pool(held: Held) -> str | None:
    waves, pool = held.of(StressStep.KV_POOL), held.limits.kv_tokens
    if any(map(fills_the_pool, waves)):
        return "a full KV pool"
    if _has_overfilled(held):
        return "more tokens than its KV pool holds"
    if not waves:
        return None
    return f"{held.open_tokens:,} tokens at once{f' in a KV pool of {pool:,}' if pool else ''}"


def _has_overfilled(held: Held) -> bool:
    """For an engine with no gauge of its KV use: more was sent than fits, and some of it waited or was pushed out."""
    pool = held.limits.kv_tokens or (held.limits.context_tokens or 0) * (held.limits.sequences or 0)
    for result in held.of(StressStep.KV_POOL):
        has_waited = result.pressure.peak_waiting or result.evicted or running_at_once(result) < result.wave.streams
        if pool and result.wave.open_tokens > pool and result.pressure.peak_kv_usage is None and has_waited:
            return True
    return False


def gaps_in(stressing: Stressing) -> Iterator[str]:
    """Each limit that was not reached, as the end of "not checked"."""
    held, limits = _held(stressing), stressing.limits

    def why(step: StressStep) -> str:
        if held.failed_in(step):
            return "since more was not served"
        share = max((result.wave.share for result in held.of(step)), default=0)
        return "the most that is tried" if share >= 1 else "for lack of time: raise stress.budget"

    ended = [step for step in stressing.ended_steps if any(each.wave.step is step for each in stressing.waves)]
    context = min(filter(None, [limits.context_tokens, stressing.own_limits.context_tokens]), default=None)
    if StressStep.CONTEXT in ended and held.context_tokens < _NEAR_ENOUGH * (context or LONGEST_GUESSED_TOKENS) - 8:
        of = f" (the context holds {context:,})" if context else ""
        yield f"prompts over {held.context_tokens:,} tokens{of}, {why(StressStep.CONTEXT)}"
    elif StressStep.CONTEXT in ended and not context:
        yield f"prompts over {held.context_tokens:,} tokens, the most that is tried where no context is declared"

    waves, streams = held.of(StressStep.SEQUENCES), _streams_together(held)
    was_too_brief = streams < held.streams
    is_over_its_limit = bool(limits.sequences and streams > limits.sequences)
    has_queued = is_over_its_limit or (has_levelled_off(waves) and not was_too_brief)
    if StressStep.SEQUENCES in ended and not has_queued:
        of = f" (it runs {limits.sequences:,})" if limits.sequences else ""
        reason = "since the first ended before the last began" if was_too_brief else why(StressStep.SEQUENCES)
        yield f"more than {counted(streams, 'stream')} at once{of}, {reason}"

    pools = held.of(StressStep.KV_POOL)
    if StressStep.KV_POOL in ended and not (any(map(fills_the_pool, pools)) or _has_overfilled(held)):
        usages = [usage for result in pools if (usage := result.pressure.peak_kv_usage) is not None]
        got = f"it got to {max(usages):.0%}" if usages else f"it got {held.open_tokens:,} tokens at once"
        yield f"a full KV pool ({got}), {why(StressStep.KV_POOL)}"

    if stressing.waves and stressing.right_answers and not any(stressing.right_answers.values()):
        yield "answers under stress, since the model is sure of none of those that it is asked"
