"""DataFrames and estimators in an experiment. The config holds a placeholder for each, never the object."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort
from icuboost.config.schema import UnknownSettingError
from icuboost.errors import InputError
from icuboost.plugins.contracts import Dataset
lazy from icuboost.plugins.datasets.table import TableDataset
lazy from icuboost.plugins.models.estimator import EstimatorModel, create_estimator_model


@dataclass(frozen=True)
class FrameDataset:
    """`dataset=table`, with DataFrames in place of the files that `frames` names by setting."""

    table: TableDataset
    frames: Mapping[str, pd.DataFrame] = field(repr=False, compare=False)

    def load(self, concepts: Mapping[str, Concept]) -> Cohort:
        return self.table.load(concepts, self.frames)


def attach_frames(dataset: Dataset, name: str, objects: Mapping[str, Any]) -> Dataset:
    frames = {key: value for key, value in objects.items() if key.startswith("dataset.")}
    if not frames:
        return dataset
    if not isinstance(dataset, TableDataset):
        raise InputError(
            f"A DataFrame is read as dataset=table, but the dataset here is {name}. "
            f"Remove dataset={name}, or pass the path of its files."
        )
    return FrameDataset(dataset, frames)


def build_estimator_model(section: Mapping[str, Any], estimator: Any) -> EstimatorModel:
    """The other keys of the config's `model` section are parameters of `estimator`."""
    parameters = dict(section)
    name = parameters.pop("name")
    if estimator is None:
        raise InputError(
            f"model={name} was a scikit-learn estimator, which a config does not store. Pass it again, as in "
            "icuboost.run_experiment(config=FILE, model=estimator), or choose another with model=NAME."
        )
    valid_keys = list(estimator.get_params())
    for key in parameters.keys() - valid_keys:
        raise UnknownSettingError(f"model.{key}", f"model={name}", valid_keys)
    return create_estimator_model(name, estimator, parameters)
