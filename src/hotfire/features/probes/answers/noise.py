"""How far a baseline's answers are from its own, and so how far its candidate's may be."""

import re
import statistics
from collections.abc import Iterable, Sequence

from hotfire.features.probes.answers.pairs import AnswerPair, by_prompt, compare
from hotfire.matrix.command import GivenFlags
from hotfire.records.probes import Answer, AskMode
from hotfire.records.record import Record

# Between what healthy changes and faults give: docs/performance.md has the figures.
LEAST_DRIFT_LIMIT = 0.2
# Where activations have 8 bits or fewer, any change of a kernel moves logprobs by about 0.25, though a repeat is exact.
_LEAST_COARSE_LIMIT = 0.35
_COARSE = re.compile(r"(?i)(?<![a-z])(nv|mx)?fp[48](?!\d)|w[48]a[48]")
_NAMES_THE_PRECISION = ("quantization", "quantize", "model_format", "quant_algo")
_NOISE_FACTOR = 2.5
_EXACT = 0.005
# No more than the first is put down to rounding. The second is a fault in one mode, and excuses nothing in another.
_MOST_ROUNDING, _LEAST_FAULT = 0.35, 1.0
_FEWEST_PAIRS = 4


def mean_drift(pairs: Iterable[AnswerPair]) -> float:
    return statistics.fmean([pair.drift for pair in pairs if pair.drift is not None] or [0.0])


class Noise:
    def __init__(
        self,
        answers: Sequence[Answer],
        given_limit: float | None,
        second_launch: Sequence[Answer] = (),
        *,
        is_coarse: bool = False,
    ) -> None:
        known = by_prompt(answers)
        within = [compare(*each[:2]) for each in known.values() if each[1:]]
        between = [
            compare(known[each.asked][0], each) for each in second_launch if each.asked in known and not each.problem
        ]
        groups = [[pair for pair in within if pair.baseline.mode is first] for first in (AskMode.ALONE, AskMode.CROWD)]
        self._of_modes = [mean_drift(group) for group in groups if group] or [0.0]
        # An exact repeat only shows that the sums were done in the same order.
        rounded_apart = [
            pair
            for group in (*groups, between)
            if mean_drift(group) < _LEAST_FAULT
            for pair in group
            if (pair.drift or 0) > _EXACT
        ]
        # The drift that another order of the sums gives.
        self.rounding = min(_MOST_ROUNDING, mean_drift(rounded_apart)) if len(rounded_apart) >= _FEWEST_PAIRS else 0.0
        self.pairs = within + between
        self.given_limit = given_limit
        self._least_limit = _LEAST_COARSE_LIMIT if is_coarse else LEAST_DRIFT_LIMIT

    def limit(self, mode: AskMode) -> float:
        """The drift that is too much."""
        if self.given_limit is not None:
            return self.given_limit
        of_mode = (max if mode in (AskMode.WARM, AskMode.CROWD) else min)(self._of_modes)
        return max(self._least_limit, _NOISE_FACTOR * max(of_mode, self.rounding))


def noise_of(baseline: Record, given_limit: float | None) -> Noise:
    return Noise(
        baseline.probing.answers if baseline.probing else (),
        given_limit,
        baseline.second_start.answers if baseline.second_start else (),
        is_coarse=_computes_coarsely(baseline),
    )


def _computes_coarsely(record: Record) -> bool:
    """Whether its model's name, its flags or its log say FP8, FP4 or W8A8."""
    cell, settings = record.cell, record.environment.settings
    given = GivenFlags(cell).get("--quantization -q --quantize --model-format")
    said = [cell.model, given, *(settings.get(name) for name in _NAMES_THE_PRECISION)]
    return any(_COARSE.search(text) for text in said if text)
