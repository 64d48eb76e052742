"""Prepare fitted estimators for a model file, so that no leaf or node statistic discloses a patient."""

import copy
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, log_ndtr, logit

from icuboost.arrays import FloatArray, IntArray
from icuboost.bundle import tree_formats
from icuboost.bundle.contents import Bundle
from icuboost.bundle.pruning import Objective, PruningSummary, TreePruner
from icuboost.bundle.thresholds import SplitAdjuster
from icuboost.bundle.tree_nodes import Node, list_leaves
from icuboost.estimators.boosting.estimators import AnchorBooster, AnchorBoostingClassifier
from icuboost.estimators.plain_boosting import PlainBoosting, PlainLightGbm, PlainXgBoost
from icuboost.estimators.recalibration import Recalibrated
from icuboost.estimators.sensor.trees import TreeEnsemble
from icuboost.estimators.sensor.v5 import IntervalSensor
from icuboost.estimators.sensor.virtual_sensor import VirtualSensor
from icuboost.privacy import MIN_GROUP_PATIENTS

_TREE_MODELS = (AnchorBooster, PlainLightGbm, PlainXgBoost, VirtualSensor)
_MAX_COVER = 2**14  # of each tree's largest leaf; LightGBM sums up to 2¹⁶ leaves in an int32
_MIN_COVER_RATIO = 2**-10
_MIN_CURVATURE = 1e-12


def protect_estimators(
    estimators: Sequence[Any], features: pd.DataFrame, patient: IntArray
) -> list[tuple[Any, PruningSummary | None]]:
    """Prune estimators of one class that were fitted on `features`. Those without trees are unchanged."""
    if not isinstance(estimators[0], _TREE_MODELS):
        return [(estimator, None) for estimator in estimators]
    columns, models = _read_columns(estimators[0], features), list(map(_read_trees, estimators))
    adjuster = SplitAdjuster([root for trees in models for root in trees], columns, patient)
    pruner, patient_count = TreePruner(columns, patient), len(np.unique(patient))
    protected: list[tuple[Any, PruningSummary | None]] = []
    for estimator, fitted_trees in zip(estimators, models, strict=True):
        trees, summary = pruner.prune_trees(fitted_trees, adjuster, _get_objective(estimator))
        _coarsen_covers(trees, patient_count)
        pruned = _replace_trees(estimator, trees)
        if isinstance(pruned, IntervalSensor):
            pruned = pruned.restrict_intervals(features, patient, MIN_GROUP_PATIENTS)
        protected.append((pruned, summary))
    return protected


def strip_node_statistics(bundle: Bundle) -> tuple[Bundle, list[str]]:
    """Remove exact covers, gains and losses from a stored model, whose predictions stay the same.

    The list has a warning if the model had any, since its leaves were then never pruned.
    """
    had_statistics = False

    def strip_estimator(estimator: Any) -> Any:
        nonlocal had_statistics
        if isinstance(estimator, Recalibrated):
            return replace(estimator, source=strip_estimator(estimator.source))
        if not isinstance(estimator, _TREE_MODELS):
            return estimator
        trees = _read_trees(estimator)
        if not _coarsen_covers(trees, bundle.history[0].patients):
            return estimator
        had_statistics = True
        return _replace_trees(estimator, trees)

    stripped = replace(
        bundle, estimators={gamma: strip_estimator(model) for gamma, model in bundle.estimators.items()}
    )
    warning = (
        "Warning: the source model file has row counts, which are left out here. Its leaves may rest on "
        f"fewer than {MIN_GROUP_PATIENTS} patients. To merge those, export its run again."
    )
    return stripped, [warning] * had_statistics


def describe_pruning(summary: PruningSummary | None) -> list[str]:
    if summary is None or not (summary.removed_leaf_count or summary.relative_change):
        return []
    return [
        f"So that every leaf rests on at least {MIN_GROUP_PATIENTS} patients, {summary.removed_leaf_count:,} "
        f"of {summary.leaf_count:,} leaves were merged and {summary.moved_split_count:,} splits "
        f"moved. On the training rows, the trees' output changed by {summary.relative_change:.1%} of its "
        "standard deviation (root mean square)."
    ]


