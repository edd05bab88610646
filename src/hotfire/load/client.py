"""A conversation with one server: find out what it accepts, probe it, and load it."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from hotfire.engines.profile import Profile
from hotfire.load import control
from hotfire.load.batches import LONGEST_TRIED_TOKENS, as_pooled, source_class
from hotfire.load.calibration import calibrate
from hotfire.load.driver import LoadProgress, Observer, Recount, drive, send_one
from hotfire.load.forcing import forcing_fields
from hotfire.load.pacing import ClosedLoop, pace_of
from hotfire.load.pooling_server import PoolingServer, is_not_offered
from hotfire.load.probes import PROBE_TOKENS, probe_body, probe_request, probe_text
from hotfire.load.prompt_file import traffic_of
from hotfire.load.prose import predict
from hotfire.load.request import Outcome, Request
from hotfire.load.summary import summarise
from hotfire.load.tally import Tally
from hotfire.load.target import Target
from hotfire.load.workload import RequestSource
from hotfire.matrix.settings import Timeouts, Workload
from hotfire.records.load import Fault, LoadResult, TokenRule

_OPEN_LOOP_WARM_UP = 8
# Beyond those that are timed.
_SPARE_PROMPT = -4


class _Dialect(NamedTuple):
    """How a server has to be asked. The workload's body is left out of probes unless the server insists on it."""

    asks_for_usage: bool
    has_body: bool


def _is_refusal(outcome: Outcome) -> bool:
    silent_error = outcome.fault is Fault.ERROR_EVENT and not outcome.text
    return outcome.status in (400, 422) or silent_error or "stream_options" in outcome.detail


