import numpy as np
import pytest

from icuboost.errors import InputError
from icuboost.sources.synthetic_ventilator import OXYGEN_BALANCE_RATE, SIGNALS, simulate_trajectory
from tests.sensor_support import simulate_cohort
from tests.support import create_plugin


def test_saturation_obeys_the_oxygen_balance():
    trajectory = simulate_trajectory(np.random.default_rng(1))
    surplus = (trajectory.uptake - trajectory.consumption)[:-1]
    np.testing.assert_allclose(
        trajectory.mass * np.diff(trajectory.saturation), OXYGEN_BALANCE_RATE * surplus, atol=1e-9
    )


def test_the_cohort_has_the_artefacts_of_real_records():
    cohort = simulate_cohort(31)
    readings = cohort.series["sao2"]
    steps = np.diff(readings.second)[np.diff(readings.stay) == 0] // 3600
    assert cohort.synthetic
    assert not cohort.unit_problems
    assert set(cohort.series) == {"sao2", *SIGNALS}
    assert (readings.value == np.rint(readings.value)).all()
    assert {0, 1, 2} <= set(steps)  # repeated, ordinary and missing hours
    assert (readings.value < 90).any()


def test_a_seed_fixes_each_patient_whatever_the_size():
    small, large, other = (simulate_cohort(*size).series["sao2"].value for size in [(10,), (31,), (10, 1)])
    np.testing.assert_array_equal(small, large[: len(small)])
    assert not np.array_equal(small[:50], other[:50])


def test_no_patients_is_refused():
    with pytest.raises(InputError, match=r"dataset\.patients"):
        create_plugin("dataset", "synthetic_ventilator", patients=0)
