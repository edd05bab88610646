"""Whether a version's prefix cache or its speculative decoding has stopped saving what the baseline's saves."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hotfire.common.chance import fisher_tail
from hotfire.common.vocabulary import Verdict
from hotfire.records.load import Timing

# A baseline that saves less has nothing to lose.
_LEAST_SHARE = 0.1
_UNLIKELY = 0.001
# Of a prompt. Caches keep whole blocks, so a short one may fall out of them for no real loss.
_LEAST_LOST_TOKENS = 64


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
    # With `pass` it is only a warning.
    verdict: Verdict
    sentence: str


def collapses(now: Timing, baselines: Sequence[Timing], drop: float, *, same_history: bool) -> Iterator[Collapse]:
    """`baselines` has a timing for each start. Without `same_history`, earlier loads have filled only one's cache."""
    for saving in (_REPEATED, _CACHED, _DRAFTED) if same_history else (_REPEATED, _DRAFTED):
        shares = [share for timing in baselines if (share := getattr(timing, saving.field)) is not None]
        if not shares or (lowest := min(shares)) < _LEAST_SHARE or drop >= 1:
            continue
        own = getattr(now, saving.field)
        if own is None:
            # vLLM and SGLang leave out the counter of what is off, but it may also have been renamed.
            was = saving.phrase.format(f"{lowest:.0%}")
            verdict = Verdict.UNKNOWN if _is_large(saving, lowest, now) else Verdict.PASS
            yield Collapse(verdict, f"its metrics no longer show what the baseline's do, that {was}; {saving.hint}")
        elif own < lowest * (1 - drop) and lowest - own > max(shares) - lowest:
            sentence = f"{saving.phrase.format(f'{own:.0%}')}, against {lowest:.0%} for the baseline; {saving.hint}"
            responses = sum(timing.responses for timing in baselines)
            chance = fisher_tail(round(lowest * responses), responses, round(own * now.responses), now.responses)
            if not _is_large(saving, lowest - own, now):
                yield Collapse(Verdict.PASS, f"{sentence}. That is only a few tokens, so send longer prompts to tell")
            elif saving.varies_by_response and chance >= _UNLIKELY:
                yield Collapse(Verdict.PASS, f"{sentence}. That may be chance, so raise workload.requests to tell")
            else:
                yield Collapse(Verdict.FAIL, sentence)


def _is_large(saving: _Saving, lost_share: float, now: Timing) -> bool:
    return saving is _DRAFTED or now.prompt_tokens is None or lost_share * now.prompt_tokens >= _LEAST_LOST_TOKENS
