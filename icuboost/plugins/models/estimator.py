"""Any scikit-learn estimator or pipeline as a model. It comes from Python, so it has no entry point."""

import math
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError
from icuboost.plugins.contracts import Fitted, Training
from icuboost.plugins.models.anchor_boosting import AnchorBoosting

_CONTAINERS = Pipeline, ColumnTransformer, FeatureUnion, GridSearchCV, RandomizedSearchCV
_ENCODERS = OneHotEncoder, OrdinalEncoder, TargetEncoder


@dataclass(frozen=True, kw_only=True)
class EstimatorModel:
    name: str
    create_estimator: Callable[[], Any]  # returns an unfitted clone
    # No hash covers the code of a user's class, which may be edited between calls, so jobs are not reused.
    cache_token: str

    def check(self, table: TaskTable) -> Sequence[str]:
        estimator = self.create_estimator()
        if table.binary and not is_classifier(estimator):
            raise InputError(
                f"model={self.name} is a regressor, but the label ({table.label_name}) is binary. "
                "Pass a classifier, such as LogisticRegression()."
            )
        if not table.binary and not is_regressor(estimator):
            raise InputError(
                f"model={self.name} is a classifier, but the label ({table.label_name}) is continuous. "
                "Pass a regressor, such as Ridge()."
            )
        if table.binary and not hasattr(estimator, "predict_proba"):
            raise InputError(
                f"model={self.name} has no predict_proba, and the scores need probabilities. "
                "Wrap it in CalibratedClassifierCV."
            )
        if any(isinstance(component, FrozenEstimator) for component in _list_components(estimator)):
            raise InputError(
                f"model={self.name} contains a FrozenEstimator, whose training data may include the test "
                "patients. Pass the estimator without that wrapper, so that each fold fits it."
            )
        steps = {
            "impute": "missing values were imputed by the training mean",
            "encode": "categories were one-hot encoded",
        }
        applied = [steps[name] for name, _, _ in _select_preprocessing(estimator, table.features)]
        return [f"Before the estimator, {' and '.join(applied)}."] * bool(applied)

    def fit(self, training: Training) -> Fitted:
        estimator, table = self.create_estimator(), training.table
        _seed_estimator(estimator, training.seed)
        prefix, final = get_final_step(estimator)
        fit_parameters = {
            prefix + key: value for key, value in self._configure_final_step(final, training).items()
        }
        if transformers := _select_preprocessing(estimator, table.features):
            estimator = Pipeline([("preprocessor", _ColumnPreprocessor(transformers)), ("model", estimator)])
            fit_parameters = {f"model__{key}": value for key, value in fit_parameters.items()}
        label = table.label.astype(np.int64) if table.binary else table.label.copy()
        try:
            # A shallow copy: under copy-on-write, a step that works in place cannot alter the shared table.
            estimator.fit(table.features.copy(deep=False), label, **fit_parameters)
        except (ValueError, TypeError) as error:
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(
                f"model={self.name} failed to fit: {reason}. Check its parameters and its steps against "
                "the columns of icuboost.build_features."
            ) from error
        return joblib.wrap_non_picklable_objects(estimator)

    def _configure_final_step(self, final_step: Any, training: Training) -> dict[str, Any]:
        """Return the fit parameters of `final_step`: the patients, if its `cv` splits by group."""
        splitter = getattr(final_step, "cv", None)
        if hasattr(splitter, "get_metadata_routing") and splitter.get_metadata_routing().consumes(  # type: ignore[union-attr]
            "split", ["groups"]
        ):
            return {"groups": training.table.patient}
        return {}

    def apply_gamma(self, gamma: float | None) -> EstimatorModel:
        """The model under the top-level setting `gamma`."""
        if gamma is not None:
            raise InputError(
                f"model={self.name} takes no anchor, so gamma={gamma:g} does not apply. Set gamma=null."
            )
        return self

    def describe_settings(self) -> dict[str, Any]:
        """For the config. Any parameter but a scalar is recorded by its type, as it may hold data."""
        estimator = self.create_estimator()
        parameters = {key: _describe_value(value) for key, value in estimator.get_params().items()}
        return {"class": type(estimator).__name__, "parameters": parameters}


@dataclass(frozen=True, kw_only=True)
class AnchoredEstimatorModel(EstimatorModel):
    """An estimator with a `gamma` parameter, whose `fit` takes `anchor`."""

    gamma_grid: ClassVar[tuple[float, ...]] = AnchorBoosting.gamma_grid
    refit_gamma_grid: ClassVar[tuple[float, ...]] = AnchorBoosting.refit_gamma_grid

    gamma: float | None = None

    def apply_gamma(self, gamma: float | None) -> EstimatorModel:
        return replace(self, gamma=gamma)

    def describe_settings(self) -> dict[str, Any]:
        """Without γ, which is a top-level setting."""
        settings = super().describe_settings()
        del settings["parameters"][get_final_step(self.create_estimator())[0] + "gamma"]
        return settings

    def _configure_final_step(self, final_step: Any, training: Training) -> dict[str, Any]:
        final_step.set_params(gamma=1.0 if self.gamma is None else self.gamma)
        return {"anchor": training.anchor}


