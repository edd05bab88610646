"""What a row means. A row that is wrong raises `ValueError` with the fix; one that holds no request, `Skipped`."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from hotfire.common.units import MOST_TOKENS
from hotfire.traffic.conversations import is_message, messages_of
from hotfire.traffic.entry import LIMIT_FIELDS, Endpoint, Entry, Messages, user_says
from hotfire.traffic.names import Named, names, plain_name
from hotfire.traffic.rows import SHAPES

_REDACTED = "redacted-by-litellm"
_SHORTENED = "litellm_truncated"
# Hotfire's to decide, or the client's business with its gateway.
_NEVER_SENT = re.compile(
    r"model|messages|prompt|stream|stream_options|metadata|(extra_)?headers|api_\w+|litellm_\w+|proxy_server_request"
    r"|secret_fields|max_retries|num_retries|timeout"
)
_NOT_A_COMPLETION = "not a completion request"
_FAILED = "failed when recorded"


class Skipped(Exception):
    """The argument is the reason, as it is shown beside a count."""


class Arrival(NamedTuple):
    kind: str
    entry: Entry
    time: object = None
    time_unit_s: float = 1.0
    # For a session's later turn with no time of its own.
    delay_s: float | None = None
    unsent_keys: tuple[str, ...] = ()


def read_row(row: object) -> Arrival:
    if not isinstance(row, dict):
        return Arrival("prompts", Entry(_messages(row), as_messages=isinstance(row, list)))
    named = Named(row)
    # Beside a prompt, a key of another layout is only a label.
    has_prompt = plain_name(named.key("prompt")) in ("prompt", "text")
    if (named.has("calltype") and not has_prompt) or named.has("modelparameters") or named.has("proxyserverrequest"):
        kind, entry = "LiteLLM log", _litellm(named)
    elif isinstance(body := _unpacked(named.get("request")), dict) and not named.get("messages"):
        kind, entry = "OpenAI batch" if named.has("customid") else "request log", _batch(named, body)
    elif named.has("conversation") and not (has_prompt and isinstance(named.get("conversation"), str | int)):
        kind, entry = "ShareGPT", _sharegpt(named)
    elif named.has("instruction") and not named.has("messages") and plain_name(named.key("prompt")) != "prompt":
        kind, entry = "Alpaca", _alpaca(named)
    elif named.has("input_tokens") and not (named.get("messages") or named.get("prompt")):
        kind, entry = "trace", _trace(named)
    else:
        kind, entry = "prompts", _line(named)
    # Mooncake counts milliseconds. Bailian's traces have its keys and a chat_id, and count seconds.
    like_mooncake = any(map(named.has, ("inputlength", "outputlength", "textinput"))) and not named.has("chatid")
    in_ms = like_mooncake or plain_name(named.key("time")) == "timestampms"
    is_later_turn = named.has("sessionid") and isinstance(named.get("delay"), int | float)
    unsent = _unsent_keys(named, entry) if kind == "prompts" else ()
    return Arrival(
        kind,
        entry,
        named.get("time"),
        0.001 if in_ms else 1.0,
        named.get("delay") / 1000 if is_later_turn else None,
        unsent,
    )


def _unsent_keys(named: Named, entry: Entry) -> tuple[str, ...]:
    used = {*_own_keys(named), *entry.fields, "extra_body"}
    return tuple(key for key in named.row if key and key not in used and not _NEVER_SENT.fullmatch(key))


def _own_keys(named: Named) -> set[str]:
    return {named.key(name) for name in ("messages", "prompt", "system", "time", "input_tokens", "output_tokens", "id")}


def _unpacked(value: Any) -> Any:
    """A value that a table or a log may hold as the text of its JSON."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _count(value: object, name: str) -> int | None:
    if value is None or type(value) is int:
        number = value
    elif re.fullmatch(r"\d{1,3}([,.'\s]\d{3})+", text := str(value)):
        number = int(re.sub(r"\D", "", text))
    else:
        exact = float(text.replace(",", ".")) if re.fullmatch(r"\d+([.,]\d*)?([eE]\+?\d\d?)?", text) else -1.0
        number = int(exact) if exact.is_integer() else -1
    if number is not None and not 0 <= number <= MOST_TOKENS:
        raise ValueError(f"{name} is not a number of tokens; write a whole number up to {MOST_TOKENS:,}")
    return number


def _tokens(named: Named, meaning: str) -> int | None:
    return _count(named.get(meaning), named.key(meaning))


def _messages(value: object) -> Messages:
    if isinstance(value, str):
        if not value.strip():
            raise Skipped("empty")
        return user_says(value)
    if isinstance(value, list) and value and all(map(is_message, value)):
        return value
    raise ValueError(f"holds no prompt; {SHAPES}")


def _with_system(named: Named, messages: Messages) -> Messages:
    system = named.get("system")
    has_one = messages[0]["role"] == "system" or not isinstance(system, str)
    return messages if has_one else [{"role": "system", "content": system}, *messages]


def _fields(request: Mapping[str, Any], *, only_known: bool) -> dict[str, Any]:
    if only_known:
        known = {plain_name(name): name for name in names().request_fields}
        named = ((known.get(plain_name(key)), value) for key, value in request.items())
        fields = {name: _typed(name, value) for name, value in named if name and value not in (None, "", [])}
    else:
        fields = {name: value for name, value in request.items() if not _NEVER_SENT.fullmatch(name)}
    for name in fields.keys() & LIMIT_FIELDS:
        # llama.cpp's clients write -1 for no limit.
        if limit := None if fields[name] == -1 else _count(fields[name], name):
            fields[name] = limit
        else:
            del fields[name]
    return fields


