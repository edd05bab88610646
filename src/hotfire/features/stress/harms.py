"""In which waves a version did worse than its baseline. These are suspicions until a replay has shown them again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from hotfire.common.units import KIB, format_size
from hotfire.common.vocabulary import Cause, StressStep
from hotfire.features.stress.held import Held
from hotfire.records.memory import GpuUsage, Host, Timeline, Usage
from hotfire.records.memory_growth import Growth, fit_growth, until_full
from hotfire.records.memory_increase import card_noise_bytes, host_noise_bytes, increases
from hotfire.records.record import Record
from hotfire.records.stress import Harm, Ingredient, Replay, Stressing, Wave, WaveResult

# For each request, where `limits.leak` is not set.
_LEAK_BYTES = 64 * KIB
# Where the baseline fails requests too, by how much of the wave the version has to fail more.
_FAR_MORE = 0.4
_FEWEST_REQUESTS = 8
_NEARLY_ALL = 0.8
# Each is shown in one wave, by any that comes before it too.
BREAKDOWNS = (Harm.DEATH, Harm.BROKEN, Harm.MIXED_UP, Harm.STUCK)


class Suspect(NamedTuple):
    harm: Harm
    own: WaveResult
    # None where there is nothing to compare with.
    before: WaveResult | None


class _Place(NamedTuple):
    """The host or one GPU."""

    name: str
    gpu: int | None
    own: Host | GpuUsage
    before: Host | GpuUsage

    def excess(self, words: str, size_bytes: int) -> "Excess":
        return Excess(words, size_bytes, Cause.HOST_OOM if self.gpu is None else Cause.GPU_OOM)


class Excess(NamedTuple):
    """Too much memory."""

    words: str
    size_bytes: int
    ends_in: Cause


def _levels(timeline: Timeline, gpu: int | None) -> Sequence[int | None]:
    return timeline.host_bytes if gpu is None else timeline.gpu_bytes[gpu]


def _peak(result: WaveResult, gpu: int | None) -> int | None:
    return max(filter(None, _levels(result.memory, gpu)), default=None)


def _growth(result: WaveResult, gpu: int | None) -> Growth | None:
    streams = result.wave.streams + result.wave.questions
    return fit_growth(result.memory.requests_done, _levels(result.memory, gpu), streams)


def _fails_more(own: WaveResult, before: WaveResult) -> bool:
    """A refusal is no fault unless the baseline served that much."""
    if (own.broken and not before.broken) or (own.failed_requests and not before.failed_requests):
        return True
    # A client that hangs up may leave before or after its refusal.
    is_exact = Ingredient.HANG_UP not in own.wave.ingredients and not (before.broken or before.shed)
    if own.rejected > before.rejected and is_exact:
        return True
    return fails_far_more(own, before)


def fails_far_more(own: WaveResult, before: WaveResult) -> bool:
    rise = own.failed_requests / max(1, own.sent) - before.failed_requests / max(1, before.sent)
    return own.sent >= _FEWEST_REQUESTS and rise >= _FAR_MORE


def answers_worse(own: WaveResult, before: WaveResult) -> bool:
    return bool(own.asked and before.asked) and own.wrong - before.wrong >= min(2, own.asked)


@dataclass(frozen=True)
class Comparison:
    """`baseline` is None where no other version was stressed. Then only a death counts."""

    record: Record
    baseline: Record | None

    @property
    def own(self) -> Stressing:
        return self.record.stress or Stressing()

    @property
    def theirs(self) -> Stressing:
        return (self.baseline and self.baseline.stress) or Stressing()

    @property
    def replays(self) -> list[Replay]:
        """Less those against a baseline's record that has since been replaced."""
        key = self.baseline.key if self.baseline else None
        return [replay for replay in self.own.replays if replay.baseline_key == key]

    def counterpart(self, wave: Wave) -> WaveResult | None:
        """The baseline's result of that wave, or of a smaller one that killed it."""
        same = self.theirs.result_of(wave)
        return same if same and same.wave.has_the_shape_of(wave) else self.theirs.death_below(wave)

    @property
    def had_the_same_waves(self) -> bool:
        """It has not if the two records come from different runs, as after `--resume`."""
        for before in self.theirs.waves:
            wave, own = before.wave, self.own.result_of(before.wave)
            is_due = wave.step in self.own.ended_steps and not before.failure and not self.own.is_spared(wave)
            if is_due and not (own and own.wave.has_the_shape_of(wave)):
                return False
        return True

    def _pairs(self) -> Iterator[tuple[WaveResult, WaveResult]]:
        for own in self.own.waves:
            if (before := self.counterpart(own.wave)) and not before.failure:
                yield own, before

    def suspects(self) -> list[Suspect]:
        """The gravest first. For each step and harm, the first wave, and the worst in case that one is cleared."""
        if self.baseline is None:
            return [Suspect(Harm.DEATH, result, None) for result in self.own.waves if result.failure]
        alike: dict[tuple[Harm, StressStep], list[Suspect]] = {}
        for own, before in self._pairs():
            for harm in self._harms(own, before):
                alike.setdefault((harm, own.wave.step), []).append(Suspect(harm, own, before))
        found = []
        for first, *later in alike.values():
            found += [first, *sorted(later, key=lambda each: each.own.failed_requests + each.own.wrong)[-1:]]
        # Memory stays up, so it is one suspect: where it has nearly all of its excess. Less might not show again.
        rises = self.rises()
        most = max((size for size, _ in rises), default=0)
        found += [suspect for size, suspect in rises if size >= _NEARLY_ALL * most][:1]
        return sorted(found, key=lambda suspect: list(Harm).index(suspect.harm))

    def rises(self) -> list[tuple[int, Suspect]]:
        """Each wave in which it used more memory, and by how much. A try-out may run a compiler, once."""
        lived = ((own, before) for own, before in self._pairs() if not (own.failure or own.wave.is_try_out))
        found = ((self.rise(own, before), own, before) for own, before in lived)
        return [(rise.size_bytes, Suspect(Harm.MEMORY, own, before)) for rise, own, before in found if rise]

    def _is_lost_feature(self, own: WaveResult) -> bool:
        """That is for `api` and `answers`. Of sampling parameters, they may not have seen it."""
        if not own.wave.is_try_out or own.failure:
            return False
        api = self.record.probing.api if self.record.probing else ()
        is_seen = any(each.name in ("sampling_fields", "seed") and not each.honoured for each in api)
        return is_seen or Ingredient.SAMPLING not in own.wave.ingredients

    def _harms(self, own: WaveResult, before: WaveResult) -> Iterator[Harm]:
        if (harm := self.breakdown(own, before)) and not self._is_lost_feature(own):
            yield harm
        if own.failure:
            return
        if own.wave.step is StressStep.SOAK and self.leak(own, before):
            yield Harm.LEAK
        if answers_worse(own, before):
            yield Harm.ANSWERS

    def breakdown(self, own: WaveResult, before: WaveResult | None) -> Harm | None:
        """The gravest of `BREAKDOWNS`. What the cell's load has shown already does not fail twice."""
        if own.failure:
            return Harm.DEATH
        if before is None:
            return None
        if _fails_more(own, before):
            return Harm.BROKEN
        load, drain = self.record.load, self.record.drain
        if own.mixed_up and not before.mixed_up and not (load and load.crossed_markers):
            return Harm.MIXED_UP
        if self._is_stuck(own, before) and not (drain and drain.busy):
            return Harm.STUCK
        return None

    def _is_stuck(self, own: WaveResult, before: WaveResult) -> bool:
        if own.stuck is not None:
            return bool(own.stuck) and not any(each.stuck for each in self._up_to(before))
        # With no gauges, slots that are gone show as fewer streams at once, and only in a wave of the same size.
        if not (own.refill_streaming and before.refill_streaming) or own.wave.streams != before.wave.streams:
            return False
        at_rest = [each.peak_streaming for each in Held(self.own.limits, self.own.waves).of(StressStep.SEQUENCES)]
        usual = min(before.refill_streaming, max(at_rest, default=before.refill_streaming))
        return 2 * own.refill_streaming <= usual and usual - own.refill_streaming > 1

    def _up_to(self, before: WaveResult) -> Sequence[WaveResult]:
        waves = self.theirs.waves
        return waves[: waves.index(before) + 1] if before in waves else [before]

    @property
    def places(self) -> list[_Place]:
        """Those where both were measured."""
        if self.baseline is None:
            return []
        own, before = self.record.memory, self.baseline.memory
        places = [_Place("host memory", None, own.host, before.host)]
        if len(own.gpus) == len(before.gpus):
            pairs = enumerate(zip(own.gpus, before.gpus, strict=True))
            places += [_Place(f"memory on GPU {number}", number, *pair) for number, pair in pairs]
        return [each for each in places if None not in (each.own.growth_bytes, each.before.growth_bytes)]

    def _increases(self, place: _Place, own: Usage, before: Usage) -> list[str]:
        limits = self.record.cell.limits
        if isinstance(place.own, GpuUsage):
            return list(increases(own, before, limits.gpu_increase, card_noise_bytes(place.own)))
        return list(increases(own, before, limits.host_increase, host_noise_bytes(before.peak_bytes or 0)))

    def rise(self, own: WaveResult, before: WaveResult) -> Excess | None:
        """How its memory in this wave was above the baseline's. One that shed its load had less to do."""
        if before.failure or before.failed_requests > before.sent / 4:
            return None
        for place in self.places:
            now, then = _peak(own, place.gpu), _peak(before, place.gpu)
            # What the load has shown already does not fail twice.
            if now and then and not self._increases(place, place.own, place.before):
                usages = (
                    Usage(ready_bytes=usage.ready_bytes, peak_bytes=peak, peak_after_ready_bytes=peak)
                    for usage, peak in ((place.own, now), (place.before, then))
                )
                if risen := self._increases(place, *usages):
                    return place.excess(f"{place.name}: {' and '.join(risen)}", now - then)
        return None

    def _leak_limit_bytes(self, place: _Place, before: WaveResult | None) -> int:
        earlier = _growth(before, place.gpu) if before else None
        theirs = max(0, earlier.overall.bytes_per_request) if earlier else 0
        return round((self.record.cell.limits.leak or _LEAK_BYTES) + 2 * theirs)

    def leak(self, own: WaveResult, before: WaveResult | None) -> Excess | None:
        """How its memory kept climbing, far faster than the baseline's."""
        for place in self.places:
            growth = _growth(own, place.gpu)
            if growth and growth.exceeds(self._leak_limit_bytes(place, before)) and not self._grew_in_the_load(place):
                full = until_full(growth, place.own, self.record.cell.limits, own.duration_s / own.sent)
                size = round(growth.overall.bytes_per_request)
                return place.excess(f"{format_size(size)} of {place.name} with each request{full}", size)
        return None

    def can_tell_a_leak(self, own: WaveResult) -> bool:
        before = self.counterpart(own.wave)
        fits = [(_growth(own, place.gpu), self._leak_limit_bytes(place, before)) for place in self.places]
        return bool(fits) and all(growth and growth.exceeds(limit) is not None for growth, limit in fits)

    def _grew_in_the_load(self, place: _Place) -> bool:
        """Whether another check has failed for the same growth."""
        cell, timeline = self.record.cell, self.record.memory.timeline
        growth = fit_growth(timeline.requests_done, _levels(timeline, place.gpu), cell.concurrency)
        if cell.limits.leak and growth and growth.exceeds(cell.limits.leak):
            return True
        at_the_same_peak = replace(place.own, peak_bytes=place.before.peak_bytes)
        return bool(self._increases(place, at_the_same_peak, place.before))

    def wave_to_replay(self, suspect: Suspect) -> Wave:
        """No larger than the baseline's, whose context may be the smaller."""
        wave = suspect.own.wave
        if suspect.harm is Harm.LEAK:
            # Long enough for a cache to level off.
            return replace(wave, requests=4 * wave.requests)
        theirs = suspect.before.wave if suspect.before else wave
        return replace(wave, prompt_tokens=min(wave.prompt_tokens, theirs.prompt_tokens))
