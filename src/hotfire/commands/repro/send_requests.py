#!/usr/bin/env python3
"""Sends the requests in requests.jsonl to a server, and exits 1 if any response is broken.

Requests with a "wave" go wave by wave, until one breaks.

If there is a probes.json, its requests follow, and it also exits 1 if one goes wrong as it did in the trial.

Usage: python3 send_requests.py [URL]. It waits for the server to start. The load needs only the standard
library; a probe of a schema needs jsonschema, and one of /metrics prometheus-client.
"""

import http.client
import importlib
import itertools
import json
import math
import os
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

HERE = Path(__file__).parent


def ask(url: str, path: str, body: Any, timeout_s: float) -> http.client.HTTPResponse:
    return connect(url, path, body, timeout_s).getresponse()


def connect(url: str, path: str, body: Any, timeout_s: float) -> http.client.HTTPConnection:
    server = urlsplit(url)
    kind = http.client.HTTPSConnection if server.scheme == "https" else http.client.HTTPConnection
    connection, path = kind(server.netloc, timeout=timeout_s), server.path.rstrip("/").removesuffix("/v1") + path
    headers = {"Content-Type": "application/json", "Connection": "close"}
    if "API_KEY" in os.environ:
        headers["Authorization"] = f"Bearer {os.environ['API_KEY']}"
    connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
    return connection


def wait_for(url: str, load: Any) -> Any:
    """Waits until the server is up, and gives the model that it lists, if any."""
    deadline = time.monotonic() + load["startup_s"]
    while time.monotonic() < deadline:
        try:
            if ask(url, load["health"], None, 5).status < 500:
                time.sleep(0.5)
                return json.load(ask(url, "/v1/models", None, 5))["data"][0]["id"]
        except (ValueError, LookupError, TypeError):
            return None
        except (OSError, http.client.HTTPException):
            pass
        time.sleep(0.2)
    sys.exit("The server did not become ready.")


def lines_of(response: http.client.HTTPResponse, request: Any) -> Iterable[bytes]:
    """The lines of a stream. A response in one piece counts as a stream of one event."""
    return (
        response
        if request["body"]["stream"]
        else [b"data: " + json.dumps(json.load(response)).encode(), b"data: [DONE]"]
    )


def judge(response: http.client.HTTPResponse, request: Any, load: Any, answer: list[str]) -> str:
    """Says complete, or what is wrong. The text is added to `answer`."""
    if response.status == 401:
        return "HTTP 401: export the server's key as API_KEY"
    if response.status != 200:
        return f"HTTP {response.status}: {response.read(300)!r}"
    if load["pooled"]:
        return judge_pooled(response.read(), request, load["pooled"])
    usage: Any = {}
    reason, chunks, done = None, 0, False
    for line in lines_of(response, request):
        field, _, data = line.strip().partition(b":")
        if field == b"error" or line.startswith(b"{"):
            return f"an error came: {line.strip()[:300]!r}"
        done = done or data.strip() == b"[DONE]"
        if field != b"data" or done or not data:
            continue
        event = json.loads(data)
        if event.get("error") or event.get("object") == "error":
            return f"an error came: {data.strip()[:300]!r}"
        usage = event.get("usage") or usage
        for choice in event.get("choices") or []:
            reason = choice.get("finish_reason") or reason
            delta = choice.get("delta") or choice.get("message") or {}
            thought = delta.get("reasoning_content") or delta.get("reasoning")
            answer.append(str(thought or "") + str(delta.get("content") or choice.get("text") or ""))
            chunks += bool(choice.get("text") or any(value for name, value in delta.items() if name != "role"))
        if request["hang_up_after"] is not None and chunks >= request["hang_up_after"]:
            return "complete"
    is_empty = not chunks and reason not in request["may_be_empty_after"]
    if reason not in load["finish_reasons"] or (load["terminator"] and not done) or is_empty:
        return (
            f"it ended with finish reason {reason!r}, "
            f"{'some' if chunks else 'no'} text and {'' if done else 'no '}[DONE]"
        )
    if (reason == "length" or request["length_forced"]) and 0 < usage.get("completion_tokens", 0) < 0.9 * request[
        "max_tokens"
    ]:
        return f"only {usage['completion_tokens']} tokens came"
    if 0 < usage.get("prompt_tokens", 0) < request["least_prompt_tokens"]:
        return f"only {usage['prompt_tokens']} tokens of the prompt were read"
    if request.get("holds", "") not in "".join("".join(answer).split()):
        return f"the answer lacks {request['holds']!r}"
    return "complete"


