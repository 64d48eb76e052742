"""Optional protocols of a fitted estimator beyond `predict`. Callers test with `isinstance`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from icuboost.arrays import FloatArray, IntArray, State

if TYPE_CHECKING:
    import lightgbm
    import xgboost


def predict_expected_label(estimator: Any, X: pd.DataFrame, binary: bool) -> FloatArray:
    """The predicted value, or the probability of the event."""
    return np.asarray(estimator.predict_proba(X)[:, 1] if binary else estimator.predict(X), dtype=np.float64)


class Refitter(Protocol):
    """A source model's view of one target's rows, computed once for any number of refits."""

    def predictions(
        self, y: FloatArray, train: IntArray, test: IntArray, strengths: Sequence[float]
    ) -> FloatArray:
        """Refit on the `train` rows at each strength, and give the expected labels: (strengths, test).

        `y` covers all of the target's rows, and only `y[train]` is read.
        """


@runtime_checkable
class Refittable(Protocol):
    """`refit(X, y, strength)` returns a new estimator, and needs no source data."""

    refit_setting: ClassVar[str]  # the name of the strength, such as "decay_rate"
    refit_grid: ClassVar[tuple[float, ...]]  # from closest to the source model to farthest

    def refit(self, X: Any, y: Any, strength: float, /) -> Self: ...

    def refitter(self, X: Any, /) -> Refitter: ...


@runtime_checkable
class HasDetails(Protocol):
    def details(self, X: pd.DataFrame, /) -> pd.DataFrame:
        """Columns that accompany each prediction, such as its parts or its interval."""


@runtime_checkable
class HasSummary(Protocol):
    def fit_summary(self) -> Mapping[str, float]:
        """Statistics of the fit, such as the counts of inputs, trees and leaves."""


@runtime_checkable
class Explains(Protocol):
    def contributions(self, X: pd.DataFrame, /) -> FloatArray:
        """Additive contributions to each row's score, (rows, columns of X): TreeSHAP, or β·(x − x̄)."""


@runtime_checkable
class ExportsLightGbm(Protocol):
    def to_lightgbm(self) -> lightgbm.Booster:
        """A standard model that takes the task's features."""


@runtime_checkable
class ExportsXgBoost(Protocol):
    def to_xgboost(self) -> xgboost.Booster:
        """A stock model that takes the task's features."""


@runtime_checkable
class Saveable(Protocol):
    """The state holds no training row and needs no pickle. `states` lists the classes that files may hold."""

    def to_state(self) -> State: ...

    @classmethod
    def from_state(cls, state: State) -> Self: ...
