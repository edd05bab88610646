"""Reads one response's events and holds them to the protocol. The first fault raises `BrokenResponse`."""

import json
import re

import msgspec

from hotfire.common.text import excerpt
from hotfire.common.units import KIB, MIB
from hotfire.load.events import Delta, Event, EventChoice, decode_event, decode_leniently, error_message, is_broken_json
from hotfire.load.request import BrokenResponse, Expectation
from hotfire.load.sse import Framer, parse_block
from hotfire.records.load import Fault
from hotfire.traffic.privacy import WITHHELD

LARGEST_EVENT_BYTES = 8 * MIB
_KEPT_TEXT_BYTES = 256 * KIB
_KEPT_OPENING_BYTES = 8 * KIB
# Far beyond any tokenizer, so that only a stream without end is stopped before its usage is seen.
_MOST_CHUNKS_A_TOKEN = 16
_MOST_BYTES_A_TOKEN = 512
_EXCEPTION = re.compile(rb"[\w.]{0,200}(Error|Exception): ")


class Response:
    __slots__ = (
        "_calls",
        "_done",
        "_events",
        "_expectation",
        "_framer",
        "_id",
        "_most_bytes",
        "_most_chunks",
        "_opening",
        "chunks",
        "completion_tokens",
        "finish_reasons",
        "prompt_tokens",
        "reasoning_chunks",
        "reasoning_tokens",
        "silent_chunks",
        "text",
        "text_bytes",
    )

    def __init__(self, expectation: Expectation) -> None:
        self._expectation = expectation
        asked = expectation.max_tokens * expectation.choices
        self._most_chunks = asked * _MOST_CHUNKS_A_TOKEN + 64
        self._most_bytes = asked * _MOST_BYTES_A_TOKEN + expectation.prompt_tokens * 16 + MIB
        self._framer = Framer()
        self._id: str | int | None = None
        self._done = False
        # The arguments so far, by choice and call.
        self._calls: dict[tuple[object, object], str] = {}
        self._events = False
        self._opening = b""
        self.chunks = 0
        self.silent_chunks = self.reasoning_chunks = 0
        self.text = bytearray()
        self.text_bytes = 0
        self.finish_reasons: dict[int, str] = {}
        self.prompt_tokens: int | None = None
        self.completion_tokens: int | None = None
        self.reasoning_tokens = 0

    def feed(self, data: bytes) -> bool:
        """Reads more of the body, and says whether it held generated text. This is the driver's hot path."""
        if not self._events:
            self._opening += data[: _KEPT_OPENING_BYTES - len(self._opening)]
        pieces: list[str] = []
        may_call_tools = self._expectation.may_call_tools
        try:
            for block in self._framer.feed(data):
                event = None
                if block.startswith(b"data:") and 10 not in block and len(block) <= LARGEST_EVENT_BYTES:
                    try:  # noqa: SIM105 (suppress costs a call for each event)
                        event = decode_event(block[5:])
                    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                        pass
                if event is None and (event := self._read_unusual(block)) is None:
                    continue
                choices = event.choices
                if (
                    event.id != self._id
                    or not choices
                    or self._done
                    or not self._events
                    or event.usage
                    or event.error
                    or event.message
                ):
                    self._read_envelope(event, block)
                for choice in choices or ():
                    delta = choice.delta
                    text = choice.text if delta is None else delta.content
                    if not text or type(text) is not str or (delta and (delta.reasoning_content or delta.reasoning)):
                        text = choice.text or (delta.all_text() if delta else "")
                        self.reasoning_chunks += bool(text and delta and not (delta.content or delta.tool_calls))
                    if may_call_tools and delta and (delta.tool_calls or delta.function_call):
                        self._read_calls(choice.index, delta)
                    if choice.finish_reason or self.finish_reasons or choice.index or choice.error:
                        self._read_ending(choice, event, text)
                    if text:
                        pieces.append(text)
                        if len(pieces) + self.chunks > self._most_chunks:
                            raise self._endless()
                    else:
                        self.silent_chunks += 1
        finally:
            if pieces:
                self._keep(pieces)
        if len(self._framer.pending) > LARGEST_EVENT_BYTES + 1:
            raise too_large()
        return bool(pieces)

    @property
    def only_thinks(self) -> bool:
        """Whether all of it is reasoning, in its own field or in tags that the server left in the text."""
        unparsed = self.text.lstrip().startswith(b"<think>") and b"</think>" not in self.text
        return unparsed or 0 < self.chunks == self.reasoning_chunks

    def _read_calls(self, choice: int | None, delta: Delta) -> None:
        calls = delta.tool_calls or {"function": delta.function_call}
        for place, call in enumerate(calls if isinstance(calls, list) else [calls]):
            if isinstance(call, dict) and isinstance(function := call.get("function"), dict):
                key, more = (choice, str(call.get("index", place))), function.get("arguments") or ""
                self._calls[key] = self._calls.get(key, "") + (more if isinstance(more, str) else json.dumps(more))

    @property
    def has_broken_call(self) -> bool:
        """A model may write one by itself, so it counts only against the baseline."""
        try:
            for arguments in () if "length" in self.finish_reasons.values() else self._calls.values():
                json.loads(arguments or "{}")
        except (ValueError, RecursionError):
            return True
        return False

    def quote(self, text: str | bytes) -> str:
        return WITHHELD if self._expectation.is_private else excerpt(text, 200)

    def _keep(self, pieces: list[str]) -> None:
        text = "".join(pieces).encode(errors="replace")
        self.chunks += len(pieces)
        if self.text_bytes < _KEPT_TEXT_BYTES:
            self.text += text
        self.text_bytes += len(text)
        if self.text_bytes > self._most_bytes:
            raise self._endless()

    def _endless(self) -> BrokenResponse:
        return BrokenResponse(
            Fault.TOO_MANY_TOKENS,
            f"still going, far past the {self._expectation.max_tokens} tokens asked for",
        )

    def _read_unusual(self, raw: bytes) -> Event | None:
        if len(raw) > LARGEST_EVENT_BYTES:
            raise too_large()
        block = parse_block(raw)
        for line in block.strays:
            if line.startswith(b"error:"):
                raise _error(line[6:])
            if error_message(line) or _EXCEPTION.match(line):
                raise _error(line)
        if block.name == b"error":
            raise _error(block.data)
        data = block.data.strip()
        if data == b"[DONE]":
            self._events = self._done = True
        if data in (b"", b"[DONE]"):
            return None
        event = decode_leniently(data)
        if event and (event.choices is not None or event.usage or event.error):
            return event
        if error_message(data):
            raise _error(data)
        # An event with a name of its own, such as ping, is no part of the completion.
        if block.name not in (b"", b"message") and not is_broken_json(data):
            return None
        raise BrokenResponse(Fault.BAD_EVENT, f"not a completion event: {self.quote(data)}")

    def _read_envelope(self, event: Event, block: bytes) -> None:
        self._events = True
        if event.error or event.message or not event.choices:
            data = parse_block(block).data
            if event.error or error_message(data):
                raise _error(data)
            if event.choices is None and event.usage is None:
                raise BrokenResponse(Fault.BAD_EVENT, f"not a completion event: {self.quote(data)}")
        if self._done and event.choices:
            raise BrokenResponse(Fault.OUT_OF_ORDER, f"an event came after [DONE]: {self.quote(block)}")
        if event.id and event.id != self._id:
            if self._id and self._expectation.stream.stable_id:
                ids = excerpt(f"{self._id} and {event.id}", 200)
                raise BrokenResponse(Fault.MIXED_RESPONSES, f"one stream held the events of {ids}")
            self._id = event.id
        if event.usage:
            # Ollama sends zeros until the end, and others a running total.
            self.prompt_tokens = event.usage.prompt_tokens or self.prompt_tokens
            self.completion_tokens = event.usage.completion_tokens or self.completion_tokens
            if details := event.usage.completion_tokens_details:
                self.reasoning_tokens = details.reasoning_tokens or self.reasoning_tokens

    def _read_ending(self, choice: EventChoice, event: Event, text: str) -> None:
        if choice.error:
            raise BrokenResponse(Fault.ERROR_EVENT, excerpt(str(choice.error)))
        index, reason = choice.index or 0, choice.finish_reason
        if not 0 <= index < self._expectation.choices:
            raise BrokenResponse(Fault.MIXED_RESPONSES, f"an event is for choice {index}, which nobody asked for")
        if reason and reason not in self._expectation.stream.finish_reasons:
            said = f", after the text {self.quote(text)!r}" if text else ""
            raise BrokenResponse(Fault.BAD_FINISH_REASON, f"the finish reason is {excerpt(reason, 50)!r}{said}")
        if earlier := self.finish_reasons.get(index):
            if text:
                raise BrokenResponse(Fault.OUT_OF_ORDER, f"text came after the finish reason: {self.quote(text)!r}")
            # Some servers say it again in the event that carries the usage.
            if reason and (reason != earlier or not event.usage):
                raise BrokenResponse(Fault.OUT_OF_ORDER, f"it finished twice: {earlier!r}, then {reason!r}")
        elif reason:
            self.finish_reasons[index] = reason

    def end(self) -> None:
        """Holds the whole stream to the protocol. Call it when the transport has ended properly."""
        if not self._events and self._opening.lstrip().startswith((b"{", b"[", b"<")):
            if error_message(self._opening):
                raise _error(self._opening)
            raise BrokenResponse(Fault.NOT_A_STREAM, f"the body is no event stream: {self.quote(self._opening)}")
        # An event without its blank line does not count, but it may be the terminator or say what went wrong.
        if (rest := bytes(self._framer.pending)) and (event := self._read_unusual(rest)):
            self._read_envelope(event, rest)
            raise BrokenResponse(Fault.CUT_OFF, f"the stream ended inside an event: {self.quote(rest)}")
        if not self._events:
            raise BrokenResponse(Fault.EMPTY, "the stream held no event")
        if len(self.finish_reasons) < self._expectation.choices:
            raise BrokenResponse(Fault.NO_FINISH_REASON, f"it ended after {self.chunks} chunks with no finish reason")
        if self._expectation.may_call_tools and "tool_calls" in self.finish_reasons.values() and not self._calls:
            raise BrokenResponse(Fault.BAD_FINISH_REASON, "it finished with 'tool_calls' and called no tool")
        if self._expectation.stream.terminator and not self._done:
            raise BrokenResponse(Fault.NO_TERMINATOR, "it ended without data: [DONE]")


def _error(data: bytes) -> BrokenResponse:
    return BrokenResponse(Fault.ERROR_EVENT, excerpt(error_message(data) or _message_of(data)))


def _message_of(data: bytes) -> bytes:
    return data.strip() or b"an error event with no message"


def too_large() -> BrokenResponse:
    return BrokenResponse(Fault.TOO_LARGE, f"one event is over {LARGEST_EVENT_BYTES // MIB} MiB")
