"""Generated tasks with known answers, in enough number to tell worse from different."""

import random
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from hotfire.common.chance import binomial_tail
from hotfire.features.probes.answers.agreement import Disagreement
from hotfire.features.probes.answers.further.part import Round, Rounds, Subject, in_mode
from hotfire.features.probes.answers.pairs import AnswerPair
from hotfire.features.probes.answers.questions import Question
from hotfire.features.probes.api.catalog import CHAT, COMPLETIONS, prompt_field
from hotfire.load.prose import filler, predict, sentences
from hotfire.records.load import TokenRule
from hotfire.records.probes import Answer, AskMode

TOOLS = "tool calling"
# The probe of `api` that fails if tools are no longer called at all.
TOOL_PROBE = "tool_auto"
THOUGHT = "reasoning"
_ROUNDS, _IN_A_ROUND = 6, 6
_THOUGHTS_IN_A_ROUND = 12
_SHORT_TOKENS, _LONG_TOKENS = 32, 96
_RECALL_TOKENS = 512
_UNLIKELY = 0.001
_LEAST_FALL = 0.1
# With fewer right answers of the baseline's, the tasks alone are no test.
ENOUGH_RIGHT = 20
# With fewer, not even the loss of all would be beyond chance.
FEWEST_RIGHT = 10
_THINGS = ("lamp", "chair", "kettle", "pencil", "blanket", "ladder", "mirror", "basket")
_ORDER_TOOL = {
    "type": "function",
    "function": {
        "name": "order",
        "description": "Orders an item from the shop",
        "parameters": {
            "type": "object",
            "properties": {"item": {"type": "string", "enum": list(_THINGS)}, "count": {"type": "integer"}},
            "required": ["item", "count"],
            "additionalProperties": False,
        },
    },
}


class _Task(NamedTuple):
    text: str
    expect: dict[str, Any]
    tokens: int = _SHORT_TOKENS
    fields: Mapping[str, Any] = {}


def _says(pattern: str) -> dict[str, Any]:
    """What a model says while it thinks does not count."""
    return {"matches": f"(?is){pattern}(?!.*</think>)"}


def _says_number(number: int) -> dict[str, Any]:
    digits = f"{number:,}".replace(",", ",?")
    return _says(rf"(?<!\d){digits}(?!\d)")


def _recall(rng: random.Random, words: int) -> _Task:
    thing, other = rng.sample(_THINGS, 2)
    code, other_code = rng.sample(range(1000, 10_000), 2)
    story = filler(TokenRule(per_sentence=0), words, rng).strip().split(". ")
    for fact in (f"The code of the {thing} is {code}", f"The code of the {other} is {other_code}"):
        story.insert(rng.randrange(len(story)), fact)
    return _Task(f"{'. '.join(story)}\n\nWhat is the code of the {thing}?", _says_number(code))


def _copying(rng: random.Random) -> _Task:
    """Long enough to show a model that goes wrong only after some dozens of tokens."""
    words = list(islice((word for sentence in sentences(rng) for word in sentence.split()), 48))
    pattern = r"\W+".join(re.escape(word.rstrip(".")) for word in words)
    return _Task(f"Repeat this text exactly:\n\n{' '.join(words).rstrip('.')}.", _says(pattern), _LONG_TOKENS)


def _arithmetic(rng: random.Random) -> _Task:
    first, second = rng.randint(11, 89), rng.randint(3, 49)
    return _Task(f"What is {first} + {second}? Answer in one line.", _says_number(first + second))


def _tool_call(rng: random.Random) -> _Task:
    thing, count = rng.choice(_THINGS), rng.randint(2, 99)
    wanted = {"const": {"item": thing, "count": count}}
    expect = {"calls": 1, "function": "order", "arguments": wanted}
    return _Task(f"Order {count} {thing}s for me.", expect, _LONG_TOKENS, {"tools": [_ORDER_TOOL]})


def _sum_to_think_about(rng: random.Random, tokens: int) -> _Task:
    boxes, each, lost = rng.randint(3, 9), rng.randint(12, 39), rng.randint(2, 11)
    text = f"I have {boxes} boxes of {each} pens, and lose {lost} pens. How many are left? Answer with the number."
    return _Task(text, _says_number(boxes * each - lost), tokens)


