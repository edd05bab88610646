"""How likely a result is by chance alone."""

import bisect
import functools
import itertools
import math


def binomial_tail(hits: int, tries: int, share: float) -> float:
    """The chance of at least this many hits."""
    return sum(math.comb(tries, k) * share**k * (1 - share) ** (tries - k) for k in range(hits, tries + 1))


def fisher_tail(hits: int, tries: int, other_hits: int, other_tries: int) -> float:
    """The chance that at least this many of all the hits fall to the first of two alike groups."""

    def log_comb(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    total = hits + other_hits
    every = log_comb(tries + other_tries, total)
    counts = range(hits, min(tries, total) + 1)
    return sum(math.exp(log_comb(tries, k) + log_comb(other_tries, total - k) - every) for k in counts)


@functools.cache
def t_quantile(share: float, degrees: int) -> float:
    """The value that Student's t stays under in this share of cases."""
    # With t = sqrt(degrees) tan(angle), the angle's density is a power of its cosine.
    steps = 4000
    angles = [math.pi * ((step + 0.5) / steps - 0.5) for step in range(steps)]
    mass = list(itertools.accumulate((math.cos(angle) ** (degrees - 1) for angle in angles), initial=0.0))
    place = bisect.bisect(mass, share * mass[-1]) - 1
    within = (share * mass[-1] - mass[place]) / (mass[place + 1] - mass[place])
    return math.sqrt(degrees) * math.tan(math.pi * ((place + within) / steps - 0.5))
