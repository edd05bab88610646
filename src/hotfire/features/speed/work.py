"""Makes the timings of two versions comparable where they did not do the same work."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from hotfire.records.load import Latency, Timing
from hotfire.records.record import Record

_SAME_WORK = 1.1
_MORE_STREAMS = 1.5
_SHORTER_WAIT = 1.2


class LeftOut(NamedTuple):
    figures: Collection[str] = ()
    why: str = ""


def whole_timing(record: Record) -> Timing | None:
    """The timing of a whole load, warm-up included. It is all that a record from the first release has."""
    load = record.load
    if load is None or load.ttft is None or not load.tokens_per_s:
        return None
    return Timing(
        responses=load.complete,
        tokens=load.tokens / load.complete,
        prompt_tokens=load.mean_prompt_tokens,
        peak_open=load.peak_open,
        peak_streaming=load.peak_streaming,
        tokens_per_s=load.tokens_per_s,
        first_token=load.ttft,
        token_time=load.between_tokens,
        longest_pause_s=load.longest_pause_s or 0.0,
        driver_was_bottleneck=load.driver_was_bottleneck,
        throttled=load.timing.throttled if load.timing else None,
    )


def describe_unequal_work(now: Timing, before: Timing) -> str | None:
    if _prompt_ratio(now, before) != 1:
        return f"it counts {now.prompt_tokens:,.0f} tokens in a prompt against {before.prompt_tokens:,.0f}"
    if _answer_ratio(now, before) != 1:
        return f"its answers have {now.tokens:,.0f} tokens against {before.tokens:,.0f}"
    return None


def for_equal_work(now: Timing, before: Timing) -> Timing:
    """The timing that the version would have had with its baseline's lengths.

    It is allowed the most that its extra tokens can cost, and is not charged for work that it saved.
    """
    prompt, answer = _prompt_ratio(now, before), _answer_ratio(now, before)
    if prompt == answer == 1:
        return now
    streams = before.peak_open
    longer_prompt = max(1, prompt)
    # A request waits for the answers before it, and one that is not streamed for its own.
    waits_for_answers = streams > 1 or now.token_time is None
    longer_wait = max(longer_prompt, answer) if waits_for_answers else longer_prompt

    # A prefill holds up every stream. This is how much more of one there is for each token of an answer.
    prefill_s = before.cold_first_token_s or before.first_token.median_s / streams
    extra_s = max(0, prefill_s / before.tokens * (prompt / answer - 1))
    slower_throughput = 1 + extra_s * before.tokens_per_s
    token_time = now.token_time
    if token_time and before.token_time and before.token_time.median_s:
        token_time = _divided(token_time, 1 + extra_s * (streams - 1) / before.token_time.median_s)
    return replace(
        now,
        tokens_per_s=now.tokens_per_s * slower_throughput,
        token_time=token_time,
        first_token=_divided(now.first_token, longer_wait),
        longest_pause_s=now.longest_pause_s / (longer_prompt if streams > 1 else 1),
        cold_first_token_s=now.cold_first_token_s and now.cold_first_token_s / longer_prompt,
        warm_first_token_s=now.warm_first_token_s and now.warm_first_token_s / longer_prompt,
    )


def _divided(latency: Latency, by: float) -> Latency:
    return Latency(latency.median_s / by, latency.p95_s / by, latency.max_s / by)


def traded_for_waiting(now: Timing, before: Timing) -> LeftOut:
    """The figures that a version gives up by serving side by side what its baseline kept in a queue."""
    waits_less = now.first_token.median_s * _SHORTER_WAIT < before.first_token.median_s
    if waits_less and now.peak_streaming >= _MORE_STREAMS * before.peak_streaming:
        why = f"it streams {now.peak_streaming} responses at once against {before.peak_streaming}"
        return LeftOut({"decoding", "pause"}, f"{why}, so each stream's own pace was not compared")
    return LeftOut()


def _prompt_ratio(now: Timing, before: Timing) -> float:
    return _ratio(now.prompt_tokens, before.prompt_tokens)


def _answer_ratio(now: Timing, before: Timing) -> float:
    return _ratio(now.tokens, before.tokens)


def _ratio(now: float | None, before: float | None) -> float:
    """1 for lengths that count as equal, or are not known."""
    if not (now and before) or max(now, before) <= _SAME_WORK * min(now, before):
        return 1
    return now / before
