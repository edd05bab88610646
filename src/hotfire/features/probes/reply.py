"""Reads a response as a client would, whether it is one body or a stream.

It needs only the standard library, since a reproduction gets a copy of it.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .dialects import as_chat, is_ollama_stream

THINKING = "<think>"
_LEAST_LOGPROB = -99.0
_DEEPEST_FIELD = 7
_CONTENT = ("choices[].message.content", "choices[].delta.content")
_TYPES = {str: "string", int: "number", float: "number", bool: "boolean", list: "array", dict: "object"}


@dataclass
class Choice:
    text: str = ""
    reasoning: str = ""
    finish: str | None = None
    # By index, each with id, type, name and arguments.
    calls: dict[int, dict[str, Any]] = field(default_factory=dict)
    # Each token, its logprob, and the logprobs of the likeliest ones in its place.
    tokens: list[tuple[str, float, dict[str, float]]] = field(default_factory=list)

    @property
    def only_thinks(self) -> bool:
        """Whether it holds reasoning and no answer."""
        unparsed = self.text.lstrip().startswith(THINKING) and not self.text.partition("</think>")[2].strip()
        return not self.calls and (unparsed or bool(self.reasoning and not self.text.strip()))


@dataclass
class Reply:
    # None if there was no answer.
    status: int | None
    body: str
    is_stream: bool = False
    # The body, or a stream's events.
    parts: list[Any] = field(default_factory=list)
    choices: dict[int, Choice] = field(default_factory=dict)
    usage: dict[str, Any] = field(default_factory=dict)
    # Why a client could not read it.
    flaw: str | None = None

    @property
    def texts(self) -> list[str]:
        return [(choice.reasoning + choice.text).strip() for _, choice in sorted(self.choices.items())]

    def fields(self) -> dict[str, str]:
        """The type of each field that holds something, by its path, as in `choices[].message.content`."""
        found: dict[str, set[str]] = {}
        for path, kind in (entry for part in self.parts for entry in _fields(part, "")):
            found.setdefault(path, set()).add(kind)
        # Reasoning that the server has not parsed is no answer.
        thinks = any(choice.only_thinks for choice in self.choices.values())
        kept = {path: kinds for path, kinds in found.items() if not (thinks and path in _CONTENT)}
        return {path: " or ".join(sorted(kinds)) for path, kinds in kept.items()}


def read_reply(status: int | None, body: bytes) -> Reply:
    reply = Reply(status, body.decode(errors="replace"))
    lines = [line.decode(errors="replace") for line in body.splitlines()]
    events = [line[5:].strip() for line in lines if line.startswith("data:")]
    if is_ollama_stream(body):
        events = lines
    reply.is_stream = bool(events)
    try:
        reply.parts = [json.loads(text) for text in events or [reply.body] if text not in ("", "[DONE]")]
        for part in reply.parts if status == 200 else ():
            _add_part(reply, as_chat(part))
    except (ValueError, RecursionError) as error:
        reply.flaw = str(error) if type(error) is ValueError else "it is not JSON"
    except (AttributeError, LookupError, TypeError):
        reply.flaw = "a field has not the type that the API documents"
    return reply


def _add_part(reply: Reply, part: Any) -> None:
    if part.get("error") or "error" in (part.get("object"), part.get("type")):
        raise ValueError(f"it holds an error: {json.dumps(part.get('error') or part)}")
    if isinstance(part.get("usage"), dict):
        reply.usage = part["usage"]
    for given in part.get("choices") or ():
        choice = reply.choices.setdefault(int(given.get("index") or 0), Choice())
        message = given.get("delta") or given.get("message") or {}
        choice.text += given.get("text") or message.get("content") or ""
        choice.reasoning += message.get("reasoning_content") or message.get("reasoning") or ""
        choice.finish = str(given["finish_reason"]) if given.get("finish_reason") else choice.finish
        choice.tokens += _tokens(given.get("logprobs") or {})
        for place, call in enumerate(message.get("tool_calls") or ()):
            _add_call(choice, call, call.get("index") if reply.is_stream else place)


def _add_call(choice: Choice, piece: Any, index: Any) -> None:
    if not isinstance(index, int):
        raise ValueError("a streamed tool call has no index")
    call = choice.calls.setdefault(index, {"id": None, "type": None, "name": "", "arguments": ""})
    function = piece.get("function") or {}
    if call["id"] and piece.get("id") not in (None, "", call["id"]) and function.get("name"):
        raise ValueError(f"two tool calls have the index {index}, so a client joins them into one")
    if not isinstance(arguments := function.get("arguments"), str | None):
        raise ValueError(f"a tool call's arguments are a JSON {_TYPES[type(arguments)]}, and not a string")
    call["id"], call["type"] = call["id"] or piece.get("id"), call["type"] or piece.get("type")
    call["name"] += function.get("name") or ""
    call["arguments"] += arguments or ""


def _tokens(logprobs: Any) -> Iterator[tuple[str, float, dict[str, float]]]:
    """The tokens of either form: chat's list of entries, or the older lists side by side."""
    for entry in logprobs.get("content") or ():
        top = {str(other["token"]): _finite(other["logprob"]) for other in entry.get("top_logprobs") or ()}
        yield str(entry["token"]), _finite(entry["logprob"]), top
    tops = logprobs.get("top_logprobs") or [None] * len(logprobs.get("tokens") or ())
    for token, logprob, top in zip(
        logprobs.get("tokens") or (), logprobs.get("token_logprobs") or (), tops, strict=False
    ):
        yield str(token), _finite(logprob), {other: _finite(value) for other, value in (top or {}).items()}


def _finite(logprob: float | None) -> float:
    """A logprob that JSON can hold. Engines write minus infinity and NaN in several ways."""
    return round(max(logprob, _LEAST_LOGPROB), 3) if logprob is not None and math.isfinite(logprob) else _LEAST_LOGPROB


def _fields(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if value in (None, "", [], {}) or path.count(".") > _DEEPEST_FIELD:
        return
    if path:
        yield path, _TYPES[type(value)]
    if isinstance(value, list):
        for item in value[:8]:
            yield from _fields(item, f"{path}[]")
    # The keys of these are the model's, and not the server's.
    elif isinstance(value, dict) and not path.endswith(("arguments", ".input", "logprobs.top_logprobs[]")):
        for name, item in value.items():
            yield from _fields(item, f"{path}.{name}".lstrip("."))
