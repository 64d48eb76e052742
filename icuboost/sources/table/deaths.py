"""Each stay's time of death, and death labels that belong to another hospitalization."""

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray
from icuboost.cohort.data import HOUR
from icuboost.cohort.misplaced_times import LONG_STAY_DAYS
from icuboost.errors import InputError, format_count
from icuboost.sources.table.dates import SECONDS_PER_DAY, is_date_column, parse_timestamps
from icuboost.sources.table.stays import JoinedTable, StayIndex
from icuboost.sources.table.time_alignment import TimeAligner

MAX_DAYS_TO_DEATH = 60  # from the end of a stay to a death that can be of the same hospitalization


def read_death_hours(stays: StayIndex, aligner: TimeAligner) -> FloatArray | None:
    """Each stay's time of death in hours since admission, or NaN; None without a usable column."""
    for table in stays.iterate_tables():
        if "death_time" in table.layout:
            try:
                hours = _parse_death_times(table, stays, aligner)
            except InputError as error:
                raise InputError(
                    f"{error} If the column is not death_time, list it under `ignore` in dataset.mapping."
                ) from error
            if hours is not None and not np.isnan(hours).all():
                return _mask_placeholders(hours, stays)
    return None


def _mask_placeholders(hours: FloatArray, stays: StayIndex) -> FloatArray:
    """A survivor's 1900-01-01 must not exclude the stay as dead on admission."""
    is_placeholder = hours < -LONG_STAY_DAYS * 24
    if count := int(is_placeholder.sum()):
        stays.notes.add_note(
            f"death_time is not used for {format_count(count, 'stay')}, as it precedes the admission by over "
            f"{LONG_STAY_DAYS} days."
        )
    return np.where(is_placeholder, np.nan, hours)


def _parse_death_times(table: JoinedTable, stays: StayIndex, aligner: TimeAligner) -> FloatArray | None:
    times = aligner.read_times(table, "death_time")
    if np.isnan(times.second).all():
        return None
    if times.kind == "elapsed":
        aligner.require_explicit_unit(table, "death_time", times)
        hours = stays.reduce_per_stay(times.column, pd.Series(times.second / HOUR), table.stay).to_numpy()
        # A patient-level elapsed time is ambiguous if the patient has several admissions.
        return np.where(_has_other_stays(stays), np.nan, hours) if stays.is_per_patient(table) else hours
    if np.isnan(admissions := aligner.get_admission_timestamps()).all():
        stays.notes.add_note(
            "The time of death is a timestamp, so it is not used without a column `admitted`."
        )
        return None
    if not times.has_dates_only:
        aligner.require_same_timezone(times)
    # Midnight means an unknown time of day. Use the end of that day, so that no measurement is dropped.
    is_date = np.full(len(times.second), times.has_dates_only)
    if is_date_column(times.column):
        is_date = times.column.to_cell_mask(parse_timestamps(times.column)[0] % SECONDS_PER_DAY == 0)
    seconds = pd.Series(times.second + is_date * (SECONDS_PER_DAY - 1))
    return (stays.reduce_per_stay(times.column, seconds, table.stay).to_numpy() - admissions) / HOUR


def mask_later_deaths(
    label: pd.Series,
    stays: StayIndex,
    aligner: TimeAligner,
    death_hours: FloatArray | None,
    is_per_patient: bool,
) -> pd.Series:
    """Mask a patient-level `death` label for stays that end over MAX_DAYS_TO_DEATH before the death.

    A stay-level label is the user's definition, and is never changed.
    """
    admissions = aligner.get_admission_timestamps()
    patient = pd.factorize(stays.get_patient_ids(), use_na_sentinel=False)[0]
    last_admission = pd.Series(admissions).groupby(patient).transform("max").to_numpy()
    alive_until = (last_admission - admissions) / HOUR
    if death_hours is not None:
        alive_until = np.fmax(alive_until, death_hours)
    is_death = (label == 1).to_numpy()
    is_later = is_death & (alive_until - aligner.end_hours > MAX_DAYS_TO_DEATH * 24)
    if count := int(is_later.sum()):
        description = (
            f"for {format_count(count, 'stay')} that the patient outlived by over {MAX_DAYS_TO_DEATH} days"
        )
        stays.notes.add_note(
            f"death is given for each patient, so it is unknown {description}. To predict later deaths, "
            "give it for each stay, or rename the column and name it in task.label."
            if is_per_patient
            else f"death is 1 {description}, so it includes deaths after the hospitalization."
        )
    may_be_earlier = is_death & ~is_later & _has_other_stays(stays) & (admissions != last_admission)
    if is_per_patient and (count := int(may_be_earlier.sum())):
        stays.notes.add_note(
            f"death is given for each patient, so it is also 1 for {format_count(count, 'stay')} that may "
            "belong to an earlier hospitalization. To predict death in hospital, give it for each stay."
        )
    return label.mask(is_later & is_per_patient)


def _has_other_stays(stays: StayIndex) -> BoolArray:
    return stays.get_patient_ids().duplicated(keep=False).to_numpy()
