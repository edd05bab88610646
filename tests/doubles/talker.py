"""An OpenAI-compatible server with all that the probes ask for, a toy model behind it, and regressions to switch on.

The model's odds are a hash of its context. `--noise` shakes them, as another kernel would;
if it is "unsteady", anew each time that a prompt is asked.
"""

import argparse
import base64
import json
import math
import os
import random
import struct
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WORDS = [f" {start}{end}" for start in "bcdfghklmn" for end in ("ar", "en", "it", "ou", "yx")]

parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int)
parser.add_argument("--salt", default="")
parser.add_argument("--context", type=int, help="stated by /v1/models; without it, 4,096 and not stated")
parser.add_argument("--noise", type=float, default=0)
parser.add_argument("--has", action="append", default=[], help="a trait or a fault: see the calls of has()")
options = parser.parse_args()
has = options.has.__contains__
seen, asked, open_requests, lock = set(), Counter(), [], threading.Lock()


class Refusal(Exception):
    pass


def odds(context, noise, ask):
    rng, kernel = random.Random(context), random.Random(f"{noise}{context}{has('unsteady') and (ask, options.salt)}")
    logits = {word: rng.gauss(0, 2.5) + kernel.gauss(0, noise) for word in WORDS}
    total = math.log(sum(map(math.exp, logits.values())))
    return {word: logit - total for word, logit in sorted(logits.items(), key=lambda item: -item[1])}


def is_garbled(prompt):
    with lock:
        is_warm = prompt in seen
        seen.add(prompt)
        asked[prompt] += 1
    # The last of a batch sees the others as it arrives, and the first once it has waited.
    came_in_a_batch = len(open_requests) > 2
    if has("garbled in a batch"):
        time.sleep(0.05)
    return (
        has("soup")
        or (has("garbled when warm") and is_warm)
        or (has("garbled in a batch") and (came_in_a_batch or len(open_requests) > 2))
        or (has("garbled when long") and len(prompt.split()) > 150)
        or (has("garbled unless ascii") and not prompt.isascii())
    )


def generate(prompt, body, number, is_probe):
    """Each token with the odds in its place."""
    context, limit = prompt + "?" * is_garbled(prompt), body.get("max_tokens")
    if not has("ignores max_completion_tokens"):
        limit = body.get("max_completion_tokens") or limit
    rng = random.Random(None if has("ignores the seed") or "seed" not in body else f"{body['seed']}/{number}")
    ask = asked[prompt]
    for place in range(limit or 100):
        top = odds(context, options.noise, ask)
        penalised = {
            word: value - 3 * (has("penalty") and word in context[len(prompt) :]) for word, value in top.items()
        }
        word = max(penalised, key=penalised.get)
        if body.get("temperature", 1):
            (word,) = rng.choices(list(top), [math.exp(value) for value in top.values()])
        if has("loops") or (has("spoiled by the load") and is_probe) or (has("loops in the load") and not is_probe):
            word, top = " G", {" G": 0.0, " H": -9.0}
        if has("says !!!!"):
            word, top = "!!!!", {"!!!!": 0.0, "?": -9.0}
        if has("ends at once") and place:
            return
        context += word
        yield word, top


def calls_for(prompt, body):
    if not body.get("tools") or body.get("tool_choice") == "none" or body["messages"][-1]["role"] == "tool":
        return []
    if has("500 for tools"):
        raise Refusal(500, f"{'long ' * 28} {os.environ.get('MY_API_KEY')}")
    is_shy = has("no calls") or (has("shy") and "warm" in prompt)
    cities = [city for city in ("Oslo", "Lima") if city in prompt] * (not is_shy)
    functions = [{"name": "weather", "arguments": json.dumps({"city": city})} for city in cities]
    for function in functions if has("arguments as an object") else ():
        function["arguments"] = json.loads(function["arguments"])
    return [{"id": f"call{n}", "type": "function", "function": each} for n, each in enumerate(functions)]


def shaped_text(body):
    form = body.get("response_format") or {}
    if form.get("type") == "json_schema" and not has("ignores the schema"):
        return json.dumps({name: each["enum"][0] for name, each in form["json_schema"]["schema"]["properties"].items()})
    return '{"a": 1}' if form.get("type") == "json_object" else None


