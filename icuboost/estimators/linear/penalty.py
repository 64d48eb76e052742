"""The penalties of one linear fit: the anchor's γ and the elastic net."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from icuboost.arrays import FloatArray
from icuboost.errors import require
from icuboost.estimators.checks import check_gamma
from icuboost.estimators.linear.design import DesignMatrix

# Times a column's variance. The lasso has many solutions if columns repeat; this much ridge picks one, so
# that a fit does not depend on where it started.
_MIN_RIDGE = 1e-9


@dataclass(frozen=True)
class ElasticNetPenalty:
    """(γ − 1)·‖Pr‖²/(2n) + α·(η·‖β‖₁ + ½(1 − η)·‖β‖²), where η is `l1_ratio`."""

    gamma: float = 1.0
    alpha: float = 0.0
    l1_ratio: float = 0.0

    def __post_init__(self) -> None:
        check_gamma(self.gamma)
        require(
            _is_in_range(self.alpha, np.finfo(float).max),
            "alpha",
            self.alpha,
            "a finite number of at least 0",
        )
        require(_is_in_range(self.l1_ratio, 1), "l1_ratio", self.l1_ratio, "between 0 and 1")

    def compute_weights(self, design: DesignMatrix) -> tuple[FloatArray, FloatArray]:
        """The L1 and the L2 weight of each column. The intercept and constant columns have none."""
        strength = float(self.alpha) * (design.variance > 0)
        ridge = np.maximum(strength * (1 - self.l1_ratio), _MIN_RIDGE * design.variance)
        return strength * self.l1_ratio, ridge


def sort_penalties(penalties: list[ElasticNetPenalty]) -> list[ElasticNetPenalty]:
    """The distinct penalties, ordered so that each one's solution is a good start for the next."""
    return sorted(set(penalties), key=lambda penalty: (penalty.l1_ratio, -penalty.alpha, penalty.gamma))


def _is_in_range(value: Any, maximum: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= maximum
