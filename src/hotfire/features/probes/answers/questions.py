"""The greedy prompts that a cell's engine is asked, and the mode in which each is asked."""

import functools
import random
from collections.abc import Iterator, Mapping
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hotfire.common.files import fingerprint
from hotfire.common.typed_yaml.read import read_table
from hotfire.features.probes.api.catalog import CHAT, COMPLETIONS, prompt_field
from hotfire.load.prompt_file import traffic_of, with_its_endpoint
from hotfire.load.prose import filler, predict
from hotfire.load.workload import request_path
from hotfire.matrix.cell import Cell
from hotfire.records.load import TokenRule
from hotfire.traffic.describe import median
from hotfire.traffic.entry import plain_text

ANSWER_TOKENS = 16
_BY_CHARACTERS = TokenRule(per_word=0, per_character=1, per_sentence=0)


class _Chat(msgspec.Struct):
    system: str
    turns: list[str]


class Prompts(msgspec.Struct):
    alone: dict[str, str | list[str] | _Chat]
    crowd: dict[str, str | list[str] | _Chat]
    long: dict[str, tuple[str, str]]
    lengthy: dict[str, str | list[str] | _Chat]
    embeddings: list[str]
    rankings: dict[str, list[str]]


class Question(NamedTuple):
    name: str
    path: str
    # The request's `messages` or `prompt`.
    fields: dict[str, Any]
    tokens: int = ANSWER_TOKENS
    # The group that it is judged in.
    about: str = ""
    # Fields that choose an adapter. They are no part of the prompt, since its number may change between versions.
    choice: Mapping[str, Any] = {}
    # For a task with a known answer, the expectation that a right one meets.
    expect: dict[str, Any] | None = None

    @property
    def id(self) -> str:
        """Only answers with the same one are compared."""
        return fingerprint(self.fields, self.tokens, *filter(None, [self.about]))

    @property
    def text(self) -> str:
        return str(self.fields["prompt"] if self.path == COMPLETIONS else plain_text(self.fields["messages"]))

    def body(self, common: Mapping[str, Any], *, with_logprobs: bool) -> dict[str, Any]:
        logprobs = {"logprobs": True, "top_logprobs": 5} if self.path == CHAT else {"logprobs": 5}
        greedy = {"temperature": 0, "max_tokens": self.tokens}
        return {
            **common,
            **greedy,
            **(logprobs if with_logprobs and not self.expect else {}),
            **self.choice,
            **self.fields,
        }


@functools.cache
def shipped_prompts() -> Prompts:
    return read_table(Path(__file__).with_suffix(".yaml"), Prompts)


def short_questions(prompts: Mapping[str, str | list[str] | _Chat]) -> Iterator[Question]:
    for name, prompt in prompts.items():
        if isinstance(prompt, str):
            yield Question(name, COMPLETIONS, {"prompt": prompt})
            continue
        turns = zip(cycle(("user", "assistant")), prompt.turns if isinstance(prompt, _Chat) else prompt)
        roles = [*([("system", prompt.system)] if isinstance(prompt, _Chat) else []), *turns]
        yield Question(name, CHAT, {"messages": [{"role": role, "content": text} for role, text in roles]})


def _path_of(cell: Cell) -> str:
    return request_path(with_its_endpoint(cell.settings.workload, cell.folder))


def long_questions(prompts: Mapping[str, tuple[str, str]], cell: Cell, sized_by: TokenRule) -> Iterator[Question]:
    """Questions that take as much of the context as the load's longest requests do. None holds the user's text."""
    workload, path = cell.settings.workload, _path_of(cell)
    rule, length = sized_by, workload.prompt_tokens.high - max(0, ANSWER_TOKENS - workload.max_tokens.high)
    if traffic := traffic_of(workload, cell.folder):
        lengths = max(traffic.characters, traffic.input_tokens, key=len)
        rule, length = _BY_CHARACTERS if lengths is traffic.characters else sized_by, median(lengths)
    for name, (opening, ending) in prompts.items():
        story = filler(rule, length - predict(rule, f"{opening} {ending}"), random.Random(name))
        yield Question(name, path, prompt_field(path, f"{opening}{story} {ending}"))


def bystanders(count: int, cell: Cell) -> Iterator[Question]:
    """Questions that only fill the other streams."""
    path = _path_of(cell)
    for number in range(count):
        story = filler(TokenRule(), 12, random.Random(number))
        yield Question(f"bystander {number}", path, prompt_field(path, f"{number}.{story}"))
