"""The keys of a matrix that can differ from cell to cell. docs/matrix.md describes them for users."""

import datetime
import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from hotfire.common.typed_yaml.convert import from_node, from_text, short_for, text_of
from hotfire.common.typed_yaml.nodes import Node
from hotfire.common.typed_yaml.types import Bytes, Fraction, PositiveSeconds, Seconds, Share, Words
from hotfire.common.units import MOST_TOKENS, parse_share, parse_size, parse_time
from hotfire.common.vocabulary import GpuVendor, StressStep

MOST_CONCURRENCY = 65_536
# The most requests that an open loop keeps open, where no concurrency is given.
OPEN_LOOP_CONCURRENCY = 256
_OPEN_LOOP_S = 30


class Span(Struct, frozen=True):
    """A length in tokens, or the range that lengths are drawn from."""

    low: int
    high: int


def parse_span(text: str) -> Span:
    match = re.fullmatch(r"\s*(\d{1,9})\s*(?:(?:-|\.\.|to)\s*(\d{1,9})\s*)?", text.replace("_", ""))
    span = Span(int(match[1]), int(match[2] or match[1])) if match else None
    if span is None or not 1 <= span.low <= span.high <= MOST_TOKENS:
        raise ValueError(f"{text!r} is not a length; write a number of tokens like 256, or a range like 100-500")
    return span


def _read_span(node: Node) -> Span:
    if node.entries.keys() == {"min", "max"}:
        return parse_span(f"{text_of(node.entries['min'])}-{text_of(node.entries['max'])}")
    return parse_span("-".join(text_of(item) for item in node.items))


class Images(Struct, frozen=True):
    count: int = 0
    width: int = 512
    height: int = 512


def parse_images(text: str) -> Images:
    match = re.fullmatch(r"(?:(\d{1,2})(?:$|\s*(?:x|of)\s+|\s+))?(?:(\d{1,4})x(\d{1,4}))?", text.strip().lower())
    if not match or not match[0] or (match[2] and not (int(match[2]) and int(match[3]))):
        raise ValueError(f"{text!r} is not understood; write a count like 2, or a size too, like 2 of 1024x768")
    return Images(int(match[1] or 1), int(match[2] or 512), int(match[3] or 512))


class GpuAmount(Struct, frozen=True):
    """A size, or a share of the GPU."""

    size_bytes: int | None = None
    share: float | None = None

    def of(self, total_bytes: int) -> int:
        return int(total_bytes * self.share) if self.share is not None else self.size_bytes or 0


def _parse_gpu_amount(text: str) -> GpuAmount:
    if not re.fullmatch(r"\s*([\d.]+\s*%|0?\.\d+)\s*", text):
        return GpuAmount(size_bytes=parse_size(text))
    if (share := parse_share(text)) > 1:
        raise ValueError(f"{text} is more than the GPU; the most is 100%")
    return GpuAmount(share=share)


def _parse_cap(text: str) -> int:
    if (size := parse_size(text)) < 6 << 20:
        raise ValueError(f"{text} is too small to start anything in; the least is 6MiB")
    return size


def _positive(text: str, what: str) -> float:
    if not re.fullmatch(r"\s*(\d{1,7}\.?\d*|\.\d+)\s*", text) or float(text) < 1e-6:
        raise ValueError(f"{text!r} is not a number above 0; write {what}")
    return float(text)


def _parse_rate(text: str) -> float:
    count, _, per = text.partition("/")
    return _positive(count, "requests a second like 5, or 300/min") / parse_time(f"1{per.strip()}")


def _parse_replay(text: str) -> float:
    switch = {"true": 1.0, "false": 0.0}.get(word := text.strip().lower())
    return (
        _positive(word.removesuffix("x"), "1 for the file's own pace, or 2 for twice as fast")
        if switch is None
        else switch
    )


def _parse_burstiness(text: str) -> float:
    return _positive(text, "1 for Poisson times, less for bursts, or more for an even pace")


_Length = Annotated[Span, from_node(_read_span)]
_GpuAmount = Annotated[GpuAmount, from_text(_parse_gpu_amount)]


