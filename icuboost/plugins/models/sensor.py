"""The SaO2 sensors: the paper's X0, XP and v4, and v5."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from icuboost.cohort.sensor_recipe import format_lag_column
from icuboost.cohort.table import TaskTable
from icuboost.errors import require_choice
from icuboost.estimators.sensor.environments import PATCHED_ENVIRONMENT
from icuboost.estimators.sensor.inputs import LabelledRows
from icuboost.estimators.sensor.paper import PaperMethod
from icuboost.estimators.sensor.trees import TreeTrainer
from icuboost.estimators.sensor.v5 import IntervalSensor, V5Method
from icuboost.estimators.sensor.virtual_sensor import VirtualSensor
from icuboost.plugins.contracts import Fitted, Training
from icuboost.plugins.models.sensor_settings import SensorSettings, get_sensor_recipe, parse_concept_name
from icuboost.sources.synthetic_ventilator import UPTAKE_SIGNAL as GAS_RIG_UPTAKE

if TYPE_CHECKING:
    import optuna


@dataclass(frozen=True, kw_only=True)
class PaperSensor(SensorSettings):
    path_settings: ClassVar[tuple[str, ...]] = ("beta", "beta1")

    backend: str
    patient_anchor: str
    beta: float
    beta1: float
    weight_floor: float
    weight_power: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("model.backend", self.backend, ("stock", "patched"))
        require_choice("model.patient_anchor", self.patient_anchor, ("last_reading", "calibrated"))
        self._require_settings("beta weight_floor", "from 0 to 1", lambda value: 0 <= value <= 1)
        self._require_settings("beta1", "a finite number", np.isfinite)
        self._require_settings("weight_power", "from 0 to 12", lambda value: 0 <= value <= 12)
        if self.backend == "patched":
            PATCHED_ENVIRONMENT.check_installation()

    def check(self, table: TaskTable) -> Sequence[str]:
        notes, uptake = list(super().check(table)), get_sensor_recipe(table).uptake_signal
        if self.beta1 and uptake not in (None, GAS_RIG_UPTAKE):
            notes.append(
                f"model.beta1={self.beta1:g} multiplies {uptake} as it is. The paper's value fits its own "
                "device only; set it to 0, or use model=v5, which estimates it."
            )
        return notes

    def suggest(self, trial: optuna.Trial, table: TaskTable) -> Mapping[str, Any]:
        values = dict(super().suggest(trial, table))
        # A coefficient of zero is what makes a scenario X0, so it stays zero.
        if self.beta:
            values["beta"] = trial.suggest_float("beta", 0, 0.8)
        if self.beta1 and get_sensor_recipe(table).uptake_signal:
            values["beta1"] = self.beta1 * trial.suggest_float("beta1_factor", 0, 3)
        return values

    def build_method(self, table: TaskTable, seed: int) -> PaperMethod:
        parameters = self._build_tree_parameters(seed) | {
            "objective": "reg:squarederror",
            "eval_metric": "rmse",
        }
        environment = PATCHED_ENVIRONMENT if self.backend == "patched" else None
        if environment:
            parameters |= {"custom_b": self.beta, "custom_b1": self.beta1}
        return PaperMethod(
            columns=self.select_columns(table),
            boosting=TreeTrainer(parameters, self.n_estimators, self.early_stopping_rounds, environment),
            calibrated=self.patient_anchor == "calibrated",
            beta=self.beta,
            beta1=self.beta1,
            weight_floor=self.weight_floor,
            weight_power=self.weight_power,
        )

    def fit(self, training: Training) -> VirtualSensor:
        early_stopping_rows = None if training.watched is None else build_labelled_rows(training.watched)
        return self.build_method(training.table, training.seed).fit(
            self.select_training_rows(training.table), training.seed, early_stopping_rows
        )

    def select_training_rows(self, table: TaskTable) -> LabelledRows:
        return build_labelled_rows(table)

    def fit_path(self, training: Training, variants: Sequence[Self]) -> list[Fitted]:
        """The blend has no part in training, so X0 and XP share one set of trees."""
        sensor = self.fit(training)
        return [replace(sensor, beta=variant.beta, beta1=variant.beta1) for variant in variants]


@dataclass(frozen=True, kw_only=True)
class V5Sensor(SensorSettings):
    interval_level: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_settings("interval_level", "between 0 and 1", lambda value: 0 < value < 1)

    def fit(self, training: Training) -> IntervalSensor:
        table = training.table
        parameters = self._build_tree_parameters(training.seed) | {"eval_metric": "mape", "max_bin": 64}
        method = V5Method(
            columns=self.select_columns(table),
            boosting=TreeTrainer(parameters, self.n_estimators, self.early_stopping_rounds),
            interval_level=self.interval_level,
            bounds=get_sensor_recipe(table).sao2.bounds,
        )
        early_stopping_rows = None if training.watched is None else build_labelled_rows(training.watched)
        return method.fit(self.select_training_rows(table), training.seed, early_stopping_rows)

    def select_training_rows(self, table: TaskTable) -> LabelledRows:
        # The prior is fitted without history, even if protocol=paper backfills it for warm-up rows.
        return _concatenate_tables(
            [*_list_tables_with_history(table), *([_mask_history(table.warm_up)] if table.warm_up else [])]
        )

    def _list_unlagged_inputs(self, table: TaskTable) -> list[str]:
        recipe = get_sensor_recipe(table)
        lagged = {format_lag_column(signal, lag) for signal in recipe.signal_names for lag in recipe.lags}
        excluded_signal = None if self.trees_see_uptake else recipe.uptake_signal
        return [
            name
            for name in table.features
            if name not in lagged and parse_concept_name(name) != excluded_signal
        ]


def build_labelled_rows(table: TaskTable) -> LabelledRows:
    """The rows that have a history. Under the paper's protocol the warm-up rows are among them."""
    return _concatenate_tables(_list_tables_with_history(table))


def _list_tables_with_history(table: TaskTable) -> list[TaskTable]:
    return [table, table.warm_up] if table.optimistic and table.warm_up else [table]


def _mask_history(table: TaskTable) -> TaskTable:
    nan_columns = {name: np.float32(np.nan) for name in table.features if parse_concept_name(name) == "sao2"}
    return replace(table, features=table.features.assign(**nan_columns))


def _concatenate_tables(tables: Sequence[TaskTable]) -> LabelledRows:
    return LabelledRows(
        pd.concat([table.features for table in tables], ignore_index=True),
        np.concatenate([table.label for table in tables]),
        np.concatenate([table.patient for table in tables]),
    )
