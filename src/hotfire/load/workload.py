"""Turns a workload into requests. Request `n` is the same on every run and for every version."""

import dataclasses
import functools
import math
import random
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import msgspec

from hotfire.common.units import MOST_TOKENS
from hotfire.engines.profile import Stream
from hotfire.load import pooled
from hotfire.load.forcing import may_force
from hotfire.load.images import image_url
from hotfire.load.markers import Markers
from hotfire.load.prompt_file import traffic_of
from hotfire.load.prompts import MOST_COUNTED_PROMPTS, GeneratedPrompts, OwnPrompts, Prompt, of_guessed_length
from hotfire.load.request import Expectation, Request
from hotfire.matrix.settings import Workload
from hotfire.records.load import TokenRule
from hotfire.traffic.entry import LIMIT_FIELDS, Entry, Messages, parts_of, plain_text

_FIRST_SPARE = 10**9
_GENERATED = Entry()


def request_path(workload: Workload) -> str:
    if workload.pooled:
        return pooled.PATHS[workload.pooled]
    return "/v1/chat/completions" if workload.is_chat else "/v1/completions"


def encode_body(workload: Workload, fields: dict[str, Any], messages: Messages, max_tokens: int) -> bytes:
    prompt = {"messages": messages} if workload.is_chat else {"prompt": plain_text(messages)}
    limit = {} if fields.keys() & LIMIT_FIELDS else {"max_tokens": max_tokens}
    body = {**fields, **prompt, **limit, "stream": workload.stream}
    if not workload.stream:
        body.pop("stream_options", None)
    return msgspec.json.encode(body)


def _forces_length(fields: dict[str, Any]) -> bool:
    return fields.get("ignore_eos") is True and not any(map(fields.get, ("stop", "stop_token_ids")))


