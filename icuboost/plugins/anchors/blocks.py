"""Sparse column blocks, from which the matrix anchors are built."""

import numpy as np
import pandas as pd
from scipy import sparse

from icuboost.arrays import IntArray
from icuboost.cohort.table import TaskTable


def factorize_stays(table: TaskTable) -> tuple[pd.DataFrame, IntArray]:
    """The stays that the table's rows belong to, and each row's index into them.

    Other stays may be held out, and must not influence the anchor.
    """
    stay_of_row, stays = pd.factorize(table.rows.stay, sort=True)
    return table.stays.take(stays).reset_index(drop=True), stay_of_row


def encode_one_hot(values: pd.Series | np.ndarray) -> sparse.csr_array:
    """One column for each level that occurs. Missing is a level too."""
    codes, levels = pd.factorize(values, use_na_sentinel=False)
    row_offsets = np.arange(len(codes) + 1, dtype=np.int32)
    return sparse.csr_array(
        (np.ones(len(codes)), codes.astype(np.int32), row_offsets), shape=(len(codes), len(levels))
    )
