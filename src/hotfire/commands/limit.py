"""`hotfire limit`: each version's edge along one axis."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

from msgspec.structs import replace

from hotfire.commands.search_trials import Search, SearchTrials
from hotfire.common.errors import UserError
from hotfire.common.text import suggest
from hotfire.common.vocabulary import Verdict
from hotfire.decision.same_failure import Sought
from hotfire.matrix.cell import Cell
from hotfire.matrix.settings import Probes, Stress, Workload
from hotfire.records.searches import Attempt, Limit
from hotfire.search import Edge, find_edge

_MOST_STEPS = 10**15
_LENGTHS = ("prompt_tokens", "max_tokens")


@dataclass(frozen=True)
class Scale:
    """The values from `start` to `end`. Decimals, so that 0.1 and 0.2 make 0.3 on a command line."""

    start: Decimal
    end: Decimal
    step: Decimal

    @classmethod
    def parse(cls, start: str, end: str, resolution: str | None) -> "Scale":
        first, last = _number("--from", start), _number("--to", end)
        places = max(len(text.partition(".")[2]) for text in (start, end))
        step = _number("--resolution", resolution) if resolution else Decimal(10) ** -max(places, 2 if places else 0)
        if step <= 0 or first == last:
            raise UserError("--from and --to must differ, and --resolution must be more than 0")
        if abs(last - first) > step * _MOST_STEPS:
            raise UserError(f"--resolution {resolution}: gives over {_MOST_STEPS:,} steps; choose a larger one")
        return cls(first, last, step)

    @property
    def positions(self) -> range:
        return range(math.ceil(abs(self.end - self.start) / self.step) + 1)

    def text(self, position: int) -> str:
        distance = min(position * self.step, abs(self.end - self.start))
        return f"{(self.start + distance.copy_sign(self.end - self.start)).normalize():f}"

    def number(self, position: int) -> int | float:
        return float(text) if "." in (text := self.text(position)) else int(text)


def _number(flag: str, text: str) -> Decimal:
    try:
        if abs(number := Decimal(text)) < 10**12:
            return number
    except InvalidOperation:
        pass
    raise UserError(f'{flag} {text}: give a plain number; a unit belongs in the matrix, as in memory: "{{cap}}MiB"')


class LimitSearch:
    def __init__(self, search: Search, axis: str, scale: Scale) -> None:
        self._search = search
        self._scale = scale
        self._axis = axis.removeprefix("workload.").removeprefix("params.")
        params = list(dict.fromkeys(name for cell in search.cells() for name in cell.params))
        keys = {
            "concurrency": "concurrency",
            **{name: f"workload.{name}" for name in _LENGTHS},
            **{name: f"params.{name}" for name in params},
        }
        if self._axis not in keys:
            raise UserError(f"--vary {axis}: is no length, param or concurrency; {suggest(self._axis, keys)}")
        self._key = keys[self._axis]
        # A value that the matrix cannot take is bad usage, so it has to show before anything starts.
        first, second, last = (self._cells(position) for position in (0, 1, scale.positions[-1]))
        # A row that is excluded at one end still has an edge.
        self._subjects = list({tuple(self._others(cell).items()): cell for cell in (*first, *second, *last)}.values())
        at_the_end = {tuple(self._others(cell).items()): _essence(cell) for cell in last}
        for cell in first:
            if at_the_end.get(tuple(self._others(cell).items())) == _essence(cell):
                raise UserError(
                    f"--vary {axis}: changes nothing for {cell.id}; a version, a model, an override or "
                    "workload.prompts decides it there, or no value uses it"
                )

    def _cells(self, position: int) -> list[Cell]:
        return self._search.cells(sets=[f"{self._key}={self._scale.text(position)}"])

    def _others(self, cell: Cell) -> dict[str, str]:
        return {axis: value for axis, value in cell.axes.items() if axis != self._axis}

    def find(self, trials: SearchTrials, say: Callable[[str], None]) -> Iterator[Limit]:
        for subject in self._subjects:
            yield self._find_one(subject, trials, say)

    def _find_one(self, subject: Cell, trials: SearchTrials, say: Callable[[str], None]) -> Limit:
        history: list[Attempt] = []
        others = self._others(subject)
        row = ", ".join(
            f"{axis}={value}"
            for axis, value in others.items()
            if axis != "version" and any(cell.axes.get(axis) != value for cell in self._subjects)
        )

        def attempt(position: int) -> Verdict:
            value = self._scale.number(position)
            cell = next((cell for cell in self._cells(position) if self._others(cell) == others), None)
            if cell is None:
                history.append(Attempt(value, Verdict.UNKNOWN, "the matrix excludes it"))
            else:
                # A version's edge is its own, so it has no baseline, and nothing to probe for. It has no stress.
                settings = replace(cell.settings, probes=Probes(enabled=False), stress=Stress(enabled=False))
                alone = replace(cell, baseline_id=None, is_baseline=False, settings=settings)
                tried = trials.run(f"{cell.id}-{value}", [alone])
                verdict, message = Sought(self._search.fail_on).judge(tried.of(cell))
                history.append(Attempt(value, verdict, message, tried.name))
            say(f"{subject.version}{row and f' ({row})'} at {self._axis} {value}: {history[-1].verdict}")
            return history[-1].verdict

        edge = find_edge(self._scale.positions, attempt)
        last_pass, first_fail = (
            None if at is None else self._scale.number(at) for at in (edge.last_pass, edge.first_fail)
        )
        telling = (
            [a for a in history if a.verdict is Verdict.UNKNOWN]
            if not edge.settled
            else [a for a in history if a.value == first_fail]
        )
        return Limit(
            version=subject.version,
            last_pass=last_pass,
            first_fail=first_fail,
            row=row,
            answer=f"{subject.version}{row and f' ({row})'} {self._answer(edge, last_pass, first_fail)}",
            message=next((attempt.message for attempt in telling if attempt.message), None),
            settled=edge.settled,
            monotonic=edge.monotonic,
            history=tuple(history),
        )

    def _answer(self, edge: Edge[int], last_pass: float | None, first_fail: float | None) -> str:
        rising = self._scale.start < self._scale.end
        if last_pass is None:
            answer = "could not be tested" if first_fail is None else f"fails already at {first_fail}"
        elif first_fail is None:
            whole = f"{last_pass} or more" if rising else f"all from {self._scale.number(0)} down to {last_pass}"
            answer = f"holds {whole if edge.settled else last_pass}"
        else:
            answer = f"holds {'' if last_pass < first_fail else 'down to '}{last_pass}"
        doubts = [
            *(
                []
                if edge.settled or (last_pass, first_fail) == (None, None)
                else ["values next to it could not be tested"]
            ),
            *([] if edge.monotonic else ["not monotonic: it also passed at or beyond a value where it failed"]),
        ]
        return answer + (f" ({'; '.join(doubts)})" if doubts else "")


def _essence(cell: Cell) -> object:
    """All that a trial or a check depends on. With the user's own prompts, a prompt length does not count."""
    workload = cell.settings.workload
    workload = replace(workload, prompt_tokens=Workload().prompt_tokens) if workload.prompts else workload
    return cell.concurrency, replace(cell.settings, workload=workload)
