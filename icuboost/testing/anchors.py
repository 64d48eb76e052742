"""The contract of an anchor."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from icuboost.cohort.table import TaskTable
from icuboost.plugins.contracts import Anchor
from icuboost.testing.rules import assert_rule, compute_digest, enforce_contract


def check_anchor(anchor: Anchor, table: TaskTable) -> None:
    with enforce_contract(anchor, Anchor, table=table):
        values = anchor.build(table)
        _check_layout(values, len(table))
        part = table.select_stays(np.arange(len(table.stays)) % 2 == table.rows.stay[0] % 2)
        _check_layout(anchor.build(part), len(part))
        assert_rule(
            compute_digest(anchor.build(table)) == compute_digest(values),
            "Building twice must give the same anchor.",
        )
        shuffled = replace(table, label=np.random.default_rng(0).permutation(table.label))
        assert_rule(
            compute_digest(anchor.build(shuffled)) == compute_digest(values),
            "An anchor must not depend on the label.",
        )


def _check_layout(values: Any, row_count: int) -> None:
    if values is None:
        return
    assert_rule(
        isinstance(values, np.ndarray) or sparse.issparse(values), "An anchor must be an array, or None."
    )
    assert_rule(
        values.shape[0] == row_count,
        f"An anchor needs one row for each of the table's {row_count} rows, not {values.shape[0]}.",
    )
    if values.ndim == 1:
        assert_rule(
            values.dtype.kind in "iu",
            "A vector must hold group numbers. Give a continuous anchor as a matrix.",
        )
    else:
        is_finite = np.isfinite(values.data if sparse.issparse(values) else values).all()
        assert_rule(
            values.ndim == 2 and is_finite, "An anchor's matrix must have two dimensions and finite values."
        )
