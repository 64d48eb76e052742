"""Checks of the arguments that all estimators share: y, sample_weight, gamma and anchor."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, column_or_1d

from icuboost.arrays import FloatArray
from icuboost.errors import InputError, format_list, require
from icuboost.estimators.projection import Projection, build_projection


def check_gamma(gamma: Any) -> float:
    valid = isinstance(gamma, Real) and not isinstance(gamma, bool) and 0 <= float(gamma) < np.inf
    require(valid, "gamma", gamma, "a finite number of at least 0")
    return float(gamma)


def build_anchor_projection(
    anchor: Any, gammas: Any, row_count: int, weight: FloatArray | None
) -> Projection | None:
    """The anchor's projection for one γ or several. None means that there is no anchor and every γ is 1."""
    strengths = [check_gamma(gamma) for gamma in (gammas if np.ndim(gammas) else [gammas])]
    if anchor is not None:
        return build_projection(anchor, row_count, weight)
    if non_unit_gammas := [gamma for gamma in strengths if gamma != 1]:
        raise InputError(
            f"gamma={non_unit_gammas[0]:g} has no effect without an anchor. Pass anchor, or set gamma=1."
        )
    return None


def check_sample_weight(sample_weight: Any, row_count: int) -> FloatArray | None:
    """Contiguous float64 weights, or None for unit weights."""
    if sample_weight is None:
        return None
    weight = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, order="C", input_name="sample_weight"
    )
    if weight.shape != (row_count,):
        raise InputError(f"sample_weight has the shape {weight.shape}, but X has {row_count:,} rows.")
    if (weight < 0).any():
        raise InputError("sample_weight has negative values. Weights must be at least 0.")
    if not weight.any():
        raise InputError("sample_weight is zero in every row. At least one weight must be positive.")
    return weight


def check_regression_labels(y: Any, row_count: int) -> FloatArray:
    """A regression's labels as finite, contiguous float64 values."""
    return check_array(
        _check_label_shape(y, row_count), ensure_2d=False, dtype=np.float64, order="C", input_name="y"
    )


def check_binary_labels(
    y: Any, row_count: int, classes: np.ndarray | None = None
) -> tuple[np.ndarray, FloatArray]:
    """The two classes, and 1.0 for each row of the second one, else 0.0.

    A refit passes the fitted `classes`; its rows may then all be of one class.
    """
    labels = check_array(_check_label_shape(y, row_count), ensure_2d=False, dtype=None, input_name="y")
    check_classification_targets(labels)
    observed_classes = np.unique(labels)
    if classes is None:
        if len(observed_classes) > 2:
            target_type = type_of_target(observed_classes)
            raise InputError(
                f"Only binary classification is supported. The type of the target is {target_type}."
            )
        if len(observed_classes) < 2:
            raise InputError(
                f"y has only one class, {observed_classes[0]}. A classifier needs rows of both classes."
            )
        classes = observed_classes
    elif unknown := set(observed_classes.tolist()) - set(classes.tolist()):
        raise InputError(
            f"y contains {format_list(unknown)}, but the model's classes are {format_list(classes)}."
        )
    return classes, (labels == classes[1]).astype(np.float64)


def _check_label_shape(y: Any, row_count: int) -> np.ndarray:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    labels = column_or_1d(y, warn=True)
    if len(labels) != row_count:
        raise InputError(f"y has {len(labels):,} values, but X has {row_count:,} rows.")
    return labels
