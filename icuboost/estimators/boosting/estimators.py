"""Anchor boosting as scikit-learn estimators."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from icuboost.arrays import BoolArray, FloatArray, IntArray, State
from icuboost.errors import InputError, require
from icuboost.estimators.boosting.export import format_lightgbm_model
from icuboost.estimators.boosting.forest import Forest
from icuboost.estimators.boosting.losses import Loss, ProbitLoss, SquaredLoss
from icuboost.estimators.boosting.refit import LeafRefitter
from icuboost.estimators.boosting.settings import BoosterSettings, check_settings, get_thread_count
from icuboost.estimators.boosting.training import Trainer, TrainingData, TrainingResult
from icuboost.estimators.checks import (
    build_anchor_projection,
    check_binary_labels,
    check_gamma,
    check_regression_labels,
    check_sample_weight,
)
from icuboost.estimators.columns import ColumnSchema, stack_columns

if TYPE_CHECKING:
    import lightgbm


class AnchorBooster(BoosterSettings, BaseEstimator):
    """Base class of the regressor and the classifier. Its parameters are those of `BoosterSettings`."""

    refit_setting: ClassVar[str] = "decay_rate"
    refit_grid: ClassVar[tuple[float, ...]] = (1.0, 0.8, 0.6, 0.4, 0.2, 0.0)
    __metadata_request__fit: ClassVar = {"anchor": True, "validation": True}
    _loss: ClassVar[Loss]
    _min_gamma: ClassVar[float]

    columns_: ColumnSchema
    forest_: Forest
    initial_score_: float | None  # None if each row has its own
    training_loss_: FloatArray  # the mean anchor loss before the first tree and after each one grown
    validation_loss_: FloatArray | None

    def fit(
        self,
        X: Any,
        y: Any,
        anchor: Any = None,
        sample_weight: Any = None,
        init_score: Any = None,
        validation: Any = None,
    ) -> Self:
        """`anchor` is one group label per row, or a dense or sparse matrix.

        `init_score` gives each row's starting score; predictions then need one too. `validation` marks rows
        that are held out for the validation loss. Mark whole patients: a patient's rows are correlated.
        """
        [model] = self.fit_path(X, y, [self.gamma], anchor, sample_weight, init_score, validation)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update({name: value for name, value in vars(model).items() if name.endswith("_")})
        return self

    def fit_path(
        self,
        X: Any,
        y: Any,
        gammas: Sequence[float],
        anchor: Any = None,
        sample_weight: Any = None,
        init_score: Any = None,
        validation: Any = None,
    ) -> list[Self]:
        """One fitted copy per γ. X is binned once."""
        check_settings(self)
        for gamma in gammas:
            minimum = self._min_gamma
            require(check_gamma(gamma) >= minimum, "gamma", gamma, f"at least {minimum:g} for this loss")
        if self.patience is not None and validation is None:
            raise InputError(
                f"patience={self.patience} needs validation rows. "
                "Mark held-out patients in fit(validation=...)."
            )
        if self.tail_fraction < 1 and anchor is None:
            raise InputError(
                f"tail_fraction={self.tail_fraction} has no effect without an anchor. "
                "Pass anchor, or set tail_fraction=1."
            )
        template = clone(self)
        data = template._prepare_training_data(X, y, gammas, anchor, sample_weight, init_score, validation)
        results = Trainer(data, self._loss, self).train_forests([float(gamma) for gamma in gammas])
        return [
            template._copy_with_result(result, gamma=gamma)
            for result, gamma in zip(results, gammas, strict=True)
        ]

    def truncated(self, n_estimators: int) -> Self:
        """The model that a fit with a smaller `n_estimators` would give."""
        check_is_fitted(self)
        self._check_tree_counts([n_estimators], minimum=1)
        points, validation_loss = slice(n_estimators + 1), self.validation_loss_
        result = TrainingResult(
            self.forest_.slice_trees(0, n_estimators),
            self.training_loss_[points],
            None if validation_loss is None else validation_loss[points],
        )
        return self._copy_with_result(result, n_estimators=n_estimators)

    def scores_at(self, X: Any, tree_counts: Sequence[int], init_score: Any = None) -> FloatArray:
        """Raw scores after each number of trees, (tree counts, rows), from one pass over X."""
        values = self._read_columns(X)
        self._check_tree_counts(tree_counts, minimum=0)
        initial_scores = self._get_initial_scores(init_score, len(values[0]))
        return self.forest_.compute_scores(values, initial_scores, tree_counts, get_thread_count(self.n_jobs))

    def staged_scores(self, X: Any, init_score: Any = None) -> Iterator[FloatArray]:
        """The raw scores after each tree."""
        refitter = self.refitter(X, init_score)
        score = refitter.start
        for value, leaf in zip(refitter.values, refitter.leaves, strict=True):
            yield (score := score + value[leaf])

    def apply(self, X: Any) -> IntArray:
        """Each row's leaf in each tree, (rows, trees)."""
        values = self._read_columns(X)
        return self.forest_.find_leaves(values, get_thread_count(self.n_jobs)).T

    def refit(
        self,
        X: Any,
        y: Any,
        decay_rate: float = 0.8,
        sample_weight: Any = None,
        init_score: Any = None,
        frozen: BoolArray | None = None,
    ) -> Self:
        """A new model with the same splits, whose leaf values have moved towards a target's rows.

        A decay rate of 1 keeps this model's values, and 0 replaces them. `frozen`, (trees, leaves), marks
        leaves that keep their values at any rate.
        """
        refitter = self.refitter(X, init_score)
        row_count = len(refitter.start)
        weight = _resolve_weights(check_sample_weight(sample_weight, row_count), row_count)
        used = np.flatnonzero(weight)
        labels = self._encode_labels(y, row_count, reset=False)
        values = refitter.refit_leaf_values(labels[used], weight[used], used, [decay_rate], frozen)
        model = copy.copy(self)
        model.forest_ = self.forest_._replace(value=values[0])
        return model

    def refitter(self, X: Any, init_score: Any = None) -> LeafRefitter:
        leaves = self.apply(X).T
        initial_scores = self._get_initial_scores(init_score, leaves.shape[1])
        return LeafRefitter(self._loss, self.learning_rate, self.forest_.value, leaves, initial_scores)

    def to_lightgbm(self) -> lightgbm.Booster:
        """A standard LightGBM model whose predictions are the raw scores. For probabilities, apply Φ."""
        import lightgbm

        check_is_fitted(self)
        return lightgbm.Booster(
            model_str=format_lightgbm_model(self.forest_, self.initial_score_ or 0.0, self.columns_)
        )

    def contributions(self, X: Any) -> FloatArray:
        """TreeSHAP values of the raw scores, (rows, columns), against the training rows."""
        matrix = stack_columns(self._read_columns(X), np.float64)
        shap_values = self.to_lightgbm().predict(
            matrix, pred_contrib=True, num_threads=get_thread_count(self.n_jobs)
        )
        return np.asarray(shap_values)[:, :-1]

    @property
    def n_estimators_(self) -> int:
        """The fitted tree count: below `n_estimators` if no split qualifies, or after early stopping."""
        return self.forest_.n_trees

    def fit_summary(self) -> Mapping[str, float]:
        check_is_fitted(self)
        tree_count = self.forest_.n_trees
        return {
            "inputs": self.n_features_in_,
            "trees": tree_count,
            "leaves": tree_count + int(self.forest_.n_splits.sum()),
        }

    def to_state(self) -> State:
        check_is_fitted(self)
        settings = self.get_params() | {"n_jobs": None}  # the thread count is machine-specific
        return {
            "settings": {name: _to_python_scalar(value) for name, value in settings.items()},
            "columns": self.columns_.to_state(),
            "forest": self.forest_.to_state(),
            "initial_score": self.initial_score_,
            "training_loss": self.training_loss_,
            "validation_loss": self.validation_loss_,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        try:
            model = cls(**state["settings"])
            model._restore_state(state)
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
            raise InputError(f"The saved booster is damaged ({error}). Export the model again.") from error
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _restore_state(self, state: State) -> None:
        check_settings(self)
        self.columns_ = ColumnSchema.from_state(state["columns"])
        self.columns_.set_feature_attributes(self)
        self.forest_ = Forest.from_state(state["forest"], self.columns_)
        initial_score, validation_loss = state["initial_score"], state["validation_loss"]
        self.initial_score_ = (
            None if initial_score is None else float(np.asarray_chkfinite(initial_score, np.float64))
        )
        self.training_loss_ = np.array(state["training_loss"], np.float64, ndmin=1)
        self.validation_loss_ = (
            None if validation_loss is None else np.array(validation_loss, np.float64, ndmin=1)
        )

    def _encode_labels(self, y: Any, row_count: int, reset: bool) -> FloatArray:
        """Validate y and convert it to float64."""
        return check_regression_labels(y, row_count)

    def _prepare_training_data(
        self,
        X: Any,
        y: Any,
        gammas: Sequence[float],
        anchor: Any,
        sample_weight: Any,
        init_score: Any,
        validation: Any,
    ) -> TrainingData:
        self.columns_ = ColumnSchema.infer_schema(self, X)
        values = self.columns_.read_columns(self, X)
        row_count = len(values[0])
        labels, training_weight = (
            self._encode_labels(y, row_count, reset=True),
            check_sample_weight(sample_weight, row_count),
        )
        weight, held_out = _resolve_weights(training_weight, row_count), None
        if validation is not None:
            mask = _check_validation_mask(validation, weight)
            training_weight, held_out = weight * ~mask, np.flatnonzero(weight * mask)
        training = (
            slice(None)
            if training_weight is None or training_weight.all()
            else np.flatnonzero(training_weight)
        )
        self.initial_score_ = None
        if init_score is None:
            self.initial_score_ = self._loss.compute_initial_score(labels[training], weight[training])
        projection = build_anchor_projection(anchor, gammas, row_count, training_weight)
        initial_scores = self._get_initial_scores(init_score, row_count)
        return TrainingData(
            self.columns_, values, labels, weight, initial_scores, projection, training, held_out
        )

    def _copy_with_result(self, result: TrainingResult, **settings: Any) -> Self:
        if self.patience is not None and result.validation_loss is not None:
            result = replace(
                result, forest=result.forest.slice_trees(0, int(result.validation_loss.argmin()))
            )
        model = copy.copy(self)
        model.__dict__.update(settings, forest_=result.forest)
        model.training_loss_, model.validation_loss_ = result.training_loss, result.validation_loss
        return model

    def _read_columns(self, X: Any) -> list[FloatArray]:
        check_is_fitted(self)
        return self.columns_.read_columns(self, X)

    def _get_initial_scores(self, init_score: Any, row_count: int) -> FloatArray:
        if self.initial_score_ is not None:
            if init_score is not None:
                raise InputError("This model was fitted without init_score. Pass init_score=None.")
            return np.broadcast_to(self.initial_score_, row_count)
        if init_score is None:
            raise InputError(
                "This model was fitted with init_score, but init_score is None. Pass one score per row of X."
            )
        initial_scores = check_array(init_score, ensure_2d=False, dtype=np.float64, input_name="init_score")
        if initial_scores.shape != (row_count,):
            raise InputError(
                f"init_score has the shape {initial_scores.shape}, but X has {row_count:,} rows."
            )
        return initial_scores

    def _compute_scores(self, X: Any, init_score: Any) -> FloatArray:
        values = self._read_columns(X)
        initial_scores = self._get_initial_scores(init_score, len(values[0]))
        return self.forest_.compute_scores(
            values, initial_scores, [self.forest_.n_trees], get_thread_count(self.n_jobs)
        )[0]

    def _check_tree_counts(self, counts: Sequence[int], minimum: int) -> None:
        require(len(counts) > 0, "tree_counts", counts, "one or more numbers")
        for count in counts:
            valid = isinstance(count, Integral) and minimum <= count <= self.n_estimators
            require(valid, "A number of trees", count, f"from {minimum} to n_estimators={self.n_estimators}")


class AnchorBoostingRegressor(RegressorMixin, AnchorBooster):
    """Boosts ½‖y − f‖² + ½(γ − 1)·‖P(y − f)‖², where P projects onto the anchor."""

    _loss = SquaredLoss()
    _min_gamma = 0.0

    def predict(self, X: Any, init_score: Any = None) -> FloatArray:
        return self._compute_scores(X, init_score)


class AnchorBoostingClassifier(ClassifierMixin, AnchorBooster):
    """Boosts −Σ log Φ(y·f) + ½(γ − 1)·‖Pr‖² for two classes, where r is the probit loss's derivative in f."""

    _loss = ProbitLoss()
    _min_gamma = 1.0  # below it, the loss has no lower bound

    classes_: np.ndarray

    def decision_function(self, X: Any, init_score: Any = None) -> FloatArray:
        """The score f. The second class has the probability Φ(f)."""
        return self._compute_scores(X, init_score)

    def predict_proba(self, X: Any, init_score: Any = None) -> FloatArray:
        return self._loss.apply_inverse_link(self._compute_scores(X, init_score)[:, None] * [-1, 1])

    def predict(self, X: Any, init_score: Any = None) -> np.ndarray:
        is_positive = self._compute_scores(X, init_score) > 0
        return self.classes_[is_positive.astype(np.intp)]

    def to_state(self) -> State:
        return super().to_state() | {"classes": self.classes_.tolist()}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _restore_state(self, state: State) -> None:
        super()._restore_state(state)
        self.classes_ = np.array(state["classes"]).reshape(2)

    def _encode_labels(self, y: Any, row_count: int, reset: bool) -> FloatArray:
        self.classes_, event = check_binary_labels(y, row_count, None if reset else self.classes_)
        return event


def _resolve_weights(weight: FloatArray | None, row_count: int) -> FloatArray:
    return np.ones(row_count) if weight is None else weight


def _check_validation_mask(validation: Any, weight: FloatArray) -> BoolArray:
    mask = np.asarray(validation)
    if mask.dtype != np.bool_ or mask.shape != weight.shape:
        raise InputError(
            f"validation must be a boolean mask of shape {weight.shape}, "
            f"got dtype {mask.dtype} and shape {mask.shape}."
        )
    if not (weight[mask].any() and weight[~mask].any()):
        raise InputError(
            f"validation marks {mask.sum():,} of {len(mask):,} rows. "
            "The validation set and the training set each need a row with positive weight."
        )
    return mask


def _to_python_scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
