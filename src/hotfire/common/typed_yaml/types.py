"""Field types for the values that matrices and profiles share."""

import re
from typing import Annotated

from hotfire.common.typed_yaml.convert import from_node, from_text
from hotfire.common.typed_yaml.words import words_of
from hotfire.common.units import parse_share, parse_size, parse_time


def _positive_time(text: str) -> float:
    seconds = parse_time(text)
    if not seconds:
        raise ValueError("must be more than 0; write it like 30s")
    return seconds


def _fraction(text: str) -> float:
    share = parse_share(text)
    if share > 1:
        raise ValueError(f"{text} is more than the whole; the most is 100%")
    return share


def _pattern(text: str) -> str:
    try:
        re.compile(text.encode())
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None
    return text


Bytes = Annotated[int, from_text(parse_size)]
Seconds = Annotated[float, from_text(parse_time)]
PositiveSeconds = Annotated[float, from_text(_positive_time)]
Share = Annotated[float, from_text(parse_share)]
Fraction = Annotated[float, from_text(_fraction)]
Words = Annotated[tuple[str, ...], from_node(words_of)]
Pattern = Annotated[str, from_text(_pattern)]
