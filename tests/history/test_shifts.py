"""Change points, in seeded simulations. benchmarks/history.py runs more of them."""

import statistics

import numpy
import pytest

from hotfire.nightly.history.shifts import find_shifts

NOISE = 0.02


def simulate(shape, runs=400, length=100, spikes=0):
    """The shifts that are found, each time with where the shape's change begins."""
    rng, nights = numpy.random.default_rng(1), numpy.arange(length)
    for _ in range(runs):
        at = int(rng.integers(length // 10, length - length // 10))
        noise = rng.normal(0, NOISE, length) + (rng.random(length) < spikes) * 10 * NOISE
        yield find_shifts(100 * (1 + noise + shape(nights, at))), at


def alerts(**options):
    return statistics.fmean(bool(shifts) for shifts, _ in simulate(lambda *_: 0, **options))


def placed_steps(**options):
    outcomes = simulate(lambda nights, at: 3 * NOISE * (nights >= at), **options)
    return statistics.fmean(len(shifts) == 1 and abs(shifts[0].at - at) <= 1 for shifts, at in outcomes)


def found_creeps(weekly, **options):
    outcomes = simulate(lambda nights, at: weekly / 7 * numpy.maximum(0, nights - at // 2), **options)
    return statistics.fmean([shift.kind for shift in shifts] == ["creep"] for shifts, _ in outcomes)


@pytest.mark.parametrize("options", [{}, {"length": 8}, {"length": 20}, {"spikes": 0.01}], ids=str)
def test_noise_raises_no_alert(options):
    assert alerts(runs=1000, **options) < 0.01


def test_a_step_of_three_times_the_noise_is_found_within_one_run():
    assert placed_steps(runs=1000) >= 0.95


@pytest.mark.parametrize("weekly", [0.05, 0.01])
def test_creep_is_found_as_creep(weekly):
    assert found_creeps(weekly) >= 0.9


def test_a_regression_and_its_fix_are_two_steps():
    shifts = find_shifts([8] * 40 + [12] * 4 + [8] * 40)
    assert [(each.at, round(each.before), round(each.after)) for each in shifts] == [(40, 8, 12), (44, 12, 8)]


@pytest.mark.parametrize(("tail", "found"), [([9], 0), ([9, 9], 1), ([8.01] * 9, 0)])
def test_a_change_counts_from_its_second_night_and_from_one_percent(tail, found):
    assert len(find_shifts([8] * 20 + tail)) == found


@pytest.mark.parametrize(
    ("shape", "kinds"),
    [
        (lambda nights, _: -0.15 * (nights >= 10) + 0.007 * numpy.maximum(0, nights - 30), ["step", "creep"]),
        (lambda nights, _: 0.007 * nights * (nights < 70), ["creep", "step"]),
        (lambda nights, _: 0.007 * numpy.minimum(nights, 60), ["creep"]),
        (lambda nights, _: 0.2 * (nights // 25), ["step"] * 3),
    ],
    ids=["after a step", "before its fix", "before a plateau", "a real staircase"],
)
def test_creep_is_told_from_the_steps_around_it(shape, kinds):
    assert statistics.fmean([each.kind for each in shifts] == kinds for shifts, _ in simulate(shape, runs=100)) >= 0.8
