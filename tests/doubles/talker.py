"""An OpenAI-compatible server with all that the probes ask for, a toy model behind it, and regressions to switch on.

The model's odds are a hash of its context. `--noise` shakes them, as another kernel would;
if it is "unsteady", anew each time that a prompt is asked.
"""

import argparse
import functools
import json
import math
import random
import threading
import time
import zlib
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

if __package__:
    from . import other_apis, pooling, skills
else:
    import other_apis
    import pooling
    import skills

WORDS = [f" {start}{end}" for start in "bcdfghklmn" for end in ("ar", "en", "it", "ou", "yx")]


def parse_options(arguments=None):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--port", type=int)
    parser.add_argument("--salt", default="")
    parser.add_argument("--context", type=int, help="stated by /v1/models; without it, 4,096 and not stated")
    parser.add_argument("--noise", type=float, default=0)
    parser.add_argument("--has", action="append", default=[], help="a trait or a fault: see the calls of has()")
    parser.add_argument("--bug", dest="has", action="append", help="the same, as a flag that a search can take out")
    return parser.parse_known_args(arguments)[0]


class Refusal(Exception):
    pass


@functools.cache
def odds(context, noise, unsteadiness, tilt):
    rng, kernel = random.Random(context), random.Random(f"{noise}{context}{unsteadiness}")
    logits = {word: rng.gauss(0, 2.5) + kernel.gauss(0, noise) for word in WORDS}
    if tilt:
        logits = {word: logit + rng.gauss(0, tilt) for word, logit in logits.items()}
    total = math.log(sum(map(math.exp, logits.values())))
    return {word: logit - total for word, logit in sorted(logits.items(), key=lambda item: -item[1])}