def _typed(name: str, value: Any) -> Any:
    """A table holds numbers as text."""
    if isinstance(value, str) and name not in ("stop", "suffix", "grammar", "guided_regex", *LIMIT_FIELDS):
        with suppress(ValueError, RecursionError):
            return json.loads(re.sub(r"^(\d+),(\d+)$", r"\1.\2", value.lower() if value.isalpha() else value))
    return value


def _request(body: Mapping[str, Any], *, only_known: bool = False) -> Entry:
    prompt = body.get("messages") or body.get("prompt")
    if isinstance(prompt, list) and prompt and not isinstance(prompt[0], dict):
        if prompt[1:] or not isinstance(prompt[0], str):
            raise Skipped("several prompts or token ids in one request")
        prompt = prompt[0]
    endpoint: Endpoint = "chat" if body.get("messages") else "completions"
    return Entry(_messages(prompt), _fields(body, only_known=only_known), endpoint)


def _batch(named: Named, body: Mapping[str, Any]) -> Entry:
    url = str(named.get("url") or "").partition("?")[0].rstrip("/")
    if not url.endswith("completions") and (url or "input" in body):
        raise Skipped(_NOT_A_COMPLETION)
    return _request(body)


def _litellm(named: Named) -> Entry:
    if "completion" not in str(named.get("calltype") or "completion"):
        raise Skipped(_NOT_A_COMPLETION)
    if str(named.get("status")).lower() == "failure":
        raise Skipped(_FAILED)
    parameters, sent = (_mapping(named.get(name)) for name in ("modelparameters", "request"))
    sent = _mapping(sent.get("body")) or sent
    body = {**_fields(parameters, only_known=True), **_mapping(parameters.get("extra_body")), **sent}
    if not (body.get("messages") or body.get("prompt")):
        logged = _unpacked(named.get("messages"))
        body["prompt" if isinstance(logged, str) else "messages"] = logged
    with suppress(ValueError, Skipped):
        entry = _request(body)
        if _REDACTED not in (text := json.dumps(entry.messages)) and _SHORTENED not in text:
            return entry if entry.own_limit else replace(entry, output_tokens=_tokens(named, "output_tokens") or None)
    # The recorded length takes the place of its limit.
    fields = {name: value for name, value in _fields(body, only_known=False).items() if name not in LIMIT_FIELDS}
    return replace(
        _trace(named), fields=fields, endpoint="completions" if "text" in str(named.get("calltype")) else "chat"
    )


def _mapping(value: object) -> dict[str, Any]:
    return found if isinstance(found := _unpacked(value), dict) else {}


def _sharegpt(named: Named) -> Entry:
    turns = _unpacked(named.get("conversation")) or []
    if not (messages := messages_of(turns if isinstance(turns, list) else [turns])):
        raise Skipped("no turn of a user" if turns else "empty")
    return Entry(_with_system(named, messages), _with_tools(named), "chat")


def _with_tools(named: Named) -> dict[str, Any]:
    """A row's request fields. Data sets list bare functions as their tools."""
    fields = _fields(named.row, only_known=True)
    tools = fields.pop("tools", None) or []
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        raise ValueError('its tools are not a JSON list; write them like [{"name": "...", "parameters": {...}}]')
    wrapped = [tool if "function" in tool else {"type": "function", "function": tool} for tool in tools]
    return fields | ({"tools": wrapped} if wrapped else {})


def _alpaca(named: Named) -> Entry:
    text = "\n".join(
        str(part)
        for part in (named.get("instruction"), named.get("context") or named.get("question"))
        if part is not None
    )
    history = _unpacked(named.get("history")) or []
    if not isinstance(history, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        raise ValueError('its history is not a list of pairs; write it like [["question", "answer"]]')
    earlier = [
        {"role": role, "content": str(said)}
        for pair in history
        for role, said in zip(("user", "assistant"), pair, strict=True)
    ]
    return Entry(_with_system(named, earlier + _messages(text)), _with_tools(named), "chat")


def _trace(named: Named) -> Entry:
    lengths = _tokens(named, "input_tokens"), _tokens(named, "output_tokens")
    if not lengths[0] or lengths[1] == 0:
        raise Skipped("no tokens in or out")
    blocks = _unpacked(named.get("hashids")) or []
    if not isinstance(blocks, list):
        raise ValueError("its hash_ids are not a list; write them like [0, 1, 2]")
    return Entry(input_tokens=lengths[0], output_tokens=lengths[1], blocks=tuple(map(str, blocks)))


def _line(named: Named) -> Entry:
    if not (named.has("messages") or named.has("prompt")):
        raise ValueError(f"holds no prompt, under any name that hotfire knows; {SHAPES}")
    chat, prompt = _unpacked(named.get("messages")), named.get("prompt")
    if isinstance(chat, list) and isinstance(chat[0] if chat else None, dict) and "from" in chat[0]:
        chat = messages_of(chat)
    messages = _with_system(named, _messages(chat or ("" if prompt is None else prompt)))
    # A data set may name the model that wrote it. With a field of a request beside that, it is one.
    is_request = "stream" in named.row or ("model" in named.row and not names().request_fields.isdisjoint(named.row))
    own = {*_own_keys(named), "extra_body"}
    rest = {key: value for key, value in named.row.items() if key not in own}
    entry = Entry(
        messages,
        (_fields(rest, only_known=False) if is_request else {}) | _with_tools(named) | _mapping(named.get("extrabody")),
    )
    if not entry.own_limit:
        entry = replace(entry, output_tokens=_tokens(named, "output_tokens") or None)
    if entry.needs_chat or (chat and (entry.fields or is_request)):
        return replace(entry, endpoint="chat")
    return replace(entry, as_messages=bool(chat))
