"""Adds up outcomes in memory that does not grow with their number."""

import time
from collections import Counter

from hotfire.common.text import excerpt
from hotfire.load.degeneracy import degeneracy_of
from hotfire.load.driver import LoadProgress
from hotfire.load.markers import Markers
from hotfire.load.request import Expectation, Outcome, Request
from hotfire.load.stopwatch import Histogram, Stopwatch
from hotfire.records.load import Degeneracy, Example, Fault, RequestBar
from hotfire.traffic.privacy import WITHHELD, without

MOST_BARS = 1000
_TOO_SHORT_TO_INSPECT = 3


class Tally:
    """Keeps counts, quantiles and one example of each fault."""

    def __init__(self, markers: Markers) -> None:
        self._markers = markers
        self.hung_up = 0
        self.whole = Stopwatch(time.monotonic())
        # From the end of the first whole response, by when the engine has compiled what this load needs.
        self.warm: Stopwatch | None = None
        self.faults: Counter[Fault] = Counter()
        self.examples: dict[Fault, Example] = {}
        self.statuses: Counter[int] = Counter()
        self.longest_prompt_tokens = 0
        self.share_of_length = Histogram()
        self.inspected = 0
        self.oddities: Counter[Degeneracy] = Counter()
        self.odd_texts: dict[Degeneracy, str] = {}
        self.own_markers = self.crossed_markers = 0
        self.crossed_example: Example | None = None
        self.bars: list[RequestBar] = []
        self._faulty_bars = 0

    def add(self, request: Request, outcome: Outcome, headway: LoadProgress) -> None:
        if outcome.fault:
            if request.expectation.is_private and outcome.said:
                outcome.detail, outcome.said = (
                    without(each, [outcome.text]) for each in (outcome.detail, outcome.said)
                )
            self.faults[outcome.fault] += 1
            if outcome.fault is Fault.HTTP_STATUS and outcome.status:
                self.statuses[outcome.status] += 1
            example = Example(request.index, _at(outcome.ended_at, headway), outcome.detail, outcome.said)
            self.examples.setdefault(outcome.fault, example)
        elif outcome.hung_up:
            self.hung_up += 1
        else:
            self._add_whole(request, outcome)
        if request.marker is not None:
            self._look_for_markers(request, outcome, headway)
        self._add_bar(request, outcome, headway)

    def _add_whole(self, request: Request, outcome: Outcome) -> None:
        self.warm = self.warm or Stopwatch(outcome.ended_at)
        self.whole.add(outcome)
        self.warm.add(outcome)
        self.longest_prompt_tokens = max(self.longest_prompt_tokens, outcome.prompt_tokens or 0)
        self.share_of_length.add(outcome.tokens / (request.expectation.max_tokens * request.expectation.choices))
        if request.expectation.max_tokens > _TOO_SHORT_TO_INSPECT and not request.expectation.pooled:
            self._inspect(outcome, request.expectation)

    def _inspect(self, outcome: Outcome, expectation: Expectation) -> None:
        self.inspected += 1
        text = outcome.text
        # Thinking that the limit cut might have ended in an answer.
        only_thinks = outcome.only_thinks and outcome.tokens < expectation.max_tokens
        odd = degeneracy_of(text, tokens=outcome.tokens, ended_itself=True, only_thinks=only_thinks)
        if (expectation.may_call_tools or expectation.may_stop_at_once) and len(text) < max(1, outcome.tokens):
            odd = Degeneracy.LITTLE_TEXT
        if odd := Degeneracy.BROKEN_CALL if outcome.has_broken_call else odd:
            self.oddities[odd] += 1
            self.odd_texts.setdefault(odd, WITHHELD if expectation.is_private else text[-80:])

    def _look_for_markers(self, request: Request, outcome: Outcome, headway: LoadProgress) -> None:
        found = self._markers.found_in(outcome.text, headway.sent)
        self.own_markers += request.marker in found
        if others := found - {request.marker}:
            self.crossed_markers += 1
            other = min(others)
            marker = self._markers.of(other)
            around = excerpt(outcome.text[max(0, outcome.text.find(marker) - 40) :], 120)
            around = WITHHELD if request.expectation.is_private else around
            detail = (
                f"the response to request {request.index} holds {marker}, the marker of request {other}: {around!r}"
            )
            self.crossed_example = self.crossed_example or Example(
                request.index, _at(outcome.ended_at, headway), detail
            )

    def _add_bar(self, request: Request, outcome: Outcome, headway: LoadProgress) -> None:
        """Keeps a bar for each of the first requests, and after them for the first that broke."""
        if len(self.bars) >= MOST_BARS:
            if not outcome.fault or self._faulty_bars >= MOST_BARS:
                return
            self._faulty_bars += 1
        first = None if outcome.first_token_at is None else _at(outcome.first_token_at, headway)
        label = outcome.fault or ("hung_up" if outcome.hung_up else "complete")
        self.bars.append(
            RequestBar(
                request.index,
                _at(outcome.started_at - outcome.queued_s, headway),
                first,
                _at(outcome.ended_at, headway),
                label,
            )
        )


def _at(moment: float, headway: LoadProgress) -> float:
    """The seconds from the start of the load."""
    return round(moment - headway.started_at, 4)
