"""A request, what a whole response to it has to be, and how it turned out."""

from collections.abc import Callable
from dataclasses import dataclass, field

from hotfire.engines.profile import Stream
from hotfire.records.load import Fault


@dataclass(frozen=True, slots=True)
class Expectation:
    max_tokens: int
    stream: Stream = field(default_factory=Stream)
    choices: int = 1
    length_forced: bool = False
    least_prompt_tokens: int = 0
    prompt_tokens: int = 0
    # The text begins with the prompt.
    echoes: bool = False
    streams: bool = True
    # The request's own `stop` may match at once.
    may_stop_at_once: bool = False
    # A parser keeps a call back until it is whole, so one that the limit cuts shows no text.
    may_call_tools: bool = False
    # No message may quote the response.
    is_private: bool = False
    # For a request that generates nothing: its endpoint, and how many vectors or scores are due.
    pooled: str | None = None
    results: int = 0


@dataclass(frozen=True, slots=True)
class Request:
    index: int
    path: str
    body: bytes
    expectation: Expectation
    # Hang up after this many chunks of text; 0 is before the first.
    hang_up_after: int | None = None
    # How long one that hangs up before the first waits for it. By default, less than a real prefill takes.
    hang_up_s: float = 0.01
    # The number of the marker in its prompt.
    marker: int | None = None
    # Makes the conversation's next request from this one's answer.
    next_turn: Callable[[str], "Request"] | None = None


@dataclass(slots=True)
class Outcome:
    fault: Fault | None = None
    detail: str = ""
    # The part of `detail` that is the engine's own error message, if it sent one.
    said: str = ""
    status: int | None = None
    hung_up: bool = False
    text: str = ""
    # It holds reasoning and no answer.
    only_thinks: bool = False
    has_broken_call: bool = False
    tokens: int = 0
    tokens_estimated: bool = False
    prompt_tokens: int | None = None
    # How long after it was due it was sent.
    queued_s: float = 0.0
    streamed: bool = True
    started_at: float = 0.0
    first_token_at: float | None = None
    last_token_at: float = 0.0
    longest_pause_s: float = 0.0
    ended_at: float = 0.0


class BrokenResponse(Exception):
    def __init__(self, fault: Fault, detail: str) -> None:
        self.fault = fault
        self.detail = detail
