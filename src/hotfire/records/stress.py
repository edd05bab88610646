"""What was sent to drive an engine to its limits, and how it bore that."""

from enum import StrEnum

from msgspec import Struct

from hotfire.common.vocabulary import StressStep
from hotfire.records.failure import Failure
from hotfire.records.load import Pressure, TokenRule
from hotfire.records.memory import Timeline

MOST_DEATHS_IN_A_STEP = 2


class Ingredient(StrEnum):
    """What a request may have beyond a plain prompt."""

    LONG = "long"
    PREFIX = "prefix"
    HANG_UP = "hang_up"
    CHAT = "chat"
    IMAGE = "image"
    ADAPTER = "adapter"
    TOOLS = "tools"
    SCHEMA = "schema"
    SAMPLING = "sampling"
    CHOICES = "choices"
    LOGPROBS = "logprobs"


class Harm(StrEnum):
    """What a wave can do to an engine, in the order in which they are replayed."""

    DEATH = "death"
    BROKEN = "broken"
    MIXED_UP = "mixed_up"
    STUCK = "stuck"
    LEAK = "leak"
    MEMORY = "memory"
    ANSWERS = "answers"


class DeclaredLimits(Struct, frozen=True, kw_only=True):
    """None where the engine does not say."""

    context_tokens: int | None = None
    sequences: int | None = None
    kv_tokens: int | None = None
    # By name, the fields of a request that choose each.
    adapters: dict[str, dict[str, object]] = {}


