"""When requests arrived, from numbers or from dates as people and programs write them."""

import re
from array import array
from collections.abc import Sequence
from datetime import UTC, datetime

import dateutil.parser

from hotfire.common.text import excerpt

_NUMBER = re.compile(r"-?\d+([.,]\d*)?([eE][-+]?\d{1,2})?")
_DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?)[./-](\d\d?)[./-]\d")
# A count of seconds since 1970 reaches this in the year 5138; a greater one is in a finer unit.
_MOST_EPOCH_S = 1e11
_SOME_DAY = datetime(2000, 1, 1)


class Clock:
    """Collects the time of each entry. Times matter only to a replay, so a fault in them is kept as `problem`."""

    def __init__(self) -> None:
        # By whether 01/02 is the first of February.
        self._readings = {False: array("d"), True: array("d")}
        self.problem: str | None = None

    def add(self, value: object, unit_s: float, place: str) -> None:
        if self.problem:
            return
        if value is None:
            self.problem = f"{place}: has no time, as in a column or key named timestamp"
            return
        text = str(value).strip()
        either = _DAY_OR_MONTH_FIRST.match(text)
        for day_first, times in list(self._readings.items()):
            try:
                if either and int(either[2 if day_first else 1]) > 12:
                    raise ValueError
                times.append(_seconds(text, unit_s, day_first=day_first and bool(either)))
            except (ValueError, OverflowError):
                del self._readings[day_first]
        if not self._readings:
            self.problem = f"{place}: {excerpt(text, 40)!r} is not a time; write it like 2024-05-31 14:00:05.250"

    def add_after(self, delay_s: float) -> None:
        for times in self._readings.values():
            times.append((times[-1] if times else 0) + delay_s)

    def arrivals(self, file: str) -> Sequence[float] | None:
        """In seconds, from any origin, in the order of the file."""
        if self.problem:
            return None
        one, *others = self._readings.values()
        if any(abs(a - one[0] - (b - other[0])) > 1e-3 for other in others for a, b in zip(one, other, strict=True)):
            self.problem = f"{file}: its dates may have the day or the month first; write them like 2024-05-31"
            return None
        return one


def _seconds(text: str, unit_s: float, *, day_first: bool) -> float:
    if _NUMBER.fullmatch(text):
        seconds = float(text.replace(",", ".")) * unit_s
        while seconds > _MOST_EPOCH_S:
            seconds /= 1000
        return seconds
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = dateutil.parser.parse(text, default=_SOME_DAY, dayfirst=day_first)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
