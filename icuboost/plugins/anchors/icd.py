"""The anchor of diagnoses: one column per ICD-10 block."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError
from icuboost.plugins.anchors.blocks import factorize_stays


@dataclass(frozen=True, kw_only=True)
class IcdAnchor:
    def build(self, table: TaskTable) -> sparse.csr_array:
        """A stay without codes has a row of zeros."""
        if "icd" not in table.stays or table.stays["icd"].explode().isna().all():
            raise InputError(
                "anchor=icd needs each stay's ICD-10 blocks in the stay column icd, and this dataset has "
                "none. Use anchor=environment, or name other columns with anchor=columns."
            )
        stays, stay_of_row = factorize_stays(table)
        coded = stays["icd"].explode().dropna()
        block, blocks = pd.factorize(coded, sort=True)
        shape = len(stays), max(len(blocks), 1)
        entries = np.ones(len(block)), (coded.index.to_numpy(np.int32), block.astype(np.int32))
        return sparse.csr_array(entries, shape=shape).sign()[stay_of_row]
