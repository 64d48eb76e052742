"""Whether each ICU stay's own hospitalization ends in death, and when the patient dies."""

import numpy as np
import pandas as pd

from icuboost.cohort.misplaced_times import LONG_STAY_DAYS
from icuboost.sources.meds.events import filter_by_code, find_first_times, find_nearest_events
from icuboost.sources.meds.mapping import DEATH_CODE, CodeMapping

_END_OF_DAY_OFFSET = pd.Timedelta(days=1) - pd.Timedelta(seconds=1)


def find_death_labels(stays: pd.DataFrame, events: pd.DataFrame, mapping: CodeMapping) -> pd.Series:
    """1 for a death by the hospital discharge, or by the ICU discharge; NaN if that time is unknown."""
    end = stays["discharged"]
    if mapping.hospital_discharge:
        end = _find_hospital_discharges(
            stays, filter_by_code(events, mapping.hospital_discharge), events, mapping
        )
    died = find_first_times(stays, filter_by_code(events, mapping.death)) <= end
    return died.astype(np.float64).where(end.notna())


def find_death_times(stays: pd.DataFrame, events: pd.DataFrame, mapping: CodeMapping) -> pd.Series:
    """The earlier of MEDS_DEATH and the mapping's code, unless MEDS_DEATH has an exact time within a day.

    MIMIC-IV times some discharges of the dead at 00:01, up to a day before the death.
    A time at midnight is known only by its date, so it counts from the end of that day.
    """
    standard, mapped = (
        find_first_times(stays, filter_by_code(events, code)) for code in (DEATH_CODE, mapping.death)
    )
    is_exact = (standard != standard.dt.normalize()) & (standard - mapped <= _END_OF_DAY_OFFSET)
    times = [time.mask(time == time.dt.normalize(), time + _END_OF_DAY_OFFSET) for time in (standard, mapped)]
    return pd.concat(times, axis=1).min(axis=1).mask(is_exact, standard)


def _find_hospital_discharges(
    stays: pd.DataFrame, discharges: pd.DataFrame, events: pd.DataFrame, mapping: CodeMapping
) -> pd.Series:
    """The discharge with the stay's hospital_stay_id, or else the next one if it is the stay's own."""
    following = find_nearest_events(stays, stays["admitted"], discharges, "forward")
    time, icu_end = following["time"], stays["discharged"].fillna(stays["admitted"])
    is_other_admission = time - icu_end > pd.Timedelta(days=LONG_STAY_DAYS)
    if mapping.hospital_admission:
        # A hospital admission may be recorded after its ICU admission, but not after the ICU discharge.
        admissions = filter_by_code(events, mapping.hospital_admission)
        is_other_admission |= find_nearest_events(stays, icu_end, admissions, "forward")["time"] < time
    if "hospital_stay_id" not in stays:
        return time.mask(is_other_admission)
    keys = ["subject_id", "hospital_stay_id"]
    is_other_admission |= stays["hospital_stay_id"].notna() & following["hospital_stay_id"].notna()
    matched = stays[keys].join(discharges.groupby(keys)["time"].max(), on=keys)["time"]
    return matched.fillna(time.mask(is_other_admission))
