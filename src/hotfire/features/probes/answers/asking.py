"""Asks the questions in each mode in which engines break, and keeps the answers."""

import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from hotfire.common.files import fingerprint
from hotfire.common.text import excerpt
from hotfire.features.probes.answers.questions import (
    ANSWER_TOKENS,
    Prompts,
    Question,
    bystanders,
    long_questions,
    short_questions,
)
from hotfire.features.probes.api.catalog import CHAT, COMPLETIONS
from hotfire.features.probes.expectations import Inconclusive, unmet
from hotfire.features.probes.reply import Reply
from hotfire.features.probes.session import Session, timed_out
from hotfire.matrix.cell import Cell
from hotfire.records.load import TokenRule
from hotfire.records.probes import Answer, AskMode, Token

MOST_STREAMS = 256
_OPEN_LOOP_STREAMS = 8
_ASKED_AGAIN = 6
_LEAST_OTHER_BATCH = 4
_KEPT_CHARACTERS_A_TOKEN = 25


class SentLoad(NamedTuple):
    cell: Cell
    # The rule that its prompts were cut to length by.
    sized_by: TokenRule


def streams_of(cell: Cell) -> int:
    # In an open loop the concurrency is only a bound, and the peak differs from version to version.
    most = _OPEN_LOOP_STREAMS if cell.settings.workload.is_open_loop else MOST_STREAMS
    return min(cell.concurrency, most)


class Asker:
    def __init__(self, session: Session, *, with_logprobs: bool, earlier: Sequence[Answer] = ()) -> None:
        self._session = session
        # By route, whether the engine takes a request for logprobs.
        self._takes_logprobs: dict[str, bool] = {} if with_logprobs else {CHAT: False, COMPLETIONS: False}
        for answer in (answer for answer in earlier if not answer.problem):
            self._takes_logprobs.setdefault(CHAT if answer.is_chat else COMPLETIONS, bool(answer.tokens))
        self._token_times_s: list[float] = []

    @property
    def token_s(self) -> float:
        """The time that a token has taken in one stream, with its share of a short prompt."""
        return statistics.median(self._token_times_s or [0.0])

    def ask_all(self, prompts: Prompts, loads: Sequence[SentLoad]) -> Iterator[tuple[Cell, Answer]]:
        """The answers for the cell of each load that the engine has served. What several cells need is asked once.

        Each prompt is new to the engine when it is first asked, so that only the warm mode finds it in a cache.
        The widest crowd comes first for that.
        """
        for question in short_questions(prompts.alone):
            for mode in (AskMode.ALONE, AskMode.WARM):
                answer = self._ask(question, mode)
                yield from ((cell, answer) for cell, _ in loads)

        by_streams: dict[int, list[Cell]] = {}
        by_long_questions: dict[str, tuple[list[Question], list[Cell]]] = {}
        for cell, sized_by in loads:
            by_streams.setdefault(streams_of(cell), []).append(cell)
            questions = list(long_questions(prompts.long, cell, sized_by))
            _, cells = by_long_questions.setdefault(fingerprint(questions), (questions, []))
            cells.append(cell)
        for _, cells in sorted(by_streams.items(), reverse=True):
            for answer in self._ask_in_a_crowd(prompts, cells[0]):
                yield from ((cell, answer) for cell in cells)
        for questions, cells in by_long_questions.values():
            for question in questions:
                answer = self._ask(question, AskMode.LONG)
                yield from ((cell, answer) for cell in cells)

    def _ask_in_a_crowd(self, prompts: Prompts, cell: Cell) -> Iterator[Answer]:
        crowd, streams = list(short_questions(prompts.crowd)), streams_of(cell)
        for start in range(0, len(crowd), streams):
            group = crowd[start : start + streams]
            yield from self._ask_together(group, list(bystanders(streams - len(group), cell)))
        yield from (self._ask(question, AskMode.WARM) for question in crowd[:_ASKED_AGAIN])

    def ask_long(self, prompts: Prompts, cell: Cell, sized_by: TokenRule) -> Iterator[Answer]:
        return (self._ask(question, AskMode.LONG) for question in long_questions(prompts.long, cell, sized_by))

    def ask_gently(self, prompts: Prompts) -> Iterator[Answer]:
        """The short questions, one at a time, for an engine that a load has killed."""
        for question in short_questions(prompts.alone | prompts.crowd):
            yield self._ask(question, AskMode.ALONE)
            yield self._ask(question, AskMode.WARM)

    def _request(self, question: Question) -> tuple[str, str, object]:
        body = question.body(self._session.common, with_logprobs=self._takes_logprobs.get(question.path, True))
        return "answers", question.path, body

    def _ask(self, question: Question, mode: AskMode) -> Answer:
        started = time.monotonic()
        reply = self._session.send(*self._request(question))
        if mode is AskMode.ALONE and (tokens := _tokens_in(reply)):
            self._token_times_s.append((time.monotonic() - started) / tokens)
        if _problem(reply) and not timed_out(reply):
            is_first = question.path not in self._takes_logprobs and reply.status is not None
            if is_first:
                self._takes_logprobs[question.path] = False
            reply = self._session.send(*self._request(question))
            if is_first and _problem(reply):
                # So it was not the logprobs.
                del self._takes_logprobs[question.path]
        if not _problem(reply):
            self._takes_logprobs.setdefault(question.path, True)
        return _answer(question, mode, reply)

    def _ask_together(self, questions: Sequence[Question], others: Sequence[Question]) -> Iterator[Answer]:
        # The others go first, so that the questions find the engine busy.
        requests = [self._request(question) for question in (*others, *questions)]
        replies = self._session.send_together(requests)[len(others) :]
        if any(_problem(reply) and not timed_out(reply) for reply in replies):
            again = self._session.send_together(requests)[len(others) :]
            replies = [second if _problem(first) else first for first, second in zip(replies, again, strict=True)]
        mode = AskMode.CROWD if requests[1:] else AskMode.ALONE
        return (_answer(question, mode, reply) for question, reply in zip(questions, replies, strict=True))

    def ask_further(self, questions: Sequence[Question], mode: AskMode) -> list[Answer]:
        """All at once. One that fails is asked again alone, since too many streams are for other checks to find."""
        requests = [self._request(question) for question in questions]
        answers = []
        for question, request, first in zip(questions, requests, self._session.send_together(requests), strict=True):
            may_do_better = _problem(first) and (requests[1:] or not timed_out(first))
            reply = self._session.send(*request) if may_do_better else first
            answer = _answer(question, mode, reply)
            if question.expect:
                answer = replace(answer, is_right=_is_right(question.expect, reply))
            if not answer.is_right:
                body = question.body({}, with_logprobs=bool(answer.tokens))
                answer = replace(answer, request=body, expect=question.expect)
            answers.append(answer)
        return answers

    def ask_the_other_way(self, prompts: Prompts, streams: int) -> Iterator[Answer]:
        """For a baseline's second launch: in a batch what the first was asked alone, and the reverse.

        A repeat in a batch of the same size can be exact, and would show no noise.
        """
        yield from (self._ask(question, AskMode.ALONE) for question in short_questions(prompts.crowd))
        questions, size = list(short_questions(prompts.alone)), max(streams, _LEAST_OTHER_BATCH)
        for start in range(0, len(questions), size):
            yield from self._ask_together(questions[start : start + size], [])


