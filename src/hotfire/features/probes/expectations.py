"""Holds a reply to what its probe expects. docs/probes.md describes each key.

A reproduction gets a copy of this file, so it imports only `reply`, and a library where it needs one.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .reply import Choice, Reply

# What a JSON text can be cut off in: a number, or one of the three words.
_UNFINISHED = re.compile(r"[-+.eE\d]*|t|tr|tru|f|fa|fal|fals|n|nu|nul")
_ANY_OBJECT = {"type": "object"}


class Inconclusive(Exception):
    """The model used up its tokens before the server had to show anything."""


def unmet(expect: Mapping[str, Any], reply: Reply, is_stream: bool) -> str | None:
    """The first way in which the reply falls short, if any. Raises `Inconclusive`."""
    return next(_shortfalls(expect, reply, is_stream), None)


def _shortfalls(expect: Mapping[str, Any], reply: Reply, is_stream: bool) -> Iterator[str]:
    said = " ".join(reply.body[:200].split())
    if reply.status is None:
        yield f"there was no answer ({said})"
    elif expect.get("refused"):
        if not 400 <= reply.status < 500:
            yield f"it answered with HTTP {reply.status}, and not with a refusal: {said}"
    elif reply.status != 200:
        yield f"it answered with HTTP {reply.status}: {said}"
    elif expect.get("metrics"):
        if not metric_families(reply.body):
            yield f"/metrics does not parse as Prometheus text: {said[:80]}"
    elif reply.flaw:
        yield f"{reply.flaw}: {said}"
    elif reply.is_stream != is_stream:
        yield f"it is {'a stream' if reply.is_stream else 'no stream'}: {said}"
    else:
        yield from _of_the_body(expect, reply)
        for choice in reply.choices.values():
            yield from _of_a_choice(expect, choice)


def unlike_its_twin(expect: Mapping[str, Any], reply: Reply, body: Any, send: Callable[[Any], Reply]) -> str | None:
    """How the reply differs from that to the same request, or to the same one unstreamed, where it should not.

    The first of them met a cold cache, whose arithmetic differs, so a difference has to show twice.
    """
    twin = send(body | {"stream": False} if expect.get("as_unstreamed") else body)
    if twin.texts == reply.texts or (again := send(body)).texts == twin.texts:
        return None
    if expect.get("as_unstreamed"):
        return f"it streams {again.texts}, and otherwise says {twin.texts}"
    return f"the same request gave {reply.texts}, {twin.texts} and {again.texts}"


def metric_families(text: str) -> list[str]:
    """The names in a page of metrics. Empty if it does not parse."""
    from prometheus_client.parser import text_string_to_metric_families

    try:
        families = [family for family in text_string_to_metric_families(text) if family.samples]
    except (ValueError, IndexError):
        return []
    return sorted({family.name for family in families if re.fullmatch(r"[A-Za-z_:][\w:.]*", family.name)})


def _of_the_body(expect: Mapping[str, Any], reply: Reply) -> Iterator[str]:
    if (wanted := expect.get("choices")) and len(reply.choices) != wanted:
        yield f"it holds {len(reply.choices)} of {wanted} choices"
    if paths := expect.get("has"):
        fields = reply.fields()
        yield from (f"it has no {path}" for path in paths if path not in fields)
        yield from (f"its {path} is 0" for path in paths if reply.usage.get(path.removeprefix("usage.")) == 0)
    if wanted := expect.get("items"):
        body = (reply.parts or [{}])[0]
        if not (isinstance(data := body.get("data", body.get("results")), list) and len(data) == wanted):
            yield f"its data does not hold {wanted} items"
    if most := expect.get("most_tokens"):
        words = max((len((each.reasoning + each.text).split()) for each in reply.choices.values()), default=0)
        tokens = reply.usage.get("completion_tokens")
        # Some engines send a few more, to finish a character.
        if (count := tokens if isinstance(tokens, int) else words) > most + 4:
            yield f"{count} tokens came, and at most {most} were asked for"


def _of_a_choice(expect: Mapping[str, Any], choice: Choice) -> Iterator[str]:
    text, is_cut = choice.text, choice.finish == "length"
    if not choice.finish:
        yield "it has no finish reason"
    if found := next((word for word in expect.get("lacks") or () if word in text), None):
        yield f"its text holds {found!r}: {text[:80]!r}"
    if is_cut and choice.only_thinks and needs_an_answer(expect):
        raise Inconclusive
    if expect.get("answers") and (choice.only_thinks or not text.strip()):
        yield f"it finished with {choice.finish!r} and {'reasoning, but ' if choice.only_thinks else ''}no answer"
    if (pattern := expect.get("matches")) and not re.search(pattern, text):
        yield f"its text does not match {pattern!r}: {text[:80]!r}"
    if (least := expect.get("top_logprobs")) and not any(len(top) >= least for _, _, top in choice.tokens):
        yield f"no token has {least} top logprobs"
    if (schema := expect.get("json")) is not None:
        if is_cut and not text.strip():
            raise Inconclusive
        yield from _of_json("its text", text, schema, is_cut)
    if (least := expect.get("calls")) is not None:
        yield from _of_calls(expect, choice, least)


def needs_an_answer(expect: Mapping[str, Any]) -> bool:
    """Whether it is about what follows the model's reasoning."""
    return any(expect.get(key) for key in ("answers", "matches", "lacks", "calls")) or expect.get("json") is not None


def _of_calls(expect: Mapping[str, Any], choice: Choice, least: int) -> Iterator[str]:
    calls, is_cut = list(choice.calls.values()), choice.finish == "length"
    if len(calls) < least or (calls and not least):
        yield f"it holds {len(calls)} tool calls, and not {least}; its text is {choice.text[:80]!r}"
    for call in calls:
        if not (call["id"] and call["name"]):
            yield "a tool call has no id or no name"
        if (name := expect.get("function")) and call["name"] != name:
            yield f"it calls {call['name']!r}, and not {name!r}"
        yield from _of_json(
            "the text of a call's arguments",
            call["arguments"],
            expect.get("arguments") or _ANY_OBJECT,
            is_cut and call is calls[-1],
        )
    if len({str(call["id"]) for call in calls}) < len(calls):
        yield "two tool calls have one id"


def _of_json(what: str, text: str, schema: Any, may_be_cut: bool) -> Iterator[str]:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        at_the_end = error.msg.startswith(("Unterminated", "Invalid \\u")) or _UNFINISHED.fullmatch(text[error.pos :])
        key = re.match(r'\s*{\s*"([^"]*)"', text)
        opening = {"object": "{", "array": "["}.get(str(schema.get("type")), "")
        if not (may_be_cut and at_the_end and opening.startswith(text.lstrip()[: len(opening)])):
            yield f"{what} is not JSON: {text[:120]!r}"
        elif key and schema.get("additionalProperties") is False and key[1] not in schema.get("properties", ()):
            yield f"{what} begins with a key that the schema does not have: {text[:120]!r}"
    else:
        if problem := _misfit(value, schema):
            yield f"{what} does not fit the schema ({problem[:120]}): {text[:120]!r}"


def _misfit(value: Any, schema: Any) -> str | None:
    # The library is slow to import, and a reproduction may lack it.
    if schema.get("type") == "object" and schema.keys() <= {"type", "required"}:
        if not isinstance(value, dict):
            return "it is no object"
        return next((f"it lacks {name}" for name in schema.get("required", ()) if name not in value), None)
    import jsonschema

    return next((error.message for error in jsonschema.Draft202012Validator(schema).iter_errors(value)), None)
