"""Sends a suspected wave again on fresh engines: to the version until it shows, and then to its baseline."""

import itertools
import time
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from hotfire.features.stress.confirmation import ANSWER_LAPS, showing
from hotfire.features.stress.harms import BREAKDOWNS, Comparison, Suspect, answers_worse
from hotfire.features.stress.sender import Sender
from hotfire.features.stress.shrink import shrink
from hotfire.features.stress.step import fitted
from hotfire.records.memory import Timeline
from hotfire.records.stress import Harm, Replay, Wave, WaveResult

_LAPS = 3
# The baseline gets this many laps for each that the version needed. Else a fault that both have now and then would
# be held against the version alone.
_BASELINE_LAPS = 6


class _Spent(Exception):
    """The engine can tell nothing more, or the time is up."""


def earlier_waves(comparison: Comparison, wave: Wave) -> list[Wave]:
    """Those that the version was sent before this one, and that both lived through."""
    before = itertools.takewhile(lambda result: result.wave.key != wave.key, comparison.own.waves)
    lived = ((result, comparison.counterpart(result.wave)) for result in before if not result.failure)
    return [result.wave for result, theirs in lived if not (theirs and theirs.failure)]


class _Sending:
    def __init__(self, sender: Sender, comparison: Comparison, replay: Replay, results: Sequence[WaveResult]) -> None:
        self.results = list(results)
        self._sender = sender
        self._comparison = comparison
        self._replay = replay
        self._budget_s = comparison.record.cell.settings.stress.budget
        self._started = time.monotonic()
        self._sent: list[Wave] = []
        self._is_spent = False
        if replay.harm is Harm.ANSWERS:
            sender.learn_plain_answers()

    def _is_within(self, share: float) -> bool:
        return time.monotonic() - self._started < share * self._budget_s

    def _send(self, wave: Wave, *, is_kept: bool = True) -> WaveResult:
        if self._is_spent:
            raise _Spent
        is_first = wave == self._replay.wave or wave.key != self._replay.wave.key
        # Its first lap has the text that it had before.
        lap = len(self._sent) + 1 if wave in self._sent or not is_first else 0
        self._sent.append(wave)
        result = self._sender.send(wave, lap)
        self._is_spent = bool(result.failure or result.stuck)
        if self._replay.harm not in (Harm.MEMORY, Harm.LEAK):
            result = replace(result, memory=Timeline())
        if is_kept:
            self.results.append(result)
        return result

    def _send_with_earlier(self) -> None:
        for wave in (*earlier_waves(self._comparison, self._replay.wave), self._replay.wave):
            self._send(wave)


class OwnReplay(_Sending):
    """One start of the version."""

    def __init__(self, sender: Sender, comparison: Comparison, suspect: Suspect, replay: Replay) -> None:
        super().__init__(sender, comparison, replay, replay.own)
        self._suspect = suspect

    def run(self) -> Replay:
        with suppress(_Spent):
            if not self._replay.starts:
                self._show_again()
            if self._has_shown and not self._replay.is_shrunk:
                self._shrink(share=1)
        is_shrunk = self._replay.is_shrunk or not self._has_shown
        return replace(self._replay, own=tuple(self.results), starts=self._replay.starts + 1, is_shrunk=is_shrunk)

    @property
    def _has_shown(self) -> bool:
        return bool(showing(self._comparison, self._suspect, replace(self._replay, own=tuple(self.results))))

    def _show_again(self) -> None:
        harm, wave, before = self._replay.harm, self._replay.wave, self._suspect.before
        # Where the baseline failed requests too, its count says nothing of a smaller wave.
        has_no_edge = harm in (Harm.MEMORY, Harm.LEAK) or bool(before and not before.held)
        self._replay = replace(self._replay, is_shrunk=has_no_edge, with_earlier=harm is Harm.MEMORY)
        if harm is Harm.MEMORY:
            self._send_with_earlier()
        elif harm not in BREAKDOWNS:
            for _ in range(ANSWER_LAPS if harm is Harm.ANSWERS else 1):
                self._send(wave)
        else:
            self._break_again()

    def _break_again(self) -> None:
        if self._replay.harm in (Harm.DEATH, Harm.STUCK) and not self._replay.is_shrunk:
            # The engine will show it only once, so let that be in a small wave.
            with suppress(_Spent):
                self._shrink(share=0.5)
        for lap in range(_LAPS):
            if self._has_shown or (lap and not self._is_within(1)):
                break
            self._send(self._replay.wave)
        if not self._has_shown and earlier_waves(self._comparison, self._replay.wave):
            self._replay = replace(self._replay, with_earlier=True, is_shrunk=True)
            self._send_with_earlier()

    def _shows(self, result: WaveResult) -> bool:
        before = self._suspect.before
        if self._replay.harm is Harm.ANSWERS:
            return bool(before and answers_worse(result, before))
        return self._comparison.breakdown(result, before) is not None

    def _shrink(self, share: float) -> None:
        """Goes over the same ground at each start, and sends only what has not been sent."""
        wave = self._replay.wave

        def fails(smaller: Wave) -> bool:
            if self._replay.harm is not Harm.ANSWERS:
                smaller = replace(smaller, questions=0)
            if known := [result for result in self.results if result.wave == smaller]:
                return self._shows(known[0])
            if not self._is_within(share):
                raise _Spent
            if shows := self._shows(self._send(smaller)):
                self._is_spent = self._is_spent or self._stays_broken()
            return shows

        series = (each for each in self._comparison.own.waves if each.wave.step is wave.step and not self._shows(each))
        lower = [each.wave for each in series if each.wave.series == wave.series and each.wave.share < wave.share]
        self._is_spent = self._is_spent or (self._has_shown and self._stays_broken())
        shrink(wave, fails, max(lower, key=lambda each: each.share, default=None))
        self._replay = replace(self._replay, is_shrunk=self._has_shown)

    def _stays_broken(self) -> bool:
        """If it now fails one short request too, any wave would seem to show the fault."""
        wave = self._replay.wave
        least = replace(wave, streams=1, requests=1, prompt_tokens=16, max_tokens=8, ingredients=(), questions=0)
        return not self._send(least, is_kept=False).held


class BaselineReplay(_Sending):
    """One start of the baseline, once the version has shown it again."""

    def __init__(self, sender: Sender, comparison: Comparison, suspect: Suspect, replay: Replay) -> None:
        super().__init__(sender, comparison, replay, ())
        self._shown = showing(comparison, suspect, replay)

    def _send(self, wave: Wave, *, is_kept: bool = True) -> WaveResult:
        return super()._send(fitted(wave, self._comparison.theirs), is_kept=is_kept)

    def run(self) -> Replay:
        replay = self._replay
        with suppress(_Spent):
            if replay.with_earlier:
                self._send_with_earlier()
            else:
                self._send(replay.wave)
            for _ in range(ANSWER_LAPS - 1 if replay.harm is Harm.ANSWERS else 0):
                self._send(replay.wave)
            if replay.harm in BREAKDOWNS:
                self._try_to_break()
        return replace(replay, baseline=tuple(self.results))

    def _try_to_break(self) -> None:
        wave = self._replay.wave
        until_shown = self._replay.own[: self._replay.own.index(self._shown[0])]
        # The smaller waves were chances to fail too.
        laps = max(_BASELINE_LAPS * (1 + sum(result.wave == wave for result in until_shown)), 2 * len(until_shown))
        for each in (self._shown[-1].wave, *[wave] * (laps - 1)):
            if self._is_within(1):
                self._send(each)