class Wave(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Requests that are sent together. With the stress's rule and fields, this rebuilds each of them."""

    step: StressStep
    # Its number in the step, which pairs it with the other version's.
    place: int = 0
    # The waves of one series climb to one target, and this is how much of that target it is.
    series: int = 0
    share: float = 1.0
    streams: int
    requests: int
    prompt_tokens: int
    max_tokens: int
    # Half of the requests have each, and with `long` a prompt of `long_tokens`.
    ingredients: tuple[Ingredient, ...] = ()
    long_tokens: int = 0
    # Further requests, whose answers are known.
    questions: int = 0
    seed: int = 0

    @property
    def key(self) -> tuple[StressStep, int]:
        return self.step, self.place

    @property
    def is_try_out(self) -> bool:
        """Whether it is the one request that shows if the engine takes an ingredient."""
        return self.series < 0

    def has_the_shape_of(self, other: "Wave") -> bool:
        """Whether both are one wave, though a version may have got it shorter or with fewer ingredients."""
        names = ("step", "series", "share", "streams", "requests", "seed")
        return all(getattr(self, name) == getattr(other, name) for name in names)

    @property
    def mean_prompt_tokens(self) -> float:
        if Ingredient.LONG in self.ingredients:
            return (self.prompt_tokens + self.long_tokens) / 2
        return self.prompt_tokens

    @property
    def open_tokens(self) -> int:
        """The KV cache that it needs to run all its streams at once."""
        return round(self.streams * (self.mean_prompt_tokens + self.max_tokens))


class WaveResult(Struct, frozen=True, kw_only=True, omit_defaults=True):
    wave: Wave
    # A wave that is sent again has other text, or the engine's cache would lighten it.
    lap: int = 0
    # Of its requests alone, and with all that goes before and after them.
    duration_s: float = 0.0
    spent_s: float = 0.0
    sent: int = 0
    # Refused with HTTP 4xx as a bad request, refused with 429 or 503 as too much, and not whole in any other way.
    rejected: int = 0
    shed: int = 0
    broken: int = 0
    # One of those, in the engine's words.
    example: str = ""
    # What it logged of shortening or refusing them, with the fix.
    notice: str | None = None
    longest_prompt_tokens: int = 0
    peak_streaming: int = 0
    # Its first streams ended before its last had begun, even with the longest answers that fit.
    is_too_brief: bool = False
    pressure: Pressure = Pressure()
    # Whether it pushed an earlier prompt out of the prefix cache. None where the counters cannot tell.
    evicted: bool | None = None
    # The gauges that stayed busy afterwards. None where they were not read.
    stuck: dict[str, float] | None = None
    # After hang-ups, how many of a full number of streams it ran at once.
    refill_streaming: int | None = None
    asked: int = 0
    wrong: int = 0
    wrong_example: str = ""
    mixed_up: str = ""
    memory: Timeline = Timeline()
    # It died, hung or ran out of memory, and took no further wave.
    failure: Failure | None = None

    @property
    def failed_requests(self) -> int:
        return self.rejected + self.shed + self.broken

    @property
    def held(self) -> bool:
        return not (self.failure or self.failed_requests)


class Replay(Struct, frozen=True, kw_only=True):
    """What fresh engines made of a wave in which the version did worse than its baseline."""

    harm: Harm
    wave: Wave
    # In the order sent: the wave, smaller ones, or the waves before it.
    own: tuple[WaveResult, ...] = ()
    # None until the baseline has had its turn.
    baseline: tuple[WaveResult, ...] | None = None
    # The waves before it were sent too.
    with_earlier: bool = False
    starts: int = 0
    # Another start would find no smaller wave.
    is_shrunk: bool = False
    # The key of the baseline's record, since `--resume` may keep this and replace that.
    baseline_key: str | None = None
    trouble: str | None = None


class Stressing(Struct, frozen=True, kw_only=True):
    # The id of the cell whose launch of this engine is stressed, if that is another.
    elsewhere: str | None = None
    # Those that the waves were sized to, and the version's own.
    limits: DeclaredLimits = DeclaredLimits()
    own_limits: DeclaredLimits = DeclaredLimits()
    sized_by: TokenRule = TokenRule()
    counted_by: TokenRule = TokenRule()
    common_fields: dict[str, object] = {}
    # By the name of each question, what a right answer holds.
    right_answers: dict[str, str] = {}
    waves: tuple[WaveResult, ...] = ()
    # The steps that have no wave left to send.
    ended_steps: tuple[StressStep, ...] = ()
    replays: tuple[Replay, ...] = ()
    # It was sent anew, since its baseline's waves had turned out to be others.
    is_sent_again: bool = False
    # Why the runner could not go on.
    trouble: str | None = None

    @property
    def spent_s(self) -> float:
        return sum(result.spent_s for result in self.waves)

    def result_of(self, wave: Wave) -> WaveResult | None:
        """Of its own wave in that place."""
        return next((result for result in self.waves if result.wave.key == wave.key), None)

    def death_below(self, wave: Wave) -> WaveResult | None:
        """Of a wave of the same series that was no larger, and killed it."""
        deadly = (result for result in self.waves if result.failure and not result.wave.is_try_out)
        alike = (result for result in deadly if (result.wave.step, result.wave.series) == (wave.step, wave.series))
        return next((result for result in alike if result.wave.share <= wave.share), None)

    def is_spared(self, wave: Wave) -> bool:
        """Whether it is not sent that wave. Each death costs a start."""
        deaths = sum(result.wave.step is wave.step for result in self.waves if result.failure)
        return deaths >= MOST_DEATHS_IN_A_STEP or self.death_below(wave) is not None


class StressSummary(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What results.json says of a cell's stress."""

    # As in "held at 32,768 tokens and 320 streams".
    reach: str = ""
    # What it did not get to, and why.
    gaps: tuple[str, ...] = ()
    # What the baseline does badly too.
    shared: tuple[str, ...] = ()
    sequences: int | None = None
    held_steps: tuple[StressStep, ...] = ()
    failed_steps: tuple[StressStep, ...] = ()
    # Of the first failure: the steps that it takes, the smallest wave that showed it, and how the engine ended.
    needed_steps: tuple[StressStep, ...] = ()
    smallest: Wave | None = None
    failure: Failure | None = None
    advice: str | None = None
