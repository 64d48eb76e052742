"""The body weight by which a dose per kg is multiplied."""

import numpy as np
import pandas as pd

from icuboost.arrays import FloatArray
from icuboost.cohort.concepts import Concept


def find_weights(
    doses: pd.DataFrame, measured: pd.DataFrame, static: pd.Series, concept: Concept
) -> FloatArray:
    """For each dose, the stay's last plausible weight so far, else its `static` one, else NaN.

    `doses` has the columns stay and hour, and `measured` also value. `static` is indexed by stay.
    """
    keys = {"stay": np.int64, "hour": np.float64}
    measured = measured[measured["value"].between(*concept.bounds)].astype(keys | {"value": np.float64})
    ordered = doses[list(keys)].astype(keys).reset_index(drop=True).sort_values("hour")
    matches = pd.merge_asof(ordered, measured.sort_values(["hour", "value"]), on="hour", by="stay")
    static = static.astype(np.float64)
    weights = matches["value"].fillna(matches["stay"].map(static.where(static.between(*concept.bounds))))
    return weights.set_axis(ordered.index).sort_index().to_numpy(np.float64)
