"""Whether a version's prefix cache or its speculative decoding has stopped saving what the baseline's saves."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hotfire.common.chance import fisher_tail
from hotfire.records.load import Timing

# A baseline that saves less has nothing to lose.
_LEAST_SHARE = 0.1
_UNLIKELY = 0.001


class _Saving(NamedTuple):
    # Of `Timing`.
    field: str
    # With the share for its gap.
    phrase: str
    hint: str
    # Each response may have all of it or none, as luck and its text have it.
    varies_by_response: bool = True


_CACHE_HINT = "its prefix cache may be off, or have larger blocks, by default now"
_REPEATED = _Saving("repeat_cached_share", "{} of a repeated prompt comes from the prefix cache", _CACHE_HINT, False)
_CACHED = _Saving("cached_share", "{} of the load's prompt tokens come from the prefix cache", _CACHE_HINT)
_DRAFTED = _Saving("drafted_share", "{} of its tokens are accepted drafts", "look at its speculative decoding")


class Collapse(NamedTuple):
    sentence: str
    # Otherwise it is only a warning.
    is_sure: bool


def collapses(now: Timing, baselines: Sequence[Timing], drop: float, *, same_history: bool) -> Iterator[Collapse]:
    """`baselines` has a timing for each start. Without `same_history`, earlier loads have filled only one's cache."""
    for saving in (_REPEATED, _CACHED, _DRAFTED) if same_history else (_REPEATED, _DRAFTED):
        shares = [share for timing in baselines if (share := getattr(timing, saving.field)) is not None]
        if not shares or (lowest := min(shares)) < _LEAST_SHARE or drop >= 1:
            continue
        own = getattr(now, saving.field)
        if own is None:
            was = saving.phrase.format(f"{lowest:.0%}")
            yield Collapse(f"its metrics no longer show what the baseline's do, that {was}; {saving.hint}", False)
        elif own < lowest * (1 - drop) and lowest - own > max(shares) - lowest:
            responses = sum(timing.responses for timing in baselines)
            chance = fisher_tail(round(lowest * responses), responses, round(own * now.responses), now.responses)
            sentence = f"{saving.phrase.format(f'{own:.0%}')}, against {lowest:.0%} for the baseline; {saving.hint}"
            if chance < _UNLIKELY or not saving.varies_by_response:
                yield Collapse(sentence, True)
            else:
                yield Collapse(f"{sentence}. That may be chance, so raise workload.requests to tell", False)
