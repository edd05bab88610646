"""Sees to it that a wave's streams are in the engine together.

A fast engine, or a busy runner, lets the first streams end before the last have begun. The engine has then borne far
fewer than were sent.
"""

from msgspec.structs import replace

from hotfire.common.vocabulary import StressStep
from hotfire.features.stress.held import running_at_once
from hotfire.features.stress.script import room_in
from hotfire.records.stress import DeclaredLimits, Wave, WaveResult

# In a wave that lasts longer, the streams that did not run have waited in the engine's queue.
_BRIEF_S = 2.0
_GROWTH, _LONGEST_ANSWER = 4, 1024
# Filling the pool is for a later step.
_POOL_SHARE = 0.5


def is_too_brief(result: WaveResult, limits: DeclaredLimits) -> bool:
    """Whether the wave was over before the engine was seen to be full, or to run all of it."""
    wave = result.wave
    has_shown_a_fault = not result.held or result.mixed_up or result.wrong
    if wave.step is not StressStep.SEQUENCES or has_shown_a_fault or result.pressure.peak_waiting:
        return False
    return result.duration_s < _BRIEF_S and running_at_once(result) < _most_running(wave, limits)


def with_longer_answers(wave: Wave, limits: DeclaredLimits) -> Wave | None:
    """None if the context or the KV pool has no room for them."""
    lengths = [_GROWTH * wave.max_tokens, _LONGEST_ANSWER]
    if limits.context_tokens:
        lengths.append(room_in(limits.context_tokens) // 2)
    if limits.kv_tokens:
        lengths.append(int(_POOL_SHARE * limits.kv_tokens / _most_running(wave, limits)) - wave.prompt_tokens)
    return replace(wave, max_tokens=min(lengths)) if min(lengths) > wave.max_tokens else None


def _most_running(wave: Wave, limits: DeclaredLimits) -> int:
    return min(wave.streams, limits.sequences or wave.streams)
