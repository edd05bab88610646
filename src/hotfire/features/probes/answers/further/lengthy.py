"""Answers of hundreds of tokens.

Healthy versions part at the first near tie, so each is also asked to go on from places in one version's text.
"""

from collections.abc import Iterator, Sequence

from hotfire.features.probes.answers.agreement import Disagreement
from hotfire.features.probes.answers.further.part import Round, Rounds, Subject, disagreement, in_mode
from hotfire.features.probes.answers.noise import Noise
from hotfire.features.probes.answers.questions import Question, short_questions
from hotfire.features.probes.api.catalog import CHAT
from hotfire.records.probes import Answer, AskMode

_TOKENS = 256
_SEQUEL_TOKENS = 64
_PLACES = (0.25, 0.5, 0.75)
_SHORTEST_TO_GO_ON_CHARACTERS = 160


def rounds(subject: Subject) -> Rounds:
    if (tokens := subject.agreed_tokens("long answers", _TOKENS, 0.4)) < _SEQUEL_TOKENS:
        return
    routes = {answer.is_chat for answer in subject.answers if not answer.problem}
    openings = [
        each._replace(tokens=tokens, fields=each.fields | (subject.no_thinking if each.path == CHAT else {}))
        for each in short_questions(subject.prompts.lengthy)
        if (each.path == CHAT) in routes
    ]
    answers = yield Round(openings, AskMode.LENGTHY)
    sequels = [
        sequel
        for opening, answer in zip(openings, answers, strict=True)
        for sequel in _sequels(opening, subject.agree(f"text of {opening.name}", answer.text))
    ]
    yield Round(sequels, AskMode.LENGTHY)


def _sequels(opening: Question, text: str) -> Iterator[Question]:
    for place in _PLACES if len(text) >= _SHORTEST_TO_GO_ON_CHARACTERS else ():
        # A token begins at a space.
        end = int(place * len(text))
        so_far = text[:end].rpartition(" ")[0] or text[:end]
        if opening.path == CHAT:
            # Few servers go on with a message that has begun.
            turns = [{"role": "assistant", "content": so_far}, {"role": "user", "content": "Go on from there."}]
            prompt = {"messages": [*opening.fields["messages"], *turns]}
        else:
            prompt = {"prompt": opening.fields["prompt"] + so_far}
        yield opening._replace(
            name=f"{opening.name} from {place:.0%}", fields=opening.fields | prompt, tokens=_SEQUEL_TOKENS
        )


def judge(now: Sequence[Answer], before: Sequence[Answer], noise: Noise) -> Disagreement | None:
    return disagreement(noise, in_mode(now, AskMode.LENGTHY), in_mode(before, AskMode.LENGTHY))
