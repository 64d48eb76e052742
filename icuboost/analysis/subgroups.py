"""Scores by sex, by age and by environment."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from icuboost.analysis.scores import get_prediction_array, score_groups
from icuboost.results import OVERALL

AGE_BANDS = {"under 18": 0, "18–44": 18, "45–64": 45, "65–79": 65, "80 and over": 80}  # lower bounds
UNKNOWN_GROUP = "unknown"


def assign_subgroups(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """Return each row's "sex" and "age" group as ordered categories; absent columns are skipped."""
    subgroups = {}
    if "sex" in rows:
        subgroups["sex"] = rows["sex"].astype("category")
    if "age" in rows:
        edges = [*AGE_BANDS.values(), np.inf]
        subgroups["age"] = pd.cut(rows["age"].astype(np.float64), edges, right=False, labels=list(AGE_BANDS))
    return {
        name: groups.cat.set_categories(list(dict.fromkeys([*groups.cat.categories, UNKNOWN_GROUP]))).fillna(
            UNKNOWN_GROUP
        )
        for name, groups in subgroups.items()
        if groups.notna().any()
    }


def score_subgroups(rows: pd.DataFrame, groups: pd.Series, metrics: Sequence[str]) -> pd.DataFrame:
    """The `scores` table for other groups than the evaluation's, in the order of their categories."""
    ((findings, _),) = score_groups(rows.assign(group=groups), [get_prediction_array(rows)], metrics)
    scores = findings.tables["scores"].frame.drop(columns="logged_as")
    order = {str(name): index for index, name in enumerate(groups.astype("category").cat.categories)}
    scores = scores[scores["group"] != OVERALL]
    return scores.sort_values("group", key=lambda names: names.map(order), kind="stable", ignore_index=True)


def list_group_metrics(scores: pd.DataFrame) -> list[str]:
    """List the metrics in `scores`; those undefined in at least half of the groups come last."""
    model_scores = scores[scores["predictor"] == "model"]
    is_mostly_undefined = (
        model_scores["value"].isna().groupby(model_scores["metric"], sort=False).mean() >= 0.5
    )
    return list(is_mostly_undefined.sort_values(kind="stable").index)
