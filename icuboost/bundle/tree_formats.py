"""Read and write the trees of anchor boosting, LightGBM and XGBoost as `tree_nodes`.

The writers emit splits, leaf values and covers only. Gains are constant and internal values are zero.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from icuboost.arrays import IntArray
from icuboost.bundle.tree_nodes import Leaf, Node, Split, iterate_nodes, list_leaves, list_splits, sum_cover
from icuboost.errors import InputError
from icuboost.estimators.boosting.export import CATEGORICAL, MISSING_LEFT, NAN_IS_MISSING, format_fields
from icuboost.estimators.boosting.forest import Forest
from icuboost.estimators.sensor.trees import NO_CHILD, get_tree_list

_XGBOOST_NO_PARENT = 2**31 - 1
_ZERO_IS_MISSING = 4  # a bit of LightGBM's `decision_type`
_LIGHTGBM_TREE = re.compile(r"(?m)^Tree=\d+\n((?:.+\n)+)")


def read_forest(forest: Forest) -> list[Node]:
    def read_subtree(tree: int, leaf: int, first_split: int) -> Node:
        divided = forest.leaf[tree, first_split : forest.n_splits[tree]].tolist()
        if leaf not in divided:
            return Leaf(float(forest.value[tree, leaf]), float(forest.count[tree, leaf]))
        split = first_split + divided.index(leaf)
        threshold = float(forest.threshold[tree, split])
        levels = _decode_bitset(forest.left_levels[tree, split]) if np.isnan(threshold) else None
        return Split(
            int(forest.column[tree, split]),
            threshold,
            levels,
            levels is None and bool(forest.missing_left[tree, split]),
            read_subtree(tree, leaf, split + 1),
            read_subtree(tree, split + 1, split + 1),
        )

    return [read_subtree(tree, 0, 0) for tree in range(forest.n_trees)]


def write_forest(trees: Sequence[Node], template: Forest) -> Forest:
    forest = Forest._make(np.zeros_like(array) for array in template)

    def write_subtree(node: Node, tree: int, leaf: int) -> None:
        if isinstance(node, Leaf):
            forest.value[tree, leaf], forest.count[tree, leaf] = node.value, node.cover
            return
        split = int(forest.n_splits[tree])
        forest.n_splits[tree] += 1
        index = tree, split
        forest.leaf[index], forest.column[index] = leaf, node.column
        forest.threshold[index], forest.missing_left[index] = node.threshold, node.missing_left
        if node.left_levels is not None:
            forest.left_levels[index] = _encode_bitset(node.left_levels, forest.left_levels.shape[2])
        write_subtree(node.left, tree, leaf)
        write_subtree(node.right, tree, split + 1)

    for tree, root in enumerate(trees):
        write_subtree(root, tree, 0)
    return forest


def read_lightgbm(text: str) -> list[Node]:
    def read_subtree(fields: dict[str, list[float]], index: int) -> Node:
        if index < 0:
            return Leaf(fields["leaf_value"][~index], (fields.get("leaf_count") or [1.0])[~index])
        threshold, flags, levels = fields["threshold"][index], int(fields["decision_type"][index]), None
        if flags & _ZERO_IS_MISSING or any(fields.get("is_linear", ())):
            raise InputError(
                "A LightGBM model with zero_as_missing or linear_tree cannot be exported. Unset it."
            )
        # If training saw no missing value, LightGBM reads one as zero.
        missing_left = bool(flags & MISSING_LEFT) if flags & NAN_IS_MISSING else threshold >= 0
        if flags & CATEGORICAL:
            start, stop = map(int, fields["cat_boundaries"][int(threshold) : int(threshold) + 2])
            levels, missing_left = _decode_bitset(np.array(fields["cat_threshold"][start:stop])), False
        left, right = (read_subtree(fields, int(fields[key][index])) for key in ("left_child", "right_child"))
        return Split(int(fields["split_feature"][index]), threshold, levels, missing_left, left, right)

    trees = []
    for block in _LIGHTGBM_TREE.findall(text):
        pairs = (line.split("=") for line in block.splitlines())
        fields = {name: [float(value) for value in values.split()] for name, values in pairs}
        trees.append(read_subtree(fields, 0 if fields["num_leaves"][0] > 1 else ~0))
    return trees


def write_lightgbm(trees: Sequence[Node], template: str) -> str:
    blocks = (f"Tree={index}\n{_format_lightgbm_tree(root)}" for index, root in enumerate(trees))
    # `tree_sizes` holds optional byte offsets, which no longer apply.
    return _LIGHTGBM_TREE.sub(lambda _: next(blocks), re.sub(r"(?m)^tree_sizes=.*\n", "", template))


def _format_lightgbm_tree(root: Node) -> str:
    splits, leaves = list_splits(root), list_leaves(root)
    index_of = {id(split): index for index, split in enumerate(splits)}
    index_of |= {id(leaf): ~index for index, leaf in enumerate(leaves)}
    bitsets: list[IntArray] = []
    thresholds: list[float] = []
    for split in splits:
        thresholds.append(split.threshold if split.left_levels is None else len(bitsets))
        if split.left_levels is not None:
            bitsets.append(_encode_bitset(split.left_levels, max(split.left_levels, default=0) // 32 + 1))
    fields: dict[str, Any] = {
        "num_leaves": [len(leaves)],
        "num_cat": [len(bitsets)],
        "split_feature": [split.column for split in splits],
        "split_gain": [1] * len(splits),
        "threshold": thresholds,
        "decision_type": [
            NAN_IS_MISSING + (MISSING_LEFT * split.missing_left if split.left_levels is None else CATEGORICAL)
            for split in splits
        ],
        "left_child": [index_of[id(split.left)] for split in splits],
        "right_child": [index_of[id(split.right)] for split in splits],
        "leaf_value": [leaf.value for leaf in leaves],
        "leaf_count": [int(leaf.cover) for leaf in leaves],
        "internal_count": [int(sum_cover(split)) for split in splits],
    }
    if bitsets:
        fields["cat_boundaries"] = np.cumsum([0, *map(len, bitsets)])
        fields["cat_threshold"] = np.concatenate(bitsets)
    return format_fields(fields)


def read_xgboost(text: str) -> list[Node]:
    """XGBoost sends `value < threshold` left, compared in float32, and a split's listed categories right."""

    def read_subtree(tree: dict[str, Any], index: int) -> Node:
        condition = np.float32(tree["split_conditions"][index])
        if tree["left_children"][index] == NO_CHILD:
            return Leaf(float(condition), tree["sum_hessian"][index])
        left, right = (read_subtree(tree, tree[key][index]) for key in ("left_children", "right_children"))
        column, missing_left = tree["split_indices"][index], bool(tree["default_left"][index])
        if not tree["split_type"][index]:
            return Split(column, float(np.nextafter(condition, -np.inf)), None, missing_left, left, right)
        segment = tree["categories_nodes"].index(index)
        start = tree["categories_segments"][segment]
        levels = tuple(tree["categories"][start : start + tree["categories_sizes"][segment]])
        return Split(column, np.nan, levels, not missing_left, right, left)

    return [read_subtree(tree, 0) for tree in get_tree_list(json.loads(text))]


