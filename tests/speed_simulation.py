"""Runs the `speed` check on launches that were measured once, with no engine. The benchmark uses it too."""

import functools
import random
from collections import Counter

import msgspec
from msgspec.structs import replace

from hotfire.common.vocabulary import Verdict, worst
from hotfire.features.speed.comparison import judge_slowdown
from hotfire.features.speed.laps import laps_within, median_timing
from hotfire.features.speed.ratios import goes_first
from hotfire.matrix.plan import plan
from hotfire.matrix.settings import Limits
from hotfire.records.load import Latency, LoadResult, Timing
from hotfire.records.record import Probe, Record
from hotfire.records.speed import Relaunch, Round
from tests.project import DATA

# How often a run of launches breaks off and goes on elsewhere, and how often one is an outlier on top of that.
JUMPS, OUTLIERS = 0.2, 0.01


@functools.cache
def measured(name):
    return msgspec.json.Decoder(Timing).decode_lines((DATA / "speed-noise" / f"{name}.jsonl").read_bytes())


@functools.cache
def cells():
    return plan(["llama.cpp"], versions="1,2", sets=["concurrency=16"])


def scaled(latency, times):
    return Latency(*(value * times for value in msgspec.structs.astuple(latency)))


def slowed(timing, times):
    seconds = ("longest_pause_s", "cold_first_token_s", "warm_first_token_s")
    return replace(
        timing,
        tokens_per_s=timing.tokens_per_s / times,
        first_token=scaled(timing.first_token, times),
        token_time=scaled(timing.token_time, times),
        **{name: getattr(timing, name) * times for name in seconds},
    )


def launches(name, rng):
    """Measured launches in the order in which they ran, so with their drift, and now and then 1.5 to 3 times slower."""
    timings, place = measured(name), None
    while True:
        place = rng.randrange(len(timings)) if place is None or rng.random() < JUMPS else (place + 1) % len(timings)
        yield slowed(timings[place], rng.uniform(1.5, 3)) if rng.random() < OUTLIERS else timings[place]


def record_of(timing, *, is_baseline=False, is_stored=False, **limits):
    cell = cells()[0 if is_baseline else 1]
    load = LoadResult(
        sent=timing.responses,
        complete=timing.responses,
        tokens=round(timing.tokens * timing.responses),
        mean_prompt_tokens=timing.prompt_tokens,
        peak_open=timing.peak_open,
        peak_streaming=timing.peak_streaming,
        ttft=timing.first_token,
        between_tokens=timing.token_time,
        tokens_per_s=timing.tokens_per_s,
        longest_pause_s=timing.longest_pause_s,
        driver_was_bottleneck=timing.driver_was_bottleneck,
        timing=timing,
    )
    cell = replace(cell, is_stored=is_stored, settings=replace(cell.settings, limits=Limits(**limits)))
    return Record(cell=cell, key=cell.id, startup=Probe(generated=True), load=load, may_be_timed_again=is_baseline)


def as_relaunch(launch):
    return launch if isinstance(launch, Relaunch) else Relaunch(launch)


def compare(before, now, **limits):
    """The finding and the starts of its rounds, where each function gives the next launch of its version."""
    (finding,), starts = compare_cells(lambda _: [before()], lambda _: [now()], 1, **limits)
    return finding, starts


def in_laps(launch, cells, laps):
    if laps == 1:
        return launch(cells)
    timings = launch(cells * laps)
    return [median_timing(timings[place :: len(cells)]) for place in range(len(cells))]


def compare_cells(before, now, count, **limits):
    """The same for cells that share their launches. Each function gives a timing for each cell that it is given."""
    baselines = [record_of(timing, is_baseline=True) for timing in before(range(count))]
    records = [record_of(timing, **limits) for timing in now(range(count))]
    if judge_slowdown(records[0], baselines[0]).wants_second_start:
        again = zip(baselines, before(range(count)), strict=True)
        baselines = [replace(baseline, second_start=as_relaunch(launch)) for baseline, launch in again]
    findings = list(map(judge_slowdown, records, baselines))
    rounds = 0
    while in_doubt := [cell for cell in range(count) if findings[cell].wants_round]:
        rounds += 1
        suspects = len(in_doubt) + sum(finding.verdict is Verdict.FAIL for finding in findings)
        order = (now, before) if goes_first(rounds) else (before, now)
        timings = {launch: in_laps(launch, in_doubt, laps_within(count, len(in_doubt))) for launch in order}
        for cell, own, other in zip(in_doubt, timings[now], timings[before], strict=True):
            another = Round(as_relaunch(own), as_relaunch(other), baselines[cell].key, count / suspects)
            records[cell] = replace(records[cell], speed_rounds=(*records[cell].speed_rounds, another))
            findings[cell] = judge_slowdown(records[cell], baselines[cell])
    return findings, 2 * rounds


def simulate_cells(name, times, count, runs, seed=0):
    """The share of each verdict of a run whose cells share launches, and its extra starts.

    Each load draws its own noise, which is the worst case. Loads that share all of it are one cell to `simulate`.
    """
    rng, seen = random.Random(seed), Counter()
    for _ in range(runs):
        noise = launches(name, rng)
        findings, starts = compare_cells(
            lambda loads, noise=noise: [next(noise) for _ in loads],
            lambda loads, noise=noise: [slowed(next(noise), times) for _ in loads],
            count,
        )
        seen.update({worst(finding.verdict for finding in findings).value: 1, "starts": starts})
    return Counter({key: total / runs for key, total in seen.items()})


def simulate(name, times, runs, seed=0):
    """The share of each verdict for a version that is this many times slower, and of runs with extra starts."""
    rng, seen = random.Random(seed), Counter()
    for _ in range(runs):
        noise = launches(name, rng)
        finding, starts = compare(noise.__next__, lambda noise=noise: slowed(next(noise), times))
        seen.update({finding.verdict.value: 1, "starts": starts, "suspected": starts > 0})
    return Counter({key: count / runs for key, count in seen.items()})


def simulate_two_speeds(slow_share, runs, seed=0):
    """The share of each verdict for equal versions whose every launch is, by chance, three times slower."""
    rng, seen = random.Random(seed), Counter()
    for _ in range(runs):
        noise = (slowed(each, 3) if rng.random() < slow_share else each for each in launches("quiet", rng))
        seen[compare(noise.__next__, noise.__next__)[0].verdict.value] += 1
    return Counter({key: count / runs for key, count in seen.items()})


def compare_with_stored(stored, now):
    """The finding and the extra starts, where `now` gives the version's next launch."""
    records, record = [record_of(each, is_baseline=True, is_stored=True) for each in stored], record_of(now())
    while (finding := judge_slowdown(record, records[0], records)).wants_round:
        record = replace(record, speed_rounds=(*record.speed_rounds, Round(Relaunch(now()))))
    return finding, record.extra_starts


def simulate_stored(name, times, stored_launches, runs, seed=0):
    """The share of each verdict against a stored baseline."""
    rng, seen = random.Random(seed), Counter()
    for _ in range(runs):
        then, now = launches(name, rng), launches(name, rng)
        stored = [next(then) for _ in range(stored_launches)]
        finding, starts = compare_with_stored(stored, lambda now=now: slowed(next(now), times))
        seen.update({finding.verdict.value: 1, "starts": starts})
    return Counter({key: count / runs for key, count in seen.items()})
