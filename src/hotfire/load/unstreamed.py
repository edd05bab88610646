"""A response that comes in one piece. It is held to the rules of a stream, as a stream of one event."""

import json

from hotfire.common.text import excerpt
from hotfire.load.events import error_message
from hotfire.load.request import BrokenResponse, Expectation
from hotfire.load.response import LARGEST_EVENT_BYTES, Response, too_large
from hotfire.records.load import Fault


class UnstreamedResponse(Response):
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
