import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuboost.analysis.alarms import THRESHOLD_MULTIPLIERS, build_alarm_tables, compute_alarm_thresholds


def compute_workload(rows, onsets, horizon, threshold=0.5):
    """`rows` are (stay, hour, risk) and `onsets` (stay, hour). Each stay is a patient, in fold "f"."""
    rows = pd.DataFrame(rows, columns=["stay_id", "hour", "prediction"]).assign(fold="f")
    onsets = pd.DataFrame(onsets, columns=["stay_id", "hour"])
    for frame in (rows, onsets):
        frame["patient_id"], frame["group"] = frame["stay_id"], [name[0] for name in frame["stay_id"]]
    thresholds = pd.DataFrame(
        [{"fold": "f", "horizon_hours": horizon} | dict.fromkeys(THRESHOLD_MULTIPLIERS, threshold)]
    )
    return {name: table.frame for name, table in build_alarm_tables(rows, onsets, thresholds).items()}


def get_standard_row(tables, silence):
    return tables["alarms"].set_index(["setting", "silence_hours"]).loc["standard", silence]


def test_workload_matches_a_manual_calculation():
    # High risk at hours 1, 2, 3 and 6 to 9 of 12; events at 10 and, with no row before it, at 30.
    risks = [0, 1, 1, 1, 0, 0, 1, 1, 1, 1, 0, 0]
    stays = [f"a{index}" for index in range(5)]
    rows = [(stay, hour, risk) for stay in stays for hour, risk in enumerate(risks)]
    tables = compute_workload(rows, [(stay, hour) for stay in stays for hour in (10, 30)], horizon=3)

    silenced, unsilenced = get_standard_row(tables, 3), get_standard_row(tables, 0)
    # Silenced, it fires at 1 and 6, which are false, and at 9.
    assert silenced[["alarms", "events", "events_in_reach", "events_caught"]].tolist() == [15, 10, 5, 5]
    assert silenced[["caught", "false_per_day", "true_share", "lead_median"]].tolist() == [0.5, 4, 1 / 3, 1]
    assert unsilenced[["alarms", "false_per_day", "true_share", "lead_median"]].tolist() == [35, 8, 3 / 7, 3]


def simulate_alarms(rows, onsets, horizon, silence):
    """Row-by-row reference. Returns each alarm as (stay, detected event or None, lead time)."""
    alarms, last_alarm_by_stay = [], {}
    for stay, hour, risk in rows:
        events = sorted(onset_hour for name, onset_hour in onsets if name == stay)
        last_alarm_hour = last_alarm_by_stay.get(stay)
        is_silenced = (
            last_alarm_hour is not None
            and hour - last_alarm_hour < silence
            and not any(last_alarm_hour < onset <= hour for onset in events)
        )
        if risk > 0.5 and not is_silenced:
            last_alarm_by_stay[stay] = hour
            event = next((onset_hour for onset_hour in events if hour < onset_hour <= hour + horizon), None)
            alarms.append((stay, event, event and event - hour))
    return alarms


@given(st.integers(0, 10**6), st.integers(1, 9))
def test_workload_matches_a_row_by_row_reference(seed, horizon):
    rng = np.random.default_rng(seed)
    stays = [f"{'ab'[index % 2]}{index}" for index in range(16)]
    rows = [(stay, hour, rng.uniform()) for stay in stays[:-1] for hour in range(30) if rng.uniform() < 0.8]
    onsets = [
        (stay, hour) for stay in rng.permutation(stays) for hour in range(1, 33) if rng.uniform() < 0.06
    ]
    tables = compute_workload(rows, onsets, horizon)

    for silence in (0, horizon):
        alarms, actual = simulate_alarms(rows, onsets, horizon, silence), get_standard_row(tables, silence)
        lead_hours = {(stay, event): lead for stay, event, lead in reversed(alarms) if event}
        false_alarm_stays = [stay for stay, event, _ in alarms if not event]
        assert actual["alarms"] == len(alarms)
        assert actual["caught"] == pytest.approx(len(lead_hours) / len(onsets))
        assert actual["false_per_day"] == pytest.approx(24 * len(false_alarm_stays) / len(rows))
        if len({stay for stay, _ in lead_hours}) >= 5:
            assert actual["lead_median"] == np.median(list(lead_hours.values()))
    for row in tables["alarms_by_group"].itertuples():
        assert row.events_caught == sum(stay[0] == row.group for stay, _ in lead_hours)
        assert row.false_alarms == sum(stay[0] == row.group for stay in false_alarm_stays)


def test_lead_time_is_nan_for_few_patients_and_recall_for_no_events():
    actual = get_standard_row(compute_workload([("a", 0, 1), ("a", 1, 1)], [("a", 2)], horizon=2), 2)
    assert actual["events_caught"] == 1
    assert np.isnan(actual["lead_median"])
    actual = get_standard_row(compute_workload([("a", 0, 1), ("a", 1, 1)], [], horizon=2), 2)
    assert np.isnan(actual["caught"])
    assert actual["false_per_day"] == 12


def test_thresholds_flag_multiples_of_the_prevalence():
    risk = np.random.default_rng(0).uniform(size=1000)
    flagged = {name: (risk > value).sum() for name, value in compute_alarm_thresholds(risk, 0.1).items()}
    assert flagged == {"strict": 50, "standard": 100, "sensitive": 200}
