import numpy as np
import pytest
from scipy.special import erfcx, log_ndtr

from icuboost.estimators.probit import compute_probit_terms


def test_known_values():
    terms = compute_probit_terms(np.ones(2), np.array([True, False]))
    assert terms.residual == pytest.approx([-0.287600, 1.525135], abs=1e-6)
    assert terms.slope == pytest.approx([0.370314, 0.800902], abs=1e-6)
    assert terms.third_derivative == pytest.approx([-0.295718, 0.116931], abs=1e-6)


def test_loss_and_residual_match_scipy():
    score = np.concatenate([-np.geomspace(1e-9, 1e8, 999), np.linspace(-40, 19, 9999)])
    terms = compute_probit_terms(score, np.ones(len(score)))
    np.testing.assert_allclose(terms.loss, -log_ndtr(score), rtol=1e-12, atol=1e-15)
    np.testing.assert_allclose(terms.residual, -np.sqrt(2 / np.pi) / erfcx(-score / np.sqrt(2)), rtol=1e-12)


@pytest.mark.parametrize("sign", [1, -1])
def test_each_term_is_the_derivative_of_the_one_before(sign):
    score = sign * np.array([-3000, -300, -39, -30.5, -29, -8, -1, 0, 0.5, 3, 5])
    event, step = np.full(len(score), sign), 1e-4 * np.maximum(1, np.abs(score))
    differences = np.subtract(
        compute_probit_terms(score + step, event), compute_probit_terms(score - step, event)
    )
    np.testing.assert_allclose(
        differences[:3] / (2 * step), compute_probit_terms(score, event)[1:], rtol=1e-4
    )


def test_an_extreme_correct_score_has_zero_loss_and_derivatives():
    assert np.abs(compute_probit_terms(np.array([40.0, 1e6]), np.ones(2))).max() < 1e-60
