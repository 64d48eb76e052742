"""The sensor's input rows and columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.errors import InputError, format_list


@dataclass(frozen=True)
class LabelledRows:
    features: pd.DataFrame
    label: FloatArray  # SaO2 in %
    patient: IntArray

    def __getitem__(self, mask: BoolArray) -> LabelledRows:
        return LabelledRows(self.features[mask], self.label[mask], self.patient[mask])

    def split_into_folds(
        self, max_folds: int, seed: int, eligible: BoolArray | None = None
    ) -> list[BoolArray]:
        """Row masks of up to `max_folds` balanced patient folds. Each fold has some `eligible` rows."""
        patients, patient_index = np.unique(self.patient, return_inverse=True)
        is_eligible = np.bincount(patient_index, eligible, len(patients)) > 0
        if is_eligible.sum() < 2:
            raise InputError(
                "The sensor holds out training patients to select its tree count, so it needs at "
                f"least 2 with an old enough SaO2 reading, but there are {is_eligible.sum()}. Add patients."
            )
        fold_count = min(max_folds, int(is_eligible.sum()))
        order = np.lexsort((np.random.default_rng(seed).permutation(len(patients)), ~is_eligible))
        fold = (np.argsort(order) % fold_count)[patient_index]
        return [fold == index for index in range(fold_count)]


@dataclass(frozen=True)
class SensorColumns:
    """The name of the column in each role."""

    inputs: tuple[str, ...]  # the trees' features
    last: str  # the last reading that is at least the gap old, y(τ)
    mean: str  # the mean of all readings that old
    age: str  # of the last reading, in hours
    mass: str  # kg
    uptake: tuple[str, ...]  # the oxygen-uptake signal at its sampling hours; empty if there is none
    gap_hours: float

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.inputs, self.last, self.mean, self.age, self.mass, *self.uptake)))

    def check_columns(self, X: pd.DataFrame) -> None:
        if missing := [name for name in self.names if name not in X]:
            raise InputError(
                f"The sensor needs the columns {format_list(missing)}. "
                "Build the features with its own recipe."
            )

    def get_tree_inputs(self, X: pd.DataFrame) -> FloatArray:
        return X[list(self.inputs)].to_numpy(np.float32)

    def has_reading(self, X: pd.DataFrame) -> BoolArray:
        return X[self.last].notna().to_numpy()

    def build_anchor_regressors(self, X: pd.DataFrame) -> FloatArray:
        """The patient anchor's regressors, (rows, 3): one, the last reading and the mean reading."""
        return np.column_stack([np.ones(len(X)), X[[self.last, self.mean]].to_numpy(np.float64)])

    def compute_mean_mass(self, rows: LabelledRows) -> float | None:
        """The mean over the patients with a recorded mass, each counted once."""
        mass = rows.features[self.mass].astype(np.float64).groupby(rows.patient).mean().mean()
        return None if np.isnan(mass) else float(mass)

    def compute_cumulative_uptake(self, X: pd.DataFrame, default_mass: float | None) -> FloatArray:
        """cOUR = gap / mass × the mean of the samples that exist (Eq. 16). NaN without a sample or a mass."""
        samples = X[list(self.uptake)].astype(np.float64).mean(axis=1).to_numpy(np.float64)
        mass = X[self.mass].to_numpy(np.float64)
        return self.gap_hours * samples / np.where(mass > 0, mass, default_mass or np.nan)
