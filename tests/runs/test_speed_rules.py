"""The `speed` check on records alone."""

import itertools

import pytest
from msgspec.structs import replace

from hotfire.common.chance import t_quantile
from hotfire.features.speed.caps import judge_caps
from hotfire.features.speed.comparison import judge_slowdown
from hotfire.records.load import Latency, Timing
from hotfire.records.speed import Relaunch, Round
from tests.speed_simulation import (
    compare,
    compare_cells,
    compare_with_stored,
    record_of,
    scaled,
    simulate,
    simulate_stored,
    simulate_two_speeds,
    slowed,
)

USUAL = Timing(
    responses=32,
    tokens=128,
    prompt_tokens=256,
    peak_open=16,
    peak_streaming=16,
    tokens_per_s=700,
    first_token=Latency(0.3, 0.5, 0.6),
    token_time=Latency(0.02, 0.022, 0.025),
    longest_pause_s=0.1,
    cold_first_token_s=0.1,
    warm_first_token_s=0.03,
)
TWICE, INSTANT = slowed(USUAL, 2), slowed(USUAL, 0.1)
HOT, SATURATED = {"throttled": "GPU 0 was throttled by heat"}, {"driver_was_bottleneck": True}
ERRATIC = [slowed(USUAL, times) for times in (2, 3, 0.6, 2.5, 0.7)]
NOISY = [slowed(USUAL, times) for times in (1.6, 1.6, 0.8, 1.5, 0.9)]


def cycle(launches):
    return itertools.cycle(launches if isinstance(launches, list) else [launches]).__next__


@pytest.mark.parametrize("name", ["quiet", "busy"])
def test_equal_versions_next_to_never_fail(name):
    assert simulate(name, 1, 1000)["fail"] < 0.01
    assert simulate_stored(name, 1, 5, 500)["fail"] < 0.02


@pytest.mark.parametrize(("name", "times", "most_starts"), [("quiet", 1.5, 8), ("busy", 2, 12)])
def test_a_slowdown_is_caught_in_few_starts(name, times, most_starts):
    seen = simulate(name, times, 600)
    assert seen["fail"] >= 0.95
    assert seen["starts"] <= most_starts


@pytest.mark.parametrize(("share", "degrees", "value"), [(0.975, 4, 2.776), (0.995, 5, 4.032), (0.1, 30, -1.310)])
def test_students_t_against_its_table(share, degrees, value):
    assert t_quantile(share, degrees) == pytest.approx(value, abs=0.002)


