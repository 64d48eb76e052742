"""A forest in LightGBM's text format."""

import json
from collections.abc import Iterable

import numpy as np

from icuboost.estimators.boosting.forest import Forest
from icuboost.estimators.columns import ColumnSchema

# The bits of a split's `decision_type`.
CATEGORICAL, MISSING_LEFT, NAN_IS_MISSING = 1, 2, 8


def format_lightgbm_model(forest: Forest, initial_score: float, columns: ColumnSchema) -> str:
    """A model whose prediction is the raw score. The first tree's leaves include the initial score."""
    column_count = len(columns.levels)
    header: dict[str, Iterable[object]] = {
        "version": ["v4"],
        "num_class": [1],
        "num_tree_per_iteration": [1],
        "label_index": [0],
        "max_feature_idx": [column_count - 1],
        "objective": ["regression"],
        "feature_names": columns.portable_names,
        "feature_infos": ["none"] * column_count,
    }
    trees = [_format_tree(forest, tree, 0.0 if tree else initial_score) for tree in range(forest.n_trees)]
    constant = format_fields({"num_leaves": [1], "num_cat": [0], "leaf_value": [initial_score]})
    body = "".join(f"Tree={index}\n{text}\n\n" for index, text in enumerate(trees or [constant]))
    levels = json.dumps([levels for levels in columns.levels if levels is not None])
    return f"tree\n{format_fields(header)}\n{body}end of trees\n\npandas_categorical:{levels}\n"


def _format_tree(forest: Forest, tree: int, offset: float) -> str:
    splits = int(forest.n_splits[tree])
    left, right = _find_children(forest.leaf[tree, :splits].tolist())
    leaf_count = forest.count[tree, : splits + 1].tolist()
    split_count = [0] * splits
    for split in reversed(range(splits)):
        children = (left[split], right[split])
        split_count[split] = sum(
            leaf_count[~child] if child < 0 else split_count[child] for child in children
        )

    threshold = forest.threshold[tree, :splits]
    categorical = np.isnan(threshold)
    side = np.where(categorical, CATEGORICAL, MISSING_LEFT * forest.missing_left[tree, :splits])
    level_sets = forest.left_levels[tree, :splits][categorical]
    fields = {
        "num_leaves": [splits + 1],
        "num_cat": [len(level_sets)],
        "split_feature": forest.column[tree, :splits],
        # A categorical split's threshold is the index of its level set.
        "threshold": np.where(categorical, np.cumsum(categorical) - 1, threshold),
        "decision_type": side + NAN_IS_MISSING,
        "left_child": left,
        "right_child": right,
        "leaf_value": forest.value[tree, : splits + 1] + offset,
        "leaf_count": leaf_count,
        "internal_count": split_count,
        # Gains are not kept, but LightGBM counts a split towards a feature's importance only if it has one.
        "split_gain": [1] * splits,
    }
    if len(level_sets):
        fields["cat_boundaries"] = np.arange(len(level_sets) + 1) * level_sets.shape[1]
        fields["cat_threshold"] = level_sets.ravel()
    return format_fields(fields)


def _find_children(split_leaves: list[int]) -> tuple[list[int], list[int]]:
    """Each split's children: the index of a later split, or ~leaf."""
    left, right = [0] * len(split_leaves), [0] * len(split_leaves)
    next_split: dict[int, int] = {}
    for split, leaf in reversed(list(enumerate(split_leaves))):
        left[split], right[split] = next_split.get(leaf, ~leaf), next_split.get(split + 1, ~(split + 1))
        next_split[leaf] = split
    return left, right


def format_fields(fields: dict[str, Iterable[object]]) -> str:
    return "".join(f"{name}={' '.join(map(str, values))}\n" for name, values in fields.items())
