"""The ICU stays of an event stream, and the events that belong to each."""

import numpy as np
import pandas as pd

from icuboost.arrays import IntArray
from icuboost.sources.meds.deaths import find_death_labels, find_death_times
from icuboost.sources.meds.events import filter_by_code, find_first_times, find_nearest_events, pair_events
from icuboost.sources.meds.mapping import BIRTH_CODE, INSURANCE_CODE, CodeMapping

ONE_HOUR = pd.Timedelta(hours=1)
_LOOKBACK_WINDOW = pd.Timedelta(days=7)  # the kidney label's baseline reaches this far back
_ONE_YEAR = pd.Timedelta(days=365.25)


def build_icu_stays(events: pd.DataFrame, mapping: CodeMapping) -> pd.DataFrame:
    """One row for each admission. A stay that is not yet discharged lasts to its last measurement."""
    admissions = filter_by_code(events, mapping.admission).drop_duplicates(["subject_id", "time"])
    transfers = pd.concat(
        [admissions.assign(ends=False), filter_by_code(events, mapping.discharge).assign(ends=True)]
    )
    starts = pair_events(transfers, ["subject_id"]).reset_index(drop=True)
    patient_id = starts["patient_id"].astype("str")
    stay_id = patient_id + "-" + (starts.groupby("subject_id").cumcount() + 1).astype("str")
    unit = starts["ward"] if "ward" in starts else _extract_code_suffix(starts, mapping.admission)
    stays = pd.DataFrame(
        {
            "subject_id": starts["subject_id"],
            "patient_id": patient_id,
            "stay_id": starts["stay_id"].fillna(stay_id) if "stay_id" in starts else stay_id,
            "environment": unit,
            "ward": unit,
            "admitted": starts["time"],
            "discharged": starts["until"],
            "last_hour": (starts["until"] - starts["time"]) / ONE_HOUR,
            "age": (starts["time"] - find_first_times(starts, filter_by_code(events, BIRTH_CODE)))
            / _ONE_YEAR,
            **{name: starts[name] for name in ("site", "hospital_stay_id") if name in starts},
        }
    )
    if mapping.hospital_admission:
        admitted = stays["admitted"]
        hospital_admission = find_nearest_events(
            stays, admitted, filter_by_code(events, mapping.hospital_admission), "backward"
        )
        insurance_event = find_nearest_events(
            stays, admitted, filter_by_code(events, INSURANCE_CODE), "backward"
        )
        insurance = _extract_code_suffix(insurance_event, INSURANCE_CODE).where(
            insurance_event["time"] >= hospital_admission["time"]
        )
        stays = stays.assign(
            adm=_extract_code_suffix(hospital_admission, mapping.hospital_admission),
            insurance=hospital_admission["insurance"].astype("str").fillna(insurance),
        )
    return stays.assign(
        death=find_death_labels(stays, events, mapping),
        death_hour=(find_death_times(stays, events, mapping) - stays["admitted"]) / ONE_HOUR,
    ).drop(columns="hospital_stay_id", errors="ignore")


def match_events_to_stays(events: pd.DataFrame, stays: pd.DataFrame) -> tuple[IntArray, IntArray]:
    """Each pair of an event and a stay that it falls into or precedes by up to a week, as indices.

    The events have times, and are in order of subject and time. One may be in the history of several stays.
    """
    subject, time = events["subject_id"].to_numpy(), events["time"].to_numpy()
    stay_subject = stays["subject_id"].to_numpy()
    bounds = zip(
        np.searchsorted(subject, stay_subject),
        np.searchsorted(subject, stay_subject, side="right"),
        (stays["admitted"] - _LOOKBACK_WINDOW).to_numpy(),
        stays["discharged"].to_numpy(),  # NaT sorts after every time
        strict=True,
    )
    indices = [
        begin + np.arange(time[begin:end].searchsorted(since), time[begin:end].searchsorted(until, "right"))
        for begin, end, since, until in bounds
    ]
    return np.concatenate(indices), np.repeat(np.arange(len(stays), dtype=np.int32), list(map(len, indices)))


def _extract_code_suffix(events: pd.DataFrame, mapped: str) -> pd.Series:
    """The part of each code that follows the mapped one."""
    rest = events["code"].astype("str").str.removeprefix(mapped).str.removeprefix("//")
    return rest.str.replace("//.*", "", regex=True).replace("", np.nan)
