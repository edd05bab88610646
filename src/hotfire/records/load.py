"""What happened to the requests."""

from enum import StrEnum

from msgspec import Struct


class Fault(StrEnum):
    """The ways in which a response is not whole."""

    NO_CONNECTION = "no_connection"
    HTTP_STATUS = "http_status"
    BAD_HTTP = "bad_http"
    CUT_OFF = "cut_off"
    NOT_A_STREAM = "not_a_stream"
    BAD_EVENT = "bad_event"
    ERROR_EVENT = "error_event"
    MIXED_RESPONSES = "mixed_responses"
    OUT_OF_ORDER = "out_of_order"
    NO_FINISH_REASON = "no_finish_reason"
    BAD_FINISH_REASON = "bad_finish_reason"
    NO_TERMINATOR = "no_terminator"
    EMPTY = "empty"
    BAD_RESULT = "bad_result"
    TOO_FEW_TOKENS = "too_few_tokens"
    TOO_MANY_TOKENS = "too_many_tokens"
    PROMPT_CUT = "prompt_cut"
    TOO_LARGE = "too_large"
    STALLED = "stalled"
    TIMEOUT = "timeout"
    ENGINE_DIED = "engine_died"


class Degeneracy(StrEnum):
    """The ways in which a whole response is degenerate."""

    LOOP = "loop"
    BROKEN_UTF8 = "broken_utf8"
    ENDS_AT_ONCE = "ends_at_once"
    ONLY_REASONING = "only_reasoning"
    # These two are whole only because of what their request allows.
    LITTLE_TEXT = "little_text"
    BROKEN_CALL = "broken_call"


class Example(Struct, frozen=True):
    request: int
    at_s: float
    detail: str
    # The part of `detail` that is the engine's own error message, if it sent one.
    said: str = ""


class Latency(Struct, frozen=True):
    median_s: float
    p95_s: float
    max_s: float


class Timing(Struct, frozen=True, kw_only=True):
    """How fast one launch was once it was warm, and what else the runner was doing."""

    responses: int
    # The work: means over those responses.
    tokens: float
    prompt_tokens: float | None = None
    tokens_estimated: bool = False
    peak_open: int = 1
    peak_streaming: int = 1
    tokens_per_s: float
    first_token: Latency
    token_time: Latency | None = None
    longest_pause_s: float = 0.0
    # After the load, with nothing else open: a new prompt, and the same one again.
    cold_first_token_s: float | None = None
    warm_first_token_s: float | None = None
    # By the engine's counters: the share that came from the prefix cache, of the load's prompts and of a repeated one.
    cached_share: float | None = None
    repeat_cached_share: float | None = None
    # The share of the load's output that was accepted drafts.
    drafted_share: float | None = None
    driver_was_bottleneck: bool = False
    # Why a GPU slowed its clocks, by NVML.
    throttled: str | None = None
    # The share of the host's CPUs that programs other than the engine and hotfire took.
    others_cpu_share: float = 0.0


class RequestBar(Struct, frozen=True, array_like=True):
    """One request, in seconds from the start of the load. `outcome` is complete, hung_up or a fault."""

    request: int
    start_s: float
    first_token_s: float | None
    end_s: float
    outcome: str


class TokenRule(Struct, frozen=True):
    """An engine's token count of a generated prompt, as a sum over what the text holds."""

    fixed: float = 0.0
    per_word: float = 1.0
    per_character: float = 0.0
    per_sentence: float = 1.0
    measured: bool = False
    # For a server that does not generate: no input of the load is longer.
    longest_input: int | None = None


class LoadResult(Struct, frozen=True, kw_only=True):
    """What became of a load's requests. `sent` is `complete` plus `hung_up` plus all `faults`."""

    sent: int
    complete: int
    hung_up: int = 0
    # Planned, and given up because the engine was dead or hung.
    unsent: int = 0
    tokens: int = 0
    tokens_estimated: bool = False
    faults: dict[Fault, int] = {}
    examples: dict[Fault, Example] = {}
    # Of the responses with the fault `http_status`, how many had each status.
    statuses: dict[int, int] = {}
    stalled: bool = False
    duration_s: float = 0.0
    peak_open: int = 0
    peak_streaming: int = 0
    mean_prompt_tokens: float | None = None
    longest_prompt_tokens: int | None = None
    ttft: Latency | None = None
    between_tokens: Latency | None = None
    tokens_per_s: float | None = None
    longest_pause_s: float | None = None
    timing: Timing | None = None
    # Of the whole responses, how many were looked at, how many were degenerate, and the end of one of each kind.
    inspected: int = 0
    oddities: dict[Degeneracy, int] = {}
    odd_texts: dict[Degeneracy, str] = {}
    own_markers: int = 0
    crossed_markers: int = 0
    crossed_example: Example | None = None
    driver_cpu_share: float = 0.0
    driver_was_bottleneck: bool = False
    warnings: tuple[str, ...] = ()
    # Of an open loop: how many requests waited for a free stream, and the delay within which the driver sent 99%.
    held_back: int = 0
    send_delay_s: float | None = None
    bars: tuple[RequestBar, ...] = ()
    # With the workload, these rebuild the very requests that were sent.
    salt: str = ""
    sized_by: TokenRule = TokenRule()
    counted_by: TokenRule = TokenRule()
    # A fingerprint of the user's own prompts, if the load sent them.
    prompts_id: str | None = None
    common_fields: dict[str, object] = {}

    @property
    def broken(self) -> int:
        return sum(self.faults.values())

    @property
    def first_fault(self) -> Example | None:
        """The response that broke first."""
        return min(self.examples.values(), key=lambda example: example.at_s, default=None)


class Pressure(Struct, frozen=True, kw_only=True):
    """How hard the load pressed, by the engine's own metrics."""

    peak_kv_usage: float | None = None
    peak_running: float | None = None
    peak_waiting: float | None = None
    preemptions: float | None = None
