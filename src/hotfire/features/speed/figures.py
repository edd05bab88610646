"""The figures that versions are compared by, each as seconds, and the limit that each is held to."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from hotfire.common.units import format_time
from hotfire.matrix.settings import Limits
from hotfire.records.load import Timing

DEFAULT_SLOWDOWN = 0.2
# A ratio from which a smaller difference is noticed.
_STARK = 1.75
_TIGHTEST = 1.01


@dataclass(frozen=True)
class SpeedFigure:
    """`read` gives it in seconds, where more is slower."""

    # With a ratio for its gap.
    phrase: str
    unit: str
    read: Callable[[Timing], float | None]
    # The least difference that a person notices, and that for a stark one.
    least_s: float
    least_stark_s: float
    # The standard deviation of its logarithm between launches, where nothing better is known.
    usual_spread: float
    # For a figure of each token: the two floors are for a whole response, and the first also needs this of a token.
    least_per_token_s: float | None = None
    # For a figure that jumps about: another, which has to look slow too before fresh starts are spent on it.
    witness: Callable[[Timing], float] | None = None
    limit: float = 1 + DEFAULT_SLOWDOWN
    # The user's key and its value, if that is what sets the limit.
    set_by: str | None = None

    def is_noticeable(self, before_s: float, ratio: float, tokens: float) -> bool:
        is_stark = ratio >= _STARK and self._of_a_response(before_s * (ratio - 1), tokens) >= self.least_stark_s
        return is_stark or self.is_large(before_s, ratio, tokens)

    def is_large(self, before_s: float, ratio: float, tokens: float) -> bool:
        gap_s = before_s * (ratio - 1)
        return self._of_a_response(gap_s, tokens) >= self.least_s and gap_s >= (self.least_per_token_s or 0)

    def _of_a_response(self, gap_s: float, tokens: float) -> float:
        return gap_s if self.least_per_token_s is None else gap_s * tokens

    def show(self, now_s: float, before_s: float, streams: int) -> str:
        if self.read is THROUGHPUT.read:
            return f"{streams / now_s:,.0f} tokens a second against {streams / before_s:,.0f}"
        return f"{finely(now_s)} {self.unit} against {finely(before_s)}"


def finely(seconds: float) -> str:
    return f"{seconds * 1000:.2g} ms" if seconds < 0.01 else format_time(seconds)


DECODING = SpeedFigure(
    "decoding is {} times slower",
    "a token",
    lambda t: t.token_time.median_s if t.token_time else None,
    0.05,
    0.03,
    0.16,
    0.0015,
)
PREFILL = SpeedFigure(
    "prefill is {} times slower", "to the first token of a new prompt", lambda t: t.cold_first_token_s, 0.05, 0.02, 0.22
)
CACHE = SpeedFigure(
    "a repeated prompt is {} times slower",
    "to the first token of a repeated prompt",
    lambda t: t.warm_first_token_s,
    0.05,
    0.02,
    0.22,
)
PAUSE = SpeedFigure(
    "streams freeze for {} times as long", "for the longest pause", lambda t: t.longest_pause_s, 0.25, 0.25, 0.33
)
FIRST_TOKEN = SpeedFigure(
    "the first token under load takes {} times as long",
    "to the first token (median)",
    lambda t: t.first_token.median_s,
    0.05,
    0.02,
    0.26,
    witness=lambda t: t.first_token.p95_s,
)
# As the time that each open request spends on a token, waiting included.
THROUGHPUT = SpeedFigure(
    "throughput is {} times lower", "", lambda t: t.peak_open / t.tokens_per_s, 0.05, 0.03, 0.16, 0.0015
)


def figures_for(limits: Limits) -> dict[str, SpeedFigure]:
    """By name, in the order in which they tell most of the cause.

    What a user allows for one figure is allowed for those that go with it, or they would fail in its place.
    """
    figures = {
        "decoding": DECODING,
        "prefill": PREFILL,
        "cache": CACHE,
        "pause": PAUSE,
        "first_token": FIRST_TOKEN,
        "throughput": THROUGHPUT,
    }
    if (share := limits.slowdown) is not None:
        limit, key = max(_TIGHTEST, 1 + share), f"slowdown of {share:.0%}"
        figures = {name: replace(each, limit=limit, set_by=key) for name, each in figures.items()}

    def allow(limit: float, *names: str) -> None:
        figures.update({name: replace(figures[name], limit=max(limit, figures[name].limit)) for name in names})

    def hold(figure: SpeedFigure, limit: float, key: str) -> SpeedFigure:
        per_token = None if figure.least_per_token_s is None else 0.0
        return replace(figure, limit=max(_TIGHTEST, limit), set_by=key, least_s=0.01, least_per_token_s=per_token)

    if (drop := limits.throughput_drop) is not None:
        limit = 1 / max(1 - drop, 1e-9)
        figures["throughput"] = hold(THROUGHPUT, limit, f"throughput_drop of {drop:.0%}")
        allow(limit, "decoding", "prefill", "cache", "pause", "first_token")
    if (rise := limits.ttft_increase) is not None:
        tail = replace(FIRST_TOKEN, unit="to the first token (p95)", read=lambda timing: timing.first_token.p95_s)
        figures["first_token"] = hold(tail, 1 + rise, f"ttft_increase of {rise:.0%}")
        allow(1 + rise, "prefill", "cache")
    return figures
