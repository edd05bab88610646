"""A server with limits, and with faults that show only near them. It declares and counts as vLLM does.

One word is one token, and its model copies and recalls. A fault is `--when CONDITIONS --then EFFECT`. A condition is
a trait of the batch, such as `image`, or a bound, such as `streams>20`: see `Strained.is_due`.
"""

import argparse
import json
import re
import select
import threading
import time
from collections import Counter
from dataclasses import dataclass

from engine import TORCH_OOM, Handler, Process, Server, is_among

TOKEN_S = 0.001
IMAGE_TOKENS = 20
HANG_UP_LASTS_S = 0.1


def parse_options():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    add = parser.add_argument
    add("--port", type=int)
    add("--context", type=int, default=1024)
    add("--seqs", type=int, default=16)
    add("--pool", type=int, default=4096)
    add("--queue", type=int, default=10_000, help="it refuses requests beyond so many that wait")
    add("--mute", action="store_true", help="it declares no limit and has no gauges")
    add("--template", type=int, default=0, help="tokens that it adds to each prompt")
    add("--token-s", type=float, default=TOKEN_S)
    add("--accept-s", type=float, default=0, help="its front end takes so long for each request, one at a time")
    add("--no-images", action="store_true")
    add("--when", action="append", default=[])
    add("--then", action="append", default=[])
    add("--starts", help="a file that counts starts, then the starts that have the faults, as in count:2,4")
    add("--leak-mib", type=float, default=0, help="kept for each request")
    add("--cache-mib", type=float, default=1e9, help="where that levels off")
    add("--safe", action="store_true", help="turns the new scheduler off, and with it the faults")
    return parser.parse_known_args()[0]


@dataclass(eq=False)
class Sequence:
    words: list
    tokens: int
    traits: set


class Strained:
    def __init__(self, options):
        self.options, self.process = options, Process()
        has_faults = not options.safe and (not options.starts or is_among(options.starts))
        self.faults = list(zip(options.when, options.then, strict=True)) if has_faults else []
        self.turn, self.front_end = threading.Condition(), threading.Lock()
        self.waiting, self.running, self.lost = [], [], []
        self.beginnings = Counter()
        self.requests = self.longest = self.preemptions = self.hung_up_at = 0
        self.is_hung = False

    @property
    def used_tokens(self):
        return sum(each.tokens for each in (*self.running, *self.lost))

    def has_room_for(self, sequence):
        fits = not self.running or self.used_tokens + sequence.tokens <= self.options.pool
        return self.waiting[0] is sequence and len(self.running) + len(self.lost) < self.options.seqs and fits

    def admit(self, sequence):
        if self.options.accept_s:
            with self.front_end:
                time.sleep(self.options.accept_s)
        with self.turn:
            self.requests += 1
            self.longest = max(self.longest, len(sequence.words))
            if self.requests * self.options.leak_mib <= self.options.cache_mib:
                self.process.take_memory(self.options.leak_mib)
            self.beginnings[beginning := tuple(sequence.words[:32])] += 1
            sequence.traits |= {"prefix"} if len(sequence.words) > 32 and self.beginnings[beginning] > 1 else set()
            self.waiting.append(sequence)
            self.preemptions += bool(self.running) and self.used_tokens + sequence.tokens > self.options.pool
            self.turn.wait_for(lambda: self.has_room_for(sequence))
            self.running.append(self.waiting.pop(0))
            self.turn.notify_all()

    def release(self, sequence, effects):
        with self.turn:
            self.running.remove(sequence)
            if "lose_slot" in effects and len(self.lost) < self.options.seqs - 4:
                self.lost.append(Sequence([], 1, set()))
            self.turn.notify_all()

    def is_due(self, conditions, sequence):
        figures = {
            "prompt": len(sequence.words),
            "streams": len(self.running) + len(self.waiting),
            "pool": self.used_tokens / self.options.pool,
            "longest": self.longest,
        }
        traits = set().union(*(each.traits for each in self.running))
        traits |= {"hang_up"} if time.monotonic() < self.hung_up_at + HANG_UP_LASTS_S else set()
        terms = (each.partition(">") for each in conditions.split())
        return all(figures[name] > float(bound) if bound else name in traits for name, _, bound in terms)

    def effects_on(self, sequence):
        """Those that end the engine happen here."""
        with self.turn:
            effects = {effect for conditions, effect in self.faults if self.is_due(conditions, sequence)}
        if "oom" in effects:
            self.process.log(TORCH_OOM)
        if effects & {"oom", "die"}:
            self.process.exit(1)
        if "grow" in effects and self.faults:
            self.faults = []
            self.process.take_memory(150)
        self.is_hung |= "hang" in effects
        while self.is_hung:
            self.process.hang()
        return effects

    def answer(self, sequence, count, effects):
        text = " ".join(sequence.words)
        words = [sequence.words[0]]
        if code := re.search(r"code of the lamp is (\d+)", text):
            words = [code[1]]
        elif "schema" in sequence.traits:
            words = ['{"item":', '"lamp"}']
        elif "Repeat this text exactly:" in text:
            words = text.partition("exactly:")[2].split()
        elif (start := " ".join(sequence.words[-3:])) in text[:-1]:
            words = text.partition(start)[2].split()
        if "mix_up" in effects:
            words = [each.words[0] for each in self.running]
        words = ["blah"] if "garble" in effects else words
        return [f" {word}" for word in (*words, *(f"word{number}" for number in range(count)))][:count]

    def metrics(self):
        gauges = {
            "num_requests_running": len(self.running) + len(self.lost),
            "num_requests_waiting": len(self.waiting),
            "kv_cache_usage_perc": self.used_tokens / self.options.pool,
            "num_preemptions_total": self.preemptions,
        }
        return "".join(f"vllm:{name} {value}\n" for name, value in gauges.items())