class Client:
    def __init__(
        self,
        target: Target,
        profile: Profile,
        model: str,
        workload: Workload,
        timeouts: Timeouts,
        engine_is_dead: Callable[[], bool] = lambda: False,
    ) -> None:
        self._target = target
        self._profile = profile
        self._model = model
        self._workload = workload
        self._timeouts = timeouts
        self._engine_is_dead = engine_is_dead
        self._dialect = _Dialect(profile.stream.ask_for_usage, has_body=False)
        self._probes = itertools.count()
        self._last_usage: tuple[str, int] | None = None
        self._source: RequestSource | None = None
        # The workload has not said, and nothing has yet shown whether the server generates.
        self._may_be_pooled = not (workload.endpoint or workload.is_chat)
        self._own_rule: TokenRule | None = None

    @property
    def pooled(self) -> str | None:
        """The endpoint that it is asked on, if it does not generate."""
        return self._workload.pooled

    def expect(self, pooled_endpoint: str | None) -> None:
        """Holds a server to what another one serves, where the workload leaves that open. None is generation."""
        if self._may_be_pooled and pooled_endpoint:
            self._workload = as_pooled(self._workload, pooled_endpoint)
        self._may_be_pooled = False

    def probe(self, timeout_s: float) -> Outcome:
        """A small real request. The engine did its job if the outcome has text, whole or not."""
        outcome = self._probe_in_any_dialect(timeout_s)
        if self._may_be_pooled and is_not_offered(outcome):
            outcome = self._probe_as_pooled(timeout_s) or outcome
        self._may_be_pooled &= not outcome.text
        return outcome

    def _probe_as_pooled(self, timeout_s: float) -> Outcome | None:
        """The outcome on the endpoint that it serves in place of generation, if there is one."""
        chat = replace(self._workload, endpoint="chat")
        request = probe_request(chat, self._profile.stream, self.common_fields(), probe_text(0), PROBE_TOKENS)
        if self._send(request, timeout_s).text:
            return None
        endpoint, failure = self._as_pooling_server(self.common_fields(), timeout_s).served()
        if endpoint is None:
            return failure
        self.expect(endpoint)
        return self._probe_in_any_dialect(timeout_s)

    def find_limit(self, context_tokens: int | None, *, can_take_harm: bool) -> int | None:
        """Sizes a pooled load to the longest input that the server takes. Gives its context, as far as that shows."""
        assert self.pooled
        server = self._as_pooling_server(self._fields(self._dialect, self._workload.body), self._timeouts.stall)
        # A server that others depend on is sent nothing much longer than its load.
        wanted = max(self._workload.prompt_tokens.high, LONGEST_TRIED_TOKENS if can_take_harm else 0)
        rule = self._learn_token_rule()
        limit = server.limit(self.pooled, rule, context_tokens, wanted)
        self._own_rule = replace(rule, longest_input=limit.longest_input)
        return limit.context_tokens

    def _as_pooling_server(self, fields: dict[str, Any], timeout_s: float) -> PoolingServer:
        return PoolingServer(self._target, fields, lambda request: self._send(request, timeout_s), timeout_s)

    def _probe_in_any_dialect(self, timeout_s: float) -> Outcome:
        text = probe_text(next(self._probes))
        outcome = self._ask(text, PROBE_TOKENS, timeout_s, self._dialect)
        for dialect in self._other_dialects() if _is_refusal(outcome) else ():
            if not _is_refusal(again := self._ask(text, PROBE_TOKENS, timeout_s, dialect)):
                self._dialect, outcome = dialect if again.status == 200 else self._dialect, again
                break
        if outcome.prompt_tokens:
            self._last_usage = (text, outcome.prompt_tokens)
        return outcome

    def common_fields(self) -> dict[str, Any]:
        """What the server wants in every request, and nothing of hotfire's own. Call it after `probe`."""
        fields = {"model": self._model, **probe_body(self._workload, with_its_fields=self._dialect.has_body)}
        return {name: value for name, value in fields.items() if value is not None}

    def plain_fields(self) -> dict[str, Any]:
        """The same, with what asks for the usage and forces the length."""
        return self._fields(self._dialect, probe_body(self._workload, with_its_fields=self._dialect.has_body))

    @property
    def workload(self) -> Workload:
        """On the endpoint that the server has turned out to serve."""
        return self._workload

    @property
    def recount(self) -> Recount | None:
        return self._count_by_route if self._profile.token_route and not self.pooled else None

    def token_rule(self) -> TokenRule:
        """How this engine counts. Call it after `probe`."""
        return self._own_rule or self._learn_token_rule()

    def _other_dialects(self) -> list[_Dialect]:
        usages = dict.fromkeys([self._dialect.asks_for_usage, False])
        bodies = dict.fromkeys([self._dialect.has_body, bool(self._workload.body)])
        return [_Dialect(usage, body) for body in bodies for usage in usages][1:]

    def load(
        self,
        concurrency: int,
        folder: Path,
        agree: Callable[[TokenRule], TokenRule] = lambda rule: rule,
        on_progress: Callable[[LoadProgress], None] = lambda headway: None,
        *,
        warm_up: bool = False,
        salt: str = "",
    ) -> LoadResult:
        """Sends the workload; call it after `probe`.

        `agree` may swap in another engine's rule, so that both get the same prompts. With `warm_up`, one wave of
        other requests goes first, and is not counted. Another `salt` gives other prompts.
        """
        traffic = traffic_of(self._workload, folder)
        rule = self._own_rule or (TokenRule() if traffic and not traffic.input_tokens else self._learn_token_rule())
        recount = self.recount
        source = self._source = source_class(self._workload)(
            self._workload,
            concurrency,
            self._fields(self._dialect, self._workload.body),
            stream=self._profile.stream,
            sized_by=agree(rule),
            counted_by=rule,
            folder=folder,
            count=recount,
            forcing=self._profile.force_length,
            salt=salt,
        )
        pace = pace_of(self._workload, concurrency, source.planned, traffic.arrivals if traffic else ())
        if warm_up:
            streams = min(concurrency, _OPEN_LOOP_WARM_UP) if self._workload.is_open_loop else concurrency
            wave, unwatched = ClosedLoop(streams, streams), Observer(self._engine_is_dead)
            drive(self._target, wave, source.spare_request, Tally(source.markers), self._timeouts, unwatched)
        tally = Tally(source.markers)
        observer = Observer(self._engine_is_dead, on_progress)
        driven = drive(self._target, pace, source.request, tally, self._timeouts, observer, recount, source.planned)
        return summarise(pace, source, tally, driven, warmed_up=warm_up)

    def first_token_times(self) -> Iterator[tuple[float, float]]:
        """For one new prompt after another, the time to its first token, and that time when it is sent again at once.

        Call it after `load`. It ends with the first request that gets no token.
        """
        for number in itertools.count(1):
            times = []
            for _ in range(2):
                outcome = self.send_spare_prompt(-number)
                if outcome.first_token_at is None:
                    return
                times.append(outcome.first_token_at - outcome.started_at)
            yield times[0], times[1]

    def send_spare_prompt(self, number: int = _SPARE_PROMPT) -> Outcome:
        """Sends a prompt like those of the load, and the same one for the same number. Call it after `load`."""
        assert self._source
        request = self._source.spare_request(number, PROBE_TOKENS)
        return send_one(self._target, request, self._timeouts, Observer(self._engine_is_dead))

    def _fields(self, dialect: _Dialect, body: dict[str, Any]) -> dict[str, Any]:
        usage = {"stream_options": {"include_usage": True}} if dialect.asks_for_usage else {}
        own = {} if self.pooled else {**usage, **forcing_fields(self._profile, body)}
        fields = {"model": self._model, **own, **body}
        # A null in the workload's body takes a field out.
        return {name: value for name, value in fields.items() if value is not None}

    def _ask(self, text: str, max_tokens: int, timeout_s: float, dialect: _Dialect) -> Outcome:
        fields = self._fields(dialect, probe_body(self._workload, with_its_fields=dialect.has_body))
        return self._send(probe_request(self._workload, self._profile.stream, fields, text, max_tokens), timeout_s)

    def _send(self, request: Request, timeout_s: float) -> Outcome:
        timeouts = Timeouts(stall=timeout_s, request=2 * timeout_s)
        return send_one(self._target, request, timeouts, Observer(self._engine_is_dead))

    def _count_by_route(self, text: str) -> int | None:
        route = self._profile.token_route
        return control.count_tokens(self._target, route, self._model, text) if route else None

    def _learn_token_rule(self) -> TokenRule:
        rule = calibrate(self._count_by_route, may_cut=False)
        if self._last_usage is None:
            return rule
        if not rule.measured:
            return calibrate(
                lambda text: self._ask(text, 1, self._timeouts.stall, self._dialect).prompt_tokens, may_cut=True
            )
        # The route leaves out the start token and the chat template, which the usage includes.
        text, tokens = self._last_usage
        added = tokens - (self._count_by_route(text) or predict(rule, text))
        return replace(rule, fixed=rule.fixed + max(added, -1))