class _ColumnPreprocessor(TransformerMixin, BaseEstimator):
    """As ColumnTransformer, which changes the warning filters and so is not safe in threads."""

    def __init__(self, transformers: list[tuple[str, Any, list[str]]]) -> None:
        self.transformers = transformers

    def fit(self, X: pd.DataFrame, y: Any = None) -> _ColumnPreprocessor:
        self.fitted_ = [
            (clone(transformer).set_output(transform="pandas").fit(X[columns]), columns)
            for _, transformer, columns in self.transformers
        ]
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        outputs = [transformer.transform(X[columns]) for transformer, columns in self.fitted_]
        remainder = X.drop(columns=[name for _, columns in self.fitted_ for name in columns])
        return pd.concat([*outputs, remainder], axis=1)


def create_estimator_model(name: str, estimator: Any, parameters: Mapping[str, Any]) -> EstimatorModel:
    """`parameters` are applied with `set_params` to a clone. `estimator` itself is never changed."""
    template = clone(estimator).set_params(**parameters)
    # The wrapper lets lambdas and classes from a notebook reach worker processes.
    create_estimator = joblib.wrap_non_picklable_objects(partial(clone, template))
    fields: dict[str, Any] = {"name": name, "create_estimator": create_estimator}
    _, final = get_final_step(template)
    if has_fit_parameter(final, "anchor") and "gamma" in final.get_params():
        gamma = None if final.gamma == 1 else final.gamma
        return AnchoredEstimatorModel(**fields, cache_token=uuid.uuid4().hex, gamma=gamma)
    return EstimatorModel(**fields, cache_token=uuid.uuid4().hex)


def check_estimator_type(estimator: Any) -> None:
    if isinstance(estimator, type):
        raise InputError(
            f"model is the class {estimator.__name__}. Pass an instance: {estimator.__name__}()."
        )
    is_estimator = isinstance(estimator, BaseEstimator) or hasattr(estimator, "__sklearn_tags__")
    if not (is_estimator and (is_classifier(estimator) or is_regressor(estimator))):
        raise InputError(
            "model must be a model's name or a scikit-learn classifier, regressor or pipeline that ends in "
            f"one, not {type(estimator).__name__}. A class of your own needs ClassifierMixin or "
            "RegressorMixin, and then BaseEstimator, as its bases."
        )
    try:
        clone(estimator)
    except (AttributeError, RuntimeError, TypeError) as error:
        raise InputError(
            f"model={type(estimator).__name__} cannot be cloned. Its __init__ must store each parameter "
            "unchanged, under the parameter's name."
        ) from error


def get_final_step(estimator: Any) -> tuple[str, Any]:
    """The predictor at the end of nested pipelines, after the prefix of its parameters."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def _list_components(estimator: Any) -> list[Any]:
    """The estimator and all that are nested in it, excluding containers such as Pipeline."""
    values = estimator, *estimator.get_params().values()
    return [
        value
        for value in values
        if hasattr(value, "__sklearn_tags__") and not isinstance(value, (type, *_CONTAINERS))
    ]


def _select_preprocessing(estimator: Any, features: pd.DataFrame) -> list[tuple[str, Any, list[str]]]:
    """The transformers that the estimator needs. Its own imputer or encoder takes precedence."""
    components = _list_components(estimator)
    categorical = list(features.select_dtypes("category"))
    transformers: list[tuple[str, Any, list[str]]] = []
    has_imputer = any(
        hasattr(component, "missing_values") and hasattr(component, "add_indicator")
        for component in components
    )
    if not (has_imputer or all(get_tags(component).input_tags.allow_nan for component in components)):
        numeric = [name for name in features if name not in categorical]
        transformers += [("impute", SimpleImputer(keep_empty_features=True), numeric)] * bool(numeric)
    has_encoder = any(isinstance(component, _ENCODERS) for component in components)
    if categorical and not (has_encoder or all(map(_accepts_categories, components))):
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32)
        transformers.append(("encode", encoder, categorical))
    return transformers


def _accepts_categories(estimator: Any) -> bool:
    """scikit-learn has no tag for the support of pandas' categorical columns."""
    return (
        getattr(estimator, "categorical_features", None) is not None
        or getattr(estimator, "enable_categorical", False)
        or type(estimator).__module__.startswith(("lightgbm.", "icuboost.estimators.boosting."))
    )


def _seed_estimator(estimator: Any, seed: int) -> None:
    """Set every unset `random_state`, in nested estimators and in splitters too."""
    parameters = estimator.get_params()
    unset = (key for key, value in parameters.items() if value is None)
    estimator.set_params(**{key: seed for key in unset if key.rpartition("__")[2] == "random_state"})
    for value in parameters.values():
        if hasattr(value, "get_n_splits") and getattr(value, "random_state", seed) is None:
            value.random_state = seed


def _describe_value(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if type(value) is float and not math.isfinite(value):
        return str(value)
    return value if value is None or type(value) in (bool, int, float, str) else type(value).__name__
