"""Calls that are no part of the load: health, model id, token counts, version and metrics."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote

import requests

from hotfire.common.text import excerpt
from hotfire.common.threads import in_background
from hotfire.common.units import MIB
from hotfire.engines.profile import TokenRoute, VersionRoute
from hotfire.load.target import Target

TIMED_OUT = "no answer in time"
_LARGEST_ANSWER_BYTES = 16 * MIB


class HttpAnswer(NamedTuple):
    """What a call got. `status` is None when there was no answer; `body` then says why."""

    status: int | None
    body: bytes

    def json(self) -> Any:
        if self.status == 200:
            with suppress(ValueError, RecursionError):
                return json.loads(self.body)
        return None

    def field(self, name: str) -> Any:
        parsed = self.json()
        return parsed.get(name) if isinstance(parsed, dict) else None

    def __str__(self) -> str:
        return excerpt(self.body) if self.status is None else f"HTTP {self.status} {excerpt(self.body, 200)}"


def call(
    target: Target,
    path: str,
    body: object = None,
    *,
    timeout_s: float = 10,
    probe: str | None = None,
    most_events: int | None = None,
    **options: Any,
) -> HttpAnswer:
    """Makes one call: a GET, or with a body a POST.

    `probe` names it in a header, for the server's logs. A stream is left after `most_events`.
    `requests` bounds each read and not the whole answer, so the deadline is kept from outside.
    """
    options["headers"] = target.headers | ({"X-Hotfire-Probe": quote(probe)} if probe else {})
    try:
        return in_background(lambda: _call(target, path, body, timeout_s, most_events, options)).result(timeout_s)
    except (TimeoutError, requests.Timeout):
        return HttpAnswer(None, TIMED_OUT.encode())
    except requests.RequestException as error:
        cause: BaseException = error
        while cause.__context__ is not None:
            cause = cause.__context__
        return HttpAnswer(None, str(cause).encode())


def _call(
    target: Target, path: str, body: object, timeout_s: float, most_events: int | None, options: dict[str, Any]
) -> HttpAnswer:
    with requests.Session() as session:
        # The load uses no proxy, so these calls must not either.
        session.trust_env = False
        with session.request(
            "GET" if body is None and options.keys() == {"headers"} else "POST",
            target.url(path),
            json=body,
            timeout=timeout_s,
            verify=target.ca_file or True,
            allow_redirects=False,
            stream=True,
            **options,
        ) as response:
            received = bytearray()
            for piece in response.iter_content(1 << 16):
                received += piece
                if most_events and received.count(b"\n\n") > most_events:
                    return HttpAnswer(None, f"it was still going after {most_events} events".encode())
                if len(received) > _LARGEST_ANSWER_BYTES:
                    return HttpAnswer(None, b"the answer has no end")
            return HttpAnswer(response.status_code, bytes(received))


def model_ids(answer: HttpAnswer) -> list[str]:
    listed = answer.field("data")
    models = listed if isinstance(listed, list) else []
    return [model["id"] for model in models if isinstance(model, dict) and isinstance(model.get("id"), str)]


def count_tokens(target: Target, route: TokenRoute, model: str, text: str) -> int | None:
    answer = call(target, route.path, {"model": model, route.text_field: text})
    count = answer.field(route.answer_field) if route.answer_field else answer.json()
    if isinstance(count, list):
        return len(count)
    return count if isinstance(count, int) else None


def engine_version(target: Target, route: VersionRoute) -> str | None:
    versions = (call(target, path, timeout_s=3).field(route.field) for path in route.paths)
    return next((excerpt(version, 100) for version in versions if isinstance(version, str)), None)


def stated_limit(target: Target, routes: Mapping[str, str], model: str) -> int | None:
    """The number in the first of these routes that has one in its field."""
    for path, field in routes.items():
        value = call(target, path, timeout_s=10).json()
        for name in field.split("."):
            value = _of_the_model(value, model).get(name)
        if isinstance(value, int) and 0 < value < 2**32:
            return value
    return None


def _of_the_model(value: Any, model: str) -> dict[str, Any]:
    """A JSON object as it is, and of a list of them the one that is about this model, or else the first."""
    entries = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]
    named = [each for each in entries if (each.get("id") or each.get("name")) in (model, f"{model}:latest")]
    return next(iter(named + entries), {})
