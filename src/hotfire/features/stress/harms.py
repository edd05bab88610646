"""In which waves a version did worse than its baseline. These are suspicions until a replay has shown them again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from hotfire.common.units import KIB, format_size
from hotfire.common.vocabulary import Cause, StressStep
from hotfire.features.stress.held import Held
from hotfire.records.memory import GpuUsage, Host, Usage
from hotfire.records.memory_growth import Growth, fit_growth, until_full
from hotfire.records.memory_increase import card_noise_bytes, host_noise_bytes, increases
from hotfire.records.record import Record
from hotfire.records.stress import Harm, Ingredient, Stressing, Wave, WaveResult

# For each request, where `limits.leak` is not set.
_LEAK_BYTES = 256 * KIB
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


def _levels(result: WaveResult, gpu: int | None) -> Sequence[int | None]:
    return result.memory.host_bytes if gpu is None else result.memory.gpu_bytes[gpu]


def _peak(result: WaveResult, gpu: int | None) -> int | None:
    return max(filter(None, _levels(result, gpu)), default=None)


def _growth(result: WaveResult, gpu: int | None) -> Growth | None:
    streams = result.wave.streams + result.wave.questions
    return fit_growth(result.memory.requests_done, _levels(result, gpu), streams)


def _fails_more(own: WaveResult, before: WaveResult) -> bool:
    """A refusal is no fault unless the baseline served that much."""
    if (own.broken and not before.broken) or (own.failed_requests and not before.failed_requests):
        return True
    # A client that hangs up may leave before or after its refusal.
    is_exact = Ingredient.HANG_UP not in own.wave.ingredients and not (before.broken or before.shed)
    if own.rejected > before.rejected and is_exact:
        return True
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

    def counterpart(self, wave: Wave) -> WaveResult | None:
        """The baseline's result of that wave, or of a smaller one that killed it."""
        deadly = (each for each in self.theirs.waves if each.failure and not each.wave.is_try_out)
        smaller = (each for each in deadly if (each.wave.step, each.wave.series) == (wave.step, wave.series))
        return self.theirs.result_of(wave) or next((each for each in smaller if each.wave.share <= wave.share), None)

    def suspects(self) -> list[Suspect]:
        """The gravest first. For each step, the first wave with each harm."""
        if self.baseline is None:
            return [Suspect(Harm.DEATH, result, None) for result in self.own.waves if result.failure]
        found: dict[tuple[Harm, StressStep], Suspect] = {}
        rises: list[tuple[int, Suspect]] = []
        for own in self.own.waves:
            before = self.counterpart(own.wave)
            if before is None or before.failure:
                continue
            for harm in self._harms(own, before):
                found.setdefault((harm, own.wave.step), Suspect(harm, own, before))
            if not own.failure and (rise := self.rise(own, before)):
                rises.append((rise.size_bytes, Suspect(Harm.MEMORY, own, before)))
        # Memory stays up, so it is one suspect: where it has nearly all of its excess. Less might not show again.
        most = max((size for size, _ in rises), default=0)
        risen = [suspect for size, suspect in rises if size >= _NEARLY_ALL * most]
        return sorted([*found.values(), *risen[:1]], key=lambda suspect: list(Harm).index(suspect.harm))

    def _harms(self, own: WaveResult, before: WaveResult) -> Iterator[Harm]:
        # A feature that is gone altogether is for `api` and `answers`.
        is_lost = own.wave.is_try_out and not own.failure and Ingredient.SAMPLING not in own.wave.ingredients
        if (harm := self.breakdown(own, before)) and not is_lost:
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
        """Those where both were measured, less those where the load has shown more memory already."""
        if self.baseline is None:
            return []
        own, before = self.record.memory, self.baseline.memory
        places = [_Place("host memory", None, own.host, before.host)]
        if len(own.gpus) == len(before.gpus):
            pairs = enumerate(zip(own.gpus, before.gpus, strict=True))
            places += [_Place(f"memory on GPU {number}", number, *pair) for number, pair in pairs]
        measured = (each for each in places if None not in (each.own.growth_bytes, each.before.growth_bytes))
        return [each for each in measured if not self._increases(each, each.own, each.before)]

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
            if now and then:
                usages = (
                    Usage(ready_bytes=usage.ready_bytes, peak_bytes=peak, peak_after_ready_bytes=peak)
                    for usage, peak in ((place.own, now), (place.before, then))
                )
                if risen := self._increases(place, *usages):
                    return place.excess(f"{place.name}: {' and '.join(risen)}", now - then)
        return None

    def leak(self, own: WaveResult, before: WaveResult | None) -> Excess | None:
        """How its memory kept climbing, far faster than the baseline's."""
        cell = self.record.cell
        for place in self.places:
            limit = cell.limits.leak or _LEAK_BYTES
            growth, earlier = _growth(own, place.gpu), before and _growth(before, place.gpu)
            theirs = max(0, earlier.overall.bytes_per_request) if earlier else 0
            if growth and growth.exceeds(round(limit + 2 * theirs)) and not self._load_leaks(place):
                full = until_full(growth, place.own, cell.limits, own.duration_s / own.sent)
                size = round(growth.overall.bytes_per_request)
                return place.excess(f"{format_size(size)} of {place.name} with each request{full}", size)
        return None

    def can_tell_a_leak(self, own: WaveResult) -> bool:
        return all(_growth(own, place.gpu) for place in self.places)

    def _load_leaks(self, place: _Place) -> bool:
        cell, timeline = self.record.cell, self.record.memory.timeline
        levels = timeline.host_bytes if place.gpu is None else timeline.gpu_bytes[place.gpu]
        growth = fit_growth(timeline.requests_done, levels, cell.concurrency)
        return bool(cell.limits.leak and growth and growth.exceeds(cell.limits.leak))

    def wave_to_replay(self, suspect: Suspect) -> Wave:
        """No larger than the baseline's, whose context may be the smaller."""
        wave = suspect.own.wave
        if suspect.harm is Harm.LEAK:
            # Long enough for a cache to level off.
            return replace(wave, requests=4 * wave.requests)
        theirs = suspect.before.wave if suspect.before else wave
        return replace(wave, prompt_tokens=min(wave.prompt_tokens, theirs.prompt_tokens))
