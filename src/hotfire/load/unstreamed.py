"""Responses that come in one piece."""

import json

from hotfire.common.text import excerpt
from hotfire.load.events import error_message
from hotfire.load.pooled import read_pooled
from hotfire.load.request import BrokenResponse, Expectation
from hotfire.load.response import LARGEST_EVENT_BYTES, Response, too_large
from hotfire.records.load import Fault


class UnstreamedResponse(Response):
    """It is held to the rules of a stream, as a stream of one event."""

    __slots__ = ("_body",)

    def __init__(self, expectation: Expectation) -> None:
        super().__init__(expectation)
        self._body = bytearray()

    def feed(self, data: bytes) -> bool:
        self._body += data
        if len(self._body) > LARGEST_EVENT_BYTES:
            raise too_large()
        return False

    def end(self) -> None:
        body = bytes(self._body)
        if said := error_message(body):
            raise BrokenResponse(Fault.ERROR_EVENT, excerpt(said))
        try:
            completion = json.loads(body)
            choices = [{**choice, "delta": choice.get("message")} for choice in completion["choices"]]
        except (ValueError, RecursionError, LookupError, TypeError):
            raise BrokenResponse(
                Fault.BAD_EVENT, f"the body is not one completion in JSON: {self.quote(body)}"
            ) from None
        super().feed(b"data: %s\n\ndata: [DONE]\n\n" % json.dumps(completion | {"choices": choices}).encode())
        super().end()


class PooledResponse(UnstreamedResponse):
    """The vectors or scores for a batch. Its text only says that they came."""

    __slots__ = ()

    def end(self) -> None:
        body, expectation = bytes(self._body), self._expectation
        assert expectation.pooled
        try:
            self.prompt_tokens = read_pooled(expectation.pooled, body, expectation.results).prompt_tokens
        except ValueError as wrong:
            if said := error_message(body):
                raise BrokenResponse(Fault.ERROR_EVENT, excerpt(said)) from None
            raise BrokenResponse(Fault.BAD_RESULT, str(wrong)) from None
        self._keep([f"{expectation.results} results"])


def response_to(expectation: Expectation) -> Response:
    if expectation.streams:
        return Response(expectation)
    return PooledResponse(expectation) if expectation.pooled else UnstreamedResponse(expectation)
