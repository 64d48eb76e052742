import json
import math
import statistics

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import features as benchmark
from icuboost.cohort.concepts import load_concepts
from icuboost.cohort.features import WindowRecipe
from icuboost.sources.multisite import simulate_multisite
from tests.cohort_support import PAPER_CLEANING, build_entries, build_test_cohort

INPUTS = ("lact", "map", "dobu", "vent_ind", "airway", "weight", "rel_urine_rate", "dobu_ind")
RECIPE = WindowRecipe(tuple(load_concepts({}, PAPER_CLEANING)[name] for name in INPUTS), window_hours=5)
DRAWS = {
    "lact": lambda rng: rng.uniform(0, 60) * rng.random(),
    "map": lambda rng: rng.normal(80, 10),
    "dobu": lambda rng: rng.uniform(0, 500),
    "vent_ind": lambda rng: rng.integers(2),
    "airway": lambda rng: str(rng.choice(["mask", "other", "tracheostomy"])),
    "weight": lambda rng: rng.uniform(50, 100),
    "urine": lambda rng: rng.uniform(0, 200),
}


def sample_entries(rng):
    """Three stays with times to the quarter hour, which repeat and begin at different hours."""
    return [
        (stay, 2 * stay + rng.integers(0, 80) / 4, name, draw(rng))
        for stay in range(3)
        for name, draw in DRAWS.items()
        for _ in range(rng.integers(1, 16))
    ]


