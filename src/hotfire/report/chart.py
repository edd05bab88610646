"""Lines and symbols on a pair of axes, as inline SVG. The page's style sheet colours all of it.

A plotting library would fix the colours in each picture, which breaks dark mode, and be too heavy for 500 cells.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, SubElement, tostring

from markupsafe import Markup

from hotfire.common.text import printable

Point = tuple[float, float]
# From a point's values to its place in the picture.
_Project = Callable[[Point], tuple[str, str]]

_MARGIN = 20
_CHARACTER_WIDTH = 7
_LINE_HEIGHT = 20
_LABEL_GAP = 8


@dataclass(frozen=True)
class Ruler:
    name: str
    ticks: dict[float, str]
    low: float
    high: float

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    @classmethod
    def up_to(cls, most: float, name: str, *, whole: bool = False, snug: bool = False) -> "Ruler":
        most = most or 1
        power = 10 ** math.floor(math.log10(most / 5))
        step = max(next(power * size for size in (1, 2, 5, 10) if power * size * 6 >= most), 1 if whole else 0)
        high = most if snug else math.ceil(most / step) * step
        return cls(name, {n * step: f"{n * step:,g}" for n in range(int(high / step + 1e-9) + 1)}, 0, high)

    @classmethod
    def of_names(cls, names: Sequence[str], name: str, most_labels: int = 12) -> "Ruler":
        every = math.ceil(len(names) / most_labels)
        return cls(
            name,
            {place: printable(label)[:16] for place, label in enumerate(names) if place % every == 0},
            -0.5,
            len(names) - 0.5,
        )


@dataclass
class Chart:
    title: str
    x: Ruler
    y: Ruler
    width: int = 560
    height: int = 250
    # For each style, what it stands for.
    legend: dict[str, str] = field(default_factory=dict)
    _marks: list[Callable[[_Project], Element]] = field(default_factory=list)

    def lines(
        self, style: str, label: str | None, lines: Sequence[Sequence[Point]], thickness: float | None = None
    ) -> None:
        """Adds lines of one style. They become one path, which keeps a page of many cells light."""
        if not (drawn := [line for line in lines if line]):
            return
        if label:
            self.legend[style] = label
        extra = {"style": f"stroke-width:{thickness:.2f}"} if thickness else {}

        def mark(at: _Project) -> Element:
            steps = "".join("M" + "L".join(" ".join(at(point)) for point in line) for line in drawn)
            return Element("path", {"class": style, "d": steps, **extra})

        self._marks.append(mark)

    def text(self, style: str, point: Point, text: str) -> None:
        self._marks.append(lambda at: _text(style, at(point), text))

    def svg(self) -> Markup:
        left = _MARGIN + _LABEL_GAP + _CHARACTER_WIDTH * max(map(len, self.y.ticks.values()), default=0)
        right, bottom = self.width - _MARGIN, self.height - _MARGIN - _LINE_HEIGHT * (2 if self.x.name else 1)

        def at(point: Point) -> tuple[str, str]:
            x, y = self.x.share(point[0]), self.y.share(point[1])
            return f"{left + x * (right - left):.1f}", f"{bottom - y * (bottom - _MARGIN):.1f}"

        size = f"0 0 {self.width} {self.height}"
        root = Element("svg", {"viewBox": size, "role": "img", "aria-label": printable(self.title)})
        self._draw_axes(SubElement(root, "g", {"class": "axes"}), at)
        SubElement(root, "g", {"class": "marks"}).extend(mark(at) for mark in self._marks)
        return Markup(tostring(root, encoding="unicode"))

    def _draw_axes(self, axes: Element, at: _Project) -> None:
        x, y = self.x, self.y
        ticks = [
            *(("below", (value, y.low), (value, y.low), label) for value, label in x.ticks.items()),
            *(("beside", (x.low, value), (x.high, value), label) for value, label in y.ticks.items()),
        ]
        for style, start, end, label in ticks:
            tick = SubElement(axes, "g", {"class": "tick"})
            SubElement(tick, "line", dict(zip(("x1", "y1", "x2", "y2"), (*at(start), *at(end)), strict=True)))
            tick.append(_text(style, at(start), label))
        if x.name:
            axes.append(_text("name", at(((x.low + x.high) / 2, y.low)), x.name))


def _text(style: str, place: tuple[str, str], text: str) -> Element:
    element = Element("text", {"class": style, "x": place[0], "y": place[1]})
    element.text = printable(text)
    return element
