"""A model file in Python: `icuboost.load_model(path).predict(measurements)`."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from icuboost.bundle.compatibility import check_inputs
from icuboost.bundle.contents import Bundle
from icuboost.bundle.file import read_bundle
from icuboost.bundle.native_export import build_native_inputs
from icuboost.bundle.prediction import predict_cohort
from icuboost.cohort.charting import apply_training_convention
from icuboost.cohort.concepts import Cleaning, load_concepts
from icuboost.cohort.data import HOUR, Cohort
from icuboost.cohort.frames import build_cohort_from_frames
from icuboost.cohort.stays import as_ids


class DataWarning(UserWarning):
    """The data differ from a model's training data, or the model is synthetic."""


def emit_data_warnings(notes: Iterable[str]) -> None:
    """Emit each note as a DataWarning. Call it from a public function: `stacklevel` is its caller."""
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=3)


@dataclass(frozen=True, repr=False)
class PortableModel:
    """The model for one γ of a file. `bundle` holds all else: provenance, recipe and input statistics."""

    bundle: Bundle
    gamma: float

    def __repr__(self) -> str:
        return f"<{self.bundle.describe_model()}>"

    @property
    def estimator(self) -> Any:
        return self.bundle.estimators[self.gamma]

    @property
    def gammas(self) -> tuple[float, ...]:
        return tuple(self.bundle.estimators)

    @property
    def units(self) -> dict[str, str]:
        """The concepts that the model reads, and the unit that it expects of each."""
        return {concept.name: concept.unit for concept in self.bundle.recipe.concepts}

    def predict(
        self,
        measurements: pd.DataFrame,
        stays: pd.DataFrame | None = None,
        units: Mapping[str, str] | None = None,
    ) -> pd.DataFrame:
        """Return one row per hour of each stay: `stay_id`, `hour`, `prediction` and model details.

        `measurements` has `stay_id` and `hour` (since admission; fractions are fine), and then either one
        column per concept or the columns `concept` and `value`. Static concepts such as age may be there, or
        in `stays`, which has one row per `stay_id`. `units` declares units, as in {"crea": "µmol/L"}.
        An optional `end_hour` in `measurements` ends an infusion, and `death_hour` in `stays` a stay.

        Absent inputs and unseen categories give a `DataWarning`. A wrong unit raises `InputError`.
        """
        cohort = self._build_cohort(measurements, stays, units)
        predictions = predict_cohort(self.bundle, cohort, self.gamma, units or ())
        emit_data_warnings(predictions.notes)
        return _restore_stay_ids(predictions.frame, measurements)

    def features(
        self,
        measurements: pd.DataFrame,
        stays: pd.DataFrame | None = None,
        units: Mapping[str, str] | None = None,
    ) -> pd.DataFrame:
        """The estimator's input at each hour, indexed by `stay_id` and `hour`, for native exports."""
        cohort = self._build_cohort(measurements, stays, units)
        check_inputs(self.bundle, cohort, units or ())
        rows = cohort.select_alive_rows(cohort.build_hourly_rows())
        keys = pd.DataFrame(
            {"stay_id": cohort.stays["stay_id"].take(rows.stay).array, "hour": rows.second / HOUR}
        )
        index = pd.MultiIndex.from_frame(_restore_stay_ids(keys, measurements))
        return build_native_inputs(self.estimator, self.bundle.recipe.features(cohort, rows)).set_axis(index)

    def _build_cohort(
        self, measurements: pd.DataFrame, stays: pd.DataFrame | None, units: Mapping[str, str] | None
    ) -> Cohort:
        settings = self.bundle.settings
        concepts = load_concepts(settings["concepts"], Cleaning(**settings["cleaning"]))
        concepts = apply_training_convention(concepts, self.bundle.recipe.concepts)
        return build_cohort_from_frames(measurements, stays, units or {}, concepts)


def load_model(path: str | os.PathLike[str], gamma: float | None = None) -> PortableModel:
    """Read a file from `icuboost export` or `icuboost adapt`. `gamma` selects another stored model."""
    bundle = read_bundle(Path(path))
    return PortableModel(bundle, bundle.resolve_gamma(gamma))


def _restore_stay_ids(frame: pd.DataFrame, measurements: pd.DataFrame) -> pd.DataFrame:
    """Replace the cohort's text ids with the caller's original ids, so that the frames join."""
    original_ids = measurements["stay_id"].drop_duplicates()
    ids = as_ids(original_ids)
    is_first = ~ids.duplicated().to_numpy()  # one id may have several spellings
    return frame.assign(
        stay_id=original_ids.array[is_first][pd.Index(ids[is_first]).get_indexer(frame["stay_id"])]
    )
