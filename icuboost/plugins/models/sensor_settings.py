"""The settings that all SaO2 sensors share: the input columns and the tree parameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from icuboost.cohort import sensor_recipe as column
from icuboost.cohort.sensor_recipe import SensorRecipe, format_lag_column
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError, format_list, require, require_choice, suggest_name
from icuboost.estimators.sensor.inputs import SensorColumns
from icuboost.sources.synthetic_ventilator import SIGNALS as GAS_RIG

if TYPE_CHECKING:
    import optuna

TREE_SETTINGS = (
    "learning_rate",
    "max_depth",
    "min_child_weight",
    "reg_lambda",
    "reg_alpha",
    "subsample",
    "colsample_bytree",
)


@dataclass(frozen=True, kw_only=True)
class SensorSettings:
    lags: dict[str, list[int]]
    other_lags: list[int]
    uptake_lags: list[int]
    trees_see_uptake: bool
    hidden: list[str]
    n_estimators: int
    early_stopping_rounds: int
    learning_rate: float
    max_depth: int
    min_child_weight: float
    reg_lambda: float
    reg_alpha: float
    subsample: float
    colsample_bytree: float

    def __post_init__(self) -> None:
        self._require_settings(
            "n_estimators early_stopping_rounds max_depth", "at least 1", lambda value: value >= 1
        )
        self._require_settings(
            "min_child_weight reg_lambda reg_alpha", "at least 0", lambda value: 0 <= value < np.inf
        )
        self._require_settings(
            "learning_rate subsample colsample_bytree", "in (0, 1]", lambda value: 0 < value <= 1
        )
        self._require_settings("uptake_lags", "one or more hours", bool)

    def check(self, table: TaskTable) -> Sequence[str]:
        columns, recipe = self.select_columns(table), get_sensor_recipe(table)
        notes = []
        if missing := [name for name in self.lags if name not in recipe.signal_names]:
            notes.append(
                f"The table lacks the gas-rig signals {format_list(missing)}, so their lags are unused."
            )
        if not columns.uptake:
            notes.append("The dataset has no oxygen-uptake signal, so the cOUR term is zero.")
        elif table.features[column.MASS_COLUMN].isna().all():
            notes.append("No patient has a body mass, so the cOUR term is zero.")
        return notes

    def suggest(self, trial: optuna.Trial, table: TaskTable) -> Mapping[str, Any]:
        return {
            "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.2, log=True),
            "max_depth": trial.suggest_int("max_depth", 2, 6),
            "min_child_weight": trial.suggest_float("min_child_weight", 0.5, 200, log=True),
            "reg_lambda": trial.suggest_float("reg_lambda", 0.1, 200, log=True),
            "reg_alpha": trial.suggest_float("reg_alpha", 0.01, 20, log=True),
            "subsample": trial.suggest_float("subsample", 0.5, 1),
            "colsample_bytree": trial.suggest_float("colsample_bytree", 0.3, 1),
            "hidden": [*self.hidden, *self._suggest_hidden_inputs(trial, table)],
        }

    def select_columns(self, table: TaskTable) -> SensorColumns:
        recipe = get_sensor_recipe(table)
        uptake = recipe.uptake_signal
        sampled = _list_lag_columns(recipe, uptake, self.uptake_lags, "uptake_lags") if uptake else []
        return SensorColumns(
            inputs=self._drop_hidden_inputs(
                [*self._list_unlagged_inputs(table), *self._list_lagged_inputs(recipe)], table
            ),
            last=column.LAST_COLUMN,
            mean=column.MEAN_COLUMN,
            age=column.AGE_COLUMN,
            mass=column.MASS_COLUMN,
            uptake=tuple(sampled),
            gap_hours=recipe.gap_hours,
        )

    def _list_unlagged_inputs(self, table: TaskTable) -> list[str]:
        return [
            column.LAST_COLUMN,
            column.EARLIER_COLUMN,
            column.FIRST_COLUMN,
            column.ELAPSED_COLUMN,
            column.MASS_COLUMN,
        ]

    def _list_lagged_inputs(self, recipe: SensorRecipe) -> list[str]:
        for name in self.lags:
            if name == recipe.uptake_signal:
                raise InputError(
                    f"model.lags contains the uptake signal {name}. Use model.uptake_lags instead."
                )
            if name not in recipe.signal_names and name not in GAS_RIG:
                raise InputError(
                    f"model.lags names {name!r}, which is not one of task.signals. "
                    + suggest_name(name, recipe.signal_names)
                )
        inputs = []
        for name in recipe.signal_names:
            if name in self.lags:
                inputs += _list_lag_columns(recipe, name, self.lags[name], f"lags.{name}")
            elif name != recipe.uptake_signal:
                inputs += _list_lag_columns(recipe, name, self.other_lags, "other_lags")
            elif self.trees_see_uptake:
                inputs += _list_lag_columns(recipe, name, self.uptake_lags, "uptake_lags")
        return inputs

    def _drop_hidden_inputs(self, inputs: list[str], table: TaskTable) -> tuple[str, ...]:
        valid_names = dict.fromkeys([*map(parse_concept_name, table.features), *table.features])
        for name in self.hidden:
            require_choice("model.hidden", name, valid_names)
        kept = tuple(name for name in inputs if not {name, parse_concept_name(name)} & set(self.hidden))
        if not kept:
            raise InputError(f"model.hidden={self.hidden} excludes every input. Remove an entry.")
        return kept

    def _suggest_hidden_inputs(self, trial: optuna.Trial, table: TaskTable) -> list[str]:
        """Suggest inputs to exclude: a signal, its past lags, or any other input except the first."""
        groups: dict[str, list[str]] = {}
        for name in self.select_columns(table).inputs:
            concept = parse_concept_name(name)
            groups.setdefault(name if concept == "sao2" else concept, []).append(name)
        hidden = []
        for group, names in list(groups.items())[1:]:
            past = [
                name
                for lag in get_sensor_recipe(table).lags
                if lag and (name := format_lag_column(group, lag)) in names
            ]
            choices = {"all": [], "none": [group]} | ({"no_past_lags": past} if past else {})
            hidden += choices[trial.suggest_categorical(f"keep/{group}", list(choices))]
        return hidden

    def _build_tree_parameters(self, seed: int) -> dict[str, Any]:
        return {name: getattr(self, name) for name in TREE_SETTINGS} | {"tree_method": "hist", "seed": seed}

    def _require_settings(self, names: str, expected: str, is_valid: Callable[[Any], bool]) -> None:
        for name in names.split():
            require(is_valid(getattr(self, name)), f"model.{name}", getattr(self, name), expected)


def get_sensor_recipe(table: TaskTable) -> SensorRecipe:
    if not isinstance(table.recipe, SensorRecipe):
        raise InputError("This model is an SaO2 sensor. Use it with task=sao2, or choose another model.")
    return table.recipe


def parse_concept_name(name: str) -> str:
    return name.rpartition("__")[0]


def _list_lag_columns(recipe: SensorRecipe, signal: str, lags: Sequence[int], setting: str) -> list[str]:
    if missing := sorted(set(lags) - set(recipe.lags)):
        raise InputError(
            f"model.{setting} requests the lags {format_list(missing)}, but the table has only "
            f"{format_list(recipe.lags, max_count=40)}. Change it, or add them to task.lags."
        )
    return [format_lag_column(signal, lag) for lag in sorted(set(lags))]