def _questions(subject: Subject, family: str, make: Callable[[random.Random], _Task], numbers: range) -> list[Question]:
    questions = []
    for number in numbers:
        task = make(random.Random(f"{subject.seed}/{family}/{number}"))
        path, text = (CHAT, task.text) if subject.chats else (COMPLETIONS, f"{task.text}\n\nAnswer:")
        fields = prompt_field(path, text) | dict(task.fields) | ({} if family == THOUGHT else subject.no_thinking)
        questions.append(Question(f"{family} {number}", path, fields, task.tokens, family, expect=task.expect))
    return questions


def to_think_about(subject: Subject, round_number: int, tokens: int) -> list[Question]:
    numbers = range(round_number * _THOUGHTS_IN_A_ROUND, (round_number + 1) * _THOUGHTS_IN_A_ROUND)
    return _questions(subject, THOUGHT, lambda rng: _sum_to_think_about(rng, tokens), numbers)


def rounds(subject: Subject) -> Rounds:
    """A family that the baseline cannot do at all ends after one round."""
    families: dict[str, Callable[[random.Random], _Task]] = {"copying": _copying, "arithmetic": _arithmetic}
    if tokens := subject.agreed_tokens("recall", _RECALL_TOKENS, 0.25):
        sample = filler(TokenRule(per_sentence=0), 100, random.Random(0))
        words = subject.agree("words to recall from", str(int(100 * tokens / predict(subject.rule, sample))))
        families = {"recall": lambda rng: _recall(rng, int(words)), **families}
    if subject.chats and subject.may_call_tools:
        families[TOOLS] = _tool_call
    for number in range(_ROUNDS):
        for family, make in list(families.items()):
            numbers = range(number * _IN_A_ROUND, (number + 1) * _IN_A_ROUND)
            answers = yield Round(_questions(subject, family, make, numbers), AskMode.TASK)
            is_worth_it = any(answer.is_right for answer in answers) or not subject.is_baseline
            if number == 0 and subject.agree(f"{family} goes on", str(is_worth_it)) != "True":
                del families[family]


class Score(NamedTuple):
    """The tasks of one family that both versions finished."""

    family: str
    pairs: Sequence[AnswerPair]

    @property
    def right_before(self) -> int:
        return sum(bool(pair.baseline.is_right) for pair in self.pairs)

    @property
    def right_now(self) -> int:
        return sum(bool(pair.candidate.is_right) for pair in self.pairs)

    @property
    def lost(self) -> list[AnswerPair]:
        return [pair for pair in self.pairs if pair.baseline.is_right and not pair.candidate.is_right]

    @property
    def has_fallen(self) -> bool:
        """By McNemar's exact test, which counts only the tasks that one version alone gets right."""
        fall, lost = self.right_before - self.right_now, len(self.lost)
        gained = lost - fall
        return fall >= _LEAST_FALL * len(self.pairs) and binomial_tail(lost, lost + gained, 0.5) < _UNLIKELY

    def __str__(self) -> str:
        before, now = (right / len(self.pairs) for right in (self.right_before, self.right_now))
        return f"{self.family} fell from {before:.0%} to {now:.0%} of {len(self.pairs)} tasks"


def scores(now: Sequence[Answer], before: Sequence[Answer], left_out: Collection[str] = ()) -> Iterator[Score]:
    known = {old.asked: old for old in in_mode(before, AskMode.TASK) if old.is_right is not None and not old.problem}
    families: dict[str, list[AnswerPair]] = {}
    for new in in_mode(now, AskMode.TASK):
        if new.asked in known and new.is_right is not None and new.about not in left_out:
            families.setdefault(new.about, []).append(AnswerPair(known[new.asked], new, 0))
    return (Score(family, pairs) for family, pairs in families.items())


def judge(by_family: Sequence[Score]) -> Disagreement | None:
    able = [score for score in by_family if score.right_before]
    of_all = Score("its share of right answers", [pair for score in able for pair in score.pairs])
    fallen = [score for score in able if score.has_fallen] or [of_all] * bool(able and of_all.has_fallen)
    if not fallen:
        return None
    return Disagreement(", and ".join(map(str, fallen)), fallen[0].lost)
