"""Makes a failing wave as small as it can be: the fewest ingredients, then each size to within a quarter of its edge.

Every search here climbs, since an engine that bears a wave can take the next, and one that fails may not.
"""

import itertools
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from hotfire.common.vocabulary import StressStep
from hotfire.records.stress import Ingredient, Wave

_RISE = 1.25
_LEAST = {"streams": 1, "requests": 1, "prompt_tokens": 16, "long_tokens": 16}
_BY_STEP = {
    StressStep.CONTEXT: ("prompt_tokens",),
    StressStep.SEQUENCES: ("streams",),
    StressStep.KV_POOL: ("streams", "prompt_tokens"),
    StressStep.SOAK: ("requests",),
}


def shrink(wave: Wave, fails: Callable[[Wave], bool], borne: Wave | None = None) -> Wave:
    """`borne` is the wave before it in its series, which spares the sizes below that one's."""
    wave = next(filter(fails, _with_fewer_ingredients(wave)), wave)
    sizes = _BY_STEP.get(wave.step, ("streams", "long_tokens") if Ingredient.LONG in wave.ingredients else ("streams",))
    for name in sizes:
        least = _LEAST[name]
        if borne and all(getattr(borne, other) >= getattr(wave, other) for other in sizes if other != name):
            least = max(least, getattr(borne, name) + 1)
        wave = next(filter(fails, (_resized(wave, name, size) for size in _sizes(least, getattr(wave, name)))), wave)
    return wave


def _with_fewer_ingredients(wave: Wave) -> Iterator[Wave]:
    """None, each alone, each pair and each three."""
    for count in range(min(len(wave.ingredients), 4)):
        for chosen in itertools.combinations(wave.ingredients, count):
            yield replace(wave, ingredients=chosen)


def _sizes(least: int, most: int) -> list[int]:
    """From the bottom, each within a quarter of the one before it."""
    sizes = []
    while (most := min(most - 1, round(most / _RISE + 0.49))) >= least:
        sizes.append(most)
    return sizes[::-1]


def _resized(wave: Wave, name: str, size: int) -> Wave:
    if name == "streams":
        return replace(wave, streams=size, requests=max(size, round(wave.requests * size / wave.streams)))
    if name == "requests":
        return replace(wave, requests=size, streams=min(wave.streams, size))
    return replace(wave, **{name: size})
