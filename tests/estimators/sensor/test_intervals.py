import numpy as np
import pytest

from icuboost.estimators.sensor.intervals import ConformalInterval


def simulate_readings(count, seed):
    """Errors with a long lower tail, which grow with the square root of the age."""
    random = np.random.default_rng(seed)
    prediction, age = random.uniform(92, 98, count), random.uniform(9, 48, count)
    return prediction, age, prediction + (1 - random.exponential(1, count)) * np.sqrt(1 + age) / 4


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_each_tail_has_its_nominal_fraction_of_new_readings_at_every_age(level):
    interval = ConformalInterval.fit(*simulate_readings(8000, seed=0), level)
    prediction, age, label = simulate_readings(40_000, seed=1)
    low, high = interval.compute_bounds(prediction, age)
    assert interval.scale.slopes == pytest.approx([0.5, 0], abs=0.05)
    for band in (age < 15, age > 40):
        missed = [(label < low)[band].mean(), (label > high)[band].mean()]
        assert missed == pytest.approx([(1 - level) / 2] * 2, abs=0.025)


def test_the_bounds_are_the_conformal_ranks():
    # Of 39 errors, 5% of 40 lie at or beyond each end.
    prediction, age = np.full(39, 95.0), np.full(39, 9.0)
    interval = ConformalInterval.fit(prediction, age, prediction + np.arange(-30, 9), 0.9)
    assert interval.compute_bounds(prediction[:1], age[:1]).ravel() == pytest.approx([95 - 29, 95 + 7])


@pytest.mark.parametrize("count", [0, 1, 18])
def test_too_few_errors_give_an_unbounded_interval(count):
    low, high = ConformalInterval.fit(*simulate_readings(count, seed=0), 0.9).compute_bounds(
        np.array([95.0]), np.array([9.0])
    )
    assert low < 0
    assert high > 100


def test_the_width_is_not_extrapolated_to_unseen_ages():
    interval = ConformalInterval.fit(*simulate_readings(2000, seed=0), 0.9)
    bounds = interval.compute_bounds(np.full(2, 95.0), np.array([48.0, 5000]))
    assert bounds[:, 0].tolist() == bounds[:, 1].tolist()
