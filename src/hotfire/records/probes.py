"""What the engine said to the questions and the probes that follow the load."""

from enum import StrEnum

from msgspec import Struct, field


class AskMode(StrEnum):
    """How a question was asked."""

    ALONE = "alone"
    WARM = "warm"
    CROWD = "crowd"
    LONG = "long"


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
    text: str = ""
    reasoning: str = ""
    only_thinks: bool = False
    finish: str | None = None
    tokens: tuple[Token, ...] = ()
    prompt_tokens: int | None = None


class Embedding(Struct, frozen=True):
    input: str
    dimensions: int
    # Evenly spaced components, if there are many.
    vector: tuple[float, ...]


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

    # The probe's name, or None among the questions.
    probe: str | None
    evidence: str


class Probing(Struct, frozen=True, kw_only=True):
    answers: tuple[Answer, ...] = ()
    embeddings: tuple[Embedding, ...] = ()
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

    @property
    def deaths(self) -> dict[str | None, Death]:
        """By the probe that caused each."""
        return {death.probe: death for death in (self.second_death, self.death) if death}
