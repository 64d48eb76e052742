import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuboost.cohort.labels.circulatory import PUBLISHED_DRUGS, detect_circulatory_events
from icuboost.cohort.labels.early_warning import build_early_warning_labels
from icuboost.cohort.labels.kidney import detect_kidney_events
from icuboost.errors import InputError
from tests.cohort_support import build_entries, build_test_cohort
from tests.support import create_plugin


def compute_text_labels(stays, horizon):
    """Labels and onsets of events written as text, in which a dot is unknown."""
    cohort = build_test_cohort(
        build_entries("hr", {0: 80}), first_hour=0, last_hour=[len(text) - 1 for text in stays]
    )
    events = np.array([".01".index(sign) - 1 for sign in "".join(stays)], dtype=np.int8)
    labels = build_early_warning_labels(cohort, events, horizon, "failure", "test")
    texts = [["."] * len(text) for text in stays]
    for stay, second, value in zip(labels.rows.stay, labels.rows.second, labels.values, strict=True):
        texts[stay][second // 3600] = f"{value:.0f}"
    return ["".join(text) for text in texts], (labels.onsets.second // 3600).tolist()


def compute_reference_label(events, hour, horizon):
    future = events[hour + 1 : hour + 1 + horizon]
    if events[hour] == "1":
        return "."
    if "1" in future:
        return "." if events[: hour + 1].rstrip(".").endswith("1") else "1"
    return "0" if "0" in future else "."


def test_the_worked_example():
    assert compute_text_labels(["0.1.1.0.1."], horizon=2) == (["11...011.."], [2, 8])


def test_failure_on_admission_is_no_onset():
    assert compute_text_labels(["1.01"], horizon=1) == ([".01."], [3])


@given(st.lists(st.text("01..", min_size=1, max_size=20), min_size=1, max_size=4), st.integers(1, 6))
def test_labels_equal_the_reference_implementation(stays, horizon):
    expected = [
        "".join(compute_reference_label(text, hour, horizon) for hour in range(len(text))) for text in stays
    ]
    assert compute_text_labels(stays, horizon)[0] == expected


@pytest.mark.parametrize(
    ("hour", "event"),
    [
        ({"map": 65, "lact": 2}, 1),
        ({"map": 90, "lact": 2, "norepi": 5}, 1),
        ({"lact": 3, "adh_ind": 1}, 1),
        ({"map": 66, "lact": 1.9, "norepi": 0}, 0),
        ({"map": 66, "lact": 1.9, "dopa_ind": 1}, -1),
        ({"map": 60, "lact": 1}, -1),
        ({"map": 90, "lact": 5}, -1),
        ({"lact": 1}, -1),
        ({"map": 50}, -1),
    ],
)
def test_a_circulatory_event_comes_from_its_own_hour(hour, event):
    before = [(0, 0, "map", 50), (0, 0, "lact", 9), (0, 0, "epi_ind", 1)]
    cohort = build_test_cohort(
        before + [(0, 1, name, value) for name, value in hour.items()], {"epi_ind": {"hold_hours": 0}}
    )
    assert detect_circulatory_events(cohort, 65, 2, PUBLISHED_DRUGS).tolist() == [1, event]


def find_failure_hours(rule, crea=None, urine=None, dialysis=None):
    cohort = build_test_cohort(
        build_entries("crea", crea or {0: 1})
        + build_entries("rel_urine_rate", urine or {0: 1})
        + build_entries("ufilt_ind", dialysis or {0: 0}),
        last_hour=[200],
    )
    return np.flatnonzero(detect_kidney_events(cohort, rule) == 1).tolist()


def build_constant_rates(rate, start, stop, step=1):
    return dict.fromkeys(range(start, stop, step), rate)


@pytest.mark.parametrize(
    ("data", "guideline", "published"),
    [
        pytest.param({"crea": {0: 1, 168: 3}}, [168], [168], id="tripled"),
        pytest.param({"crea": {0: 1, 169: 3}}, [], [], id="baseline too old"),
        pytest.param({"crea": {-20: 1, 0: 3}}, [0], [0], id="baseline before admission"),
        pytest.param({"crea": {0: 0.4, 9: 1.2}}, [9], [], id="tripled but for rounding"),
        pytest.param({"crea": {0: 6, 9: 5}}, [], [9], id="falling"),
        pytest.param({"crea": {0: 3.5, 9: 4}}, [9], [], id="exactly four"),
        pytest.param({"crea": {0: 5, 9: 5.1}}, [], [], id="chronic"),
        pytest.param({"urine": {5: 0.2}}, [], list(range(5, 29)), id="one low reading"),
        pytest.param(
            {"urine": {0: 0.3} | build_constant_rates(0.01, 1, 24) | {24: 9}}, [23], [], id="low on average"
        ),
        pytest.param(
            {"urine": build_constant_rates(0.1, 0, 25, 4) | {25: 9}},
            [23, 24],
            list(range(25)),
            id="four-hourly",
        ),
        pytest.param({"urine": build_constant_rates(0.3, 0, 200)}, [], [], id="at the limit"),
        pytest.param(
            {
                "urine": build_constant_rates(2, 0, 20)
                | build_constant_rates(0, 20, 32)
                | build_constant_rates(2, 32, 200)
            },
            [31],
            [31],
            id="anuria",
        ),
        pytest.param({"dialysis": {198: 1, 199: 0}}, [198, 199, 200], [198, 199, 200], id="dialysis"),
    ],
)
def test_kidney_rules(data, guideline, published):
    assert find_failure_hours("guideline", **data) == guideline
    assert find_failure_hours("published", **data) == published


def compute_reference_mean_rate(urine, hour, width):
    by_hour, previous = {}, min(urine) - 1
    for time in sorted(time for time in urine if time <= hour):
        by_hour |= dict.fromkeys(range(max(previous, time - 6) + 1, time + 1), urine[time])
        previous = time
    rates = [rate for time, rate in by_hour.items() if time > hour - width]
    return np.mean(rates) if min(urine) <= hour - width + 1 and len(rates) >= 0.75 * width else np.nan


@given(st.integers(0, 10_000))
def test_guideline_urine_criteria_equal_the_reference_implementation(seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.choice([1, 1, 2, 4, 9], 50))
    urine = {int(time): rng.random() * rng.choice([0, 1.4]) for time in times if time < 200}
    expected = [
        hour
        for hour in range(201)
        if compute_reference_mean_rate(urine, hour, 24) < 0.3
        or compute_reference_mean_rate(urine, hour, 12) == 0
    ]
    assert find_failure_hours("guideline", urine=urine) == expected


def test_narrower_rules_ignore_the_omitted_criteria():
    data = {"crea": {0: 1, 5: 3}, "urine": build_constant_rates(0, 20, 32) | {32: 9}, "dialysis": {200: 1}}
    assert find_failure_hours("guideline", **data) == [5, 31, 200]
    assert find_failure_hours("no_dialysis", **data) == [5, 31]
    assert find_failure_hours("creatinine_only", **data) == [5]


def test_a_site_without_a_required_input_is_rejected_with_an_applicable_rule():
    common_entries = [
        (stay, hour, name, value)
        for stay in range(101)
        for hour in (0, 4)
        for name, value in (("crea", 1.5), ("lact", 1.5), ("map", 80))
    ]
    extras = [(0, 1, name, 1) for name in ("rel_urine_rate", "ufilt_ind", "norepi_ind")]
    cohort = build_test_cohort(common_entries + extras, site=["full"] + 100 * ["bare"])
    with pytest.raises(InputError, match=r"urine .* at site bare.* Choose task.rule=creatinine_only,"):
        create_plugin("task", "kidney_failure").build(cohort)
    with pytest.raises(InputError, match=r"at site bare.* task.rule=no_drugs"):
        create_plugin("task", "circulatory_failure").build(cohort)
    assert len(create_plugin("task", "kidney_failure", rule="creatinine_only").build(cohort)) == 4 * 101


def test_a_small_site_need_not_have_given_a_treatment():
    common_entries = [
        (stay, hour, name, 1.5) for stay in (0, 1) for hour in (0, 4) for name in ("crea", "rel_urine_rate")
    ]
    cohort = build_test_cohort([*common_entries, (0, 3, "ufilt_ind", 1)], site=["x", "y"])
    assert create_plugin("task", "kidney_failure").build(cohort).label.tolist() == [1, 1, 1, 0, 0, 0, 0]


@pytest.mark.parametrize(("task", "required"), [("circulatory_failure", "map"), ("kidney_failure", "crea")])
def test_a_site_without_negative_events_gets_no_labels(task, required):
    normal_values = {"map": 80, "lact": 1, "crea": 1, "rel_urine_rate": 1}
    entries = [(hour, name, value) for hour in (0, 2) for name, value in normal_values.items()]
    entries += [(4, "lact", 5), (4, "norepi_ind", 1), (4, "ufilt_ind", 1)]
    recorded = [(0, *entry) for entry in entries] + [(1, *entry) for entry in entries if entry[1] != required]
    table = create_plugin("task", task).build(build_test_cohort(recorded, site=["full", "bare"]))
    assert set(table.get_stay_column("site")) == {"full"}
