import numpy as np
import pytest
from scipy.special import expit

from icuboost.estimators.recalibration import Calibration


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("slope", [1.0, 0.5])
def test_recovers_a_known_line(binary, slope):
    rng = np.random.default_rng(0)
    score = rng.normal(size=40_000)
    truth = slope * score - 0.7
    label = (
        (rng.uniform(size=40_000) < expit(truth)).astype(float) if binary else truth + rng.normal(size=40_000)
    )
    calibration = Calibration.fit(expit(score) if binary else score, label, binary, with_slope=slope != 1)
    assert (calibration.intercept, calibration.slope) == pytest.approx(
        (-0.7, slope), abs=0.04
    )  # three standard errors


def test_a_reversed_model_becomes_a_constant():
    label = np.array([0.0, 0, 0, 1])
    calibration = Calibration.fit(np.array([1.0, 0.9, 0.8, 0.0]), label, binary=True, with_slope=True)
    np.testing.assert_allclose(calibration(np.array([0.0, 0.5, 1.0])), 0.25)
