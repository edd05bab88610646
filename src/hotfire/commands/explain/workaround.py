"""Tries changes on fresh engines, and says what the ones that cure the failure cost and leave."""

import functools
import statistics
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from hotfire.commands.explain.budget import TrialBudget
from hotfire.commands.explain.change import Change, as_workaround, changed
from hotfire.commands.explain.reproduction import Reproduction
from hotfire.common.files import fingerprint
from hotfire.common.shipped_checks import LATER_CHECKS
from hotfire.common.text import excerpt
from hotfire.common.units import format_size
from hotfire.common.vocabulary import Verdict
from hotfire.decision.wording import words_for
from hotfire.matrix.settings import Span, Workload
from hotfire.records.results import CellResult
from hotfire.records.searches import Workaround
from hotfire.run.features import only_for
from hotfire.search.cure import CureSearch


class Experiments:
    def __init__(self, budget: TrialBudget, reproduction: Reproduction) -> None:
        self._budget = budget
        self._reproduction = reproduction
        self._cured: dict[frozenset[Change], list[CellResult]] = {}
        self.search = CureSearch(self._try, reproduction.seen, lambda one, other: one.subject == other.subject)

    def _try(self, changes: tuple[Change, ...]) -> Verdict:
        reproduction, what = self._reproduction, str(as_workaround(changes)) or "as it is"
        cell = changed(reproduction.bad, changes)
        # Only a change that has passed is sent the rest, to see what else it breaks.
        if frozenset(changes) not in self._cured:
            cell = only_for(reproduction.check, cell, reproduction.followed.parts)
        # One slow launch of the good version, if it were kept, would pass for a cure in every trial.
        tried = self._budget.run(
            f"change {fingerprint(what)}",
            [reproduction.good, cell],
            None if reproduction.check == "speed" else reproduction.tried,
        )
        result = tried.of(cell)
        verdict, message = reproduction.sought.judge(result)
        if verdict is Verdict.PASS and (new := next(filter(self._is_new, result.checks_that_are(Verdict.FAIL)), None)):
            verdict, message = Verdict.UNKNOWN, f"{new} fails instead: {result.checks[new].message}"
        if verdict is Verdict.PASS:
            self._cured.setdefault(frozenset(changes), []).append(result)
        said = {Verdict.PASS: "it passes", Verdict.FAIL: "it still fails"}.get(verdict, excerpt(message, 200))
        self._budget.note(what, verdict, said, tried)
        return verdict

    def _is_new(self, check: str) -> bool:
        """Whether a check that fails with a change is the change's doing, and not the version's."""
        reproduction = self._reproduction
        verdicts = [
            each.checks[check].verdict
            for each in reproduction.tried.results.cells
            if each.version == reproduction.bad.version
        ]
        if words_for(check).is_essential:
            return True
        # A smaller cache is a cost, and is shown as one.
        if check == "capacity" or Verdict.FAIL in verdicts:
            return False
        if check in LATER_CHECKS:
            return Verdict.PASS in verdicts or check not in self._failed_under_no_load
        return reproduction.result.checks[check].verdict is Verdict.PASS

    @functools.cached_property
    def _failed_under_no_load(self) -> set[str]:
        """The probes follow only a load that was served, so the version as it is gets one that it can serve."""
        cells = []
        for cell in (self._reproduction.good, self._reproduction.bad):
            workload = Workload(
                endpoint=cell.settings.workload.endpoint,
                requests=1,
                prompt_tokens=Span(16, 16),
                max_tokens=Span(16, 16),
            )
            cells.append(
                replace(cell, concurrency=1, settings=replace(cell.settings, workload=workload)).without_extra_starts
            )
        failed = self._budget.run("one request", cells).of(cells[-1]).checks_that_are(Verdict.FAIL)
        self._budget.show_trial(f"as it is, with one request: {', '.join(failed) or 'nothing'} failed")
        return set(failed)

    def results_of(self, changes: Sequence[Change]) -> list[CellResult]:
        return self._cured[frozenset(changes)]

    def still_failing(self, changes: Sequence[Change]) -> dict[str, str]:
        """The message of each other check that fails with these changes."""
        results = self.results_of(changes)
        failing = {}
        for result in results:
            for name, check in result.checks_that_are(Verdict.FAIL).items():
                advice = result.stress.advice if result.stress and name == result.stress_check else None
                failing[name] = ". ".join(filter(None, [check.message, advice]))
        return failing

    def workaround(self, changes: Sequence[Change]) -> Workaround:
        results, failed = self.results_of(changes), self.still_failing(changes)
        judged = {*failed, *(name for each in results for name in each.checks_that_are(Verdict.PASS))}
        return replace(
            as_workaround(changes),
            runs=len(results),
            costs=tuple(_costs(results, self._reproduction.tried.of(self._reproduction.good))),
            gives_up=tuple(_given_up(results[-1], self._reproduction)),
            leaves=tuple(f"{name}: {message}" for name, message in failed.items()),
            unchecked=tuple(name for name in ("speed", *LATER_CHECKS) if name not in judged),
        )


def _given_up(cured: CellResult, reproduction: Reproduction) -> Iterator[str]:
    """Each limit of the good version's that is lower with the workaround, and not without it."""
    good, bad = reproduction.tried.of(reproduction.good), reproduction.result
    stress = reproduction.record.stress
    sequences = (
        cured.stress and cured.stress.sequences,
        stress and stress.limits.sequences,
        stress and stress.own_limits.sequences,
    )
    limits = {
        "a context of {:,} tokens": [each.capacity.context_tokens for each in (cured, good, bad)],
        "a KV cache of {:,} tokens": [each.capacity.kv_tokens for each in (cured, good, bad)],
        "{:,} sequences at once": sequences,
    }
    for words, (now, before, unchanged) in limits.items():
        if now and before and now < min(before, unchanged or before):
            yield f"{words.format(now)}, in place of {before:,}"


def _costs(results: Sequence[CellResult], good: CellResult) -> Iterator[str]:
    now, before = results[0].capacity, good.capacity
    if now.kv_tokens and now.kv_tokens == before.kv_tokens:
        yield f"as large a KV cache as {good.version}"
    elif now.kv_tokens and before.kv_tokens:
        yield f"a KV cache of {now.kv_tokens:,} tokens, against {before.kv_tokens:,} for {good.version}"
    elif now.kv_bytes and before.kv_bytes:
        yield f"a KV cache of {format_size(now.kv_bytes)}, against {format_size(before.kv_bytes)} for {good.version}"
    speeds = [speed for each in results if (speed := each.requests.tokens_per_s)]
    if speeds and good.requests.tokens_per_s:
        lead = "no clear change of speed: " if min(speeds) <= good.requests.tokens_per_s <= max(speeds) else ""
        yield (
            f"{lead}{statistics.median(speeds):,.0f} tokens a second ({min(speeds):,.0f} to {max(speeds):,.0f}), "
            f"against {good.requests.tokens_per_s:,.0f} in one run of {good.version}"
        )
