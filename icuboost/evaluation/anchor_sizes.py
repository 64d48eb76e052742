"""The number of groups or nonzero columns of an anchor."""

import numpy as np
import pandas as pd
from scipy import sparse

from icuboost.cohort.table import TaskTable
from icuboost.plugins.contracts import AnchorValues


def is_constant_anchor(anchor: AnchorValues | None) -> bool:
    if anchor is None:
        return False
    return not (anchor.max(axis=0) != anchor.min(axis=0)).sum()


def compute_anchor_sizes(anchor: AnchorValues, table: TaskTable) -> pd.DataFrame:
    """The number of groups, or of matrix columns in use, at each site."""
    site, names = pd.factorize(table.stays["site"], sort=True)
    site_of_row = site[table.rows.stay]
    if anchor.ndim == 1:
        sizes = pd.Series(anchor).groupby(site_of_row).nunique()
    else:
        row, column = sparse.coo_array(anchor).nonzero()
        is_nonzero = np.zeros((len(names), anchor.shape[1]), dtype=bool)
        is_nonzero[site_of_row[row], column] = True
        sizes = pd.Series(is_nonzero.sum(axis=1))[np.unique(site_of_row)]
    return pd.DataFrame({"site": names[sizes.index], "size": sizes.to_numpy()})
