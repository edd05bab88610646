"""One request on a connection of its own: sent once, never retried."""

import asyncio
import errno
from time import monotonic
from typing import cast

import httptools

from hotfire.common.errors import RunnerError
from hotfire.common.text import excerpt
from hotfire.common.units import KIB, MIB
from hotfire.load.events import error_message
from hotfire.load.length import count_response, is_wrongly_empty, needs_recount
from hotfire.load.request import BrokenResponse, Outcome, Request
from hotfire.load.target import Target
from hotfire.load.unstreamed import response_to
from hotfire.records.load import Fault

_KEPT_ERROR_BYTES = 16 * KIB
_MOST_BYTES_WITHOUT_BODY = MIB
_TOKENS_IN_A_STALL = 500
_OUR_OWN_LIMITS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS, errno.ENOMEM)


class OpenConnections:
    """What all connections of a load share."""

    __slots__ = ("last_token_at", "open", "peak_open", "peak_streaming", "streaming")

    def __init__(self) -> None:
        self.last_token_at = monotonic()
        self.open = self.peak_open = self.streaming = self.peak_streaming = 0


class Exchange(asyncio.Protocol):
    def __init__(self, request: Request, traffic: OpenConnections) -> None:
        expectation = request.expectation
        self.outcome = Outcome(started_at=monotonic(), streamed=expectation.streams)
        # How many times timeouts.stall it may be silent for. An answer that is not streamed is, until its end.
        self.stalls = 1 if expectation.streams else max(1, expectation.max_tokens / _TOKENS_IN_A_STALL)
        self._request = request
        self._traffic = traffic
        self._response = response_to(expectation)
        self._loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[None] = self._loop.create_future()
        self._transport: asyncio.Transport | None = None
        self._body: list[bytes] = []
        # httptools calls this for each HTTP chunk; a bound C method keeps Python out of that.
        self.on_body = self._body.append
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        # A client has to accept a folded header, and a space before a chunk's extension.
        self._parser.set_dangerous_leniencies(lenient_spaces_after_chunk_size=True, lenient_headers=True)
        self._framed = False
        self._complete = False
        self._bytes_without_body = 0
        self._error_body = b""

    async def run(self, target: Target) -> None:
        """Sends the request, and returns when the response has ended. Call `conclude` afterwards."""
        connecting = self._loop.create_task(self._connect(target))
        try:
            await self._ended
        finally:
            connecting.cancel()
            self._close()

    @property
    def _is_well_formed(self) -> bool:
        return self._complete and not self.outcome.fault

    @property
    def needs_recount(self) -> bool:
        return self._is_well_formed and needs_recount(self._response, self._request.expectation, self.outcome.text)

    def conclude(self, recount: int | None = None) -> Outcome:
        if self._is_well_formed:
            self._count(recount)
        self.outcome.hung_up = not self.outcome.fault and self._request.hang_up_after is not None
        return self.outcome

    def give_up(self, fault: Fault, detail: str) -> None:
        if self._ended.done():
            return
        outcome = self.outcome
        if outcome.status in (None, 200):
            outcome.fault, outcome.detail = fault, detail
            outcome.said = detail if fault is Fault.ERROR_EVENT else ""
        else:
            outcome.said = excerpt(error_message(self._error_body) or self._error_body)
            outcome.fault, outcome.detail = Fault.HTTP_STATUS, f"HTTP {outcome.status}: {outcome.said}"
        self._end()

    def _end(self) -> None:
        if not self._ended.done():
            self.outcome.ended_at = monotonic()
            self._ended.set_result(None)

    def _close(self) -> None:
        if self._transport is not None:
            self._transport.abort()
            self._traffic.open -= 1
        # The parser and this object refer to each other; without the cycle, memory is freed at once.
        self._parser = self._transport = None
        self._traffic.streaming -= self.outcome.first_token_at is not None
        self.outcome.text = self._response.text.decode(errors="replace")
        self.outcome.prompt_tokens = self._response.prompt_tokens
        self.outcome.only_thinks = self._response.only_thinks
        self.outcome.has_broken_call = self._response.has_broken_call

    async def _connect(self, target: Target) -> None:
        try:
            transport, _ = await self._loop.create_connection(lambda: self, target.host, target.port, ssl=target.tls)
        except OSError as error:
            if error.errno not in _OUR_OWN_LIMITS:
                self.give_up(Fault.NO_CONNECTION, excerpt(str(error) or type(error).__name__))
            elif not self._ended.done():
                problem = (
                    f"hotfire could not open a connection ({error.strerror}); lower the concurrency or raise ulimit -n"
                )
                self._ended.set_exception(RunnerError(problem))
            return
        if not transport.is_closing():
            transport.write(target.post(self._request.path, self._request.body))
        if self._request.hang_up_after == 0:
            await asyncio.sleep(self._request.hang_up_s)
            self._end()

    def _count(self, recount: int | None) -> None:
        outcome, expectation = self.outcome, self._request.expectation
        try:
            outcome.tokens, outcome.tokens_estimated = count_response(
                self._response, expectation, outcome.text, recount
            )
        except BrokenResponse as broken:
            outcome.fault, outcome.detail = broken.fault, broken.detail

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if self._parser is None:
            transport.close()
            return
        self._transport = cast("asyncio.Transport", transport)
        traffic = self._traffic
        traffic.open += 1
        traffic.peak_open = max(traffic.peak_open, traffic.open)

    def data_received(self, data: bytes) -> None:
        if self._parser is None or self._ended.done():
            return
        malformed = None
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            malformed = str(error)
        try:
            if self._body:
                self._read_body()
            else:
                self._bytes_without_body += len(data)
            if self._complete:
                self._finish()
            elif malformed:
                self.give_up(Fault.BAD_HTTP, f"not valid HTTP ({malformed})")
            elif self._bytes_without_body > _MOST_BYTES_WITHOUT_BODY:
                self.give_up(Fault.TOO_LARGE, "the HTTP headers have no end")
        except BrokenResponse as broken:
            self.give_up(broken.fault, broken.detail)

    def _read_body(self) -> None:
        body = b"".join(self._body)
        self._body.clear()
        self._bytes_without_body = 0
        outcome = self.outcome
        if outcome.status != 200:
            self._error_body += body
            if len(self._error_body) > _KEPT_ERROR_BYTES:
                self.give_up(Fault.HTTP_STATUS, "")
        elif self._response.feed(body):
            traffic = self._traffic
            now = traffic.last_token_at = monotonic()
            if outcome.first_token_at is None:
                outcome.first_token_at = now
                traffic.streaming += 1
                traffic.peak_streaming = max(traffic.peak_streaming, traffic.streaming)
            elif now - outcome.last_token_at > outcome.longest_pause_s:
                outcome.longest_pause_s = now - outcome.last_token_at
            outcome.last_token_at = now
            hang_up_after = self._request.hang_up_after
            if hang_up_after is not None and self._response.chunks >= hang_up_after and not self._complete:
                self._end()

    def _finish(self) -> None:
        if self.outcome.status != 200:
            self.give_up(Fault.HTTP_STATUS, "")
        else:
            self._response.end()
            if self.outcome.first_token_at is None and not is_wrongly_empty(self._response, self._request.expectation):
                traffic = self._traffic
                self.outcome.first_token_at = self.outcome.last_token_at = traffic.last_token_at = monotonic()
                traffic.streaming += 1
                traffic.peak_streaming = max(traffic.peak_streaming, 1)
            self._end()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._ended.done():
            return
        if exc or self._framed or self.outcome.status is None:
            when = f"after {self._response.chunks} chunks" if self.outcome.status else "before any answer"
            self.give_up(Fault.CUT_OFF, f"the connection was {'reset' if exc else 'closed'} {when}")
            return
        # With no length and no chunks, closing is how HTTP ends a body.
        self._complete = True
        try:
            self._finish()
        except BrokenResponse as broken:
            self.give_up(broken.fault, broken.detail)

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name == b"content-length" or (name == b"transfer-encoding" and b"chunked" in value.lower()):
            self._framed = True

    def on_headers_complete(self) -> None:
        # A 1xx answer is followed by the real one.
        if self._parser and not self._complete and (status := self._parser.get_status_code()) >= 200:
            self.outcome.status = status

    def on_message_complete(self) -> None:
        self._complete = self.outcome.status is not None
