"""Judges the further answers of a version against those of its baseline."""

import functools
from collections.abc import Iterator

from hotfire.common.text import and_more, counted, in_a_row
from hotfire.features.probes.answers.agreement import Disagreement
from hotfire.features.probes.answers.further import adapters, images, lengthy, tasks, thinking
from hotfire.features.probes.answers.further.part import in_mode
from hotfire.features.probes.answers.noise import Noise, noise_of
from hotfire.matrix.cell import Cell
from hotfire.matrix.settings import ADAPTERS, IMAGES, LENGTHY, TASKS, THINKING
from hotfire.records.probes import AskMode, Further, Probing
from hotfire.records.record import Record

_FEWEST_LONG_ANSWERS = 4
MODES = {
    IMAGES: AskMode.IMAGE,
    ADAPTERS: AskMode.ADAPTER,
    THINKING: AskMode.UNTHINKING,
    LENGTHY: AskMode.LENGTHY,
    TASKS: AskMode.TASK,
}
_NAMES = {
    IMAGES: "images",
    ADAPTERS: "adapters",
    THINKING: "reasoning",
    LENGTHY: "long answers",
    TASKS: "tasks with known answers",
}


class FurtherComparison:
    def __init__(self, now: Probing, before: Probing, noise: Noise, cell: Cell) -> None:
        self._were_both_asked = now.further is not None and before.further is not None
        self._now, self._before = now.further or Further(), before.further or Further()
        self._noise = noise
        self._skip = cell.settings.probes.skip
        # A shared engine is asked at its widest load. That cell then fails, and not one that never has such a batch.
        self._is_for_a_wider_cell = self._now.streams == self._before.streams > cell.concurrency
        # A version that has lost tool calls altogether fails `api`, and one fault fails once.
        has_lost_tools = _calls_tools(before) and not _calls_tools(now)
        self.scores = list(tasks.scores(self._now.answers, self._before.answers, [tasks.TOOLS] * has_lost_tools))

    def losses(self) -> dict[str, Disagreement]:
        """By the part that shows each. A fault in an earlier one may show in the later ones too."""
        if self._is_for_a_wider_cell or not self._were_both_asked:
            return {}
        now, before, noise = self._now.answers, self._before.answers, self._noise
        found = {
            THINKING: thinking.judge(now, before, noise),
            LENGTHY: lengthy.judge(now, before, noise),
            IMAGES: images.judge(now, before, noise),
            ADAPTERS: adapters.judge(self._now, self._before, noise),
            TASKS: tasks.judge(self.scores),
        }
        return {part: loss for part, loss in found.items() if loss and part not in self._skip}

    @property
    def tasks_are_a_test(self) -> bool:
        return TASKS not in self._skip and sum(score.right_before for score in self.scores) >= tasks.ENOUGH_RIGHT

    @property
    def baseline_was_too_slow_for_images(self) -> bool:
        """It did not refuse one, so it may well take them."""
        earlier = in_mode(self._before.answers, AskMode.IMAGE)
        has_timed_out = any(answer.timed_out for answer in earlier)
        return has_timed_out and IMAGES not in self._skip and not images.are_compared(earlier)

    def caveats(self) -> Iterator[str]:
        cut = self._before.cut_short | self._now.cut_short
        if parts := [f"{_NAMES[part]} ({asked or 'none'} asked)" for part, asked in cut.items() if part in _NAMES]:
            yield f"at this engine's pace, probes.budget cut short the test of {in_a_row(parts)}; raise it for more"
        if parts := [_NAMES[part] for part in self._asked_of_one() if part not in self._skip and part not in cut]:
            why = "one version died first, or the baseline is a stored one that has to be stored again"
            yield f"its {in_a_row(parts)} were not compared in full: {why}"
        tried = {answer.about for answer in in_mode(self._before.answers, AskMode.ADAPTER)}
        if idle := [name for name in self._before.adapters if name in tried and name not in self._working_adapters]:
            same = f"the baseline answers much the same with and without the adapter {and_more(idle)}"
            yield f"{same}, so its loss may not show"
        finished = {old.asked for old in self._before.answers if old.is_right is not None}
        if unfinished := sum(new.asked in finished and new.is_right is None for new in self._now.answers):
            yield f"the token limit cut its thinking in {counted(unfinished, 'task')} that the baseline finished"

    def _asked_of_one(self) -> Iterator[str]:
        for part, mode in MODES.items():
            own, earlier = (in_mode(each.answers, mode) for each in (self._now, self._before))
            missed = {old.asked for old in earlier if not old.problem} - {new.asked for new in own}
            # Only a baseline that has adapters, or that thinks, is asked those.
            was_never_asked = not earlier and part not in (ADAPTERS, THINKING) and any(not new.problem for new in own)
            if missed or was_never_asked:
                yield part

    @functools.cached_property
    def _working_adapters(self) -> list[str]:
        return [
            name for name in self._before.adapters if adapters.shows_an_effect(name, self._before.answers, self._noise)
        ]

    def covered(self) -> Iterator[str]:
        """The parts in which enough was compared for a fault to show."""
        asked = {answer.asked for answer in self._now.answers}
        both = [answer for answer in self._before.answers if answer.asked in asked and not answer.problem]
        right = {score.family: score.right_before for score in self.scores}
        shown = {
            IMAGES: images.are_compared(both),
            ADAPTERS: in_mode(both, AskMode.ADAPTER) and self._working_adapters,
            THINKING: thinking.can_be_turned_off(both) or right.get(tasks.THOUGHT, 0) >= tasks.FEWEST_RIGHT,
            LENGTHY: len(in_mode(both, AskMode.LENGTHY)) >= _FEWEST_LONG_ANSWERS,
            TASKS: sum(right.values()) >= tasks.FEWEST_RIGHT,
        }
        return (_NAMES[part] for part, evidence in shown.items() if evidence and part not in self._skip)


def compare_further(record: Record, baseline: Record) -> FurtherComparison:
    noise = noise_of(baseline, record.cell.limits.answer_drift)
    now, before = (each.probing or Probing() for each in (record, baseline))
    return FurtherComparison(now, before, noise, record.cell)


def _calls_tools(probing: Probing) -> bool:
    return any(each.name == tasks.TOOL_PROBE and each.honoured for each in probing.api)