def judge_pooled(body: bytes, request: Any, endpoint: str) -> str:
    pooled = importlib.import_module("pooled")
    try:
        tokens = pooled.read_pooled(endpoint, body, pooled.results_due(request["body"])).prompt_tokens
    except ValueError as wrong:
        return str(wrong)
    return f"only {tokens} tokens were read" if 0 < (tokens or 0) < request["least_prompt_tokens"] else "complete"


def moved_results(entries: Any, post: Any) -> Iterator[str]:
    """A line for each request whose vectors or scores are nearer to the trial's than to the baseline's."""
    for entry in entries:
        pooled, endpoint = importlib.import_module("pooled"), entry["endpoint"]
        _, body = post(pooled.PATHS[endpoint], entry["body"])
        try:
            vectors = pooled.read_pooled(endpoint, body, pooled.results_due(entry["body"])).vectors
        except ValueError as wrong:
            yield f"{endpoint}: {wrong}"
            continue
        numbers = [number for vector in vectors for number in pooled.thinned(vector)]
        right, wrong_ones = entry["right"], entry["wrong"]
        if len(numbers) != len(right) or (
            len(numbers) == len(wrong_ones) and math.dist(numbers, wrong_ones) < math.dist(numbers, right)
        ):
            yield f"{endpoint}: its results begin with {numbers[:4]}, and the baseline's with {right[:4]}"


def probe(url: str, load: Any, model: str | None) -> list[str]:
    def post(path: str, body: Any) -> tuple[int | None, bytes]:
        if model and body and body.get("model") == load["model"]:
            body = body | {"model": model}
        try:
            with ask(url, path, body, load["request_s"]) as response:
                return response.status, response.read(1 << 24)
        except (OSError, http.client.HTTPException) as error:
            return None, repr(error).encode()

    entries = json.loads((HERE / "probes.json").read_text())
    failures = list(importlib.import_module("probing.resend").failures(entries, post))
    failures += moved_results(entries["pooled"], post)
    print("\n".join(failures) or "every question and probe went as on the baseline")
    return failures


def converse(url: str, load: Any, model: str | None, turns: list[Any]) -> list[str]:
    outcomes, answers = [], list[str]()
    for request in turns:
        body = {**request["body"], "model": model or request["body"].get("model")}
        # An adapter is chosen by its name.
        if request["body"].get("model") != load["model"]:
            body = request["body"]
        for message, earlier in zip(body["messages"][1::2] if answers else [], answers):  # noqa: B905 (Python 3.9)
            message["content"] = earlier or "..."
        answer: list[str] = []
        try:
            with closing(connect(url, request["path"], body, load["request_s"])) as connection:
                if request["hang_up_after"] == 0:
                    time.sleep(request["hang_up_s"])
                    outcomes.append("complete")
                else:
                    with connection.getresponse() as response:
                        outcomes.append(judge(response, request, load, answer))
        except (OSError, ValueError, http.client.HTTPException) as error:
            outcomes.append(f"the stream broke: {error!r}")
        answers.append("".join(answer))
    return outcomes


def send(url: str, load: Any, model: str | None, requests: list[Any]) -> bool:
    """Says whether every response was complete."""
    conversations: list[list[Any]] = []
    for request in requests:
        if not request.get("follows"):
            conversations.append([])
        conversations[-1].append(request)

    with ThreadPoolExecutor(requests[0].get("streams", load["concurrency"])) as pool:
        start, sent = time.monotonic(), []
        for turns in conversations:
            time.sleep(max(0, start + turns[0].get("due_s", 0) - time.monotonic()))
            sent.append(pool.submit(converse, url, load, model, turns))
    outcomes = Counter(outcome for each in sent for outcome in each.result())
    for outcome, count in outcomes.most_common():
        print(f"{count} of {len(requests)}: {outcome}")
    return outcomes["complete"] == len(requests)


def main() -> None:
    load = json.loads((HERE / "load.json").read_text())
    url = sys.argv[1] if sys.argv[1:] else f"http://127.0.0.1:{os.environ.get('PORT', load['port'])}"
    requests = [json.loads(line) for line in (HERE / "requests.jsonl").read_text(encoding="utf-8").split("\n") if line]
    listed = wait_for(url, load)
    model = load["model_id"] or listed

    waves = itertools.groupby(requests, key=lambda request: request.get("wave"))
    is_whole = all(send(url, load, model, list(wave)) for _, wave in waves)
    failures = probe(url, load, model) if (HERE / "probes.json").exists() else []
    sys.exit(not is_whole or bool(failures))


if __name__ == "__main__":
    main()
