"""The probit loss −log Φ(y·f) and its first three derivatives in the score f, for y = ±1.

With z = y·f and the hazard m = φ(z)/Φ(z):

    r = −y·m        r' = m·(m + z)        r" = y·(m − r'·(2m + z))

φ/Φ overflows below z = −38, so m comes from the scaled complementary error function instead. `erfcx`, `exp`
and `log` are polynomials here, because a loop that calls the C library cannot use vector instructions.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from icuboost.arrays import BoolArray, FloatArray
from icuboost.estimators.compiled import compile_cached, compile_inline, evaluate_polynomial

# Below this z, m + z cancels, and the derivatives follow their series in 1/z².
_ASYMPTOTIC_THRESHOLD = -30.0
_PIVOT = 5.0
_LOG_2 = math.log(2)
_SQRT_2PI = math.sqrt(2 * math.pi)


def _fit_tail_polynomial() -> tuple[float, ...]:
    """(a + pivot)·Φ(−a)·exp(a²/2) is smooth in t = (a − pivot)/(a + pivot), which maps a ≥ 0 to [−1, 1)."""

    def compute_scaled_tail(t: FloatArray) -> FloatArray:
        a = _PIVOT * (1 + t) / (1 - t)
        return (a + _PIVOT) * erfcx(a / math.sqrt(2)) / 2

    return tuple(Chebyshev.interpolate(compute_scaled_tail, 20).convert(kind=Polynomial).coef[::-1].tolist())


# Highest power first.
_TAIL_COEFFICIENTS = _fit_tail_polynomial()
_EXP_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_COEFFICIENTS = tuple(1 / power for power in range(19, 0, -2))


@compile_inline
def _compute_exp(x: float) -> float:
    """exp(x) for −700 ≤ x ≤ 0, as 2ᵏ·exp(x − k·log 2)."""
    k = np.floor(x * (1 / _LOG_2) + 0.5)
    power_of_two = np.int64((np.int64(np.int32(k)) + 1023) << 52).view(np.float64)
    return power_of_two * evaluate_polynomial(_EXP_COEFFICIENTS, x - k * _LOG_2)


@compile_inline
def _compute_log(x: float) -> float:
    """log(x) for x > 0, as k·log 2 + 2·atanh((u − 1)/(u + 1)), where u = x/2ᵏ lies within √2 of 1."""
    k = (np.float64(x * math.sqrt(2)).view(np.int64) >> 52) - 1023
    u = np.int64(np.float64(x).view(np.int64) - (k << 52)).view(np.float64)
    s = (u - 1) / (u + 1)
    return np.int32(k) * _LOG_2 + 2 * s * evaluate_polynomial(_ATANH_COEFFICIENTS, s * s)


@compile_inline
def compute_row_terms(score: float, sign: float) -> tuple[float, float, float, float]:
    """One row's loss, r, r' and r", for use inside compiled loops. `sign` is y = ±1."""
    z = sign * score
    half_square = z * z / 2
    inverse = 1 / (abs(z) + _PIVOT)
    scaled_tail = inverse * evaluate_polynomial(_TAIL_COEFFICIENTS, (abs(z) - _PIVOT) * inverse)
    # The floor prevents later products from being subnormal numbers, which are slow.
    gaussian = _compute_exp(max(-half_square, -200.0))
    # Φ(z), divided by exp(−z²/2) where z < 0.
    cdf = scaled_tail if z < 0 else 1 - gaussian * scaled_tail
    loss = (half_square if z < 0 else 0.0) - _compute_log(cdf)
    hazard = (1.0 if z < 0 else gaussian) / (_SQRT_2PI * cdf)
    slope = hazard * (hazard + z)
    third_derivative = hazard - slope * (2 * hazard + z)

    reciprocal = 1 / min(z, _ASYMPTOTIC_THRESHOLD)
    u = reciprocal * reciprocal
    asymptotic_slope = 1 - u * (1 - u * (6 - u * (50 - u * 518)))
    asymptotic_third_derivative = reciprocal * u * (2 - u * (24 - u * (300 - u * 4144)))
    is_asymptotic = z < _ASYMPTOTIC_THRESHOLD
    return (
        loss,
        -sign * hazard,
        asymptotic_slope if is_asymptotic else slope,
        sign * (asymptotic_third_derivative if is_asymptotic else third_derivative),
    )


@compile_cached
def _fill_terms(score: FloatArray, sign: FloatArray, terms: FloatArray) -> None:
    loss, residual, slope, third_derivative = terms[0], terms[1], terms[2], terms[3]
    for row in range(len(score)):
        loss[row], residual[row], slope[row], third_derivative[row] = compute_row_terms(score[row], sign[row])


class ProbitTerms(NamedTuple):
    """One value per row."""

    loss: FloatArray  # −log Φ(y·f)
    residual: FloatArray  # r
    slope: FloatArray  # r', between 0 and 1
    third_derivative: FloatArray  # r"


def compute_probit_terms(score: FloatArray, event: BoolArray | FloatArray) -> ProbitTerms:
    """The loss and its derivatives at each score. `event` is positive or true where the event happened."""
    sign = np.where(np.greater(event, 0), 1.0, -1.0)
    terms = np.empty((4, len(sign)))
    _fill_terms(np.ascontiguousarray(score, dtype=np.float64), sign, terms)
    return ProbitTerms(*terms)
