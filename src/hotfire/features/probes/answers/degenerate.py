"""Compares what needs no logprobs: how many responses are degenerate."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from hotfire.common.chance import fisher_tail
from hotfire.common.text import excerpt
from hotfire.load.degeneracy import degeneracy_of
from hotfire.matrix.model import BUILTIN_MODELS
from hotfire.records.load import Degeneracy, LoadResult
from hotfire.records.probes import Answer, AskMode
from hotfire.records.record import Record

_UNLIKELY = 0.001
_LEAST_RISE = 0.2
_NEARLY_ALL = 0.8
_FEWEST_FOR_NONSENSE = 5
_NONSENSE = (Degeneracy.LOOP, Degeneracy.BROKEN_UTF8, Degeneracy.ENDS_AT_ONCE)
_WHAT = {
    Degeneracy.LOOP: "repeat one token or phrase",
    Degeneracy.BROKEN_UTF8: "hold broken UTF-8",
    Degeneracy.ENDS_AT_ONCE: "end at once",
    Degeneracy.ONLY_REASONING: "hold reasoning and no answer",
    Degeneracy.LITTLE_TEXT: "hold little or no text for their tokens",
    Degeneracy.BROKEN_CALL: "call a tool with arguments that are not JSON",
}


class DegenerateCounts(NamedTuple):
    inspected: int
    counts: Mapping[Degeneracy, int]
    texts: Mapping[Degeneracy, str]


def in_load(load: LoadResult) -> DegenerateCounts:
    return DegenerateCounts(load.inspected, load.oddities, load.odd_texts)


def in_answers(answers: Sequence[Answer]) -> DegenerateCounts:
    """Of each prompt's last answer. Greedy ones to one prompt are no separate samples."""
    found = []
    for answer in {answer.asked: answer for answer in answers if not answer.problem}.values():
        text = answer.reasoning + answer.text
        tokens = len(answer.tokens) or math.ceil(len(text) / 3)
        ended_itself = answer.finish != "length"
        # Thinking that the limit cut might have ended in an answer.
        only_thinks = answer.only_thinks and ended_itself
        odd = degeneracy_of(text, tokens=tokens, ended_itself=ended_itself, only_thinks=only_thinks)
        found.append((odd, text))
    return DegenerateCounts(
        len(found), Counter(odd for odd, _ in found if odd), {odd: text for odd, text in found if odd}
    )


def more_degenerate(now: DegenerateCounts, before: DegenerateCounts, of_what: str) -> Iterator[str]:
    """A sentence for each kind that has grown beyond chance."""
    for odd, count in now.counts.items() if before.inspected else ():
        earlier = before.counts.get(odd, 0)
        has_risen = count / now.inspected - earlier / before.inspected >= _LEAST_RISE
        if has_risen and fisher_tail(count, now.inspected, earlier, before.inspected) < _UNLIKELY:
            yield (
                f"{count} of {now.inspected} {of_what} {_WHAT[odd]}, against {earlier} of {before.inspected} for the "
                f'baseline, as in "{excerpt(now.texts[odd], 80)}"'
            )


def nonsense_in(record: Record, *, only_wordless: bool = False) -> str | None:
    """A sentence, if nearly all that it says in some mode is degenerate. That needs no baseline to be wrong.

    The built-in models have random weights, and say nothing else.
    """
    if record.probing is None or record.cell.model in BUILTIN_MODELS:
        return None
    answered = [answer for answer in record.probing.answers if not answer.problem]
    by_mode = [own for mode in AskMode if (own := [answer for answer in answered if answer.mode is mode])]
    for answers in by_mode:
        wordless = [answer.text for answer in answers if not any(map(str.isalnum, answer.reasoning + answer.text))]
        if _are_nearly_all(len(wordless), len(answers)):
            return f'{len(wordless)} of {len(answers)} answers hold no word, as in "{excerpt(wordless[0], 80)}"'
    if only_wordless:
        return None

    samples = [("answers", in_answers(answers)) for answers in by_mode]
    # A model that is made to go on past its end loops, however healthy it is.
    if record.load and not record.cell.profile.force_length:
        samples.append(("responses of the load", in_load(record.load)))
    for of_what, found in samples:
        counts = {odd: count for odd, count in found.counts.items() if odd in _NONSENSE}
        if _are_nearly_all(sum(counts.values()), found.inspected):
            odd = max(counts, key=counts.__getitem__)
            return f'{counts[odd]} of {found.inspected} {of_what} {_WHAT[odd]}, as in "{excerpt(found.texts[odd], 80)}"'
    return None


def _are_nearly_all(count: int, of: int) -> bool:
    return count >= max(_FEWEST_FOR_NONSENSE, _NEARLY_ALL * of)
