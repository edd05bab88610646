"""How long a wave may take, going by those that an engine has had."""

from collections.abc import Sequence

from hotfire.records.stress import Ingredient, Wave, WaveResult


def _work(wave: Wave) -> tuple[float, ...]:
    """What its time is made of: tokens read, attention to them, tokens written, and decoding steps in a row."""
    longest = max(wave.prompt_tokens, wave.long_tokens if Ingredient.LONG in wave.ingredients else 0)
    read = wave.requests * wave.mean_prompt_tokens
    written = wave.requests * wave.max_tokens
    return read, read * longest, written, written / wave.streams


def most_seconds(wave: Wave, earlier: Sequence[WaveResult]) -> float:
    """An upper bound, if the time is any weighted sum of the kinds of work. It is tight after a wave of that shape."""
    timed = [result for result in earlier if result.held and Ingredient.HANG_UP not in result.wave.ingredients]
    if not timed:
        return 0.0
    # For each earlier wave and each kind of work, the time if that kind had been all of it.
    as_if = [
        [result.duration_s * work / done for work, done in zip(_work(wave), _work(result.wave), strict=True)]
        for result in timed
    ]
    by_one_wave = min(map(max, as_if))
    by_kind = sum(map(min, zip(*as_if, strict=True)))
    return min(by_one_wave, by_kind)
