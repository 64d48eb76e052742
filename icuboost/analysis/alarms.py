"""Alarm metrics of an early-warning model: event recall, false-alarm rate and lead time.

An alarm fires when the risk exceeds the threshold and the stay is not silenced. It is true if the stay's next
event begins within the horizon, and it counts for that event only. Silencing ends at an event's onset. Only
labelled hours are scored, so rates are per 24 scored hours.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from icuboost.analysis.worst_group import find_breakdown
from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.jit import compile_kernel
from icuboost.metrics.ratios import build_interval_columns, estimate_ratios
from icuboost.privacy import MIN_GROUP_PATIENTS
from icuboost.results import Table

# The fraction of training rows above each threshold, as a multiple of the prevalence.
THRESHOLD_MULTIPLIERS = {"strict": 0.5, "standard": 1.0, "sensitive": 2.0}
STANDARD_THRESHOLD = "standard"
_TOLERANCE_HOURS = 1e-6


def compute_alarm_thresholds(risk: FloatArray, prevalence: float) -> dict[str, float]:
    """Return each threshold as a quantile of `risk`, the predictions on the training rows.

    The thresholds fix the alarm rate, not the recall, which is optimistic on training rows.
    """
    shares = np.minimum(prevalence * np.array(list(THRESHOLD_MULTIPLIERS.values())), 1)
    return dict(zip(THRESHOLD_MULTIPLIERS, np.quantile(risk, 1 - shares).tolist(), strict=True))


@dataclass(frozen=True)
class _AlarmTimeline:
    """The scored rows and the events of the same stays, with patients numbered across both."""

    hour: FloatArray
    segment: IntArray  # equal for the rows of a stay between two of its events
    event: IntArray  # the index of the next event within the horizon, or −1
    lead_hours: FloatArray
    patient: IntArray
    event_patient: IntArray
    days: FloatArray  # scored hours / 24, per patient

    def count_per_patient(self, patient: IntArray) -> FloatArray:
        return np.bincount(patient, minlength=len(self.days)).astype(np.float64)


def build_alarm_tables(
    rows: pd.DataFrame, onsets: pd.DataFrame, thresholds: pd.DataFrame
) -> dict[str, Table]:
    """Tabulate each threshold with and without silencing for one horizon, and the standard one per group.

    `rows` is laid out as `Result.predictions`, in order of stay and time. `onsets` has stay_id, patient_id,
    group and hour. `thresholds` has fold, horizon_hours and one column for each of `THRESHOLD_MULTIPLIERS`.
    """
    horizon = int(thresholds["horizon_hours"].iloc[0])
    timeline = _build_timeline(rows, onsets, horizon)
    by_fold = thresholds.set_index(thresholds["fold"].astype(str))
    fold = rows["fold"].astype("category").cat
    alarm_rows = {}
    for silence_hours in (horizon, 0):
        for threshold_name in THRESHOLD_MULTIPLIERS:
            threshold = (
                by_fold[threshold_name].loc[fold.categories.astype(str)].to_numpy(np.float64)[fold.codes]
            )
            is_above = rows["prediction"].to_numpy() > threshold
            alarm_rows[threshold_name, silence_hours] = _find_alarm_rows(
                is_above, timeline.segment, timeline.hour, float(silence_hours)
            )
    tables = {"alarms": Table("Alarm workload", _compute_workload(timeline, alarm_rows))}
    breakdown = find_breakdown(rows)
    # The onsets that release 0.1.0 stored have no site.
    if breakdown and breakdown.allows_figures and breakdown.column in onsets:
        rows, onsets = (frame.assign(group=frame[breakdown.column]) for frame in (rows, onsets))
        frame = _compute_group_workload(rows, onsets, timeline, alarm_rows[STANDARD_THRESHOLD, horizon])
        kind = "left-out group" if breakdown.column == "group" else "site"
        tables["alarms_by_group"] = Table(f"The standard alarm, with silencing, in each {kind}", frame)
    return tables


def _build_timeline(rows: pd.DataFrame, onsets: pd.DataFrame, horizon: int) -> _AlarmTimeline:
    stay, event_stay = _factorize_ids(rows["stay_id"], onsets["stay_id"])
    patient, event_patient = _factorize_ids(rows["patient_id"], onsets["patient_id"])
    hour, onset_hour = rows["hour"].to_numpy(np.float64), onsets["hour"].to_numpy(np.float64)
    # Complex numbers sort by their real part first, here the stay. The last event is in no stay.
    events = np.append(event_stay + 1j * onset_hour, np.inf)
    order = np.argsort(events)
    event_index = np.searchsorted(events[order], stay + 1j * hour, side="right")
    next_event = order[event_index]
    lead_hours = events[next_event].imag - hour
    is_within_horizon = (events[next_event].real == stay) & (lead_hours <= horizon + _TOLERANCE_HOURS)
    is_new_stay = np.diff(stay, prepend=-1) != 0
    segment = np.cumsum(is_new_stay | (np.diff(event_index, prepend=-1) != 0))
    is_new_hour = is_new_stay | (np.diff(np.ceil(hour), prepend=np.nan) != 0)
    patient_count = max(patient.max(), event_patient.max(initial=0)) + 1
    days = np.bincount(patient[is_new_hour], minlength=patient_count) / 24
    return _AlarmTimeline(
        hour, segment, np.where(is_within_horizon, next_event, -1), lead_hours, patient, event_patient, days
    )


def _factorize_ids(first: pd.Series, second: pd.Series) -> tuple[IntArray, IntArray]:
    """Return consecutive integer codes for `first` and `second`; equal ids get equal codes."""
    codes, unique_ids = pd.factorize(first)
    joint_codes = pd.factorize(
        np.append(np.asarray(unique_ids, dtype=object), second.to_numpy(dtype=object))
    )[0]
    return codes, joint_codes[len(unique_ids) :]


@compile_kernel()
def _find_alarm_rows(
    is_above: BoolArray, segment: IntArray, hour: FloatArray, silence_hours: float
) -> IntArray:
    """Return the indices of the rows at which an alarm fires."""
    is_alarm = np.zeros(len(is_above), np.bool_)
    last_alarm_row = -1
    for row in range(len(is_above)):
        if is_above[row] and (
            last_alarm_row < 0
            or segment[row] != segment[last_alarm_row]
            or hour[row] - hour[last_alarm_row] >= silence_hours - _TOLERANCE_HOURS
        ):
            is_alarm[row], last_alarm_row = True, row
    return np.flatnonzero(is_alarm)


def _find_first_true_alarms(timeline: _AlarmTimeline, alarms: IntArray) -> IntArray:
    """Return the row index of the earliest true alarm of each detected event."""
    true_alarms = alarms[timeline.event[alarms] >= 0]
    return true_alarms[np.unique(timeline.event[true_alarms], return_index=True)[1]]


def _compute_workload(timeline: _AlarmTimeline, alarm_rows: dict[tuple[str, int], IntArray]) -> pd.DataFrame:
    events = timeline.count_per_patient(timeline.event_patient)
    detectable_count = len(np.unique(timeline.event[timeline.event >= 0]))
    records, ratios = [], []
    for (threshold_name, silence_hours), alarms in alarm_rows.items():
        first_alarms = _find_first_true_alarms(timeline, alarms)
        detected, all_alarms = (
            timeline.count_per_patient(timeline.patient[first_alarms]),
            timeline.count_per_patient(timeline.patient[alarms]),
        )
        false_alarms = timeline.count_per_patient(timeline.patient[alarms[timeline.event[alarms] < 0]])
        ratios += [(detected, events), (false_alarms, timeline.days), (all_alarms - false_alarms, all_alarms)]
        # With fewer patients the quartiles would be single patients' lead times.
        lead_hours = (
            timeline.lead_hours[first_alarms]
            if np.count_nonzero(detected) >= MIN_GROUP_PATIENTS
            else [np.nan]
        )
        quartiles = dict(
            zip(
                ("lead_q1", "lead_median", "lead_q3"), np.quantile(lead_hours, [0.25, 0.5, 0.75]), strict=True
            )
        )
        counts = {"events": len(timeline.event_patient), "events_in_reach": detectable_count}
        counts |= {"events_caught": len(first_alarms), "alarms": len(alarms)}
        records.append(
            {"setting": threshold_name, "silence_hours": silence_hours, "scored_days": timeline.days.sum()}
            | counts
            | quartiles
        )
    estimates = iter(estimate_ratios(*np.array(ratios).transpose(1, 0, 2)))
    for record in records:
        for name in ("caught", "false_per_day", "true_share"):
            record |= build_interval_columns(name, next(estimates))
    return pd.DataFrame(records)


def _compute_group_workload(
    rows: pd.DataFrame, onsets: pd.DataFrame, timeline: _AlarmTimeline, alarms: IntArray
) -> pd.DataFrame:
    group = rows["group"]
    false_alarms = group.iloc[alarms[timeline.event[alarms] < 0]]
    hours = rows.assign(hour=np.ceil(timeline.hour)).drop_duplicates(["stay_id", "hour"])["group"]
    frame = rows.groupby("group", observed=True)["patient_id"].nunique().to_frame("patients")
    for name, groups in {
        "events": onsets["group"],
        "patients_with_event": onsets.drop_duplicates(["group", "patient_id"])["group"],
        "events_caught": group.iloc[_find_first_true_alarms(timeline, alarms)],
        "false_alarms": false_alarms,
    }.items():
        frame[name] = groups.value_counts().reindex(frame.index, fill_value=0)
    frame["false_alarms_per_day"] = 24 * frame["false_alarms"] / hours.value_counts().reindex(frame.index)
    return frame.reset_index().astype({"group": str})