class Talker:
    def __init__(self, options, process):
        self.options, self.process = options, process
        self.seen, self.asked, self.open_requests, self.lock = set(), Counter(), [], threading.Lock()

    def has(self, trait):
        return trait in self.options.has

    def is_garbled(self, prompt):
        with self.lock:
            is_warm = prompt in self.seen
            self.seen.add(prompt)
            self.asked[prompt] += 1
        # The last of a batch sees the others as it arrives, and the first once it has waited.
        came_in_a_batch = len(self.open_requests) > 2
        if self.has("garbled in a batch"):
            time.sleep(0.05)
        return (
            self.has("soup")
            or (self.has("garbled when warm") and is_warm)
            or (self.has("garbled in a batch") and (came_in_a_batch or len(self.open_requests) > 2))
            or (self.has("garbled when long") and len(prompt.split()) > 150)
            or (self.has("garbled unless ascii") and not prompt.isascii())
        )

    def generate(self, prompt, body, number, is_probe):
        """Each token with the odds in its place."""
        context, limit = prompt + "?" * self.is_garbled(prompt), body.get("max_tokens")
        if not self.has("ignores max_completion_tokens"):
            limit = body.get("max_completion_tokens") or limit
        rng = random.Random(None if self.has("ignores the seed") or "seed" not in body else f"{body['seed']}/{number}")
        ask = self.asked[prompt]
        if is_probe and (limit or 0) > 48 and not self.has("long-winded"):
            limit = 20
        for place in range(limit or 100):
            context += "?" * (place == 40 and self.has("garbled from token 40"))
            top = odds(context, self.options.noise, self.unsteadiness(ask), self.tilt_for(body))
            word = next(iter(top))
            if self.has("penalty"):
                penalised = {word: value - 3 * (word in context[len(prompt) :]) for word, value in top.items()}
                word = max(penalised, key=penalised.get)
            if body.get("temperature", 1):
                (word,) = rng.choices(list(top), [math.exp(value) for value in top.values()])
            if (
                self.has("loops")
                or (self.has("spoiled by the load") and is_probe)
                or (self.has("loops in the load") and not is_probe)
            ):
                word, top = " G", {" G": 0.0, " H": -9.0}
            if self.has("says !!!!"):
                word, top = "!!!!", {"!!!!": 0.0, "?": -9.0}
            if self.has("ends at once") and place:
                return
            context += word
            yield word, top

    def unsteadiness(self, ask):
        if self.has("noisy in each launch"):
            return self.process.pid
        return self.has("unsteady") and (ask, self.options.salt)

    def tilt_for(self, body):
        if body.get("model") != "tuned" or self.has("ignores its adapter"):
            return 0
        return 2 if self.has("another adapter") else 0.15

    def text_of(self, part):
        if part["type"] == "text":
            return part["text"]
        if self.has("dies of an image"):
            self.process.exit(1)
        if self.has("hangs on an image"):
            self.process.hang()
        if self.has("drops images"):
            return ""
        if not self.has("sees"):
            raise Refusal(400, "this model takes no images")
        return f"{zlib.crc32(part['image_url']['url'].encode()) + self.has('sees wrongly')} " * 32

    def is_reasoning(self, body):
        is_off = body.get("chat_template_kwargs", {}).get("enable_thinking") is False
        return self.has("reasons") and "messages" in body and (self.has("ignores the switch") or not is_off)

    def calls_for(self, prompt, body):
        if not body.get("tools") or body.get("tool_choice") == "none" or body["messages"][-1]["role"] == "tool":
            return []
        if self.has("no tool parser"):
            raise Refusal(400, "tool_choice requires --tool-call-parser to be set")
        if self.has("500 for tools"):
            raise Refusal(500, f"{'long ' * 28} {self.process.env.get('MY_API_KEY')}")
        if self.has("no calls") or (self.has("shy") and "warm" in prompt):
            return []
        tool = body["tools"][0]["function"]
        arguments = map(self.arguments_text, self.arguments_for(prompt, tool["parameters"]))
        functions = [{"name": tool["name"], "arguments": each} for each in arguments]
        for function in functions if self.has("arguments as an object") else ():
            function["arguments"] = json.loads(function["arguments"])
        return [{"id": f"call{n}", "type": "function", "function": each} for n, each in enumerate(functions)]

    def arguments_for(self, prompt, schema):
        """Those of each call: one for each city of the schema that the prompt names."""
        fields = schema["properties"]
        if "to" in fields:
            trips = [{"to": place, "people": 2} for place in self.arguments_for(prompt, fields["to"])]
            return [trip | {"to": json.dumps(trip["to"])} for trip in trips] if self.has("flat arguments") else trips
        if "item" in fields:
            return [skills.order_in(prompt, self.has)]
        if not fields:
            return [{}]
        known = fields["city"]["enum"]
        otherwise = prompt.split()[-1] if self.has("ignores a tool's schema") else known[0]
        return [{"city": city} for city in [city for city in known if city in prompt] or [otherwise]]

    def arguments_text(self, arguments):
        if self.has("nothing for no arguments") and not arguments:
            return ""
        text = json.dumps(arguments, ensure_ascii=False)
        return text.encode().decode("latin-1") if self.has("mangles arguments") else text

    def shaped_text(self, body):
        form = body.get("response_format") or {}
        if form.get("type") == "json_schema" and not self.has("ignores the schema"):
            return json.dumps(
                {name: each["enum"][0] for name, each in form["json_schema"]["schema"]["properties"].items()}
            )
        return '{"a": 1}' if form.get("type") == "json_object" else None

    def prompt_of(self, body, is_chat):
        if not is_chat:
            return body["prompt"]
        if not isinstance(body.get("messages"), list):
            raise Refusal(422 if self.has("422") else 400, "messages must be a list")
        contents = (message["content"] or "" for message in body["messages"])
        texts = [each if isinstance(each, str) else "".join(map(self.text_of, each)) for each in contents]
        return "system: be good " * self.has("another template") + "\n".join(texts)

    def choice_for(self, body, prompt, number, is_probe):
        tokens = list(self.generate(prompt, body, number, is_probe))
        text, finish = "".join(word for word, _ in tokens), "stop" if self.has("ends at once") else "length"
        stops = [text.index(stop) for stop in body.get("stop") or () if stop in text and not self.has("ignores stop")]
        if stops or self.shaped_text(body):
            text, finish = self.shaped_text(body) or text[: min(stops)], "stop"
        text = (
            text.replace("e", "\ufffd")
            if self.has("broken utf-8")
            else text.replace(" ", "")
            if self.has("no spaces")
            else text
        )
        if solved := skills.solve(prompt, self.has):
            text, finish = solved, "stop"
        message = {"role": "assistant", "content": text}
        if self.is_reasoning(body):
            has_room = body.get("max_tokens", 256) >= 256
            message |= {"reasoning_content": " hm" if has_room else text, "content": text if has_room else None}
            finish = "stop" if has_room else "length"
        elif self.has("garbled without thinking") and "messages" in body:
            message["content"] = text[::-1]
        if self.has("thinks"):
            thought = {"reasoning" if self.has("renames reasoning") else "reasoning_content": " hm"}
            message |= thought | ({"content": None} if self.has("never answers") and is_probe else {})
            finish = "stop" if self.has("never answers") and is_probe else finish
        if self.has("thinks on and on") and is_probe:
            message["content"], finish = None, "length"
        if calls := self.calls_for(prompt, body):
            message, finish = message | {"content": None, "tool_calls": calls}, "tool_calls"
        return {"index": number, "message": message, "finish_reason": finish}, tokens

    def logprobs_of(self, tokens, body, is_chat):
        count = body.get("logprobs") and body.get("top_logprobs" if is_chat else "logprobs")
        if not count or self.has("no logprobs"):
            return None
        if self.has("spells without spaces"):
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

    def deltas_of(self, message, is_probe):
        yield {name: value for name, value in message.items() if name not in ("content", "tool_calls")}
        if self.has("streams marks") and is_probe and message["content"]:
            message = message | {"content": "! " * 8}
        yield from ({"content": " " * bool(n) + word} for n, word in enumerate((message["content"] or "").split(" ")))
        for index, call in enumerate(message.get("tool_calls", ())):
            index, arguments = 0 if self.has("every index is 0") else index, call["function"]["arguments"]
            pieces = (
                [arguments[:7], arguments[7 + self.has("drops a character") :]]
                if isinstance(arguments, str)
                else [arguments]
            )
            yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
            yield from ({"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in pieces)

    def refuse_or_die(self, probe, body):
        """The faults that depend on what has been asked so far."""
        is_load = probe is None and body.get("max_tokens", 0) > 4
        with self.lock:
            self.asked[is_load, probe] += 1
            loads, number = self.asked[True, None], self.asked[is_load, probe]
        if (self.has("dies in the load") and is_load) or (self.has("dies of logprobs asked") and body.get("logprobs")):
            self.process.exit(1)
        if self.has("503 once") and is_load and number == 3:
            raise Refusal(503, "busy")
        if self.has("429 for the first question") and (probe, number) == ("answers", 1):
            raise Refusal(429, "slow down")
        is_locked_out = (
            (self.has("401 in the load") and is_load and number > 2)
            or (self.has("401 after the load") and loads and not is_load)
            or (self.has("401 from chat_stream on") and self.asked[False, "chat_stream"])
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
        talker = self.server.talker
        metrics = "requests_total 1\n" + "queue_size 0\n" * (not talker.has("loses a metric"))
        models = {"object": "list", "data": [{"id": "toy", "object": "model", "created": 1, "owned_by": "us"}]}
        models["data"][0] |= {"max_model_len": talker.options.context} if talker.options.context else {}
        models["data"] += [{"id": "tuned", "object": "model", "parent": "toy"}] * talker.has("an adapter")
        self.answer(200, metrics if self.path == "/metrics" else models)

    def do_POST(self):
        talker = self.server.talker
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        probe = self.headers["X-Hotfire-Probe"]
        talker.open_requests.append(self)
        try:
            talker.refuse_or_die(probe, body)
            if talker.has(f"dies of {probe}"):
                talker.process.log("RuntimeError: it broke")
                talker.process.exit(1)
            if talker.has(f"hangs up on {probe}") and probe not in talker.seen:
                talker.seen.add(probe)
                return
            if talker.has(f"hangs on {probe}"):
                talker.process.hang()
            if (talker.has("500 for null") and None in body.values()) or (
                talker.has(f"stumbles on {probe}") and probe not in talker.seen
            ):
                talker.seen.add(probe)
                raise Refusal(500, "it went wrong")
            if body["model"] not in ("toy", *["tuned"] * talker.has("an adapter")):
                raise Refusal(404, "no such model")
            if self.path in other_apis.ROUTES:
                self.answer_in_another_api(body)
            elif self.path == "/v1/embeddings" and not talker.has("only reranks"):
                self.pool(
                    pooling.embeddings, [body["input"]] if isinstance(body["input"], str) else body["input"], body
                )
            elif self.path == "/v1/rerank" and (talker.has("only reranks") or talker.has("scores by cosine")):
                self.pool(pooling.scores, body["documents"], body)
            elif "completions" not in self.path or talker.has("only embeds") or talker.has("only reranks"):
                raise Refusal(404, "no such route")
            elif talker.has("500 for generation"):
                raise Refusal(500, "it went wrong")
            else:
                self.complete(body, probe is not None)
        except Refusal as refusal:
            self.answer(refusal.args[0], {"error": {"message": refusal.args[1], "type": "invalid_request_error"}})
        finally:
            talker.open_requests.remove(self)

    def answer_in_another_api(self, body):
        talker = self.server.talker
        if not talker.has("every API"):
            raise Refusal(404, "no such route")

        def choose(chat):
            choice, _ = talker.choice_for(chat, talker.prompt_of(chat, True), 0, True)
            return choice["message"], choice["finish_reason"]

        self.answer(200, other_apis.ROUTES[self.path](body, choose, talker.has))

    def pool(self, results_for, texts, body):
        talker = self.server.talker
        lengths = [len(text.split()) + 2 for text in texts]
        if max(lengths) > (100 if talker.has("a small batch size") else 256) or talker.has("500 for inputs"):
            raise Refusal(500, "the input is too large to process")
        tokens = sum(min(length, 60) if talker.has("cuts its inputs") else length for length in lengths)
        usage = {"model": "toy", "usage": {"prompt_tokens": tokens, "total_tokens": tokens}}
        self.answer(200, results_for(texts, body, talker.has, talker.options.noise) | usage)

    def complete(self, body, is_probe):
        talker = self.server.talker
        is_chat = "chat" in self.path
        prompt = talker.prompt_of(body, is_chat)
        if len(prompt.split()) > (talker.options.context or 4096):
            raise Refusal(500 if talker.has("500 when too long") else 400, "the prompt is too long")
        made = [
            talker.choice_for(body, prompt, n, is_probe)
            for n in range(1 if talker.has("one choice") else body.get("n") or 1)
        ]
        counts = {"prompt_tokens": len(prompt.split()), "completion_tokens": sum(len(tokens) for _, tokens in made)}
        usage = {"usage": counts | {"total_tokens": sum(counts.values())}}
        kind = ("chat.completion.chunk" if body.get("stream") else "chat.completion") if is_chat else "text_completion"
        envelope = {"id": "a", "object": kind, "created": "now" if talker.has("created as text") else 1, "model": "toy"}
        envelope |= {} if talker.has("loses its timings") else {"timings": {"prompt_ms": 1}}
        envelope |= {"new_field": 1} if talker.has("adds a field") else {}
        choices = [choice | {"logprobs": talker.logprobs_of(tokens, body, is_chat)} for choice, tokens in made]
        if not body.get("stream"):
            for choice in () if is_chat else choices:
                choice["text"] = choice.pop("message")["content"] or ""
            self.answer(200, envelope | usage | {"choices": choices})
            return
        events = []
        for choice in choices:
            parts = [
                {"delta": each} if is_chat else {"text": each.get("content", "")}
                for each in talker.deltas_of(choice.pop("message"), is_probe)
            ]
            last = ({"delta": {}} if is_chat else {"text": ""}) | choice
            events += [{"choices": [part]} for part in (*({"index": choice["index"], **each} for each in parts), last)]
        if body.get("stream_options") or not talker.has("usage only if asked"):
            events.append({"choices": []} | usage)
        text = "".join(f"data: {json.dumps(envelope | event)}\n\n" for event in events)
        self.answer(200, text + "data: [DONE]\n\n", "text/event-stream")


class Server(ThreadingHTTPServer):
    request_queue_size = 256


if __name__ == "__main__":
    from engine import Process

    server = Server(("127.0.0.1", parse_options().port), Handler)
    server.talker = Talker(parse_options(), Process())
    server.serve_forever()
