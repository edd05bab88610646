"""How far an engine got, going by the waves that it bore with every response whole."""

from collections.abc import Sequence
from dataclasses import dataclass

from hotfire.common.vocabulary import StressStep
from hotfire.load.images import LEAST_IMAGE_TOKENS
from hotfire.records.stress import DeclaredLimits, Ingredient, WaveResult

# The most that is tried where no limit is declared, or one that hotfire could not reach from one process.
LONGEST_GUESSED_TOKENS = 131_072
MOST_GUESSED_STREAMS = 1280
MOST_STREAMS = 5120
_FULL_POOL = 0.9
_LEAST_GROWTH = 1.2
# Of the context, so that a request with several ingredients still fits.
_MOST_OVERHEAD = 1 / 3


def running_at_once(result: WaveResult) -> int:
    return max(result.peak_streaming, round(result.pressure.peak_running or 0))


def has_levelled_off(series: Sequence[WaveResult]) -> bool:
    """Whether more streams no longer made it run more of them at once, so that the rest were queued."""
    if len(series) < 2:
        return False
    before, last = series[-2:]
    is_queued = running_at_once(last) * _LEAST_GROWTH < last.wave.streams
    has_more = last.wave.streams >= 1.5 * before.wave.streams
    return has_more and is_queued and running_at_once(last) < _LEAST_GROWTH * running_at_once(before)


def fills_the_pool(result: WaveResult) -> bool:
    """By the engine's gauges."""
    return (result.pressure.peak_kv_usage or 0) >= _FULL_POOL or bool(result.pressure.preemptions)


@dataclass(frozen=True)
class Held:
    limits: DeclaredLimits
    results: Sequence[WaveResult]

    def _sent_in(self, step: StressStep) -> list[WaveResult]:
        return [result for result in self.results if result.wave.step is step and not result.wave.is_try_out]

    def of(self, step: StressStep) -> list[WaveResult]:
        return [result for result in self._sent_in(step) if result.held]

    def failed_in(self, step: StressStep) -> bool:
        return not all(result.held for result in self._sent_in(step))

    @property
    def context_tokens(self) -> int:
        """The longest request, with its answer."""
        return max((result.wave.open_tokens for result in self.of(StressStep.CONTEXT)), default=0)

    @property
    def streams(self) -> int:
        return max((result.wave.streams for result in self.of(StressStep.SEQUENCES)), default=0)

    @property
    def open_tokens(self) -> int:
        """The most KV cache that a wave needed."""
        return max((result.wave.open_tokens for result in self.of(StressStep.KV_POOL)), default=0)

    @property
    def try_outs(self) -> dict[Ingredient, WaveResult]:
        return {result.wave.ingredients[0]: result for result in self.results if result.wave.is_try_out}

    def takes(self, ingredient: Ingredient) -> bool:
        """Whether a request with that alone was served."""
        tried = self.try_outs.get(ingredient)
        if tried is None or not tried.held:
            return False
        tokens, context = tried.longest_prompt_tokens, self.limits.context_tokens
        if context and tokens - tried.wave.prompt_tokens > _MOST_OVERHEAD * context:
            return False
        if ingredient is Ingredient.IMAGE and (chat := self.try_outs.get(Ingredient.CHAT)):
            return tokens >= chat.longest_prompt_tokens + LEAST_IMAGE_TOKENS
        return True