def compute_hourly_features(cohort, recipe=RECIPE):
    rows = cohort.build_hourly_rows()
    return recipe.features(cohort, rows).set_index([rows.stay, rows.second // 3600])


def compute_reference_features(raw, stay, hour):
    entries = sorted((time, name, value) for entry_stay, time, name, value in raw if entry_stay == stay)
    window = range(max(hour - 4, math.ceil(entries[0][0])), hour + 1)

    def aggregate_hourly(concept, summary):
        hours = {math.ceil(time) for time, name, _ in entries if name == concept and time <= hour}
        return {
            t: summary([v for time, name, v in entries if name == concept and t - 1 < time <= t])
            for t in sorted(hours)
        }

    lactate = {
        t: math.log(min(value, 50) + 0.1) for t, value in aggregate_hourly("lact", statistics.median).items()
    }
    recent = {t: lactate[t] for t in window if t in lactate}
    values, last = list(recent.values()), [np.nan, *lactate.values()][-1]
    dobutamine, ventilated = aggregate_hourly("dobu", statistics.median), aggregate_hourly("vent_ind", max)
    airway = {
        t: value for t, value in aggregate_hourly("airway", lambda values: values[-1]).items() if t in window
    }
    return {
        "time__hours": hour,
        "lact__last": last,
        "lact__last_squared": last**2,
        "lact__missing_now": float(hour not in lactate),
        "lact__mean": statistics.mean(values or [np.nan]),
        "lact__min": min(values, default=np.nan),
        "lact__max": max(values, default=np.nan),
        "lact__sd": statistics.pstdev(values) if len(values) > 1 else np.nan,
        "lact__slope": statistics.linear_regression(list(recent), values).slope
        if len(values) > 1
        else np.nan,
        "lact__observed_share": len(values) / len(window),
        "lact__missing_throughout": float(not values),
        "dobu__rate": math.log(sum(dobutamine.get(t, 0) for t in window) / len(window) + 1),
        "vent_ind__now": ventilated.get(hour, 0),
        "vent_ind__hours": sum(ventilated.get(t, 0) for t in window),
        "vent_ind__any": max(ventilated.get(t, 0) for t in window),
        "airway__now": airway.get(hour, np.nan),
        "airway__mode": min(statistics.multimode(airway.get(t, "") for t in window)) or np.nan,
        "airway__observed_hours": len(airway),
    }


@given(st.integers(0, 10_000))
def test_features_equal_the_reference_implementation(seed):
    raw = sample_entries(np.random.default_rng(seed))
    for (stay, hour), actual in (
        compute_hourly_features(build_test_cohort(raw, cleaning=PAPER_CLEANING)).to_dict("index").items()
    ):
        expected = compute_reference_features(raw, stay, hour)
        for name, value in expected.items():
            # The tolerance is that of storing the result in float32.
            expected_value = (
                value if isinstance(value, str) else pytest.approx(value, rel=1e-6, abs=1e-9, nan_ok=True)
            )
            assert actual[name] == expected_value, name


@given(st.integers(0, 10_000), st.integers(8, 20))
def test_future_measurements_do_not_change_a_row(seed, hour):
    rng = np.random.default_rng(seed)
    raw = [*sample_entries(rng), *((stay, time, "map", 80) for stay in range(3) for time in (8, hour))]
    changed = [
        (stay, time, name, DRAWS[name](rng) if time > hour else value) for stay, time, name, value in raw
    ]
    truncated = [entry for entry in raw if entry[1] <= hour]
    full = compute_hourly_features(build_test_cohort(raw)).query("time__hours <= @hour")
    for other in (changed, truncated):
        actual = compute_hourly_features(build_test_cohort(other)).query("time__hours <= @hour")
        pd.testing.assert_frame_equal(actual, full, check_exact=True)


def test_a_subset_of_rows_gets_the_same_features():
    rng = np.random.default_rng(0)
    cohort = build_test_cohort(sample_entries(rng))
    rows = cohort.build_hourly_rows()
    index = rng.permutation(len(rows))[:20]
    expected = RECIPE.features(cohort, rows).iloc[index].reset_index(drop=True)
    pd.testing.assert_frame_equal(RECIPE.features(cohort, rows[index]), expected, check_exact=True)


def test_features_equal_the_benchmarks_pandas_version():
    cohort = simulate_multisite(60, 0, load_concepts())
    recipe = WindowRecipe.from_cohort(cohort, benchmark.INPUTS, window_hours=8)
    expected = benchmark.compute_pandas_features(benchmark.build_hourly_grid(cohort, recipe), recipe)
    # pandas keeps running sums, which leave rounding noise where a window is constant.
    pd.testing.assert_frame_equal(
        recipe.features(cohort, cohort.build_hourly_rows()), expected, rtol=1e-6, atol=1e-5
    )


def test_the_size_of_a_batch_changes_nothing(monkeypatch):
    cohort = build_test_cohort(sample_entries(np.random.default_rng(0)), weight=[60, None, 80])
    full = compute_hourly_features(cohort)
    monkeypatch.setattr("icuboost.cohort.features._BATCH_ROWS", 7)
    pd.testing.assert_frame_equal(compute_hourly_features(cohort), full, check_exact=True)


def test_a_constant_window_late_in_a_long_stay_has_zero_sd_and_slope():
    values = {hour: 50.0 + hour % 97 for hour in range(300)} | dict.fromkeys(range(300, 305), 133.3)
    last = compute_hourly_features(build_test_cohort(build_entries("map", values))).iloc[-1]
    assert (last["map__sd"], last["map__slope"]) == (0, 0)


def test_history_before_admission_gives_a_last_value_but_enters_no_window():
    first = compute_hourly_features(build_test_cohort(build_entries("map", {-2: 70, 3: 90}))).iloc[0]
    assert (first["map__last"], first["map__observed_share"]) == (70, 0)


def test_the_numeric_columns_share_one_float32_block():
    cohort = build_test_cohort(sample_entries(np.random.default_rng(0)))
    numeric = RECIPE.features(cohort, cohort.build_hourly_rows()).iloc[:, :-2]
    assert set(numeric.dtypes) == {np.dtype(np.float32)}
    assert np.shares_memory(numeric.to_numpy(), numeric["map__mean"].to_numpy())


def test_a_saved_recipe_gives_the_same_columns_for_any_cohort():
    training_cohort = build_test_cohort(
        build_entries("airway", {0: "helmet"}) + build_entries("map", {0: 70}), sex=["Male"]
    )
    recipe = WindowRecipe.from_cohort(training_cohort, ["airway", "map", "sex"], window_hours=3)
    saved = WindowRecipe.from_state(json.loads(json.dumps(recipe.to_state())))
    assert saved == recipe
    training_features = compute_hourly_features(training_cohort, saved)
    new_features = compute_hourly_features(
        build_test_cohort(build_entries("airway", {0: "cannula", 1: "mask"})), saved
    )
    assert new_features.dtypes.equals(training_features.dtypes)
    assert training_features[["airway__now", "sex__value"]].iloc[0].tolist() == ["helmet", "male"]
    assert new_features["airway__now"].tolist() == [np.nan, "mask"]
    assert new_features["map__missing_throughout"].all()
    assert new_features["sex__value"].isna().all()
