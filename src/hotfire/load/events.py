"""The parts of a streamed completion event that the verdict depends on."""

import json
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

# Far beyond any engine, and small enough to add up and to store.
_Count = Annotated[int, Meta(ge=-1, le=2**32)]
_DEEPEST_TEXT = 8


class Delta(Struct, gc=False):
    content: str | list[Any] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[Any] | dict[str, Any] | None = None
    function_call: dict[str, Any] | None = None

    def all_text(self) -> str:
        """All generated text: reasoning, content and tool calls.

        vLLM has sent the same reasoning under both of its names, so only one counts.
        """
        text = self.reasoning_content or self.reasoning or self.refusal or ""
        if self.content or self.tool_calls or self.function_call:
            text += "".join(_texts([self.content, self.tool_calls, self.function_call], "text"))
        return text


def _texts(value: Any, key: str, depth: int = 0) -> list[str]:
    if depth > _DEEPEST_TEXT:
        return []
    if isinstance(value, dict):
        return [text for name, item in value.items() for text in _texts(item, name, depth + 1)]
    if isinstance(value, list):
        return [text for item in value for text in _texts(item, key, depth + 1)]
    return [value] if isinstance(value, str) and key in ("text", "name", "arguments") else []


class EventChoice(Struct, gc=False):
    index: int | None = 0
    text: str | None = None
    delta: Delta | None = None
    finish_reason: str | None = None
    error: Any = None


class UsageDetails(Struct, gc=False):
    reasoning_tokens: _Count | None = None


class EventUsage(Struct, gc=False):
    prompt_tokens: _Count | None = None
    completion_tokens: _Count | None = None
    completion_tokens_details: UsageDetails | None = None


class Event(Struct, gc=False):
    id: str | int | None = None
    choices: list[EventChoice] | None = None
    usage: EventUsage | None = None
    error: Any = None
    # Of an error that has no key of that name.
    message: Any = None


decode_event = msgspec.json.Decoder(Event).decode


def decode_leniently(data: bytes) -> Event | None:
    """Decodes an event that strict JSON refuses.

    Python servers write -Infinity for a log probability, and may split a surrogate pair over events.
    """
    try:
        return msgspec.convert(json.loads(data.decode()), Event)
    except (ValueError, RecursionError, msgspec.ValidationError):
        return None


def is_broken_json(data: bytes) -> bool:
    try:
        json.loads(data)
    except (ValueError, RecursionError):
        return data.startswith(b"{")
    return False


def error_message(data: bytes) -> str | None:
    """The engine's own words, if this is an error in any of the shapes that engines use."""
    try:
        body = json.loads(data)
    except (ValueError, RecursionError):
        return None
    if not isinstance(body, dict):
        return None
    is_error = "error" in (body.get("object"), body.get("type")) or ("message" in body and "code" in body)
    error = body.get("error") or body.get("detail") or (body if is_error else None)
    if not error:
        return None
    return str(error.get("message") or error) if isinstance(error, dict) else str(error)
