"""Which wave is next. It follows from the declared limits, the waves so far and the time that is left.

Each step has one or more targets, and climbs to each in a series of waves. Climbing shows the pace before the time is
spent. It also finds what a baseline bears that fails at the target, which is then what its candidate is held to.
"""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from hotfire.common.vocabulary import StressStep
from hotfire.features.stress.cost import most_seconds
from hotfire.features.stress.held import (
    LONGEST_GUESSED_TOKENS,
    MOST_GUESSED_STREAMS,
    MOST_STREAMS,
    Held,
    fills_the_pool,
    has_levelled_off,
)
from hotfire.matrix.settings import Stress
from hotfire.records.stress import MOST_DEATHS_IN_A_STEP, DeclaredLimits, Ingredient, Wave, WaveResult

# In each wave, and twice as many in one that has ingredients of their own.
QUESTIONS = 6
# Of the budget, what the steps before it have to leave for each.
_KEPT_SHARES = {
    StressStep.SEQUENCES: 0.12,
    StressStep.KV_POOL: 0.25,
    StressStep.ABORTS: 0.06,
    StressStep.FEATURES: 0.08,
    StressStep.SOAK: 0.1,
    StressStep.MIXED: 0.1,
}
_BEYOND = 1.25
_LEAST_RISE = 1.25
_FEWEST_STREAMS = 8
_MOST_MIXED_STREAMS = 64
_MOST_POOLED_STREAMS = 256
_MOST_GUESSED_POOL_TOKENS = 4_000_000
_SHORT_TOKENS = 32
_FIRST_CONTEXT_TOKENS = 128
# llama.cpp logs its whole prompt cache for each request, so thousands would write hundreds of megabytes.
_FEWEST_SOAKED, _ENOUGH_SOAKED, _MOST_SOAKED = 64, 160, 384
_SOAK_TOKENS, _SOAK_S, _LONGEST_SOAK_S = 256, 5.0, 60.0
_MOST_TRACES, _LEAST_MIXED_S, _MIXED_SHARE = 4, 1.0, 0.1
_MOST_LEFT_OUT = 5
_CLIMBING = (StressStep.CONTEXT, StressStep.SEQUENCES, StressStep.KV_POOL)
_ALWAYS = (Ingredient.LONG, Ingredient.PREFIX, Ingredient.HANG_UP)


def room_in(context_tokens: int) -> int:
    """The most tokens that are sent into a context. Prompts are cut to length by a rule, which may be a little off."""
    return max(2, int(context_tokens * 0.985) - 4)


