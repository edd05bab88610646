"""Builds the requests of a wave. Its seed decides their shapes, and with the lap their text."""

import dataclasses
import functools
import random
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from hotfire.common.vocabulary import StressStep
from hotfire.engines.profile import Profile
from hotfire.load.batches import batch_request
from hotfire.load.images import image_url
from hotfire.load.markers import Markers
from hotfire.load.prose import ASK, filler, predict
from hotfire.load.request import Expectation, Request
from hotfire.load.workload import encode_body, request_path
from hotfire.matrix.settings import Workload
from hotfire.records.load import TokenRule
from hotfire.records.stress import Ingredient, Stressing, Wave

_BLOCK_TOKENS, _BLOCKS = 256, 128
_SHARED_PART = 0.75
_IMAGE_PIXELS = 448
_QUESTION_TOKENS = 12
_QUESTION_PREFIX_TOKENS = 48
_THINGS = ("lamp", "chair", "kettle", "pencil", "blanket", "ladder", "mirror", "basket")
_SCHEMA = {
    "type": "object",
    "properties": {"item": {"type": "string", "enum": list(_THINGS)}},
    "required": ["item"],
    "additionalProperties": False,
}
_FIELDS: dict[Ingredient, dict[str, Any]] = {
    Ingredient.TOOLS: {"tools": [{"type": "function", "function": {"name": "order", "parameters": _SCHEMA}}]},
    Ingredient.SCHEMA: {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": _SCHEMA}}},
    Ingredient.SAMPLING: {
        "temperature": 0.8,
        "top_p": 0.9,
        "top_k": 40,
        "seed": 1,
        "presence_penalty": 0.5,
        "frequency_penalty": 0.5,
    },
    Ingredient.CHOICES: {"n": 2, "temperature": 0.8},
}
_NEED_CHAT = {Ingredient.CHAT, Ingredient.IMAGE, Ingredient.TOOLS, Ingredient.SCHEMA}
# With one of these, the answer ends where it will.
_NOT_FORCED = {Ingredient.TOOLS, Ingredient.SCHEMA}
# Engines refuse the first two in one request with tools. With an image, it may not fit.
_NOT_WITH_TOOLS = {Ingredient.SCHEMA, Ingredient.LOGPROBS, Ingredient.IMAGE}
# Those that a question can have, and still have one answer.
_OF_QUESTIONS = (Ingredient.PREFIX, Ingredient.IMAGE, Ingredient.ADAPTER, Ingredient.SCHEMA)


class Question(NamedTuple):
    name: str
    request: Request
    # What the answer of a model that understands it holds.
    known_answer: str


@functools.lru_cache(4)
def _blocks(rule: TokenRule) -> list[tuple[str, float]]:
    texts = (filler(rule, _BLOCK_TOKENS, random.Random(number)) for number in range(_BLOCKS))
    return [(text, predict(rule, text) - rule.fixed) for text in texts]


def prose(rule: TokenRule, tokens: float, rng: random.Random) -> str:
    """As `filler`, but a long text is put together from ready paragraphs: writing it would keep the engine waiting."""
    parts = []
    while tokens > 2 * _BLOCK_TOKENS:
        text, cost = rng.choice(_blocks(rule))
        parts.append(text)
        tokens -= cost
    return "".join(parts) + filler(rule, tokens, rng)


class WaveRequests:
    """`workload` says which endpoint plain requests go to, and whether they are streamed."""

    def __init__(self, wave: Wave, lap: int, stressing: Stressing, workload: Workload, profile: Profile) -> None:
        self._wave = wave
        self._stressing = stressing
        self._rule = stressing.sized_by
        self._workload = workload
        self._profile = profile
        self._seed = f"{wave.seed}/{wave.step}/{wave.place}"
        self._text_seed = f"{self._seed}/{lap}"
        self.markers = Markers(self._text_seed)
        self.count = wave.requests + wave.questions
        # Each is drawn apart from the others, so that taking one out of a trace leaves the rest as they were.
        self._having = {each: self._draw_half(each) for each in wave.ingredients}
        # By their numbers, which follow those of the other requests.
        self.questions = {wave.requests + turn: self._question(turn) for turn in range(wave.questions)}
        self.code_to_recall = str(random.Random(self._text_seed).randrange(1000, 10_000))

    @property
    def asks_to_recall(self) -> bool:
        return self._wave.step is StressStep.CONTEXT and not self._workload.pooled and self._wave.prompt_tokens >= 120

    def right_answers(self, by_question: Mapping[str, str]) -> dict[int, str]:
        """What the answers have to hold, by the numbers of their requests."""
        if self.asks_to_recall:
            return {0: self.code_to_recall}
        return {number: by_question.get(question.name, "") for number, question in self.questions.items()}

    def _draw_half(self, ingredient: Ingredient) -> dict[int, int]:
        """The requests that have it, each with its turn among them."""
        count = self._wave.requests
        is_all = ingredient is Ingredient.HANG_UP and self._wave.step is StressStep.ABORTS
        drawn = random.Random(f"{self._seed}/{ingredient}").sample(range(count), count if is_all else (count + 1) // 2)
        return {number: turn for turn, number in enumerate(sorted(drawn))}

    def request(self, number: int) -> Request:
        if number in self.questions:
            return self.questions[number].request
        wave = self._wave
        has = {each for each, numbers in self._having.items() if number in numbers}
        if Ingredient.TOOLS in has and has & _NOT_WITH_TOOLS:
            has -= {Ingredient.TOOLS} if number % 2 else _NOT_WITH_TOOLS
        if has & {Ingredient.IMAGE, Ingredient.TOOLS}:
            # These add to the prompt by an amount that only the engine knows.
            has.discard(Ingredient.LONG)
        tokens = wave.long_tokens if Ingredient.LONG in has else wave.prompt_tokens
        shape = random.Random(f"{self._seed}/{number}")
        # Requests that end at different times make each batch a new mixture.
        is_varied = wave.step is StressStep.MIXED
        max_tokens = shape.randint((wave.max_tokens + 1) // 2, wave.max_tokens) if is_varied else wave.max_tokens
        text = self._prompt(number, tokens, shares_prefix=Ingredient.PREFIX in has)
        adapter = self._having.get(Ingredient.ADAPTER, {}).get(number, 0)
        request = self._build(number, text, has, max_tokens, adapter, f"{self._text_seed}/{number}")
        if Ingredient.HANG_UP not in has:
            return request
        return self._hanging_up(request, self._having[Ingredient.HANG_UP][number], shape)

    def refill(self, number: int) -> Request:
        """One of the plain requests that follow hang-ups."""
        text = self._prompt(self.count + number, self._wave.prompt_tokens, shares_prefix=False)
        return dataclasses.replace(self._build(number, text, (), self._wave.max_tokens), marker=None)

    def keepsake(self, tokens: int) -> Request:
        """A prompt that no other shares, to see whether the prefix cache still has it later."""
        return self._build(0, self._prompt(-1, tokens, shares_prefix=False), (), 1)

    def _hanging_up(self, request: Request, turn: int, rng: random.Random) -> Request:
        """By turns: at once, while it waits or is read, at its first token, in its middle, and at its last."""
        last = request.expectation.max_tokens
        after = (0, 0, 1, rng.randint(1, last), last)[turn % 5] if request.expectation.streams else 0
        wait_s = 0.002 if turn % 5 == 0 else 0.01 * 50 ** rng.random()
        return dataclasses.replace(request, hang_up_after=after, hang_up_s=wait_s)

    def _prompt(self, index: int, tokens: int, *, shares_prefix: bool) -> str:
        rule, rng = self._rule, random.Random(f"{self._text_seed}/{index}")
        marker, prefix = self.markers.of(index), ""
        if self.asks_to_recall:
            fact = f" The code of the lamp is {self.code_to_recall}."
            ask = " What is the code of the lamp? The code of the lamp is"
            room = tokens - predict(rule, f"{marker}.{fact}.{ask}")
            before = room * rng.uniform(0.05, 0.5)
            return f"{marker}{prose(rule, before, rng)}.{fact}{prose(rule, room - before, rng)}.{ask}"
        if shares_prefix:
            prefix = f"{prose(rule, _SHARED_PART * tokens - rule.fixed, random.Random(self._text_seed))} ".lstrip()
        text = f"{prefix}{marker} {ASK}"
        if predict(rule, text) > tokens:
            text = prefix + marker
        return text + prose(rule, tokens - predict(rule, text), rng)

    def _question(self, number: int) -> Question:
        """Copying is what any model is surest of. It is the same question in every wave that has its ingredient."""
        kinds = [None, *(each for each in _OF_QUESTIONS if each in self._wave.ingredients)]
        turn, kind = number // len(kinds), kinds[number % len(kinds)]
        name = f"{kind or 'plain'} {turn}"
        words = filler(TokenRule(per_sentence=0), 9, random.Random(name)).replace(".", "").split()
        line = " ".join(words)
        text, known = f"{line}\n{line}\n{' '.join(words[:3])}", " ".join(words[3:6])
        if self._workload.is_chat or kind in _NEED_CHAT:
            text, known = f"Repeat this text exactly:\n\n{line}", " ".join(words[:3])
        if kind is Ingredient.SCHEMA:
            text, known = f"Order a {_THINGS[turn % len(_THINGS)]} for me.", '{"item":'
        if kind is Ingredient.PREFIX:
            text = f"{filler(self._rule, _QUESTION_PREFIX_TOKENS, random.Random(0)).strip()}\n\n{text}"
        request = self._build(self._wave.requests + number, text, [kind] if kind else [], _QUESTION_TOKENS, turn, name)
        return Question(name, dataclasses.replace(request, marker=None), known)

    def _build(
        self, index: int, text: str, has: Collection[Ingredient], max_tokens: int, adapter: int = 0, image: str = ""
    ) -> Request:
        fields, counted_by = self._fields(has, adapter), self._stressing.counted_by
        workload = self._workload if _NEED_CHAT.isdisjoint(has) else replace(self._workload, endpoint="chat")
        if workload.pooled:
            return dataclasses.replace(batch_request(workload.pooled, fields, [text], counted_by), index=index)
        if Ingredient.LOGPROBS in has:
            fields |= {"logprobs": True, "top_logprobs": 5} if workload.is_chat else {"logprobs": 5}
        content: object = text
        if Ingredient.IMAGE in has:
            url = image_url(_IMAGE_PIXELS, _IMAGE_PIXELS, random.Random(image))
            content = [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": url}}]
        tokens = round(predict(counted_by, text))
        expectation = Expectation(
            max_tokens=max_tokens,
            stream=self._profile.stream,
            choices=fields.get("n", 1),
            length_forced=fields.get("ignore_eos") is True,
            least_prompt_tokens=int(0.9 * tokens - 8 if counted_by.measured else 0.7 * len(text.split())),
            prompt_tokens=tokens,
            streams=workload.stream,
            # llama.cpp keeps back unfinished JSON, as it does a call.
            may_call_tools=not _NOT_FORCED.isdisjoint(has),
        )
        body = encode_body(workload, fields, [{"role": "user", "content": content}], max_tokens)
        return Request(index, request_path(workload), body, expectation, marker=index)

    def _fields(self, has: Collection[Ingredient], adapter: int) -> dict[str, Any]:
        common = self._stressing.common_fields
        fields: dict[str, Any] = dict(common) if self._workload.pooled else {"temperature": 0, **common}
        if not _NOT_FORCED.isdisjoint(has):
            fields = {name: value for name, value in fields.items() if name not in self._profile.force_length}
        for each in (each for each in _FIELDS if each in has):
            fields |= _FIELDS[each]
        if Ingredient.ADAPTER in has:
            adapters = list(self._stressing.limits.adapters.values())
            fields |= adapters[adapter % len(adapters)]
        return fields
