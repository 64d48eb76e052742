"""Unmodified LightGBM and XGBoost, wrapped in the interface of the other fitted models."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from icuboost.arrays import BoolArray, FloatArray, State
from icuboost.estimators.checks import check_regression_labels
from icuboost.estimators.columns import UNSEEN_CODE, ColumnSchema, stack_columns

if TYPE_CHECKING:
    import lightgbm
    import xgboost


class PlainBoosting(BaseEstimator, ABC):
    """Squared loss, or logistic loss for `binary` labels of 0 and 1. `parameters` are the library's."""

    booster_: Any

    def __init__(
        self, parameters: Mapping[str, Any], n_estimators: int, binary: bool, n_jobs: int = 1
    ) -> None:
        self.parameters = parameters
        self.n_estimators = n_estimators
        self.binary = binary
        self.n_jobs = n_jobs

    @abstractmethod
    def _train_booster(self, X: FloatArray, y: FloatArray, round_count: int) -> Any: ...

    @abstractmethod
    def _find_best_round_count(
        self, X: FloatArray, y: FloatArray, held_out: BoolArray, patience: int
    ) -> int: ...

    @abstractmethod
    def _predict_matrix(self, X: FloatArray, contributions: bool) -> FloatArray: ...

    @abstractmethod
    def _to_text(self) -> str: ...

    @abstractmethod
    def _from_text(self, text: str) -> Any: ...

    def fit(self, X: Any, y: Any, held_out: BoolArray | None = None, patience: int = 0) -> Self:
        """With `held_out`, early stopping on those rows selects the tree count for a fit on all rows."""
        self.columns_ = ColumnSchema.infer_schema(self, X)
        matrix = self._build_matrix(X)
        labels = check_regression_labels(y, len(matrix))
        self.rounds_ = self.n_estimators
        if held_out is not None:
            self.rounds_ = self._find_best_round_count(matrix, labels, held_out, patience)
        self.booster_ = self._train_booster(matrix, labels, self.rounds_)
        return self

    def predict(self, X: Any) -> FloatArray:
        expected = self._predict_matrix(self._build_matrix(X), contributions=False).astype(np.float64)
        return (expected > 0.5).astype(np.float64) if self.binary else expected

    @available_if(lambda self: self.binary)
    def predict_proba(self, X: Any) -> FloatArray:
        probability = self._predict_matrix(self._build_matrix(X), contributions=False).astype(np.float64)
        return np.column_stack([1 - probability, probability])

    def contributions(self, X: Any) -> FloatArray:
        return self._predict_matrix(self._build_matrix(X), contributions=True)[:, :-1]

    def fit_summary(self) -> dict[str, float]:
        return {"inputs": self.n_features_in_, "rounds": self.rounds_}

    def to_state(self) -> State:
        return {
            "settings": {
                "parameters": dict(self.parameters),
                "n_estimators": self.n_estimators,
                "binary": self.binary,
            },
            "columns": self.columns_.to_state(),
            "rounds": self.rounds_,
            "booster": self._to_text(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls(**state["settings"])
        model.columns_, model.rounds_ = ColumnSchema.from_state(state["columns"]), state["rounds"]
        model.columns_.set_feature_attributes(model)
        model.booster_ = model._from_text(state["booster"])
        return model

    def _build_matrix(self, X: Any) -> FloatArray:
        matrix = stack_columns(self.columns_.read_columns(self, X))
        for index in self.columns_.categorical_indices:
            matrix[matrix[:, index] == UNSEEN_CODE, index] = np.nan
        return matrix


class PlainLightGbm(PlainBoosting):
    def to_lightgbm(self) -> lightgbm.Booster:
        """It predicts the value, or the probability of the event, from an array or a data frame."""
        booster = self._from_text(self._to_text())
        booster.pandas_categorical = [list(levels) for levels in self.columns_.levels if levels is not None]
        return booster

    def _train_booster(self, X: FloatArray, y: FloatArray, round_count: int) -> Any:
        import lightgbm

        return lightgbm.train(self._build_parameters(), self._build_dataset(X, y), round_count)

    def _find_best_round_count(self, X: FloatArray, y: FloatArray, held_out: BoolArray, patience: int) -> int:
        import lightgbm

        training = self._build_dataset(X[~held_out], y[~held_out])
        validation = training.create_valid(X[held_out], y[held_out])
        early_stopping = lightgbm.early_stopping(patience, verbose=False)
        return lightgbm.train(
            self._build_parameters(), training, self.n_estimators, [validation], callbacks=[early_stopping]
        ).best_iteration

    def _predict_matrix(self, X: FloatArray, contributions: bool) -> FloatArray:
        return self.booster_.predict(X, pred_contrib=contributions, num_threads=self.n_jobs)

    def _to_text(self) -> str:
        """LightGBM stores each column's training minimum and maximum, which are single patients' values."""
        redacted = "feature_infos=" + " ".join(["none"] * self.n_features_in_)
        return re.sub(r"(?m)^feature_infos=.*$", redacted, self.booster_.model_to_string(), count=1)

    def _from_text(self, text: str) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=text)

    def _build_dataset(self, X: FloatArray, y: FloatArray) -> Any:
        import lightgbm

        columns = self.columns_
        return lightgbm.Dataset(
            X, y, feature_name=columns.portable_names, categorical_feature=columns.categorical_indices
        )

    def _build_parameters(self) -> dict[str, Any]:
        return {
            "objective": "binary" if self.binary else "regression",
            "num_threads": self.n_jobs,
            "verbosity": -1,
            # Together these make the trees the same on any number of threads.
            "deterministic": True,
            "force_col_wise": True,
            **self.parameters,
        }


class PlainXgBoost(PlainBoosting):
    """XGBoost sums histograms in an order that depends on its threads, so it trains on one."""

    def to_xgboost(self) -> xgboost.Booster:
        """It predicts the value, or the probability of the event. Categories must be `columns_.levels`."""
        booster = self._from_text(self._to_text())
        booster.feature_names = self.columns_.portable_names
        return booster

    def get_base_score(self) -> float:
        """Return the prediction before the first tree: a value, or the probability of the event."""
        parameters = json.loads(self.booster_.save_config())["learner"]["learner_model_param"]
        return float(parameters["base_score"].strip("[]"))

    def _train_booster(self, X: FloatArray, y: FloatArray, round_count: int) -> Any:
        import xgboost

        return xgboost.train(self._build_parameters(), self._build_dataset(X, y), round_count)

    def _find_best_round_count(self, X: FloatArray, y: FloatArray, held_out: BoolArray, patience: int) -> int:
        import xgboost

        booster = xgboost.train(
            self._build_parameters(),
            self._build_dataset(X[~held_out], y[~held_out]),
            self.n_estimators,
            evals=[(self._build_dataset(X[held_out], y[held_out]), "held_out")],
            early_stopping_rounds=patience,
            verbose_eval=False,
        )
        return booster.best_iteration + 1

    def _predict_matrix(self, X: FloatArray, contributions: bool) -> FloatArray:
        return self.booster_.predict(self._build_dataset(X), pred_contribs=contributions)

    def _to_text(self) -> str:
        return self.booster_.save_raw("json").decode()

    def _from_text(self, text: str) -> Any:
        import xgboost

        return xgboost.Booster(model_file=bytearray(text.encode()))

    def _build_dataset(self, X: FloatArray, y: FloatArray | None = None) -> Any:
        import xgboost

        feature_types = ["c" if levels else "q" for levels in self.columns_.levels]
        return xgboost.DMatrix(
            X, y, feature_types=feature_types, enable_categorical=True, nthread=self.n_jobs
        )

    def _build_parameters(self) -> dict[str, Any]:
        objective = "binary:logistic" if self.binary else "reg:squarederror"
        return {"objective": objective, "tree_method": "hist", "nthread": 1, **self.parameters}