def _is_right(expect: Mapping[str, Any], reply: Reply) -> bool | None:
    try:
        return unmet({**expect, "choices": 1}, reply, reply.is_stream) is None
    except Inconclusive:
        return None


def _tokens_in(reply: Reply) -> int:
    counted = reply.usage.get("completion_tokens")
    # About four characters make a token.
    return counted if isinstance(counted, int) and counted > 0 else len("".join(reply.texts)) // 4


def _problem(reply: Reply) -> str | None:
    return unmet({"choices": 1}, reply, reply.is_stream)


def _answer(question: Question, mode: AskMode, reply: Reply) -> Answer:
    text, problem = question.text, _problem(reply)
    choice = None if problem else next(iter(reply.choices.values()))
    counted = reply.usage.get("prompt_tokens")
    # Of a task only the result counts.
    kept = ANSWER_TOKENS if question.expect else question.tokens
    said = choice.text if choice else ""
    if choice and question.expect:
        calls = "".join(f"{call['name']}({call['arguments']})" for call in choice.calls.values())
        said = calls or said.rpartition("</think>")[2]
    return Answer(
        question=question.name,
        mode=mode,
        is_chat=question.path == CHAT,
        asked=question.id,
        prompt=text if len(text) <= 200 else f"{text[:60]} ... {text[-120:]}",
        problem=problem and excerpt(problem, 300),
        timed_out=timed_out(reply),
        text=_kept(said, kept),
        reasoning=_kept(choice.reasoning, kept) if choice else "",
        only_thinks=bool(choice and choice.only_thinks),
        finish=_kept(choice.finish) if choice and choice.finish else None,
        tokens=tuple(_token(*token) for token in choice.tokens[: kept + ANSWER_TOKENS]) if choice else (),
        prompt_tokens=counted if isinstance(counted, int) and 0 < counted < 2**32 else None,
        about=question.about,
    )


def _token(text: str, logprob: float, top: dict[str, float]) -> Token:
    return Token(_kept(text), logprob, {_kept(other): value for other, value in list(top.items())[:8]})


def _kept(text: str, tokens: int = ANSWER_TOKENS) -> str:
    """As much as is stored, without the half of a surrogate pair that JSON can hold and UTF-8 cannot."""
    return text[: tokens * _KEPT_CHARACTERS_A_TOKEN].encode("utf-16", "surrogatepass").decode("utf-16", "replace")
