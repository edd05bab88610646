"""The chat APIs beside OpenAI's chat completions: OpenAI's Responses, Anthropic's Messages and Ollama's own.

Their responses are translated into chat chunks, so that one set of expectations serves all four. This needs only the
standard library, since a reproduction gets a copy of it.
"""

import json
from typing import Any

RESPONSES, MESSAGES, OLLAMA_CHAT = "/v1/responses", "/v1/messages", "/api/chat"
PATHS = (RESPONSES, MESSAGES, OLLAMA_CHAT)
# The least that OpenAI's Responses API takes.
_USUAL_TOKENS = 16
_FINISH_OF_STATUS = {"completed": "stop", "incomplete": "length"}
_FINISH_OF_STOP_REASON = {"max_tokens": "length", "tool_use": "tool_calls", "end_turn": "stop"}


def greedy_request(path: str, prompt: str) -> dict[str, Any]:
    """A short request that is not streamed, without its model."""
    if path == RESPONSES:
        return {"input": prompt, "temperature": 0, "max_output_tokens": _USUAL_TOKENS, "store": False}
    messages = [{"role": "user", "content": prompt}]
    request = {"messages": messages, "temperature": 0, "max_tokens": _USUAL_TOKENS}
    if path == MESSAGES:
        return request
    # Some builds of llama.cpp serve chat completions at Ollama's route, and would not stop without max_tokens.
    return request | {"stream": False, "options": {"temperature": 0, "num_predict": _USUAL_TOKENS}}


def with_more_tokens(path: str, body: dict[str, Any], more: int) -> dict[str, Any]:
    """The request with a higher limit on its answer, in any API."""
    if path == OLLAMA_CHAT:
        options = body.get("options", {})
        return body | {"options": options | {"num_predict": options.get("num_predict", 0) + more}}
    key = "max_output_tokens" if path == RESPONSES else "max_tokens"
    return body | {key: body.get(key, 0) + more}


def is_ollama_stream(body: bytes) -> bool:
    """Ollama streams lines of JSON. Only in a stream does the last one end in a newline."""
    return body.endswith(b"\n") and body.startswith(b'{"') and b'"done":' in body.partition(b"\n")[0]


def as_chat(part: Any) -> Any:
    """A body or an event as the chat chunk that says the same. Anything else stays as it is."""
    kind = str(part.get("type"))
    if part.get("object") == "response" and part.get("status") not in ("queued", "in_progress"):
        return _of_a_response(part, with_text=True)
    if kind.startswith("response."):
        return _of_a_response_event(kind, part)
    if kind == "message":
        return _of_a_message(part)
    if kind in ("content_block_start", "content_block_delta", "message_delta"):
        return _of_a_message_event(kind, part)
    if "done" in part and "message" in part:
        return _of_ollama(part)
    return part


def _chunk(text: Any = None, reasoning: Any = None, calls: Any = None, finish: Any = None) -> dict[str, Any]:
    delta = {"content": text, "reasoning": reasoning, "tool_calls": calls}
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def _call(index: Any, call_id: Any, name: Any, arguments: Any) -> dict[str, Any]:
    return {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}


def _of_type(items: Any, kind: str) -> list[Any]:
    return [item for item in items or () if item.get("type") == kind]


def _text_of(items: Any, key: str) -> str:
    return "".join(piece.get("text") or "" for item in items for piece in item.get(key) or ())


def _of_a_response(response: Any, *, with_text: bool) -> Any:
    if response.get("error") or response.get("status") == "failed":
        return {"error": response.get("error") or "its status is failed"}
    output = response.get("output")
    calls = [
        _call(index, item.get("call_id"), item.get("name"), item.get("arguments"))
        for index, item in enumerate(_of_type(output, "function_call"))
    ]
    finish = _FINISH_OF_STATUS.get(response.get("status"))
    if not with_text:
        return _chunk(calls=calls, finish=finish)
    thoughts = _of_type(output, "reasoning")
    reasoning = _text_of(thoughts, "content") or _text_of(thoughts, "summary")
    return _chunk(_text_of(_of_type(output, "message"), "content"), reasoning, calls, finish)


def _of_a_response_event(kind: str, event: Any) -> Any:
    """A client shows the text as it comes, and takes the calls from the last event."""
    if kind == "response.output_text.delta":
        return _chunk(event["delta"])
    if kind in ("response.reasoning_text.delta", "response.reasoning_summary_text.delta"):
        return _chunk(reasoning=event["delta"])
    if kind == "response.output_item.done" and _is_a_broken_call(event["item"]):
        return {"error": f"a finished tool call's arguments are not JSON: {event['item'].get('arguments')!r}"}
    if kind in ("response.completed", "response.incomplete", "response.failed"):
        return _of_a_response(event["response"], with_text=False)
    return {}


def _is_a_broken_call(item: Any) -> bool:
    """Some clients act on each item as it ends."""
    if item.get("type") != "function_call" or item.get("status") == "incomplete":
        return False
    try:
        json.loads(item["arguments"])
    except ValueError:
        return True
    return False


def _finish_of(stop_reason: Any) -> Any:
    return _FINISH_OF_STOP_REASON.get(stop_reason, stop_reason)


def _of_a_message(message: Any) -> Any:
    blocks = message.get("content")
    text = "".join(block["text"] for block in _of_type(blocks, "text"))
    reasoning = "".join(block["thinking"] for block in _of_type(blocks, "thinking"))
    calls = [
        _call(index, block.get("id"), block.get("name"), json.dumps(block.get("input")))
        for index, block in enumerate(_of_type(blocks, "tool_use"))
    ]
    return _chunk(text, reasoning, calls, _finish_of(message.get("stop_reason")))


def _of_a_message_event(kind: str, event: Any) -> Any:
    if kind == "content_block_start":
        block = event["content_block"]
        if block.get("type") == "tool_use":
            return _chunk(calls=[_call(event.get("index"), block.get("id"), block.get("name"), "")])
        return _chunk(block.get("text"), block.get("thinking"))
    delta = event["delta"]
    if delta.get("type") == "input_json_delta":
        return _chunk(calls=[_call(event.get("index"), None, None, delta["partial_json"])])
    return _chunk(delta.get("text"), delta.get("thinking"), finish=_finish_of(delta.get("stop_reason")))


def _of_ollama(line: Any) -> Any:
    message, calls = line["message"], []
    for place, call in enumerate(message.get("tool_calls") or ()):
        function = call["function"]
        index = function.get("index", place)
        # Its API promises no id.
        calls.append(_call(index, f"#{index}", function.get("name"), json.dumps(function.get("arguments"))))
    finish = line.get("done_reason", "stop") if line["done"] else None
    return _chunk(message.get("content"), message.get("thinking"), calls, finish)
