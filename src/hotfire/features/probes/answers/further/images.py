"""Questions about drawn images, for a server that looks at them."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from hotfire.features.probes.answers.agreement import Disagreement
from hotfire.features.probes.answers.further.part import (
    Round,
    Rounds,
    Subject,
    clearest_first,
    disagreement,
    in_mode,
)
from hotfire.features.probes.answers.noise import Noise
from hotfire.features.probes.answers.pairs import compare
from hotfire.features.probes.answers.questions import Question
from hotfire.features.probes.api.catalog import CHAT
from hotfire.load.images import LEAST_IMAGE_TOKENS, png_url
from hotfire.records.probes import Answer, AskMode

_ANSWER_TOKENS = 48
_SAME_START_CHARACTERS = 24
_CONTROL = "no image"
_DESCRIBE = "Describe the shapes and colours in this image."
_COLOURS = {
    "red": (220, 30, 30),
    "green": (20, 160, 60),
    "blue": (30, 60, 220),
    "yellow": (250, 220, 30),
    "black": (0, 0, 0),
    "white": (255, 255, 255),
}


class _Drawing(NamedTuple):
    width: int
    height: int
    ground: str
    # Each a colour and a shape, from left to right.
    shapes: tuple[str, ...]
    has_alpha: bool = False


_FIRST = [_Drawing(224, 224, "white", ("red circle",)), _Drawing(224, 224, "black", ("yellow triangle",))]
_SHOWN = [
    *((_DESCRIBE, [drawing]) for drawing in _FIRST),
    ("What is on the left, and what is on the right?", [_Drawing(448, 224, "white", ("blue square", "green circle"))]),
    (
        "How many shapes are there? Name each.",
        [_Drawing(500, 170, "yellow", ("red square", "blue circle", "black triangle"))],
    ),
    (_DESCRIBE, [_Drawing(131, 377, "blue", ("white square",))]),
    ("What could this be a sign for?", [_Drawing(336, 336, "green", ("white triangle",), has_alpha=True)]),
    ("How do these two images differ?", _FIRST),
]


def rounds(subject: Subject) -> Rounds:
    if not subject.chats:
        return
    first = yield Round([_question(0)], AskMode.IMAGE, is_needed=True)
    if first[0].problem:
        return
    control = Question(_CONTROL, CHAT, _message(_DESCRIBE, []), tokens=1, about=_CONTROL)
    others = yield Round([control, _question(1)], AskMode.IMAGE, is_needed=True)
    # A version is asked all the same if it has stopped looking, so that its answers show it.
    if subject.agree("images are seen", str(_sees(first + others) or not subject.is_baseline)) == "True":
        yield Round([_question(2)], AskMode.IMAGE, is_needed=True)
        yield Round([_question(number) for number in range(3, len(_SHOWN))], AskMode.IMAGE, one_by_one=True)


def judge(now: Sequence[Answer], before: Sequence[Answer], noise: Noise) -> Disagreement | None:
    if not are_compared(before):
        return None
    own, earlier = (in_mode(answers, AskMode.IMAGE, "") for answers in (now, before))
    if _says_the_same_of_both(own) and not _says_the_same_of_both(earlier) and not are_compared(now):
        return Disagreement("it ignores images, and says the same of any", clearest_first(own, earlier))
    return disagreement(noise, own, earlier)


def _says_the_same_of_both(answers: Sequence[Answer]) -> bool:
    both = [answer for answer in answers[: len(_FIRST)] if not answer.problem]
    return len(both) == len(_FIRST) and compare(*both).common_characters is None


def are_compared(before: Sequence[Answer]) -> bool:
    return _sees(in_mode(before, AskMode.IMAGE))


def _sees(answers: Sequence[Answer]) -> bool:
    """Whether an image makes the prompt longer or changes the answer. Some servers take one and drop it."""
    by_name = {answer.question: answer for answer in answers if not answer.problem}
    first, second, control = (by_name.get(name) for name in ("image 0", "image 1", _CONTROL))
    if not (first and second):
        return False
    if control and control.prompt_tokens and (first.prompt_tokens or 0) >= control.prompt_tokens + LEAST_IMAGE_TOKENS:
        return True
    pair = compare(first, second)
    if pair.drift is not None:
        return pair.margin > 1
    return pair.common_characters is not None and pair.common_characters < _SAME_START_CHARACTERS


def _question(number: int) -> Question:
    text, drawings = _SHOWN[number]
    return Question(f"image {number}", CHAT, _message(text, drawings), _ANSWER_TOKENS)


def _message(text: str, drawings: Sequence[_Drawing]) -> dict[str, Any]:
    images = [{"type": "image_url", "image_url": {"url": _url(drawing)}} for drawing in drawings]
    return {"messages": [{"role": "user", "content": [*images, {"type": "text", "text": text}]}]}


@functools.cache
def _url(drawing: _Drawing) -> str:
    import numpy  # Slow to import, and judging needs no image.

    pixels = numpy.full((drawing.height, drawing.width, 3 + drawing.has_alpha), 255, numpy.uint8)
    pixels[:, :, :3] = _COLOURS[drawing.ground]
    rows, columns = numpy.ogrid[: drawing.height, : drawing.width]
    room = drawing.width / len(drawing.shapes)
    radius = 0.35 * min(room, drawing.height)
    for place, name in enumerate(drawing.shapes):
        colour, shape = name.split()
        across, down = (columns - (place + 0.5) * room) / radius, (rows - drawing.height / 2) / radius
        inside = {
            "circle": across**2 + down**2 <= 1,
            "square": (abs(across) <= 1) & (abs(down) <= 1),
            "triangle": (2 * abs(across) <= down + 1) & (down <= 1),
        }[shape]
        pixels[inside, :3] = _COLOURS[colour]
    lines = b"".join(b"\0" + row.tobytes() for row in pixels)
    return png_url(drawing.width, drawing.height, lines, has_alpha=drawing.has_alpha)
