"""Feature importance, aggregated by concept."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from icuboost.arrays import FloatArray
from icuboost.results import Table


def compute_concept_effects(contributions: FloatArray, columns: Sequence[str]) -> dict[str, float]:
    """Mean over rows of |Σ contributions of the concept's columns|, which are named `<concept>__<summary>`.

    The sum comes first, so summaries of one concept that cancel each other do not count twice.
    """
    concept = np.array([str(name).partition("__")[0] for name in columns])
    return {
        str(name): float(np.abs(contributions[:, concept == name].sum(axis=1)).mean())
        for name in pd.unique(concept)
    }


def build_importance_table(folds: Sequence[Mapping[str, float]], meanings: Mapping[str, str]) -> Table:
    """Each concept's mean effect over the folds, and its share of all effects, largest first."""
    effect = pd.DataFrame(list(folds)).mean().sort_values(ascending=False, kind="stable")
    frame = effect.rename_axis("concept").reset_index(name="effect")
    frame.insert(1, "meaning", [meanings.get(name, name) for name in effect.index])
    frame["share"] = frame["effect"] / (effect.sum() or 1)
    return Table("How far each concept moves the model's score, on average", frame)