def _coarsen_covers(trees: Sequence[Node], patient_count: int) -> bool:
    """Round each cover, relative to its tree's largest, to a power of 2. Return whether any changed.

    TreeSHAP needs only such ratios. Their lower limit gives all small leaves the same cover.
    """
    min_ratio, changed = np.clip(2 * MIN_GROUP_PATIENTS / patient_count, _MIN_COVER_RATIO, 1), False
    for leaves in map(list_leaves, trees):
        covers = np.array([leaf.cover for leaf in leaves])
        rounded = _MAX_COVER * 2 ** np.log2(np.maximum(covers / (covers.max() or 1), min_ratio)).round()
        changed |= not np.array_equal(covers, rounded)
        for leaf, cover in zip(leaves, rounded.tolist(), strict=True):
            leaf.cover = cover
    return changed


def _read_trees(estimator: Any) -> list[Node]:
    if isinstance(estimator, AnchorBooster):
        return tree_formats.read_forest(estimator.forest_)
    if isinstance(estimator, VirtualSensor):
        return tree_formats.read_xgboost(estimator.trees.model)
    read = tree_formats.read_lightgbm if isinstance(estimator, PlainLightGbm) else tree_formats.read_xgboost
    return read(estimator.to_state()["booster"])


def _replace_trees(estimator: Any, trees: Sequence[Node]) -> Any:
    if isinstance(estimator, AnchorBooster):
        booster = copy.copy(estimator)
        booster.forest_ = tree_formats.write_forest(trees, estimator.forest_)
        # The difference of two successive losses is a tree's gain.
        booster.training_loss_, booster.validation_loss_ = np.empty(0), None
        return booster
    if isinstance(estimator, VirtualSensor):
        return replace(
            estimator, trees=TreeEnsemble(tree_formats.write_xgboost(trees, estimator.trees.model))
        )
    write = (
        tree_formats.write_lightgbm if isinstance(estimator, PlainLightGbm) else tree_formats.write_xgboost
    )
    state = estimator.to_state()
    return type(estimator).from_state(state | {"booster": write(trees, state["booster"])})


def _read_columns(estimator: Any, features: pd.DataFrame) -> list[FloatArray]:
    """Return the columns in the order and the precision in which the trees compare them."""
    if isinstance(estimator, VirtualSensor):
        return [features[name].to_numpy(np.float32) for name in estimator.columns.inputs]
    dtype = np.float32 if isinstance(estimator, PlainBoosting) else None
    return [
        np.ascontiguousarray(column, dtype) for column in estimator.columns_.read_columns(estimator, features)
    ]


def _get_objective(estimator: Any) -> Objective:
    if isinstance(estimator, AnchorBoostingClassifier):
        return Objective(_compute_probit_curvature, estimator.initial_score_ or 0.0)
    if isinstance(estimator, PlainXgBoost):
        config = json.loads(estimator.booster_.save_config())["learner"]["gradient_booster"]
        l2_penalty, learning_rate = (float(config["tree_train_param"][name]) for name in ("lambda", "eta"))
        if not estimator.binary:
            return Objective(l2_penalty=l2_penalty, learning_rate=learning_rate)
        initial_score = float(logit(estimator.get_base_score()))
        return Objective(_compute_logistic_curvature, initial_score, l2_penalty, learning_rate)
    if isinstance(estimator, PlainLightGbm) and estimator.binary:
        return Objective(_compute_logistic_curvature)  # its first tree includes the initial score
    return Objective()


def _compute_logistic_curvature(score: FloatArray) -> FloatArray:
    probability = expit(score)
    return probability * (1 - probability) + _MIN_CURVATURE


def _compute_probit_curvature(score: FloatArray) -> FloatArray:
    """The Fisher information φ² / (Φ·(1 − Φ)), up to a constant factor."""
    return np.exp(-(score**2) - log_ndtr(score) - log_ndtr(-score)) + _MIN_CURVATURE
