"""SaO2 now, some hours after the last blood gas."""

from dataclasses import dataclass, replace

import pandas as pd

from icuboost.analysis.sensor import analyse_sensor
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort
from icuboost.cohort.sensor_recipe import SensorRecipe
from icuboost.cohort.sensor_table import OXIMETRY, build_sensor_table
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError, require, require_choice, suggest_name
from icuboost.results import Findings

MAX_LOOKBACK_HOURS = 24 * 30
DEFAULT_BLOOD_GASES = ("po2", "pco2", "ph", "lact")


@dataclass(frozen=True, kw_only=True)
class Sao2:
    gap_hours: float
    signals: list[str] | None
    uptake_signal: str | None
    lags: list[int]
    blood_gases: list[str] | None
    desaturated_below: float
    protocol: str = "strict"

    def __post_init__(self) -> None:
        maximum = MAX_LOOKBACK_HOURS
        # With no gap, a row's own reading would be one of its inputs.
        require(
            1 / 60 <= self.gap_hours <= maximum, "task.gap_hours", self.gap_hours, f"from 1/60 to {maximum}"
        )
        in_range = all(0 <= lag <= maximum for lag in self.lags)
        require(bool(self.lags) and in_range, "task.lags", self.lags, f"a list of hours from 0 to {maximum}")
        threshold = self.desaturated_below
        require(1 < threshold <= 100, "task.desaturated_below", threshold, "a saturation in %, such as 90")
        require_choice("protocol", self.protocol, ("strict", "paper"))

    def build(self, cohort: Cohort) -> TaskTable:
        if "sao2" not in cohort.series:
            raise InputError(
                f"task=sao2 needs measurements of sao2, and the dataset {cohort.name} has none. "
                "Map a column to that concept, or try dataset=synthetic_ventilator."
            )
        recipe = self._build_recipe(cohort)
        if recipe.sao2.bounds[0] <= 0:
            raise InputError("concepts.sao2.low must be above 0, because MAPE divides by the reading.")
        cohort.require_plausible_units(concept.name for concept in recipe.concepts)
        table = build_sensor_table(cohort, recipe, borrow_first=self.protocol == "paper")
        if recipe.signals:
            return table
        return replace(
            table, notes=("No signal is named, so only old blood gases are inputs. Set task.signals.",)
        )

    def build_from_recipe(self, cohort: Cohort, recipe: SensorRecipe) -> TaskTable:
        return build_sensor_table(cohort, recipe, borrow_first=False)

    def analyse(
        self, predictions: pd.DataFrame, warm_up: pd.DataFrame | None, folds: pd.DataFrame
    ) -> Findings:
        return analyse_sensor(
            predictions,
            warm_up,
            folds,
            gap_hours=self.gap_hours,
            desaturated_below=self.desaturated_below,
            borrowed=self.protocol == "paper",
        )

    def _build_recipe(self, cohort: Cohort) -> SensorRecipe:
        available = [name for name in cohort.sensor_signals if name in cohort.series]
        names = available if self.signals is None else list(self.signals)
        uptake = self.uptake_signal
        if uptake is None and cohort.uptake_signal in cohort.series:
            uptake = cohort.uptake_signal if self.signals is None or cohort.uptake_signal in names else None
        return SensorRecipe(
            sao2=cohort.concepts["sao2"],
            weight=cohort.concepts["weight"],
            signals=tuple(
                _get_signal_concept(cohort, name) for name in dict.fromkeys([*names, uptake]) if name
            ),
            uptake_signal=uptake,
            lags=tuple(sorted(set(self.lags))),
            blood_gases=self._select_blood_gases(cohort),
            gap_hours=self.gap_hours,
        )

    def _select_blood_gases(self, cohort: Cohort) -> tuple[Concept, ...]:
        available = [name for name in cohort.series if cohort.concepts[name].blood_gas and name != "sao2"]
        defaults = [name for name in DEFAULT_BLOOD_GASES if name in available]
        names = dict.fromkeys(defaults if self.blood_gases is None else self.blood_gases)
        for name in names:
            require_choice("task.blood_gases", name, available)
        return tuple(cohort.concepts[name] for name in names)


def _get_signal_concept(cohort: Cohort, name: str) -> Concept:
    if name not in cohort.series:
        usable = [
            candidate for candidate in cohort.series if not _find_rejection_reason(cohort.concepts[candidate])
        ]
        raise InputError(f"The dataset {cohort.name} has no signal {name!r}. {suggest_name(name, usable)}")
    if reason := _find_rejection_reason(cohort.concepts[name]):
        raise InputError(f"{name} cannot be a signal of the sensor: {reason}. Remove it from task.signals.")
    return cohort.concepts[name]


def _find_rejection_reason(concept: Concept) -> str | None:
    if concept.blood_gas or concept.name == "sao2":
        return "it comes from a blood gas, so it belongs in task.blood_gases, where task.gap_hours applies"
    if concept.name == OXIMETRY:
        return "the sensor works without pulse oximetry, which is scored as a baseline"
    if concept.outcome:
        return "it is assigned with hindsight"
    if concept.is_text or concept.kind == "static":
        return "it is not a numeric time series"
    return None