def prompt_of(body, is_chat):
    if not is_chat:
        return body["prompt"]
    if not isinstance(body.get("messages"), list):
        raise Refusal(422 if has("422") else 400, "messages must be a list")
    contents = (message["content"] or "" for message in body["messages"])
    texts = [each if isinstance(each, str) else "".join(part["text"] for part in each) for each in contents]
    return "system: be good " * has("another template") + "\n".join(texts)


def choice_for(body, prompt, number, is_probe):
    tokens = list(generate(prompt, body, number, is_probe))
    text, finish = "".join(word for word, _ in tokens), "stop" if has("ends at once") else "length"
    stops = [text.index(stop) for stop in body.get("stop") or () if stop in text and not has("ignores stop")]
    if stops or shaped_text(body):
        text, finish = shaped_text(body) or text[: min(stops)], "stop"
    text = text.replace("e", "\ufffd") if has("broken utf-8") else text.replace(" ", "") if has("no spaces") else text
    message = {"role": "assistant", "content": text}
    if has("thinks"):
        thought = {"reasoning" if has("renames reasoning") else "reasoning_content": " hm"}
        message |= thought | ({"content": None} if has("never answers") and is_probe else {})
        finish = "stop" if has("never answers") and is_probe else finish
    if has("thinks on and on") and is_probe:
        message["content"], finish = None, "length"
    if calls := calls_for(prompt, body):
        message, finish = message | {"content": None, "tool_calls": calls}, "tool_calls"
    return {"index": number, "message": message, "finish_reason": finish}, tokens


def logprobs_of(tokens, body, is_chat):
    count = body.get("logprobs") and body.get("top_logprobs" if is_chat else "logprobs")
    if not count or has("no logprobs"):
        return None
    if has("spells without spaces"):
        tokens = [(word.strip(), {other.strip(): value for other, value in top.items()}) for word, top in tokens]
    tops = [dict(list(top.items())[:count]) for _, top in tokens]
    if not is_chat:
        own = [top[word] for word, top in tokens]
        return {"tokens": [word for word, _ in tokens], "token_logprobs": own, "top_logprobs": tops}
    return {
        "content": [
            {
                "token": word,
                "logprob": every[word],
                "top_logprobs": [{"token": t, "logprob": v} for t, v in top.items()],
            }
            for (word, every), top in zip(tokens, tops, strict=True)
        ]
    }