def write_xgboost(trees: Sequence[Node], template: str) -> str:
    model = json.loads(template)
    for tree, root in zip(get_tree_list(model), trees, strict=True):
        tree |= _build_xgboost_arrays(root)
        tree["tree_param"] |= {"num_nodes": str(len(tree["parents"])), "num_deleted": "0"}
    model["learner"]["attributes"] = {}  # early stopping stores its best score there
    return json.dumps(model, separators=(",", ":"))


def _build_xgboost_arrays(root: Node) -> dict[str, list[Any]]:
    # XGBoost's predictor requires that a right child directly follows its sibling.
    nodes, parents = [root], [_XGBOOST_NO_PARENT]
    node_count = sum(1 for _ in iterate_nodes(root))
    left, conditions, default_left = [NO_CHILD] * node_count, [0.0] * node_count, [0] * node_count
    level_sets: dict[int, tuple[int, ...]] = {}
    for index in range(node_count):
        node = nodes[index]
        if isinstance(node, Leaf):
            conditions[index] = _shorten_float32(node.value)
            continue
        left[index] = len(nodes)
        parents += [index, index]
        if node.left_levels is None:
            nodes += [node.left, node.right]
            conditions[index] = _shorten_float32(np.nextafter(np.float32(node.threshold), np.inf))
            default_left[index] = int(node.missing_left)
        else:
            nodes += [node.right, node.left]
            level_sets[index], default_left[index] = node.left_levels, int(not node.missing_left)
    sizes = [len(levels) for levels in level_sets.values()]
    return {
        "parents": parents,
        "left_children": left,
        "right_children": [NO_CHILD if child == NO_CHILD else child + 1 for child in left],
        "split_indices": [node.column if isinstance(node, Split) else 0 for node in nodes],
        "split_conditions": conditions,
        "split_type": [int(index in level_sets) for index in range(node_count)],
        "default_left": default_left,
        "base_weights": np.where(np.array(left) == NO_CHILD, conditions, 0.0).tolist(),
        "loss_changes": [float(child != NO_CHILD) for child in left],
        "sum_hessian": [float(sum_cover(node)) for node in nodes],
        "categories": [level for levels in level_sets.values() for level in levels],
        "categories_nodes": list(level_sets),
        "categories_segments": np.cumsum([0, *sizes])[:-1].tolist(),
        "categories_sizes": sizes,
    }


def _shorten_float32(value: Any) -> float:
    """Return the shortest decimal that identifies the value in float32, as XGBoost writes it."""
    return float(str(np.float32(value)))


def _decode_bitset(words: IntArray) -> tuple[int, ...]:
    bits = np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")
    return tuple(np.flatnonzero(bits).tolist())


def _encode_bitset(levels: tuple[int, ...], word_count: int) -> IntArray:
    return np.packbits(np.isin(np.arange(32 * word_count), levels), bitorder="little").view("<u4")
