"""What the engine said to the questions and the probes that follow the load."""

from enum import StrEnum

from msgspec import Struct, field
from msgspec.structs import replace

from hotfire.matrix.settings import FURTHER_PARTS


class AskMode(StrEnum):
    """How a question was asked."""

    ALONE = "alone"
    WARM = "warm"
    CROWD = "crowd"
    LONG = "long"
    # The rest are for the further questions.
    IMAGE = "image"
    ADAPTER = "adapter"
    LENGTHY = "lengthy"
    UNTHINKING = "unthinking"
    TASK = "task"


class Token(Struct, frozen=True, array_like=True):
    text: str
    logprob: float
    # The likeliest tokens in its place, with their logprobs.
    top: dict[str, float]


class Answer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    question: str
    mode: AskMode = field(name="way")
    is_chat: bool
    # A fingerprint of the prompt. Only answers with the same one are compared.
    asked: str
    # Its end, if it is long.
    prompt: str
    # Why there is no answer.
    problem: str | None = None
    timed_out: bool = False
    text: str = ""
    reasoning: str = ""
    only_thinks: bool = False
    finish: str | None = None
    tokens: tuple[Token, ...] = ()
    prompt_tokens: int | None = None
    # The rest is for a further question. The group that it is judged in, such as an adapter's name.
    about: str = ""
    # For a task with a known answer. None if the model was still thinking.
    is_right: bool | None = None
    # For a reproduction: what the request had beyond the common fields, and a task's expectation.
    request: dict[str, object] | None = None
    expect: dict[str, object] | None = None


class Further(Struct, frozen=True, kw_only=True):
    """What it said about images, through adapters, at length, and to tasks with known answers."""

    answers: tuple[Answer, ...] = ()
    # The most that were asked at once.
    streams: int = 1
    # The LoRA adapters that it lists.
    adapters: tuple[str, ...] = ()
    # What the versions have agreed on, so that they are asked the same. The first to get there decides.
    script: dict[str, str] = {}
    # The parts that `probes.budget` cut short, with how many of their questions were asked.
    cut_short: dict[str, int] = {}


class Embedding(Struct, frozen=True):
    input: str
    dimensions: int
    # Evenly spaced components, if there are many.
    vector: tuple[float, ...]
    # Alone, or in one request with the others.
    mode: AskMode = AskMode.ALONE
    # Of the whole vector. It is 1 where the server normalises.
    length: float | None = None


class Ranking(Struct, frozen=True):
    query: str
    documents: tuple[str, ...]
    scores: tuple[float, ...]
    # One document to a request, or all in one.
    mode: AskMode


class ProbeResult(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    # A fingerprint of the probe. Only results with the same one are compared.
    asked: str
    route: str
    asks_for_usage: bool = False
    # How many tries the server honoured and how many it did not. Others showed nothing.
    honoured: int = 0
    broken: int = 0
    problem: str | None = None
    # The start of its first response.
    response: str | None = None
    status: int | None = None
    # The type of each field of its responses, by its path.
    fields: dict[str, str] = {}
    metric_families: tuple[str, ...] = ()
    # The finish reason of its last whole response, and the most tokens that an answer took.
    finish: str | None = None
    tokens: int | None = None
    # A probe of the user's, for a reproduction.
    definition: dict[str, object] | None = None


class Death(Struct, frozen=True):
    """The engine stopped generating while it was probed."""

    # The probe's name, or one of `FURTHER_PARTS`, or None among the first questions.
    probe: str | None
    evidence: str


class Probing(Struct, frozen=True, kw_only=True):
    answers: tuple[Answer, ...] = ()
    embeddings: tuple[Embedding, ...] = ()
    rankings: tuple[Ranking, ...] = ()
    # None where they were not asked.
    further: Further | None = None
    api: tuple[ProbeResult, ...] = ()
    death: Death | None = None
    # `timeouts.probes` ran out.
    is_cut_short: bool = False
    duration_s: float = 0.0
    # What every request held, such as the model's name.
    common_fields: dict[str, object] = {}
    # The probes that a death or the timeout left no room for. None in a record that does not say.
    untried: tuple[str, ...] | None = None
    # Those left out since the probe that they build on was answered and never passed.
    pointless: tuple[str, ...] = ()
    # A fresh engine took over from one that had died.
    is_resumed: bool = False
    second_death: Death | None = None
    # Why the runner could not start that engine.
    trouble: str | None = None

    def with_answers_of(self, other: "Probing") -> "Probing":
        return replace(
            self, answers=other.answers, embeddings=other.embeddings, rankings=other.rankings, further=other.further
        )

    @property
    def deaths(self) -> dict[str | None, Death]:
        """By the probe that caused each."""
        return {death.probe: death for death in (self.second_death, self.death) if death}

    @property
    def deaths_in_answers(self) -> dict[str | None, Death]:
        """Those that `answers` judges. The others are for `api`."""
        return {cause: death for cause, death in self.deaths.items() if cause is None or cause in FURTHER_PARTS}