BRISK = replace(slowed(USUAL, 0.03), tokens=128)
ALONE = replace(USUAL, peak_open=1, peak_streaming=1, tokens_per_s=48)
QUEUES = replace(USUAL, peak_streaming=4, first_token=Latency(2, 2.5, 3), token_time=scaled(USUAL.token_time, 0.3))
CASES = {
    "the same": (USUAL, USUAL, {}, "pass", 0, ""),
    "faster": (TWICE, USUAL, {}, "pass", 0, ""),
    "15% slower": (USUAL, slowed(USUAL, 1.15), {}, "pass", 0, ""),
    "30% slower": (USUAL, slowed(USUAL, 1.3), {}, "fail", 8, "decoding is 1.30 times slower"),
    "twice": (
        USUAL,
        TWICE,
        {},
        "fail",
        6,
        "decoding is 2.0 times slower (1.8 to 2.3; 3 starts each). Measured: 40 ms",
    ),
    "2 ms against 3 ms": (INSTANT, slowed(INSTANT, 1.5), {}, "pass", 0, ""),
    "0.6 ms against 1.1 ms four times": (BRISK, [*[slowed(BRISK, 1.9)] * 4, *[BRISK] * 9], {}, "pass", 12, ""),
    "0.6 ms against 1.1 ms always": (BRISK, slowed(BRISK, 1.9), {}, "fail", 10, "5 starts each"),
    "slow at first": (USUAL, [TWICE, *[USUAL] * 9], {}, "pass", 4, ""),
    "a baseline that was slow at first": ([TWICE, *[USUAL] * 9], TWICE, {}, "fail", 6, "decoding is 2.0"),
    "a baseline that was slow the second time": ([USUAL, TWICE, *[USUAL] * 9], TWICE, {}, "fail", 6, ""),
    "a baseline that was fast by chance": ([slowed(USUAL, 0.78), *[USUAL] * 9], USUAL, {}, "pass", 0, ""),
    "a baseline that fails its second start": ([USUAL, Relaunch(failure="crash")], USUAL, {}, "pass", 0, ""),
    "far slower than a baseline of two speeds": (
        [slowed(USUAL, 3), *[USUAL] * 9],
        slowed(USUAL, 20),
        {},
        "fail",
        6,
        "",
    ),
    "as slow as a baseline's one slow launch": ([slowed(USUAL, 3), *[USUAL] * 9], slowed(USUAL, 3), {}, "fail", 12, ""),
    "one outlier among slow ones": (USUAL, [TWICE, TWICE, INSTANT, *[TWICE] * 9], {}, "fail", 18, ""),
    "erratic": (USUAL, ERRATIC, {"speed_starts": 8}, "unknown", 8, "too noisy to tell"),
    "noisy, and no slower by the best estimate": (USUAL, NOISY, {"speed_starts": 8}, "pass", 8, ""),
    "erratic under a limit": (
        USUAL,
        ERRATIC,
        {"speed_starts": 8, "slowdown": 0.2},
        "unknown",
        8,
        "limits.speed_starts",
    ),
    "an accepted slowdown": (USUAL, TWICE, {"slowdown": 1.5}, "pass", 0, ""),
    "an accepted drop": (USUAL, TWICE, {"throughput_drop": 0.6}, "pass", 0, ""),
    "a tight limit": (USUAL, slowed(USUAL, 1.1), {"throughput_drop": 0.05}, "fail", 6, "over throughput_drop of 5%"),
    "a longer tail": (
        USUAL,
        replace(USUAL, first_token=Latency(0.3, 2, 2)),
        {"ttft_increase": 0.5},
        "fail",
        6,
        "2 s to the first token (p95)",
    ),
    "a hot gpu": (USUAL, replace(TWICE, **HOT), {}, "unknown", 6, "throttled by heat"),
    "a hot gpu under a limit": (USUAL, replace(TWICE, **HOT), {"throughput_drop": 0.1}, "unknown", 6, "cooling"),
    "hot only at first": (USUAL, [replace(TWICE, **HOT), *[USUAL] * 9], {}, "pass", 4, ""),
    "a hot baseline hides nothing": (replace(USUAL, **HOT), USUAL, {}, "unknown", 6, "may be faster than it looked"),
    "a baseline that was hot at first": ([replace(USUAL, **HOT), *[USUAL] * 9], USUAL, {}, "pass", 0, ""),
    "a baseline that was hot twice": ([*[replace(USUAL, **HOT)] * 2, *[USUAL] * 9], USUAL, {}, "pass", 2, ""),
    "a slowdown behind a hot baseline": ([replace(TWICE, **HOT), *[USUAL] * 9], TWICE, {}, "fail", 6, ""),
    "a saturated driver": (USUAL, replace(TWICE, **SATURATED), {}, "unknown", 6, "the load driver"),
    "slower than a saturated baseline": (replace(USUAL, **SATURATED), TWICE, {}, "fail", 6, ""),
    "shorter answers": (USUAL, replace(USUAL, tokens=40, tokens_per_s=300), {}, "pass", 0, ""),
    "shorter answers and slow prefill": (USUAL, replace(TWICE, tokens=40), {}, "fail", 6, "prefill is 2.0 times"),
    "a longer template": (USUAL, replace(slowed(USUAL, 1.25), prompt_tokens=320), {}, "pass", 0, ""),
    "a longer template, and twice as slow": (USUAL, replace(TWICE, prompt_tokens=286), {}, "fail", 6, "decoding is"),
    "prompts twice as long, and slow decoding": (
        ALONE,
        replace(slowed(ALONE, 2), prompt_tokens=512),
        {},
        "fail",
        6,
        "decoding is 2.0",
    ),
    "longer answers, and twice as slow": (USUAL, replace(TWICE, tokens=200), {}, "fail", 6, "decoding is 2.0"),
    "batches what was queued": (QUEUES, USUAL, {}, "pass", 0, ""),
    "queues what was batched": (USUAL, QUEUES, {}, "fail", 6, "the first token under load"),
    "the runner breaks": (USUAL, [TWICE, *[Relaunch(trouble="no GPU")] * 9], {}, "unknown", 6, "no GPU"),
    "the baseline dies once": ([USUAL, USUAL, Relaunch(failure="crash"), *[USUAL] * 9], TWICE, {}, "fail", 8, ""),
    "no extra starts": (USUAL, slowed(USUAL, 1.5), {"speed_starts": 0, "slowdown": 0.2}, "unknown", 0, "too noisy"),
}


@pytest.mark.parametrize(("before", "now", "limits", "verdict", "starts", "words"), CASES.values(), ids=list(CASES))
def test_a_comparison(before, now, limits, verdict, starts, words):
    finding, taken = compare(cycle(before), cycle(now), **limits)
    assert (finding.verdict, taken) == (verdict, starts), finding
    assert words in finding.message