def deltas_of(message, is_probe):
    yield {name: value for name, value in message.items() if name not in ("content", "tool_calls")}
    if has("streams marks") and is_probe and message["content"]:
        message = message | {"content": "! " * 8}
    yield from ({"content": " " * bool(n) + word} for n, word in enumerate((message["content"] or "").split(" ")))
    for index, call in enumerate(message.get("tool_calls", ())):
        index, arguments = 0 if has("every index is 0") else index, call["function"]["arguments"]
        pieces = (
            [arguments[:7], arguments[7 + has("drops a character") :]] if isinstance(arguments, str) else [arguments]
        )
        yield {"tool_calls": [call | {"index": index, "function": {"name": "weather", "arguments": ""}}]}
        yield from ({"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in pieces)


def embedding_of(text, body):
    rng = random.Random("unknown" if has("loses upper case") and text.isupper() else text)
    vector = [rng.gauss(0, 1) + random.gauss(0, min(options.noise, 0.05)) for _ in range(384)]
    return (
        base64.b64encode(struct.pack("384f", *vector)).decode() if body.get("encoding_format") == "base64" else vector
    )


def refuse_or_die(probe, body):
    """The faults that depend on what has been asked so far."""
    is_load = probe is None and body.get("max_tokens", 0) > 4
    with lock:
        asked[is_load, probe] += 1
        loads, number = asked[True, None], asked[is_load, probe]
    if (has("dies in the load") and is_load) or (has("dies of logprobs asked") and body.get("logprobs")):
        os._exit(1)
    if has("503 once") and is_load and number == 3:
        raise Refusal(503, "busy")
    if has("429 for the first question") and (probe, number) == ("answers", 1):
        raise Refusal(429, "slow down")
    is_locked_out = (
        (has("401 in the load") and is_load and number > 2)
        or (has("401 after the load") and loads and not is_load)
        or (has("401 from chat_stream on") and asked[False, "chat_stream"])
    )
    if is_locked_out:
        raise Refusal(401, "the key has expired")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body, kind="application/json"):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        metrics = "requests_total 1\n" + "queue_size 0\n" * (not has("loses a metric"))
        models = {"object": "list", "data": [{"id": "toy", "object": "model", "created": 1, "owned_by": "us"}]}
        models["data"][0] |= {"max_model_len": options.context} if options.context else {}
        self.answer(200, metrics if self.path == "/metrics" else models)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        probe = self.headers["X-Hotfire-Probe"]
        open_requests.append(self)
        try:
            refuse_or_die(probe, body)
            if has(f"dies of {probe}"):
                print("RuntimeError: it broke", flush=True)
                os._exit(1)
            if has(f"hangs up on {probe}") and probe not in seen:
                seen.add(probe)
                return
            if has(f"hangs on {probe}"):
                time.sleep(600)
            if (has("500 for null") and None in body.values()) or (has(f"stumbles on {probe}") and probe not in seen):
                seen.add(probe)
                raise Refusal(500, "it went wrong")
            if body["model"] != "toy":
                raise Refusal(404, "no such model")
            self.embed(body) if self.path == "/v1/embeddings" else self.complete(body, probe is not None)
        except Refusal as refusal:
            self.answer(refusal.args[0], {"error": {"message": refusal.args[1], "type": "invalid_request_error"}})
        finally:
            open_requests.remove(self)

    def embed(self, body):
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        data = [{"object": "embedding", "index": n, "embedding": embedding_of(t, body)} for n, t in enumerate(texts)]
        self.answer(
            200, {"object": "list", "model": "toy", "data": data, "usage": {"prompt_tokens": 1, "total_tokens": 1}}
        )

    def complete(self, body, is_probe):
        is_chat = "chat" in self.path
        prompt = prompt_of(body, is_chat)
        if len(prompt.split()) > (options.context or 4096):
            raise Refusal(500 if has("500 when too long") else 400, "the prompt is too long")
        made = [choice_for(body, prompt, n, is_probe) for n in range(1 if has("one choice") else body.get("n") or 1)]
        counts = {"prompt_tokens": len(prompt.split()), "completion_tokens": sum(len(tokens) for _, tokens in made)}
        usage = {"usage": counts | {"total_tokens": sum(counts.values())}}
        kind = ("chat.completion.chunk" if body.get("stream") else "chat.completion") if is_chat else "text_completion"
        envelope = {"id": "a", "object": kind, "created": "now" if has("created as text") else 1, "model": "toy"}
        envelope |= {} if has("loses its timings") else {"timings": {"prompt_ms": 1}}
        envelope |= {"new_field": 1} if has("adds a field") else {}
        choices = [choice | {"logprobs": logprobs_of(tokens, body, is_chat)} for choice, tokens in made]
        if not body.get("stream"):
            for choice in () if is_chat else choices:
                choice["text"] = choice.pop("message")["content"] or ""
            self.answer(200, envelope | usage | {"choices": choices})
            return
        events = []
        for choice in choices:
            parts = [
                {"delta": each} if is_chat else {"text": each.get("content", "")}
                for each in deltas_of(choice.pop("message"), is_probe)
            ]
            last = ({"delta": {}} if is_chat else {"text": ""}) | choice
            events += [{"choices": [part]} for part in (*({"index": choice["index"], **each} for each in parts), last)]
        if body.get("stream_options") or not has("usage only if asked"):
            events.append({"choices": []} | usage)
        text = "".join(f"data: {json.dumps(envelope | event)}\n\n" for event in events)
        self.answer(200, text + "data: [DONE]\n\n", "text/event-stream")


class Server(ThreadingHTTPServer):
    request_queue_size = 256


if __name__ == "__main__":
    Server(("127.0.0.1", options.port), Handler).serve_forever()