@dataclass(frozen=True, kw_only=True)
class Script:
    settings: Stress
    limits: DeclaredLimits
    # Those that may be sent, if a try-out shows that the engine takes them.
    optional: Sequence[Ingredient]
    generates: bool = True
    # Whether it shows how many requests it runs at once, as a stream does by its tokens.
    streams: bool = True
    has_sure_answers: bool = True

    def next_wave(self, step: StressStep, done: Sequence[WaveResult]) -> Wave | None:
        """None when the step is over. The caller gives the wave its place."""
        held = Held(self.limits, done)
        own = [result for result in done if result.wave.step is step]
        if sum(result.failure is not None for result in own) >= MOST_DEATHS_IN_A_STEP:
            return None
        wave = self._next_try_out(step, held)
        for number, target in enumerate(() if wave else self._targets(step, held)):
            if any(result.wave.series > number for result in own):
                continue
            series = [result for result in own if result.wave.series == number]
            if share := self._next_share(target, series, done, is_first=number == 0):
                wave = replace(scaled(target, share), series=number)
                break
        return wave and replace(wave, seed=self.settings.seed)

    def _next_share(
        self, target: Wave, series: Sequence[WaveResult], done: Sequence[WaveResult], *, is_first: bool
    ) -> float | None:
        left_s = self._seconds_left(target.step, done)
        highest = max((result.wave.share for result in series if result.held), default=0)
        if failed := [result for result in series if not result.held]:
            # A later trace is already the way round an earlier one's failure.
            goes_down = left_s > 0 and (is_first or target.step is StressStep.KV_POOL)
            return _below_a_failure(target, failed, highest) if goes_down else None
        if highest >= 1 or self._is_found(target.step, series):
            return None

        least = _least_share(target)
        share = next(rung for rung in _rungs(target) if rung > highest * 1.01)
        floor = max(least, min(highest * _LEAST_RISE, share))
        while share >= floor:
            if most_seconds(scaled(target, share), done) <= left_s:
                return share
            share *= 0.9
        # However little time is left, every step is tried.
        return least if is_first and not series else None

    def _seconds_left(self, step: StressStep, done: Sequence[WaveResult]) -> float:
        steps = self.settings.steps
        kept = sum(_KEPT_SHARES[later] for later in steps[steps.index(step) + 1 :])
        return self.settings.budget * (1 - kept) - sum(result.spent_s for result in done)

    def _is_found(self, step: StressStep, series: Sequence[WaveResult]) -> bool:
        """Whether these waves have run into a limit that is not declared."""
        is_queued = self.streams and has_levelled_off(series)
        if step is StressStep.SEQUENCES:
            return is_queued and not self.limits.sequences
        if step is StressStep.KV_POOL and not self.limits.kv_tokens:
            return is_queued or any(map(fills_the_pool, series))
        return False

    def _next_try_out(self, step: StressStep, held: Held) -> Wave | None:
        untried = [each for each in self.optional if each not in held.try_outs]
        if step not in (StressStep.FEATURES, StressStep.MIXED) or not untried:
            return None
        short = self._short(step, held, streams=1)
        return replace(short, series=-1, ingredients=(untried[0],), questions=0, max_tokens=min(8, short.max_tokens))

    def _targets(self, step: StressStep, held: Held) -> Iterator[Wave]:
        if step is StressStep.CONTEXT:
            yield self._whole_context()
        elif step is StressStep.SEQUENCES:
            yield self._short(step, held, self._most_streams())
        elif step is StressStep.KV_POOL and self.generates:
            yield from self._full_pools(held)
        elif step is StressStep.ABORTS:
            yield self._aborts(held)
        elif step is StressStep.FEATURES and self.generates:
            yield from self._batches(held)
        elif step is StressStep.SOAK:
            yield self._soak(held)
        elif step is StressStep.MIXED:
            yield from self._traces(held)

    def _room(self, held: Held) -> int:
        """The longest request of the later steps: what `context` showed to be borne, and in time."""
        return held.context_tokens or room_in(self.limits.context_tokens or 4 * _FIRST_CONTEXT_TOKENS)

    def _streams(self, held: Held) -> int:
        if held.streams:
            return held.streams
        return 1 if held.failed_in(StressStep.SEQUENCES) else max(self.limits.sequences or 0, _FEWEST_STREAMS)

    def _whole_context(self) -> Wave:
        room = room_in(self.limits.context_tokens or LONGEST_GUESSED_TOKENS)
        answer = min(16, room // 2) if self.generates else 1
        return Wave(step=StressStep.CONTEXT, streams=1, requests=1, prompt_tokens=room - answer, max_tokens=answer)

    def _most_streams(self) -> int:
        if self.limits.sequences:
            return min(max(math.ceil(_BEYOND * self.limits.sequences), _FEWEST_STREAMS), MOST_STREAMS)
        return MOST_GUESSED_STREAMS if self.streams else _MOST_POOLED_STREAMS

    def _short(self, step: StressStep, held: Held, streams: int) -> Wave:
        half = max(1, self._room(held) // 2)
        return Wave(
            step=step,
            streams=streams,
            requests=streams,
            prompt_tokens=min(_SHORT_TOKENS, half),
            max_tokens=min(_tokens_to_overlap(streams), half) if self.generates else 1,
            questions=QUESTIONS if self.has_sure_answers else 0,
        )

    def _full_pools(self, held: Held) -> Iterator[Wave]:
        """A few requests of the whole context, and then as many as it runs at once. Those outgrow the pool."""
        room, streams = self._room(held), self._streams(held)
        pool = self.limits.kv_tokens or min(room * (self.limits.sequences or streams), _MOST_GUESSED_POOL_TOKENS)
        few = min(max(3, math.ceil(_BEYOND * pool / room)), max(3, streams))
        for count in [few, streams] if streams >= 4 * few else [few]:
            tokens = min(room, max(2 * _SHORT_TOKENS, math.ceil(_BEYOND * pool / count)))
            answer = max(1, min(tokens // 8, 64) if count == few else min(tokens // 2, 512))
            yield replace(
                self._short(StressStep.KV_POOL, held, count), prompt_tokens=tokens - answer, max_tokens=answer
            )

    def _aborts(self, held: Held) -> Wave:
        """Long prompts give a client the time to hang up in the middle of a prefill."""
        short = self._short(StressStep.ABORTS, held, self._streams(held))
        return replace(
            short,
            requests=2 * short.streams,
            ingredients=(Ingredient.LONG, Ingredient.HANG_UP),
            long_tokens=self._long_tokens(held, short, pool_share=0.25),
        )

    def _long_tokens(self, held: Held, wave: Wave, pool_share: float) -> int:
        """So that the wave takes about that share of the KV cache which the engine has been seen to bear."""
        room = self._room(held)
        if not self.generates:
            # It has no pool, and a batch of its longest inputs is what takes its memory.
            return room - wave.max_tokens
        pool = held.open_tokens or (room if held.failed_in(StressStep.KV_POOL) else self.limits.kv_tokens or room)
        mean = pool_share * pool / wave.streams - wave.max_tokens
        return max(wave.prompt_tokens, min(room // 2 - wave.max_tokens, int(2 * mean) - wave.prompt_tokens))

    def _trace(self, step: StressStep, held: Held, ingredients: Sequence[Ingredient]) -> Wave:
        streams, eighth = min(self._streams(held), _MOST_MIXED_STREAMS), max(1, self._room(held) // 8)
        short = self._short(step, held, streams)
        wave = replace(
            short,
            requests=max(2 * streams, 16, 2 * len(self.limits.adapters)),
            prompt_tokens=min(256, eighth),
            max_tokens=min(short.max_tokens, eighth),
            ingredients=tuple(ingredients),
            questions=2 * short.questions,
        )
        if Ingredient.LONG not in ingredients:
            return wave
        return replace(wave, long_tokens=self._long_tokens(held, wave, pool_share=0.8))

    def _batches(self, held: Held) -> Iterator[Wave]:
        """Every feature at once. If that fails, all but one: an engine may refuse a pair, or break on it."""
        every = [Ingredient.PREFIX, *filter(held.takes, self.optional)]
        for number, left_out in enumerate([None, *every[::-1][:_MOST_LEFT_OUT]]):
            if any(result.wave.series < number and result.wave.share >= 1 for result in held.of(StressStep.FEATURES)):
                return
            yield self._trace(StressStep.FEATURES, held, [each for each in every if each is not left_out])

    def _soak(self, held: Held) -> Wave:
        """As many requests as take a few seconds. A leak grows with the prompt, so those are long if time allows."""
        short = self._short(StressStep.SOAK, held, min(self._streams(held), _FEWEST_STREAMS))
        short = replace(short, requests=_ENOUGH_SOAKED, max_tokens=min(8, short.max_tokens))
        longer = replace(short, prompt_tokens=max(short.prompt_tokens, min(_SOAK_TOKENS, self._room(held) // 2)))
        # The soak's own waves must not change its target.
        earlier = [result for result in held.results if result.wave.step is not StressStep.SOAK]
        allowed_s = min(_LONGEST_SOAK_S, self._seconds_left(StressStep.SOAK, earlier))
        wave, fewest = (
            (longer, _ENOUGH_SOAKED) if most_seconds(longer, earlier) <= allowed_s else (short, _FEWEST_SOAKED)
        )
        # With no earlier wave, nothing shows that more would be quick.
        in_time = _ENOUGH_SOAKED * _SOAK_S / (most_seconds(wave, earlier) or _SOAK_S)
        return replace(wave, requests=min(max(int(in_time), fewest), _MOST_SOAKED))

    def _traces(self, held: Held) -> Iterator[Wave]:
        """All that it has borne, at once. If that fails, halves of it, so that one fault does not hide the next."""
        batches = (result.wave for result in held.of(StressStep.FEATURES) if result.wave.share >= 1)
        borne = next((wave.ingredients for wave in batches), self.optional)
        every = [*_ALWAYS, *(each for each in self.optional if each in borne and held.takes(each))]
        if not self.generates:
            every.remove(Ingredient.PREFIX)
        for number in range(_MOST_TRACES):
            mixed = [each for each in held.results if each.wave.step is StressStep.MIXED and each.wave.series < number]
            others_s = sum(each.spent_s for each in held.results if each.wave.step is not StressStep.MIXED)
            has_failed = Held(self.limits, mixed).failed_in(StressStep.MIXED)
            is_enough = sum(each.spent_s for each in mixed) > max(_LEAST_MIXED_S, _MIXED_SHARE * others_s)
            if is_enough and not has_failed:
                return
            half = random.Random(f"{self.settings.seed}/{number}").sample(every, (len(every) + 1) // 2)
            yield self._trace(StressStep.MIXED, held, [each for each in every if each in half or not has_failed])


def _tokens_to_overlap(streams: int) -> int:
    """Answers so long that the first stream is still open when the last has begun."""
    return min(max(streams, 16), 256)


def scaled(target: Wave, share: float) -> Wave:
    """The wave that does this share of the target's work."""
    wave = replace(target, share=share)
    if target.step is StressStep.CONTEXT:
        return replace(wave, prompt_tokens=max(1, round(target.prompt_tokens * share)))
    if target.step is StressStep.SOAK:
        return replace(wave, requests=round(target.requests * share))
    streams = max(round(target.streams * share), 1)
    if target.step is StressStep.KV_POOL:
        streams = max(streams, min(target.streams, 3))
        shorter = min(1, share * target.streams / streams)
        wave = replace(wave, prompt_tokens=max(1, round(target.prompt_tokens * shorter)))
    if target.step is StressStep.SEQUENCES:
        wave = replace(wave, max_tokens=min(target.max_tokens, _tokens_to_overlap(streams)))
    return replace(wave, streams=streams, requests=max(streams, round(target.requests * streams / target.streams)))


def _least_share(target: Wave) -> float:
    """A smaller wave would be no stress."""
    least = {
        StressStep.CONTEXT: _FIRST_CONTEXT_TOKENS / target.prompt_tokens,
        StressStep.KV_POOL: 8 * _FIRST_CONTEXT_TOKENS / target.open_tokens,
        StressStep.SOAK: _FEWEST_SOAKED / target.requests,
    }
    return min(1, least.get(target.step, _FEWEST_STREAMS / 2 / target.streams))


def _rungs(target: Wave) -> list[float]:
    """From the bottom. The steps after the first three stay within what those have shown."""
    if target.step not in _CLIMBING:
        return [1.0]
    ratio = 2 if target.step is StressStep.SEQUENCES else 4
    lower = (0.5 / ratio**power for power in itertools.count())
    return sorted([1.0, *itertools.takewhile(lambda share: share >= _least_share(target), lower)])


def _below_a_failure(target: Wave, failed: Sequence[WaveResult], highest: float) -> float | None:
    """A wave between what was borne and what was not.

    Only the longest prompt is found more exactly. Near the edge of a queue, chance decides what is refused.
    """
    lowest = min(failed, key=lambda result: result.wave.share).wave
    are_refusals = not any(result.failure or result.broken for result in failed)
    is_an_edge = are_refusals and target.step is StressStep.CONTEXT
    if len(failed) > (5 if is_an_edge else 1) or (highest and failed[-1].failure):
        return None
    if not highest:
        smaller = scaled(target, lowest.share / 4)
        return smaller.share if smaller.open_tokens < lowest.open_tokens else None
    return (highest + lowest.share) / 2 if lowest.share > (1.15 if is_an_edge else 1.6) * highest else None
