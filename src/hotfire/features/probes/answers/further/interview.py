"""Gives the parts their turns, for as long as the budget lasts, and so that every version is asked the same."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from hotfire.features.probes.answers.asking import Asker
from hotfire.features.probes.answers.further import adapters, images, lengthy, tasks, thinking
from hotfire.features.probes.answers.further.part import Round, Rounds, Subject
from hotfire.features.probes.answers.questions import Question
from hotfire.host.board import Board, SharedFact
from hotfire.matrix.settings import ADAPTERS, IMAGES, LENGTHY, TASKS, THINKING
from hotfire.records.probes import Answer

_PARTS: dict[str, Callable[[Subject], Rounds]] = {
    IMAGES: images.rounds,
    ADAPTERS: adapters.rounds,
    THINKING: thinking.rounds,
    LENGTHY: lengthy.rounds,
    TASKS: tasks.rounds,
}
MOST_STREAMS = 12
# Reading a token is this much faster than writing one, also on a CPU.
_PROMPT_SHARE = 1 / 16


class _Line(SharedFact[str], frozen=True):
    row: str
    name: str


class Script:
    """What the versions of a row agree on. The baseline's record decides, or else the first version to get there."""

    def __init__(self, board: Board, row: str, of_baseline: Mapping[str, str]) -> None:
        self._board = board
        self._row = row
        self._of_baseline = of_baseline
        self.lines: dict[str, str] = {}

    def agreed_so_far(self, name: str) -> str | None:
        return self._of_baseline[name] if name in self._of_baseline else self._board.recall(_Line(self._row, name))

    def agree(self, name: str, own: str) -> str:
        known = self._of_baseline.get(name)
        self.lines[name] = self._board.once(_Line(self._row, name), lambda: own) if known is None else known
        return self.lines[name]


class Pace(NamedTuple):
    streams: int
    # The time for a token in one stream, and the tokens a second of the load.
    token_s: float
    tokens_per_s: float
    budget_s: float
    # What one request may take, with room for a slower version.
    longest_s: float

    def time_for(self, questions: Sequence[Question]) -> float:
        """If they are asked at once, and each answer takes all its tokens."""
        tokens = [each.tokens + _PROMPT_SHARE * len(each.text.split()) for each in questions]
        one_by_one = sum(tokens) * self.token_s
        return min(one_by_one, max(max(tokens) * self.token_s, sum(tokens) / max(self.tokens_per_s, 1e-9)))


class Interview:
    """`answers` and `cut_short` hold what it has found so far, also if the engine dies."""

    def __init__(self, asker: Asker, subject: Subject, pace: Pace, on_turn: Callable[[str], None]) -> None:
        self._asker = asker
        self._subject = subject
        self._pace = pace
        self._on_turn = on_turn
        self._deadline = time.monotonic() + pace.budget_s
        self._asked = dict.fromkeys(_PARTS, 0)
        self.answers: list[Answer] = []
        self.cut_short: dict[str, int] = {}

    def run(self, skip: Sequence[str]) -> None:
        """A round of each part in turn, so that a slow engine gets some of each."""
        parts = {name: rounds(self._subject) for name, rounds in _PARTS.items() if name not in skip}
        latest: dict[str, list[Answer]] = {}
        while parts:
            for name, rounds in list(parts.items()):
                if (answers := self._take_turn(name, rounds, latest.get(name))) is None:
                    del parts[name]
                else:
                    latest[name] = answers

    def _take_turn(self, name: str, rounds: Rounds, latest: list[Answer] | None) -> list[Answer] | None:
        """The answers to the part's next round, or None if that part is over."""
        try:
            turn = next(rounds) if latest is None else rounds.send(latest)
            answers = self._ask(name, turn)
            # The other parts build on what is needed, such as the way to turn thinking off.
            while turn.is_needed:
                turn = rounds.send(answers)
                answers = self._ask(name, turn)
        except StopIteration:
            return None
        return None if name in self.cut_short else answers

    def _ask(self, name: str, turn: Round) -> list[Answer]:
        answers: list[Answer] = []
        while left := turn.questions[len(answers) :][: 1 if turn.one_by_one else self._pace.streams]:
            batch = left if turn.is_needed else left[: self._how_many_fit(left)]
            if not batch:
                self.cut_short[name] = self._asked[name]
                break
            self._on_turn(name)
            answers += (new := self._asker.ask_further(batch, turn.mode))
            self.answers += new
            self._asked[name] += len(new)
        return answers

    def _how_many_fit(self, questions: Sequence[Question]) -> int:
        """At once, and in the time that is left."""
        room_s = min(self._deadline - time.monotonic(), self._pace.longest_s)
        sizes = range(1, len(questions) + 1)
        own = max((size for size in sizes if self._pace.time_for(questions[:size]) <= room_s), default=0)
        return int(self._subject.agree(f"of {self._pace.streams} streams, for {questions[0].name}", str(own)))
