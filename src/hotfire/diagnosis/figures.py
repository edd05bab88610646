"""What a start-up log says of the KV cache, the weights, and falling back to another backend."""

import math
import re
from collections.abc import Callable, Sequence

from hotfire.common.text import excerpt
from hotfire.engines.profile import LogFigure, Profile
from hotfire.records.record import Capacity

GivenFlag = Callable[[str], str | None]


def read_capacity(log: bytes, profile: Profile, given: GivenFlag = lambda flag: None) -> Capacity:
    figures = profile.figures
    return Capacity(
        kv_tokens=read_figure(log, figures.kv_tokens, given),
        kv_bytes=read_figure(log, figures.kv_bytes, given),
        weights_bytes=read_figure(log, figures.weights_bytes, given),
        context_tokens=read_figure(log, profile.context.log, given),
    )


def read_figure(log: bytes, figures: tuple[LogFigure, ...], given: GivenFlag) -> int | None:
    for figure in figures:
        try:
            values = [
                math.prod(float(group.replace(b",", b"")) for group in match.groups() if group)
                for match in re.finditer(figure.pattern.encode(), log)
            ]
            if values:
                scale = float((figure.scale_flag and given(figure.scale_flag)) or figure.scale)
                return round((sum(values) if figure.total else values[-1]) * scale)
        except (ValueError, OverflowError):
            continue
    return None


def find_fallback(log: bytes, profile: Profile, *, has_gpus: bool) -> str | None:
    return first_line(log, (*profile.fallbacks, *((*profile.cpu_only, *profile.cpu_fallbacks) if has_gpus else ())))


def first_line(log: bytes, patterns: Sequence[str]) -> str | None:
    """The rest of the line from where the first of these patterns matches."""
    for pattern in patterns:
        if match := re.search(pattern.encode(), log):
            return excerpt(log[match.start() :][:1000].partition(b"\n")[0], 300)
    return None
