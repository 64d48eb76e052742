"""The SaO2 sensors' features: signals up to the row's time, and blood gases up to the gap before it."""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import pandas as pd

from icuboost.arrays import FloatArray, IntArray, State
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import HOUR, Cohort, Rows
from icuboost.cohort.hourly import get_static_values
from icuboost.cohort.lags import NO_INDEX, Timeline, take_values

# Of the readings that are at least the gap old:
LAST_COLUMN = "sao2__last"
EARLIER_COLUMN = "sao2__earlier"  # the last that is another hour older, or else the first
FIRST_COLUMN = "sao2__first"
MEAN_COLUMN = "sao2__mean"
AGE_COLUMN = "sao2__age"  # of the last, in hours

ELAPSED_COLUMN = "time__hours"  # since admission
MASS_COLUMN = "weight__kg"

HALF_LIFE = 3  # samples, in the means that favour recent ones


def format_lag_column(signal: str, lag: int) -> str:
    return f"{signal}__lag_{lag}h"


@dataclass(frozen=True, kw_only=True)
class SensorRecipe:
    sao2: Concept
    weight: Concept
    signals: tuple[Concept, ...]
    uptake_signal: str | None  # one of the signals
    lags: tuple[int, ...]  # hours
    blood_gases: tuple[Concept, ...]  # besides SaO2; they obey the same gap
    gap_hours: float

    @property
    def concepts(self) -> tuple[Concept, ...]:
        return (self.sao2, self.weight, *self.signals, *self.blood_gases)

    @property
    def signal_names(self) -> list[str]:
        return [signal.name for signal in self.signals]

    def get_gap_seconds(self, cohort: Cohort) -> int:
        """Two times that were rounded to a grid may lie one step closer than they seem."""
        return round(self.gap_hours * HOUR) + cohort.time_resolution_seconds

    def features(self, cohort: Cohort, rows: Rows) -> pd.DataFrame:
        """Float32 columns. The SaO2 columns are NaN in rows without a reading that is old enough."""
        readings, gap_seconds = Timeline(cohort, self.sao2), self.get_gap_seconds(cohort)
        last = readings.find_latest_index(rows, gap_seconds)
        columns = self.compute_history_features(readings, rows, last, gap_seconds)
        columns |= {ELAPSED_COLUMN: rows.second / HOUR, MASS_COLUMN: self._get_body_mass(cohort, rows)}
        at_reading = Rows(rows.stay[last != NO_INDEX], readings.second[last[last != NO_INDEX]])
        timelines = {
            concept.name: Timeline(cohort, concept) for concept in (*self.signals, *self.blood_gases)
        }
        for name in self.signal_names:
            signal = timelines[name]
            columns |= {
                format_lag_column(name, lag): signal.find_lagged_value(rows, lag).astype(np.float32)
                for lag in self.lags
            }
            current, at_last_reading = signal.find_latest_value(rows), np.full(len(rows), np.nan)
            at_last_reading[last != NO_INDEX] = signal.find_latest_value(at_reading)
            columns |= {f"{name}__latest": current, f"{name}__change": current - at_last_reading}
        for concept in self.blood_gases:
            gas = timelines[concept.name]
            gas_index = gas.find_latest_index(rows, gap_seconds)
            columns[f"{concept.name}__last"] = take_values(gas.value, gas_index)
            columns[f"{concept.name}__mean"] = take_values(gas.compute_running_mean(gas.value), gas_index)
        if {"po2", "fio2"} <= set(timelines):
            columns |= self._compute_oxygenation(timelines["po2"], timelines["fio2"], rows, gap_seconds)
        return pd.DataFrame(columns, dtype=np.float32)

    def compute_history_features(
        self, readings: Timeline, rows: Rows, last: IntArray, gap_seconds: int
    ) -> dict[str, FloatArray]:
        """The SaO2 columns, from the readings up to the index `last`."""
        first = np.where(last == NO_INDEX, NO_INDEX, readings.get_first_index(rows))
        earlier = readings.find_latest_index(rows, gap_seconds + HOUR)
        value = readings.value
        grouped, mean = readings.group_by_stay(value), readings.compute_running_mean(value)
        sd = np.sqrt(np.maximum(readings.compute_running_mean(value**2) - mean**2, 0))
        return {
            LAST_COLUMN: take_values(value, last),
            EARLIER_COLUMN: take_values(value, np.where(earlier == NO_INDEX, first, earlier)),
            FIRST_COLUMN: take_values(value, first),
            MEAN_COLUMN: take_values(mean, last),
            AGE_COLUMN: (rows.second - take_values(readings.second, last)) / HOUR,
            "sao2__recent": take_values(readings.compute_ewma(value, HALF_LIFE), last),
            "sao2__min": take_values(grouped.cummin(), last),
            "sao2__max": take_values(grouped.cummax(), last),
            "sao2__sd": take_values(sd, np.where(last == first, NO_INDEX, last)),
            "sao2__count": take_values(grouped.cumcount() + 1, last),
        }

    def _compute_oxygenation(
        self, po2: Timeline, fio2: Timeline, rows: Rows, gap_seconds: int
    ) -> dict[str, FloatArray]:
        """The earlier P/F ratio, and the PaO2 that it would give at the current FiO2."""
        ratio = 100 * po2.value / fio2.find_latest_value(Rows(po2.stay, po2.second))
        gas_index, fio2_fraction = (
            po2.find_latest_index(rows, gap_seconds),
            fio2.find_latest_value(rows) / 100,
        )
        last, recent = (
            take_values(ratio, gas_index),
            take_values(po2.compute_ewma(ratio, HALF_LIFE), gas_index),
        )
        return {
            "po2__last_per_fio2": last,
            "po2__recent_per_fio2": recent,
            "po2__expected_from_last": last * fio2_fraction,
            "po2__expected_from_recent": recent * fio2_fraction,
        }

    def _get_body_mass(self, cohort: Cohort, rows: Rows) -> FloatArray:
        """Return the latest measured weight in kg, or else the weight on admission."""
        measured = Timeline(cohort, self.weight).find_latest_value(rows)
        mass = np.where(np.isnan(measured), get_static_values(cohort, self.weight.name, rows), measured)
        low, high = self.weight.bounds
        return np.where((mass >= low) & (mass <= high), mass, np.nan)

    def to_state(self) -> State:
        state = asdict(self)
        return state | {name: list(state[name]) for name in ("signals", "lags", "blood_gases")}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            sao2=Concept(**state["sao2"]),
            weight=Concept(**state["weight"]),
            signals=tuple(Concept(**signal) for signal in state["signals"]),
            uptake_signal=state["uptake_signal"],
            lags=tuple(state["lags"]),
            blood_gases=tuple(Concept(**gas) for gas in state["blood_gases"]),
            gap_hours=state["gap_hours"],
        )
