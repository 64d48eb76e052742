"""One export: its stays, and its measurements in hours since admission."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from icuboost.arrays import FloatArray
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import HOUR
from icuboost.cohort.misplaced_times import find_misplaced_times
from icuboost.cohort.stays import to_numbers
from icuboost.sources.body_weight import find_weights
from icuboost.sources.ricu.columns import ColumnRule, match_columns
from icuboost.sources.ricu.files import (
    DYNAMIC_FILE,
    OUTCOMES_FILE,
    TimeSeriesFile,
    read_column_names,
    read_stay_table,
    to_hours,
)
from icuboost.sources.ricu.stays import build_stays
from icuboost.sources.ricu.times import infer_interval_seconds, to_interval_end

LABEL_COLUMN = "label"
_DEATH_COLUMN = "death"  # ricu's concept: true at the time of a death in hospital


class RicuExport:
    """`stays` is in the order of `static`. `dropped` counts by (reason, unit)."""

    def __init__(
        self,
        directory: Path,
        static: pd.DataFrame,
        concepts: Mapping[str, Concept],
        prefixed: bool,
        shift_hours: bool,
        dropped: Counter[tuple[str, str]],
    ) -> None:
        self.concepts, self.dropped = concepts, dropped
        self.dynamic = TimeSeriesFile(directory / DYNAMIC_FILE, static.index)
        self.interval_seconds = infer_interval_seconds(self.dynamic.hour) if shift_hours else 0
        columns = [name for name in read_column_names(self.dynamic.path) if name not in ("stay_id", "time")]
        # The anchor paper's pipeline knows only the names of its own export.
        stock_names = shift_hours or not concepts["norepi"].hourly_times
        self.rules = match_columns(columns, concepts, stock_names)
        self.unread = set(columns) - {rule.column for rules in self.rules.values() for rule in rules}

        self.outcomes: TimeSeriesFile | None = None
        if (directory / OUTCOMES_FILE).exists(follow_symlinks=False):
            outcome_columns = read_column_names(directory / OUTCOMES_FILE, required=[LABEL_COLUMN])
            self.unread |= set(outcome_columns) - {"stay_id", "time", LABEL_COLUMN}
            if "time" in outcome_columns:
                self.outcomes, self.rules[LABEL_COLUMN] = (
                    TimeSeriesFile(directory / OUTCOMES_FILE, static.index),
                    [ColumnRule(LABEL_COLUMN)],
                )
            else:
                static = static.assign(
                    **{LABEL_COLUMN: read_stay_table(directory / OUTCOMES_FILE, dropped)[LABEL_COLUMN]}
                )

        stays, list_columns = build_stays(static, directory.name, prefixed)
        self.unread |= set(list_columns)
        hours = pd.Series(to_interval_end(self.dynamic.hour, self.interval_seconds))
        rows = np.flatnonzero((self.dynamic.stay >= 0) & hours.notna())
        description, remedy = f"rows of {self.dynamic.path}", "Its time must be a duration or hours."
        # The builder drops and counts these rows' measurements.
        hours[
            rows[find_misplaced_times(self.dynamic.stay[rows], self.dynamic.hour[rows], description, remedy)]
        ] = np.nan
        ends = hours.groupby(self.dynamic.stay).agg(["min", "max"]).reindex(stays.index)
        self.stays = stays.assign(first_hour=ends["min"].clip(lower=0), last_hour=ends["max"])
        # Stays that reach the export's last time were truncated. The others ended in their last interval.
        self.is_discharged = (ends["max"] < ends["max"].max()) & shift_hours
        if shift_hours:
            self._add_deaths(static)

    def read_measurements(self, name: str) -> pd.DataFrame:
        """The columns stay, hour and value of a concept in `rules`."""
        frame = pd.concat([self._read_column(name, rule) for rule in self.rules[name]], ignore_index=True)
        return frame.drop_duplicates() if len(self.rules[name]) > 1 else frame

    def _read_column(self, name: str, rule: ColumnRule) -> pd.DataFrame:
        file = self.outcomes if name == LABEL_COLUMN and self.outcomes else self.dynamic
        values = file.read_column(rule.column)
        hours = to_interval_end(file.hour[values.index], self.interval_seconds)
        frame = pd.DataFrame({"stay": file.stay[values.index], "hour": hours, "value": values})
        if name == LABEL_COLUMN or self.concepts[name].kind not in ("rate", "indicator"):
            return frame
        concept, hour_count = self.concepts[name], np.full(len(frame), max(self.interval_seconds / HOUR, 1))
        match rule.encoding:
            case "present":
                frame["value"] = 1.0
            case "positive":
                frame["value"] = (to_numbers(values, concept) > 0).astype(np.float64)
            case "duration":
                frame["value"], hour_count = 1.0, hour_count + to_hours(values, file.path).clip(0)
            case "per_kg":
                frame["value"] = self._multiply_by_weight(frame, concept)
        return frame if concept.summed else self._repeat_hourly_rows(frame, hour_count)

    def _multiply_by_weight(self, doses: pd.DataFrame, concept: Concept) -> pd.Series:
        measured = self.read_measurements("weight") if "weight" in self.rules else doses.iloc[:0]
        weight = self.concepts["weight"]
        static = to_numbers(self.stays.get("weight", pd.Series()), weight)
        weights = find_weights(doses[doses["hour"].notna()], measured.dropna(), static, weight)
        per_kg = to_numbers(doses["value"], concept)
        rates = (per_kg * pd.Series(weights, doses.index[doses["hour"].notna()])).mask(per_kg == 0, 0)
        self.dropped[f"{concept.name} per kg without a body mass", "measurements"] += int(rates.isna().sum())
        return rates

    def _repeat_hourly_rows(self, frame: pd.DataFrame, hour_count: FloatArray) -> pd.DataFrame:
        """A blank hour means no treatment, so an entry that lasts longer is repeated, within its stay."""
        if (hour_count < 2).all():
            return frame
        remaining = self.stays["last_hour"].reindex(frame["stay"]).to_numpy() - frame["hour"].to_numpy()
        counts = np.minimum(hour_count, np.nan_to_num(remaining, posinf=0).clip(0) + 1).astype(np.int64)
        repeated = frame.loc[frame.index.repeat(counts)]
        return repeated.assign(hour=repeated["hour"] + repeated.groupby(level=0).cumcount())

    def _add_deaths(self, static: pd.DataFrame) -> None:
        """`death_hour`, from the timed concept `death`, or else from the end of a stay with `death_icu`."""
        hours = pd.Series(np.nan, self.stays.index)
        if "death_icu" in static:
            if "los_icu" in static and static["los_icu"].dtype.kind in "if":
                hours[:] = to_interval_end(24 * static["los_icu"].to_numpy(float), self.interval_seconds)
            died = static["death_icu"].astype("Float64").eq(1).to_numpy(bool, na_value=False)
            hours = hours.fillna(self.stays["last_hour"].where(self.is_discharged)).where(died)
        if _DEATH_COLUMN in self.unread:
            self.unread.remove(_DEATH_COLUMN)
            flags = self.dynamic.read_column(_DEATH_COLUMN)
            rows = flags.index[flags == 1]
            recorded = pd.Series(to_interval_end(self.dynamic.hour[rows], self.interval_seconds))
            recorded = recorded.groupby(self.dynamic.stay[rows]).min().reindex(self.stays.index)
            hours = recorded.fillna(hours)
            if _DEATH_COLUMN not in self.stays and len(flags):
                self.stays[_DEATH_COLUMN] = recorded.notna().astype(np.float64)
        if hours.notna().any():
            self.stays["death_hour"] = hours
