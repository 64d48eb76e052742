"""The paper's grower: LightGBM chooses each tree's splits, and the joint Newton step replaces its values."""

from typing import TYPE_CHECKING, Any

import numpy as np

from icuboost.arrays import FloatArray, IntArray
from icuboost.errors import InputError
from icuboost.estimators.boosting.forest import Forest
from icuboost.estimators.boosting.losses import LossInputs
from icuboost.estimators.boosting.settings import BoosterSettings, get_max_leaves, get_thread_count
from icuboost.estimators.columns import stack_columns

if TYPE_CHECKING:
    import lightgbm

_INFINITY = 1e300  # in LightGBM's dumps


def _build_parameters(settings: BoosterSettings) -> dict[str, Any]:
    return {
        "objective": "none",
        "max_depth": settings.max_depth or -1,
        "num_leaves": get_max_leaves(settings),
        "min_gain_to_split": settings.min_split_gain,
        "min_data_in_leaf": settings.min_child_samples,
        "lambda_l2": settings.l2,
        "max_bin": settings.max_bin,
        "bagging_fraction": settings.subsample,
        "bagging_freq": int(settings.subsample < 1),
        "feature_fraction": settings.colsample_bytree,
        "seed": (settings.random_state or 0) % 2**31,
        "num_threads": get_thread_count(settings.n_jobs),
        "deterministic": True,
        "force_col_wise": True,
        "feature_pre_filter": False,
        "verbosity": -1,
    } | (settings.lightgbm_params or {})


def build_lightgbm_dataset(
    X: list[FloatArray], categorical: list[int], settings: BoosterSettings
) -> lightgbm.Dataset:
    import lightgbm

    matrix = stack_columns(X, np.result_type(*{column.dtype for column in X}).type)
    return lightgbm.Dataset(
        matrix, np.zeros(len(matrix)), categorical_feature=categorical, params=_build_parameters(settings)
    )


class LightGbmGrower:
    def __init__(self, dataset: lightgbm.Dataset, X: list[FloatArray], settings: BoosterSettings) -> None:
        import lightgbm

        try:
            self._booster = lightgbm.Booster(_build_parameters(settings), dataset)
        except lightgbm.basic.LightGBMError as error:
            raise InputError(f"LightGBM rejected the parameters: {error}") from error
        self._X, self._threads = X, get_thread_count(settings.n_jobs)
        self._can_split = any(dataset.feature_num_bin(column) > 1 for column in range(len(X)))

    def grow_tree(self, rows: LossInputs, forest: Forest, tree: int, leaf: IntArray) -> None:
        """Write the next tree's splits into the forest, and each row's leaf into `leaf`."""
        if not self._can_split or self._booster.update(fobj=lambda *_: (rows.gradient, rows.curvature)):
            return
        [dump] = self._booster.dump_model(start_iteration=tree, num_iteration=1)["tree_info"]
        forest.n_splits[tree] = dump["num_leaves"] - 1
        _copy_splits(dump["tree_structure"], 0, forest, tree)
        [leaf[:]] = forest.slice_trees(tree, tree + 1).find_leaves(self._X, self._threads)
        forest.count[tree] = np.bincount(leaf, minlength=forest.count.shape[1])


def _copy_splits(node: dict[str, Any], leaf: int, forest: Forest, tree: int) -> None:
    if "split_index" not in node:
        return
    split, left, right = node["split_index"], node["left_child"], node["right_child"]
    split_key = (tree, split)
    forest.leaf[split_key], forest.column[split_key] = leaf, node["split_feature"]
    if node["decision_type"] == "==":
        forest.threshold[split_key] = np.nan
        for level in map(int, str(node["threshold"]).split("||")):
            forest.left_levels[tree, split, level // 32] |= 1 << level % 32
    else:
        forest.threshold[split_key] = node["threshold"] if node["threshold"] < _INFINITY else np.inf
        # Without NaN in training, LightGBM treats NaN as zero. Here it goes to the larger child.
        has_missing = node["missing_type"] == "NaN"
        forest.missing_left[split_key] = (
            node["default_left"] if has_missing else _get_node_curvature(left) >= _get_node_curvature(right)
        )
    _copy_splits(left, leaf, forest, tree)
    _copy_splits(right, split + 1, forest, tree)


def _get_node_curvature(node: dict[str, Any]) -> float:
    return node["internal_weight" if "split_index" in node else "leaf_weight"]
