"""Sends again the questions and probes that failed. It runs in a reproduction, which has a copy of it."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from .expectations import Inconclusive, unlike_its_twin, unmet
from .reply import Reply, read_reply

# Takes a path and a body, and gives the status and the body of the response.
Post = Callable[[str, Any], tuple[int | None, bytes]]


def failures(entries: Any, post: Post) -> Iterator[str]:
    """A line for each that goes wrong as it did in the trial."""
    for question in entries["questions"]:
        yield from _of_question(question, post)
    wrong = [problem for task in entries["tasks"] if (problem := _of_task(task, post))]
    # A healthy model misses a few.
    if len(wrong) > len(entries["tasks"]) / 2:
        yield f"it gets {len(wrong)} of {len(entries['tasks'])} tasks wrong that the baseline got right: {wrong[0]}"
    for probe in entries["probes"]:
        yield from (f"{probe['name']}: {problem}" for problem in _of_probe(probe, post))


def _of_question(question: Any, post: Post) -> Iterator[str]:
    own = [question["path"], question["body"]]
    if question["twice"]:
        post(*own)
    with ThreadPoolExecutor(len(question["beside"]) + 1) as pool:
        *_, answered = pool.map(lambda request: post(*request), [*question["beside"], own])
    reply = read_reply(*answered)
    if problem := unmet({"choices": 1}, reply, reply.is_stream):
        yield problem
    elif _distance(reply, question["wrong"]) < _distance(reply, question["right"]):
        (choice,) = reply.choices.values()
        yield f"it answers {choice.reasoning + choice.text!r}, and the baseline {question['right']['text']!r}"


def _of_task(task: Any, post: Post) -> str | None:
    with suppress(Inconclusive):
        return unmet(task["expect"], read_reply(*post(task["path"], task["body"])), is_stream=False)
    return None


def _distance(reply: Reply, answer: Any) -> tuple[int, bool, float]:
    """How far a reply is from a stored answer: by the text that they begin with, by thinking, and by logprobs."""
    (choice,) = reply.choices.values()
    pairs = enumerate(zip(choice.reasoning + choice.text + "\0", answer["text"] + "\0", strict=False))
    common = next((at for at, (own, stored) in pairs if own != stored), 1 << 30)
    logprobs = zip(choice.tokens, answer["logprobs"], strict=False)
    return (
        -common,
        choice.only_thinks != answer["only_thinks"],
        sum(abs(token[1] - stored) for token, stored in logprobs),
    )


def _of_probe(probe: Any, post: Post) -> Iterator[str]:
    reply = read_reply(*post(probe["path"], probe["body"]))
    with suppress(Inconclusive):
        if problem := unmet(probe["expect"], reply, bool((probe["body"] or {}).get("stream"))):
            yield problem
            return
    if reply.status != probe["status"]:
        yield f"HTTP {reply.status}, where the baseline gave {probe['status']}"
    fields = reply.fields()
    yield from (f"{path} is no {kind}" for path, kind in probe["fields"].items() if fields.get(path) != kind)
    if probe["expect"].keys() & {"repeats", "as_unstreamed"}:
        unlike = unlike_its_twin(
            probe["expect"], reply, probe["body"], lambda body: read_reply(*post(probe["path"], body))
        )
        yield from filter(None, [unlike])