class Workload(Struct, frozen=True):
    name: str | None = None
    endpoint: Literal["completions", "chat", "embeddings", "rerank"] | None = None
    requests: Annotated[int, Meta(ge=1)] | None = None
    duration: PositiveSeconds | None = None
    prompt_tokens: _Length = Span(256, 256)
    max_tokens: _Length = Span(128, 128)
    prefix: Literal["unique", "shared"] = "unique"
    prompts: str | None = None
    images: Annotated[Images, from_text(parse_images)] = Images()
    disconnect: Fraction = 0.0
    body: dict[str, Any] = {}
    seed: int = 0
    markers: bool = True
    quote: bool = False
    stream: bool = True
    turns: Annotated[int, Meta(ge=1, le=1000)] = 1
    rate: Annotated[float, from_text(_parse_rate)] | None = None
    burstiness: Annotated[float, from_text(_parse_burstiness)] = 1.0
    replay: Annotated[float, from_text(_parse_replay)] = 0.0

    def __post_init__(self) -> None:
        if self.rate and self.replay:
            raise ValueError("has both rate and replay; keep one")
        if self.burstiness != 1 and not self.rate:
            raise ValueError("burstiness shapes a rate; add rate, or remove it")
        if self.replay and not self.prompts:
            raise ValueError("replay needs a log or a trace with times; name it under prompts")
        if self.turns > 1 and self.prompts:
            raise ValueError("turns makes up conversations, and prompts names your own; keep one")
        if self.turns > 1 and self.endpoint not in (None, "chat"):
            raise ValueError("turns need the chat endpoint; set endpoint: chat")
        if self.requests and self.duration:
            raise ValueError("has both requests and duration; keep one")
        if self.images.count and self.endpoint not in (None, "chat"):
            raise ValueError("images need the chat endpoint; set endpoint: chat")
        if taken := self.body.keys() & {
            "stream",
            "prompt",
            "messages",
            "max_tokens",
            "max_completion_tokens",
        }:
            raise ValueError(f"hotfire sets {min(taken)} itself; remove it from body and use the workload's keys")

    @property
    def is_chat(self) -> bool:
        return self.endpoint == "chat" or self.images.count > 0 or self.turns > 1

    @property
    def pooled(self) -> str | None:
        """Its endpoint, if that is one which generates nothing."""
        return self.endpoint if self.endpoint in ("embeddings", "rerank") else None

    @property
    def is_open_loop(self) -> bool:
        """Whether requests go out by the clock, whether or not earlier ones have been answered."""
        return bool(self.rate or self.replay)

    @property
    def is_private(self) -> bool:
        """Whether its prompts and their answers have to stay out of messages."""
        return bool(self.prompts) and not self.quote

    def request_count(self, concurrency: int) -> int | None:
        """How many requests to send. None for a soak, which ends by the clock, and for a replay of a whole file."""
        if self.requests or self.duration or self.replay:
            return self.requests
        return (
            max(round(self.rate * _OPEN_LOOP_S), 8 * self.turns) if self.rate else max(2 * concurrency, 8) * self.turns
        )


def _parse_drift(text: str) -> float:
    if not re.fullmatch(r"\s*(\d{1,3}\.?\d*|\.\d+)\s*", text) or not float(text):
        raise ValueError(f"{text!r} is no change in logprob; write a number above 0, like 0.5")
    return float(text)


def _parse_starts(text: str) -> int:
    if not re.fullmatch(r"\s*\d{1,3}\s*", text) or 0 < int(text) < 6:
        raise ValueError(f"{text!r} starts cannot confirm a slowdown; write a number from 6 to 999, or 0 for none")
    return int(text)


class Limits(Struct, frozen=True):
    gpu_peak: _GpuAmount | None = None
    gpu_headroom: _GpuAmount | None = None
    host_peak: Bytes | None = None
    leak: Bytes | None = None
    ttft: PositiveSeconds | None = None
    min_kv_usage: Fraction | None = None
    gpu_increase: Share = 0.10
    host_increase: Share = 0.50
    capacity_drop: Fraction = 0.10
    throughput_drop: Fraction | None = None
    ttft_increase: Share | None = None
    answer_drift: Annotated[float, from_text(_parse_drift)] | None = None
    min_cosine: Fraction | None = None
    score_shift: Share | None = None
    token_time: PositiveSeconds | None = None
    token_gap: PositiveSeconds | None = None
    slowdown: Share | None = None
    counter_drop: Fraction = 0.5
    speed_starts: Annotated[int, from_text(_parse_starts)] = 20

    @property
    def sets_speed_cap(self) -> bool:
        return (self.ttft, self.token_time, self.token_gap) != (None, None, None)

    @property
    def sets_speed_comparison(self) -> bool:
        return (self.slowdown, self.throughput_drop, self.ttft_increase) != (None, None, None)


class Timeouts(Struct, frozen=True):
    startup: PositiveSeconds = 1200.0
    stall: PositiveSeconds = 120.0
    request: PositiveSeconds = 1800.0
    drain: Seconds = 45.0
    gpu: Seconds = 300.0
    probes: PositiveSeconds = 900.0


# In `probes.skip`, it stands for the prompts whose answers are compared.
QUESTIONS = "answers"
# These stand for the further questions, in the order in which they get their share of `probes.budget`.
FURTHER_PARTS = IMAGES, ADAPTERS, THINKING, LENGTHY, TASKS = (
    "answers.images",
    "answers.adapters",
    "answers.thinking",
    "answers.long",
    "answers.tasks",
)


