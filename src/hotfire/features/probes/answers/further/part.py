"""What a part of the further questions knows of its engine, and what it gives back."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hotfire.features.probes.answers.agreement import Disagreement, judge_within
from hotfire.features.probes.answers.degenerate import in_answers, more_degenerate
from hotfire.features.probes.answers.noise import Noise
from hotfire.features.probes.answers.pairs import AnswerPair, compare
from hotfire.features.probes.answers.questions import Prompts, Question
from hotfire.load.adapters import Adapter
from hotfire.records.load import TokenRule
from hotfire.records.probes import Answer, AskMode


class Round(NamedTuple):
    questions: Sequence[Question]
    mode: AskMode
    # It shows whether a feature is there at all, so it is asked whatever the budget.
    is_needed: bool = False
    # For questions whose time the engine's pace does not tell.
    one_by_one: bool = False


Rounds = Generator[Round, list[Answer], None]


@dataclass
class Subject:
    """The engine that is asked."""

    prompts: Prompts
    # To the first questions.
    answers: Sequence[Answer]
    adapters: Sequence[Adapter]
    context_tokens: int | None
    rule: TokenRule
    # Takes a name and this version's own value, and gives the one that every version uses.
    agree: Callable[[str, str], str]
    # Gives such a value if another version has decided it.
    agreed_so_far: Callable[[str], str | None]
    is_baseline: bool
    may_call_tools: bool = True
    # Other tasks for another seed.
    seed: int = 0
    # The fields that turn its thinking off, once they are known.
    no_thinking: dict[str, Any] = field(default_factory=dict)

    @property
    def chats(self) -> bool:
        return any(answer.is_chat and not answer.problem for answer in self.answers)

    @property
    def thinks(self) -> bool:
        return any(answer.is_chat and answer.only_thinks for answer in self.answers)

    def agreed_tokens(self, name: str, most: int, share_of_context: float) -> int:
        """A length for every version, or 0 if this one has no room for it."""
        room = int(share_of_context * self.context_tokens) if self.context_tokens else most
        agreed = self.agree(name, str(min(most, room)))
        tokens = int(agreed) if agreed.isdigit() else 0
        return tokens if tokens <= 1.5 * room else 0


def in_mode(answers: Sequence[Answer], mode: AskMode, about: str | None = None) -> list[Answer]:
    return [answer for answer in answers if answer.mode is mode and about in (None, answer.about)]


def disagreement(noise: Noise, now: Sequence[Answer], before: Sequence[Answer]) -> Disagreement | None:
    if difference := judge_within(noise, now, before).difference:
        return difference
    # This needs no logprobs, and sees past the place where two answers part.
    degenerate = next(more_degenerate(in_answers(now), in_answers(before), "answers"), None)
    return Disagreement(degenerate, clearest_first(now, before)) if degenerate else None


def clearest_first(now: Sequence[Answer], before: Sequence[Answer]) -> list[AnswerPair]:
    pairs = [compare(old, new) for old in before for new in now if old.asked == new.asked and not old.problem]
    return sorted(pairs, key=lambda pair: (pair.common_characters is None, -(pair.drift or 0)))