class StrainedHandler(Handler):
    def do_GET(self):
        engine = self.server.engine
        models = [{"id": "toy"} | ({} if engine.options.mute else {"max_model_len": engine.options.context})]
        routes = {"/v1/models": {"data": [*models, *({"id": name, "parent": "toy"} for name in ("law", "sql"))]}}
        routes |= {} if engine.options.mute else {"/metrics": engine.metrics()}
        self.answer(200 if self.path in routes else 404, routes.get(self.path, {}))

    def do_POST(self):
        options = self.server.engine.options
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "completions" not in self.path or not body.get("stream") or "X-Hotfire-Probe" in self.headers:
            self.answer(404, {"error": {"message": "this double only streams"}})
            return
        sequence = self.sequence_of(body)
        if "image" in sequence.traits and options.no_images:
            self.answer(400, {"error": {"message": "this model takes no images"}})
        elif sequence.tokens > options.context:
            self.answer(400, {"error": {"message": "the prompt is too long"}})
        elif len(self.server.engine.waiting) >= options.queue:
            self.answer(429, {"error": {"message": "too many requests"}})
        else:
            self.serve(self.server.engine, sequence, body)

    def sequence_of(self, body):
        content = body.get("prompt") or body["messages"][-1]["content"]
        has_image = isinstance(content, list)
        words = (content[0]["text"] if has_image else content).split()
        has = {
            "image": has_image,
            body["model"]: True,
            "adapter": body["model"] != "toy",
            "schema": "response_format" in body,
            "choices": "n" in body,
            "sampling": "top_p" in body,
            **{name: name in body for name in ("tools", "logprobs")},
        }
        tokens = len(words) + IMAGE_TOKENS * has_image + self.server.engine.options.template + body["max_tokens"]
        return Sequence(words, tokens, {name for name in has if has[name]})

    def serve(self, engine, sequence, body):
        engine.admit(sequence)
        effects = set()
        try:
            try:
                closing = self.generate_for(engine, sequence, body, engine.effects_on(sequence))
            except OSError:
                engine.hung_up_at = time.monotonic()
                effects = engine.effects_on(sequence)
                raise
            finally:
                engine.release(sequence, effects)
            for event in (*closing, "[DONE]"):
                self.event(event)
            self.wfile.write(b"0\r\n\r\n")
        except OSError:
            self.close_connection = True

    def generate_for(self, engine, sequence, body, effects):
        def choices(text, reason=None):
            part = {"text": text} if "prompt" in body else {"delta": {"content": text}}
            return {"choices": [{"index": n, **part, "finish_reason": reason} for n in range(body.get("n", 1))]}

        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if "error" in effects:
            return [{"error": {"message": "no free block"}}]
        for word in engine.answer(sequence, body["max_tokens"], effects):
            if select.select([self.connection], [], [], engine.options.token_s)[0]:
                raise ConnectionResetError
            self.event(choices(word))
        read, written = sequence.tokens - body["max_tokens"], body["max_tokens"] * body.get("n", 1)
        usage = {"prompt_tokens": read // 2 if "cut" in effects else read, "completion_tokens": written}
        return [choices("", "length"), {"choices": [], "usage": usage}]


def main():
    engine = Strained(parse_options())
    if not engine.options.mute:
        engine.process.log(f"args: max_num_seqs={engine.options.seqs}\nGPU KV cache size: {engine.options.pool} tokens")
    server = Server(("127.0.0.1", engine.options.port), StrainedHandler)
    server.engine = engine
    server.serve_forever()


if __name__ == "__main__":
    main()
