"""The talker's /v1/responses, /v1/messages and /api/chat. Each words the answer to a chat request."""

import json


def as_events(events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def as_tools(tools, schema_key):
    return [{"function": {"name": tool["name"], "parameters": tool[schema_key]}} for tool in tools or ()]


def responses(body, choose, has):
    messages = [{"role": "user", "content": body["input"]}]
    chat = {"messages": messages, "max_tokens": body["max_output_tokens"], "temperature": body["temperature"]}
    message, finish = choose(chat | {"tools": as_tools(body.get("tools"), "parameters")})
    text = message["content"] or ""
    output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}]
    output += [
        {"type": "function_call", "call_id": None if has("no call_id") else call["id"], **call["function"]}
        for call in message.get("tool_calls", ())
    ]
    status = "incomplete" if finish == "length" else "completed"
    usage = {} if has("no usage in responses") else {"usage": {"input_tokens": 1, "output_tokens": 1}}
    response = {"object": "response", "status": status, "error": None, "output": output} | usage
    if not body.get("stream"):
        return json.dumps(response)
    events = [{"type": "response.output_text.delta", "delta": piece} for piece in (text[:5], text[5:])]
    for call in output[1:]:
        item = call | {"arguments": call["arguments"][:-1]} if has("an item's arguments are cut") else call
        events.append({"type": "response.output_item.done", "item": item})
    return as_events(events + [{"type": f"response.{status}", "response": response}] * (not has("responses never end")))


def messages(body, choose, has):
    message, finish = choose(body | {"tools": as_tools(body.get("tools"), "input_schema")})
    reason = {"stop_reason": {"length": "max_tokens", "tool_calls": "tool_use"}.get(finish, "end_turn")}
    text = message["content"] or ""
    if not body.get("stream"):
        return json.dumps(
            {"type": "message", "role": "assistant", "content": [{"type": "text", "text": text}]} | reason
        )
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": text[has("messages lose a word") * 4 :]})]
    for call in message.get("tool_calls", ()):
        use = {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": {}}
        blocks.append((use, {"type": "input_json_delta", "partial_json": call["function"]["arguments"]}))
    events = [{"type": "message_start", "message": {"type": "message", "content": []}}]
    for index, (block, delta) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
    usage = {} if has("no usage in messages") else {"usage": {"output_tokens": 1}}
    return as_events([*events, {"type": "message_delta", "delta": reason} | usage, {"type": "message_stop"}])


def ollama_chat(body, choose, has):
    options = body["options"]
    message, finish = choose(body | {"max_tokens": options["num_predict"], "temperature": options["temperature"]})
    read = str if has("ollama's arguments as text") else json.loads
    functions = (call["function"] for call in message.get("tool_calls", ()))
    calls = [{"function": each | {"arguments": read(each["arguments"])}} for each in functions]
    said = {"role": "assistant", "content": message["content"] or "", "tool_calls": calls}
    end = {"done": True, "done_reason": "length" if finish == "length" else "stop", "eval_count": 1}
    if not body["stream"]:
        return json.dumps({"message": said} | end)
    lines = [{"message": said, "done": False}, {"message": {"content": ""}} | end]
    return "".join(json.dumps(line) + "\n" for line in lines)


ROUTES = {"/v1/responses": responses, "/v1/messages": messages, "/api/chat": ollama_chat}