class RequestSource:
    """A workload's requests. `count` is the engine's token route, if it has one.

    `fields` are in each request, but those named in `forcing` only where hotfire may decide the answer's length.
    """

    def __init__(
        self,
        workload: Workload,
        concurrency: int,
        fields: dict[str, Any],
        *,
        stream: Stream,
        sized_by: TokenRule,
        counted_by: TokenRule,
        folder: Path,
        count: Callable[[str], int | None] | None = None,
        forcing: Collection[str] = (),
        salt: str = "",
    ) -> None:
        self.workload = workload
        self._on = {"chat": msgspec.structs.replace(workload, endpoint="chat"), "completions": workload}
        self._stream = stream
        self.counted_by = counted_by
        self.fields = fields
        self._unforced = {name: value for name, value in fields.items() if name not in forcing or name in workload.body}
        self.sized_by = sized_by
        # Cells that share an engine must not share prompts, or its prefix cache would lighten the later ones.
        self._seed = (
            repr((workload.seed, concurrency, workload.name, workload.prompt_tokens, workload.max_tokens)) + salt
        )
        self.salt = salt
        self.markers = Markers(self._seed)
        self.traffic = traffic = traffic_of(workload, folder)
        self.prompts_id = traffic.id if traffic else None
        # None for a load that ends by the clock.
        self.planned = workload.request_count(concurrency) or (
            len(traffic) if traffic and not workload.duration else None
        )
        self.lengths_are_estimates = not sized_by.measured and (not traffic or bool(traffic.input_tokens))
        self._generated = GeneratedPrompts(workload, self.markers.of(0), self._seed, sized_by, counted_by)
        counted = traffic.first(min(self.planned or MOST_COUNTED_PROMPTS, MOST_COUNTED_PROMPTS)) if traffic else ()
        self._own = OwnPrompts(counted, workload, count)

    @property
    def length_forced(self) -> bool:
        return _forces_length(self.fields)

    @property
    def longest_input(self) -> int | None:
        """Of a batch, where the usage gives only the sum."""
        return None

    def request(self, number: int) -> Request:
        """The request of this number. With `turns`, it is the first of the conversation of this number."""
        return self._turn(number, self.traffic[number % len(self.traffic)] if self.traffic else _GENERATED)

    def spare_request(self, number: int, most_tokens: int = MOST_TOKENS) -> Request:
        """A request as large as the load's, with generated text that no cache holds. Its client does not hang up."""
        like = _GENERATED
        if self.traffic:
            own = self.traffic[number % len(self.traffic)]
            tokens = own.input_tokens or of_guessed_length(own.messages).tokens
            like = Entry(
                endpoint=own.endpoint, input_tokens=tokens or 1, output_tokens=own.own_limit or own.output_tokens
            )
        request = self._turn(_FIRST_SPARE + number, like, most_tokens=most_tokens)
        return dataclasses.replace(request, hang_up_after=None, next_turn=None)

    def _turn(
        self, number: int, entry: Entry, turn: int = 0, so_far: Prompt | None = None, most_tokens: int = MOST_TOKENS
    ) -> Request:
        workload, index = self._workload_for(entry), number * self.workload.turns + turn
        rng = random.Random(f"{self._seed}/{index}")
        drawn = rng.randint(workload.max_tokens.low, workload.max_tokens.high)
        max_tokens = min(most_tokens, entry.own_limit or entry.output_tokens or drawn)
        prompt = self._prompt(number, entry, rng, is_first=so_far is None)
        if workload.images.count:
            prompt = prompt._replace(messages=self._with_images(prompt.messages, rng))
        if so_far:
            # Each prompt was counted with a chat template's fixed part, which a conversation has once.
            least = so_far.least_tokens + max(0, prompt.least_tokens - self.counted_by.fixed)
            prompt = Prompt(so_far.messages + prompt.messages, so_far.tokens + prompt.tokens, least)
        fields = self._fields_for(entry)
        goes_on = turn + 1 < workload.turns and index + 1 != self.planned
        return Request(
            index,
            request_path(workload),
            encode_body(workload, fields, prompt.messages, max_tokens),
            self._expectation(fields, prompt, max_tokens),
            self._hang_up(index, max_tokens, rng),
            marker=number if workload.markers else None,
            next_turn=functools.partial(self._next_turn, number, turn + 1, prompt) if goes_on else None,
        )

    def _next_turn(self, number: int, turn: int, so_far: Prompt, answer: str) -> Request:
        messages = [*so_far.messages, {"role": "assistant", "content": answer or "..."}]
        return self._turn(number, _GENERATED, turn, so_far._replace(messages=messages))

    def _workload_for(self, entry: Entry) -> Workload:
        """The workload, on the entry's endpoint unless it names one itself."""
        is_chat = entry.as_messages and not self.workload.markers
        return self._on[self.workload.endpoint or entry.endpoint or ("chat" if is_chat else "completions")]

    def _prompt(self, number: int, entry: Entry, rng: random.Random, *, is_first: bool) -> Prompt:
        workload, generated = self.workload, self._generated
        marker = self.markers.of(number) if workload.markers else ""
        lap, place = divmod(number, len(self.traffic or "1"))
        if entry.messages:
            return self._own.prompt(place, entry.messages, marker)
        tokens = entry.input_tokens or rng.randint(workload.prompt_tokens.low, workload.prompt_tokens.high)
        if entry.blocks:
            return generated.of_blocks(tokens, entry.blocks, marker, lap)
        return generated.of_length(tokens, marker, rng, generated.shared_prefix if is_first else "")

    def _fields_for(self, entry: Entry) -> dict[str, Any]:
        """Hotfire forces only a length that is its own or was recorded, never a request's own limit."""
        is_untouched = entry.messages and not self.workload.markers
        if not entry.fields and not is_untouched:
            return self.fields
        ours = self._unforced if is_untouched or entry.own_limit or not may_force(entry.fields) else self.fields
        # A null in the workload's body takes a field out.
        return {name: value for name, value in entry.fields.items() if name not in self.workload.body} | ours

    def _expectation(self, fields: dict[str, Any], prompt: Prompt, max_tokens: int) -> Expectation:
        choices = fields.get("n")
        return Expectation(
            max_tokens=max_tokens,
            stream=self._stream,
            choices=choices if isinstance(choices, int) and choices > 0 else 1,
            length_forced=_forces_length(fields),
            least_prompt_tokens=0 if fields.get("truncate_prompt_tokens") else int(prompt.least_tokens),
            prompt_tokens=prompt.tokens,
            # llama.cpp goes on with an answer that has begun, and sends its beginning too.
            echoes=fields.get("echo") is True or prompt.messages[-1]["role"] == "assistant",
            streams=self.workload.stream,
            may_stop_at_once=bool(fields.get("stop")),
            may_call_tools=bool(fields.get("tools") or fields.get("functions")) and fields.get("tool_choice") != "none",
            is_private=self.workload.is_private,
        )

    def _with_images(self, messages: Messages, rng: random.Random) -> Messages:
        images = self.workload.images
        pictures = [
            {"type": "image_url", "image_url": {"url": image_url(images.width, images.height, rng)}}
            for _ in range(images.count)
        ]
        return [*messages[:-1], messages[-1] | {"content": [*parts_of(messages[-1]), *pictures]}]

    def _hang_up(self, index: int, max_tokens: int, rng: random.Random) -> int | None:
        """After how many chunks this client hangs up, if it does.

        Such clients are spread evenly, and every other one leaves before the first token.
        """
        before, after = (math.floor(n * self.workload.disconnect + 1e-9) for n in (index, index + 1))
        if before == after:
            return None
        return rng.randint(1, max(1, max_tokens // 2)) if after % 2 and self.workload.stream else 0
