"""Judges the further answers of a version against those of its baseline."""

from collections.abc import Collection, Iterator

from hotfire.common.text import in_a_row
from hotfire.features.probes.answers.further import adapters, images, lengthy, tasks, thinking
from hotfire.features.probes.answers.further.part import Loss, in_mode
from hotfire.features.probes.answers.noise import Noise, noise_of
from hotfire.matrix.settings import ADAPTERS, IMAGES, LENGTHY, TASKS, THINKING
from hotfire.records.probes import AskMode, Further, Probing
from hotfire.records.record import Record

_NAMES = {
    IMAGES: "images",
    ADAPTERS: "adapters",
    THINKING: "reasoning",
    LENGTHY: "long answers",
    TASKS: "tasks with known answers",
}


class FurtherComparison:
    def __init__(self, now: Probing, before: Probing, noise: Noise, skip: Collection[str]) -> None:
        self._were_asked = now.further is not None, before.further is not None
        self._now, self._before = now.further or Further(), before.further or Further()
        self._noise = noise
        self._skip = skip
        # A version that has lost tool calls altogether fails `api`, and one fault fails once.
        has_lost_tools = "tool_auto" in skip or (_calls_tools(before) and not _calls_tools(now))
        self.scores = list(tasks.scores(self._now.answers, self._before.answers, [tasks.TOOLS] * has_lost_tools))

    def losses(self) -> dict[str, Loss]:
        """By the part that shows each."""
        if not all(self._were_asked):
            return {}
        now, before, noise = self._now.answers, self._before.answers, self._noise
        found = {
            IMAGES: images.judge(now, before, noise),
            ADAPTERS: adapters.judge(self._now, self._before, noise),
            THINKING: thinking.judge(now, before, noise),
            LENGTHY: lengthy.judge(now, before, noise),
            TASKS: tasks.judge(self.scores),
        }
        return {part: loss for part, loss in found.items() if loss and part not in self._skip}

    @property
    def tasks_are_a_test(self) -> bool:
        return TASKS not in self._skip and sum(score.right_before for score in self.scores) >= tasks.ENOUGH_RIGHT

    def caveats(self) -> Iterator[str]:
        if self._were_asked == (True, False):
            yield f"the baseline was not asked about {in_a_row(_NAMES.values())}; if it is a stored one, store it again"
        cut = self._before.cut_short | self._now.cut_short
        if parts := [f"{_NAMES[part]} ({asked or 'none'} asked)" for part, asked in cut.items() if part in _NAMES]:
            yield f"at this engine's pace, probes.budget cut short the test of {in_a_row(parts)}; raise it for more"

    def covered(self) -> Iterator[str]:
        """The parts in which something was compared."""
        asked = {answer.asked for answer in self._now.answers}
        both = [answer for answer in self._before.answers if answer.asked in asked and not answer.problem]
        shown = {
            IMAGES: images.are_compared(both),
            ADAPTERS: in_mode(both, AskMode.ADAPTER),
            THINKING: in_mode(both, AskMode.UNTHINKING),
            LENGTHY: in_mode(both, AskMode.LENGTHY),
            TASKS: any(score.right_before for score in self.scores),
        }
        return (_NAMES[part] for part, evidence in shown.items() if evidence and part not in self._skip)


def compare_further(record: Record, baseline: Record) -> FurtherComparison:
    noise = noise_of(baseline, record.cell.limits.answer_drift)
    now, before = (each.probing or Probing() for each in (record, baseline))
    return FurtherComparison(now, before, noise, record.cell.settings.probes.skip)


def _calls_tools(probing: Probing) -> bool:
    return any(each.name == "tool_auto" and each.honoured for each in probing.api)