@pytest.mark.parametrize(
    ("stored", "now", "verdict", "starts"),
    [
        ([USUAL], USUAL, "pass", 0),
        ([USUAL], [slowed(USUAL, 1.7), USUAL], "pass", 1),
        ([USUAL], slowed(USUAL, 1.7), "unknown", 3),
        ([USUAL], slowed(USUAL, 60 / 28), "fail", 1),
        ([USUAL], [slowed(USUAL, 5), USUAL], "pass", 1),
        ([USUAL] * 5, slowed(USUAL, 1.8), "fail", 1),
        (ERRATIC, slowed(USUAL, 4), "unknown", 3),
        ([USUAL], replace(slowed(USUAL, 15), others_cpu_share=0.9), "unknown", 3),
        ([USUAL], [replace(slowed(USUAL, 3), others_cpu_share=0.5), slowed(USUAL, 3)], "fail", 1),
        ([USUAL], replace(slowed(USUAL, 3), **HOT), "unknown", 3),
    ],
)
def test_against_a_stored_baseline(stored, now, verdict, starts):
    finding, taken = compare_with_stored(stored, cycle(now))
    assert (finding.verdict, taken) == (verdict, starts), finding


def test_another_processor_is_not_compared():
    stored = record_of(USUAL, is_baseline=True, is_stored=True)
    stored = replace(stored, environment=replace(stored.environment, cpu="a faster one"))
    assert judge_slowdown(record_of(slowed(USUAL, 5)), stored).verdict == "unknown"


@pytest.mark.parametrize(("times", "verdict"), [(1, "pass"), (5, "unknown")])
def test_a_local_version_never_fails_against_a_url_and_passes_only_if_it_is_no_slower(times, verdict):
    before, launch = record_of(USUAL, is_baseline=True), slowed(USUAL, times)
    before = replace(
        before, cell=replace(before.cell, settings=replace(before.cell.settings, url="http://127.0.0.1:1"))
    )
    finding = judge_slowdown(replace(record_of(launch), speed_rounds=(Round(Relaunch(launch)),) * 3), before)
    assert (finding.verdict, finding.wants_round) == (verdict, False)
    assert "their hardware may differ" in finding.message + "".join(finding.warnings)


@pytest.mark.parametrize(("times_of_others", "starts"), [(1, 10), (1.4, 6)], ids=["alone", "with the others"])
def test_one_slow_cell_among_many_needs_more_pairs(times_of_others, starts):
    def now(cells):
        return [slowed(USUAL, times_of_others if cell else 1.4) for cell in cells]

    findings, taken = compare_cells(lambda cells: [USUAL] * len(cells), now, 50)
    assert (findings[0].verdict, taken) == ("fail", starts)


def test_launches_that_are_fast_or_slow_by_chance_rarely_fail():
    assert simulate_two_speeds(0.5, 600)["fail"] < 0.01


@pytest.mark.parametrize(("is_of_this_release", "verdict"), [(True, "unknown"), (False, "pass")])
def test_a_baseline_that_was_timed_once(is_of_this_release, verdict):
    baseline = replace(record_of(USUAL, is_baseline=True), may_be_timed_again=is_of_this_release)
    assert judge_slowdown(record_of(USUAL), baseline).verdict == verdict


def test_rounds_with_another_baseline_do_not_count():
    baseline = replace(record_of(USUAL, is_baseline=True), second_start=Relaunch(USUAL))
    for key, verdict in ((baseline.key, "pass"), ("replaced since", "unknown")):
        record = replace(record_of(TWICE), speed_rounds=(Round(Relaunch(USUAL), Relaunch(USUAL), key),) * 3)
        assert judge_slowdown(record, baseline).verdict == verdict


@pytest.mark.parametrize(("limits", "verdict"), [({}, "skip"), ({"throughput_drop": 0.2}, "fail")])
def test_records_of_the_first_release_are_judged_as_they_were(limits, verdict):
    now, before = (
        replace(each, load=replace(each.load, timing=None))
        for each in (record_of(slowed(USUAL, 1.3), **limits), record_of(USUAL, is_baseline=True))
    )
    assert judge_slowdown(now, before).verdict == verdict


@pytest.mark.parametrize("limit", [{"ttft": 0.8}, {"token_time": 0.03}, {"token_gap": 0.15}])
@pytest.mark.parametrize(
    ("launches", "verdict", "starts"),
    [
        ([USUAL], "pass", 0),
        ([TWICE], "fail", 2),
        ([TWICE, USUAL, USUAL], "pass", 2),
        ([TWICE, USUAL], "unknown", 20),
        ([replace(TWICE, **HOT)], "unknown", 3),
        ([replace(USUAL, **SATURATED)], "unknown", 0),
    ],
)
def test_a_limit_of_its_own(limit, launches, verdict, starts):
    launch = cycle(launches)
    record = record_of(launch(), **limit)
    while (finding := judge_caps(record)).wants_round:
        record = replace(record, speed_rounds=(*record.speed_rounds, Round(Relaunch(launch()))))
    assert (finding.verdict, record.extra_starts) == (verdict, starts), finding
