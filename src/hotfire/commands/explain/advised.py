"""The experiments that a piece of advice asks for.

Advice is prose, since users write it in their profiles and engines in their errors.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

NUMBER = re.compile(r"-?\d+(\.\d+)?")
# A flag or a variable, and the word after it.
MENTION = re.compile(r"(?<![\w-])(--?[A-Za-z][\w-]*|[A-Z][A-Z0-9]*_[A-Z0-9_]+)(?:[ =]([\w.-]*\w))?")
_VERB = re.compile(r"(?i)\b(lower|raise|add)\b")
_TRY = re.compile(r" \([^)]*try ([\d.]+)")


class AdvisedFlag(NamedTuple):
    name: str
    # The last of "lower", "raise" and "add" that stands before it.
    verb: str | None
    # As in "--cache-ram 0" or "--max-num-seqs (try 16)".
    named_values: tuple[str, ...]

    def values_to_try(self, present_value: str) -> list[str]:
        """Those that the advice names, then a small step and a large one from the present value."""
        return [*self.named_values, *self._steps_from(present_value)]

    def _steps_from(self, value: str) -> list[str]:
        if self.verb not in ("lower", "raise") or not NUMBER.fullmatch(value) or (number := float(value)) <= 0:
            return []
        if number < 1:
            shares = (number * 0.9, number * 0.6) if self.verb == "lower" else ((number + 1) / 2,)
            return [f"{share:.2f}" for share in shares]
        sizes = (number // 2, number // 8) if self.verb == "lower" else (number * 2, number * 4)
        return [str(int(size)) for size in sizes if size >= 1]


def advised_flags(advice: str) -> Iterator[AdvisedFlag]:
    for mention in MENTION.finditer(advice):
        name, next_word = mention.groups("")
        verbs = _VERB.findall(advice[: mention.start()])
        values = []
        if suggested := _TRY.match(advice, mention.end(1)):
            values.append(suggested[1])
        if re.search(r"\d", next_word):
            values.append(next_word)
        yield AdvisedFlag(name, verbs[-1].lower() if verbs else None, tuple(values))