class Probes(Struct, frozen=True):
    """The settings of the `answers` and `api` checks."""

    enabled: bool = True
    skip: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    strict: bool = False
    # Whether to ask for logprobs, and for output that a grammar constrains. Either has killed servers with
    # speculative decoding, so by default only an engine that hotfire starts is asked.
    logprobs: bool | None = None
    grammars: bool | None = None
    # For the further questions, at the baseline's pace.
    budget: Seconds = 60.0

    @property
    def asks_questions(self) -> bool:
        return self.enabled and QUESTIONS not in self.skip


class Stress(Struct, frozen=True):
    """The settings of the `stress` check."""

    # By default, every engine that hotfire starts.
    enabled: bool | None = None
    # For each version, at the baseline's pace.
    budget: PositiveSeconds = 300.0
    skip: tuple[StressStep, ...] = ()
    seed: int = 0
    # The most fresh starts of a version in which a failure is replayed and shrunk. With none, it counts at once.
    replay_starts: Annotated[int, Meta(ge=0, le=100)] = 1

    @property
    def steps(self) -> list[StressStep]:
        return [step for step in StressStep if step not in self.skip]


def _parse_volume(text: str) -> str:
    if not re.fullmatch(r"[^:]+:/[^:]*(:[a-zA-Z,]+)?", text):
        raise ValueError(f"{text!r} is not a volume; write it like ./data:/data or ./data:/data:ro")
    return text


def _parse_ulimit(text: str) -> str:
    if not re.fullmatch(r"-?\d+(:-?\d+)?", text):
        raise ValueError(f"{text!r} is not a limit; write it like -1 or 1024:4096")
    return text


def _parse_cpus(text: str) -> float:
    return _positive(text, "a number of CPUs like 4 or 0.5")


def _parse_url(text: str) -> str:
    """The text is never repeated, since it may hold a password."""
    if not re.fullmatch(r"https?://([\w.-]+|\[[\da-fA-F:]+])(:\d{1,5})?(/[^\s?#]*)?", text):
        raise ValueError("write it like https://llm.example.com, with no login or query; a key goes in api_key_env")
    return text


def _parse_variable(text: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", text):
        raise ValueError("write the name of the variable that holds the key, like PROD_API_KEY, and not the key")
    return text


class Docker(Struct, frozen=True):
    volumes: tuple[Annotated[str, from_text(_parse_volume)], ...] = ()
    shm_size: Bytes | None = None
    ipc: str | None = None
    ulimits: dict[str, Annotated[str, from_text(_parse_ulimit)]] = {}
    entrypoint: Words | None = None
    cpus: Annotated[float, from_text(_parse_cpus)] | None = None
    user: str | None = None
    workdir: str | None = None
    env_file: tuple[str, ...] = ()


def _parse_namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z\d]([a-z\d-]{0,61}[a-z\d])?", text):
        raise ValueError(f"{text!r} is not the name of a namespace; write it in lower case, like llm-serving")
    return text


class Kubernetes(Struct, frozen=True):
    enabled: bool = True
    # Default: the deployment's, or else the context's.
    namespace: Annotated[str, from_text(_parse_namespace)] | None = None
    context: str | None = None
    # A pod ends by itself after this. Default: 6 hours more than its load.
    deadline: PositiveSeconds | None = None


def _parse_date(text: str) -> str:
    try:
        return datetime.date.fromisoformat(text.strip()).isoformat()
    except ValueError:
        raise ValueError(f"{text!r} is not a date; write it like 2023-10-20") from None


class Settings(Struct, frozen=True):
    engine: str = "openai"
    url: Annotated[str, from_text(_parse_url)] | None = None
    api_key_env: Annotated[str, from_text(_parse_variable)] | None = None
    image: str | None = None
    conda: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    python: str | None = None
    pip_args: Words = ()
    pip_force: tuple[str, ...] = ()
    pip_before: Annotated[str, from_text(_parse_date)] | None = None
    command: Words | None = None
    args: Words = ()
    env: dict[str, str] = {}
    docker: Docker = Docker()
    kubernetes: Annotated[Kubernetes, short_for("enabled")] = Kubernetes(enabled=False)
    behaves_as: str | None = None
    gpus: Annotated[int, Meta(ge=0, le=1024)] | None = None
    gpu_vendor: GpuVendor | None = None
    min_card_size: Bytes | None = None
    simulate_card_size: Bytes | None = None
    memory: Annotated[int, from_text(_parse_cap)] | None = None
    workload: Workload = Workload()
    limits: Limits = Limits()
    timeouts: Timeouts = Timeouts()
    probes: Annotated[Probes, short_for("enabled")] = Probes()
    stress: Annotated[Stress, short_for("enabled")] = Stress()
    repeat: Annotated[int, Meta(ge=1, le=1000)] = 1
    reuse_engine: bool = False
