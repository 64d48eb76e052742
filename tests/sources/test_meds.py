"""The small event streams here are synthetic."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icuboost.cohort.concepts import Cleaning, load_concepts
from icuboost.cohort.data import is_alive
from icuboost.errors import InputError
from tests.cohort_support import assert_same_cohort, get_exclusion_counts, get_stay_values
from tests.support import create_plugin

ADMITTED = pd.Timestamp("2150-03-01 08:20")
HR, CREATININE, WEIGHT, URINE = (
    "LAB//220045//bpm",
    "LAB//50912//mg/dL",
    "LAB//226512//kg",
    "SUBJECT_FLUID_OUTPUT//226559//ml",
)
START, END = "INFUSION_START//221906", "INFUSION_END//221906"
STAY = [(0, "ICU_ADMISSION//MICU"), (0, HR, 80), (5.5, "ICU_DISCHARGE//MICU")]


def write_shard(directory, events, shard="0", subject=1, without=(), **extension_columns):
    """Events are (hours since ADMITTED, code, value, order, unit, text), trailing fields optional."""
    columns = ["time", "code", "numeric_value", "order_id", "unit", "text_value"]
    frame = pd.DataFrame([(*event, None, None, None, None)[:6] for event in events], columns=columns)
    frame = frame.astype(
        {"time": float, "numeric_value": np.float32, "order_id": float, "unit": "str", "text_value": "str"}
    )
    frame = frame.assign(subject_id=subject, time=ADMITTED + pd.to_timedelta(frame["time"], unit="h"))
    frame = frame.assign(**extension_columns)
    (directory / "data").mkdir(parents=True, exist_ok=True)
    frame.drop(columns=list(without)).to_parquet(directory / f"data/{shard}.parquet")
    return directory


def load_cohort(directory, times="exact", **settings):
    concepts = load_concepts({}, Cleaning(times=times))
    return create_plugin("dataset", "meds", path=str(directory), **settings).load(concepts)


def test_events_are_split_into_stays_with_their_history(tmp_path):
    write_shard(
        tmp_path,
        [
            (None, "GENDER//F"),
            (-60 * 365.25 * 24, "MEDS_BIRTH"),
            (-200, CREATININE, 0.7),
            (-10, "HOSPITAL_ADMISSION//URGENT//TRANSFER"),
            (-5, CREATININE, 1.2),
            *STAY,
            (1, "LAB//223761//°F", 212),
            (2, "LAB//226732//UNK", None, None, None, "Endotracheal tube"),
            (3, "LAB//2200451//bpm", 1),
            (50, "ICU_ADMISSION//SICU"),
            (51, HR, 999999),
            (52, HR, 90),
            (60, "ICU_DISCHARGE//SICU"),
            (61, HR, 70),
            (70, "HOSPITAL_DISCHARGE//DIED"),
        ],
    )
    write_shard(tmp_path, [*STAY, (9, "HOSPITAL_DISCHARGE//HOME")], shard="1", subject=2)
    cohort = load_cohort(tmp_path)
    assert cohort.stays[
        ["stay_id", "patient_id", "environment", "end_hour", "death"]
    ].to_numpy().tolist() == [
        ["1-1", "1", "MICU", 5.5, 1],
        ["1-2", "1", "SICU", 10, 1],
        ["2-1", "2", "MICU", 5.5, 0],
    ]
    assert cohort.stays.loc[0, ["age", "sex", "adm"]].tolist() == [60, "female", "URGENT"]
    assert [get_stay_values(cohort, "crea", stay) for stay in (0, 1)] == [[(-5, 1.2)], [(-55, 1.2)]]
    assert [get_stay_values(cohort, "hr", stay) for stay in range(3)] == [
        [(0, 80)],
        [(-50, 80), (2, 90)],
        [(0, 80)],
    ]
    assert get_stay_values(cohort, "temp") == [(1, pytest.approx(100))]
    assert cohort.series["airway"].categories[int(cohort.series["airway"].value[0])] == "orotracheal"
    assert get_exclusion_counts(cohort) == {
        "outside an ICU stay and the week before it": 2,
        "impossible value of hr": 1,
    }


@pytest.mark.parametrize("times", ["exact", "hourly"])
@pytest.mark.parametrize("without", [(), ("order_id", "unit")])
def test_an_infusion_becomes_its_mean_rate_in_each_hour(tmp_path, without, times):
    events = [
        (0, WEIGHT, 100),
        (0.5, START, 0.1, 1),
        (2.25, END, 99, 1),
        (2.25, START, 0.2, 2),
        (3, END, 99, 2),
    ]
    unended = (4.5, START, 0.4, 3)
    cohort = load_cohort(write_shard(tmp_path, [*STAY, *events, unended], without=without), times)
    assert cohort.notes[0].startswith("1 of 3 treatments have no event that ends them")
    expected = [(1, 5), (2, 10), (3, 17.5), (5, 20), (5.5, 20) if times == "hourly" else (6, 40)]
    np.testing.assert_allclose(get_stay_values(cohort, "norepi"), expected)
    assert get_stay_values(cohort, "cf_treat_ind") == [(hour, 1) for hour, _ in expected]


def test_infusions_add_up_in_their_own_units(tmp_path):
    events = [
        (0, START, 0.1, 1, "mcg/kg/min"),  # before the body mass is known
        (1, END, 9, 1),
        (2, WEIGHT, 50),
        (2, START, 0.1, 2, "mcg/kg/min"),
        (2.5, START, 0.6, 3, "mg/hour"),
        (2.5, START, 1, 4, "drops"),
        *((3, END, 9, order) for order in (2, 3, 4)),
    ]
    cohort = load_cohort(write_shard(tmp_path, [*STAY, *events]))
    np.testing.assert_allclose(get_stay_values(cohort, "norepi"), [(3, 10)], rtol=1e-6)
    assert [hour for hour, _ in get_stay_values(cohort, "norepi_ind")] == [1, 3]
    assert get_exclusion_counts(cohort) == {
        "norepi per kg before any body mass is known": 1,
        "rate of norepi in an unknown unit": 1,
    }
    assert "norepi in drops" in cohort.private_notes[0]


@pytest.mark.parametrize("without", [(), ("order_id",)])
def test_a_bolus_sets_the_indicator_for_its_hour_only(tmp_path, without):
    bolus = [(1.5, "INFUSION_START//221794", None, 1), (1.5, "INFUSION_END//221794", 40, 1)]
    cohort = load_cohort(write_shard(tmp_path, [*STAY, *bolus], without=without))
    assert get_stay_values(cohort, "loop_diur_ind") == [(1.5, 1)]
    assert not cohort.has_values("loop_diur")


def test_urine_becomes_a_rate_since_the_entry_before(tmp_path):
    cohort = load_cohort(
        write_shard(tmp_path, [*STAY, (0, WEIGHT, 50), (1, URINE, 400), (3.5, URINE, 100), (4, URINE, 50)])
    )
    assert get_stay_values(cohort, "rel_urine_rate") == [(4, 1)]


def test_the_order_of_events_does_not_matter(tmp_path):
    events = [*STAY, *generate_events(np.random.default_rng(0))]
    in_order = load_cohort(write_shard(tmp_path, events))
    assert_same_cohort(load_cohort(write_shard(tmp_path, events[::-1])), in_order)


def generate_events(rng):
    times = rng.integers(0, 22, (4, 5)) / 4
    return [
        *((time, WEIGHT, rng.uniform(50, 90)) for time in times[0]),
        *((time, URINE, rng.uniform(0, 90)) for time in times[1]),
        *((time, START, rng.random(), order) for order, time in enumerate(times[2])),
        *((time, END, rng.random(), order) for order, time in enumerate(times[2] + times[3] / 2)),
    ]


@settings(max_examples=8)
@given(st.integers(0, 10_000), st.integers(1, 4), st.sampled_from([(), ("order_id",)]))
def test_features_are_those_of_a_stream_that_stops_at_their_hour(tmp_path_factory, seed, hour, without):
    events = [*STAY, (hour, HR, 70), *generate_events(np.random.default_rng(seed))]
    task = create_plugin(
        "task", "lactate", concept="hr", horizon_hours=1, inputs=["norepi", "cf_treat_ind", "urine_rate"]
    )
    complete = load_cohort(write_shard(tmp_path_factory.mktemp("whole"), events, without=without))
    truncated = load_cohort(
        write_shard(
            tmp_path_factory.mktemp("cut"), [event for event in events if event[0] <= hour], without=without
        )
    )
    recipe, rows = task.build(complete).recipe, truncated.build_hourly_rows()
    assert len(rows) == hour + 1
    pd.testing.assert_frame_equal(recipe.features(truncated, rows), recipe.features(complete, rows))


def test_a_custom_mapping(tmp_path):
    write_shard(
        tmp_path, [(0, "IN"), (1, "K//serum", 88.4), (2, "K//urine//24h", 5), (3, "OUT"), (3, "MEDS_DEATH")]
    )
    codes = "{K: {concept: crea, unit: umol/l}, K//urine: k}"
    (tmp_path / "codes.yaml").write_text(f"admission: IN\ndischarge: OUT\ncodes: {codes}")
    cohort = load_cohort(tmp_path, mapping=str(tmp_path / "codes.yaml"))
    assert get_stay_values(cohort, "crea") + get_stay_values(cohort, "k") == [(1, pytest.approx(1)), (2, 5)]
    assert cohort.stays["death"].tolist() == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("codes: {A: hrr}", "Did you mean hr"),
        ("codes: {A: {concept: hr, units: Hz}}", "Did you mean unit"),
        ("codes: {A: {concept: hr, unit: Hz}}", "cannot be converted"),
        ("codes: {A: {concept: vent_ind, text: {yes: 1}}}", "in quotes"),
        ("codes: {A: {concept: hr, value: high}}", "a number"),
        ("codes: {A: hr}\nspans: {A: B}", "starts a span"),
        ("codes: {A: hr, A: map}", "lists A twice"),
        ("codes: {A: {concept: hr, subtract: true}}", "an amount"),
        ("codes: [A]", "a section"),
        ("", "lacks codes"),
        ("codes: {", "cannot be used"),
        ("codes: {A: hr}", "has the code IN"),
    ],
)
def test_an_invalid_mapping_is_refused(tmp_path, text, message):
    (write_shard(tmp_path, STAY) / "codes.yaml").write_text(f"admission: IN\ndischarge: OUT\n{text}")
    with pytest.raises(InputError, match=message):
        load_cohort(tmp_path, mapping=str(tmp_path / "codes.yaml"))


@pytest.mark.parametrize("times", ["exact", "hourly"])
@pytest.mark.parametrize("hour", [366 * 24, 1_000_000])
def test_a_running_infusion_does_not_hide_a_mistyped_discharge(tmp_path, hour, times):
    write_shard(tmp_path, [*STAY[:2], (1, START, 1, 1), (hour, "ICU_DISCHARGE")])
    cohort = load_cohort(write_shard(tmp_path, STAY, shard="1", subject=2), times)
    assert cohort.stays["stay_id"].tolist() == ["2-1"]
    assert get_exclusion_counts(cohort)["impossible admission or discharge time"] == 1


def test_an_infusion_may_run_through_a_long_stay(tmp_path):
    pulse = [(24 * day, HR, 80) for day in range(0, 400, 20)]
    cohort = load_cohort(
        write_shard(tmp_path, [*STAY[:2], *pulse, (1, START, 1, 1), (400 * 24, "ICU_DISCHARGE")])
    )
    assert cohort.series["norepi_ind"].second[-1] == 400 * 24 * 3600


def test_invalid_data_are_refused(tmp_path):
    with pytest.raises(InputError, match="holds no Parquet files"):
        load_cohort(tmp_path)
    with pytest.raises(InputError, match="has no column code"):
        load_cohort(write_shard(tmp_path, STAY, without=["code"]))
    with pytest.raises(InputError, match="no measurements"):
        load_cohort(write_shard(tmp_path, [STAY[0]]))
    with pytest.raises(InputError, match=r"5 of 5 treatments .* Check `spans`"):
        load_cohort(write_shard(tmp_path, [*STAY, *((1, START, 1, order) for order in range(5))]))
    with pytest.raises(InputError, match="Subject 1 is in both"):
        load_cohort(write_shard(write_shard(tmp_path, STAY), STAY, shard="copy"))


def test_both_code_formats_give_the_same_cohort(tmp_path):
    legacy = [
        (-1, "HOSPITAL_ADMISSION//URGENT"),
        *STAY,
        (2, CREATININE, 1.2),
        (1, "SUBJECT_WEIGHT_AT_INFUSION//KG", 50),
        (1, START, 0.1, 1, "mcg/kg/min"),
        (3, END, 9, 1),
        (3, START, 0.6, 2, "mg/hour"),
        (4, END, 9, 2),
    ]
    current = [
        (-1, "HOSPITAL_ADMISSION//URGENT"),
        (-1, "INSURANCE//Other"),
        *STAY[::2],
        (0, "ICU_CHART//220045//bpm", 80),
        (0.5, "LAB//SPECIMEN_COLLECTED//50912//STAT"),
        (2, "LAB//RESULT//50912//mg/dL", 1.2),
        (1, "SUBJECT_WEIGHT_AT_INFUSION", 50),
        (1, "INFUSION//START//221906//mcg/kg/min", 0.1, 1),
        (3, "INFUSION//END//221906//mg", 9, 1),
        (3, "INFUSION//START//221906//mg/hour", 0.6, 2),
        (4, "INFUSION//END//221906//mg", 9, 2),
    ]
    expected = load_cohort(write_shard(tmp_path, legacy, insurance="Other"))
    assert_same_cohort(load_cohort(write_shard(tmp_path, current, without=["unit"])), expected)
    assert get_stay_values(expected, "crea") == [(2, 1.2)]
    assert get_stay_values(expected, "norepi")[-2:] == [(3, pytest.approx(5)), (4, pytest.approx(10))]


def test_codes_that_look_like_numbers_stay_text(tmp_path):
    write_shard(
        tmp_path, [(0, "01"), (1, "007", 80), (1, "2024_01", 70), (1, "NO", 4), (1, "7", 5), (3, "1.10")]
    )
    (tmp_path / "codes.yaml").write_text(
        "admission: 01\ndischarge: 1.10\ncodes: {007: hr, 2024_01: map, NO: k}"
    )
    cohort = load_cohort(tmp_path, mapping=str(tmp_path / "codes.yaml"))
    assert [get_stay_values(cohort, name) for name in ("hr", "map", "k")] == [[(1, 80)], [(1, 70)], [(1, 4)]]
    assert "1 numeric events were not read" in cohort.private_notes[0]


def test_the_metadata_name_the_site(tmp_path):
    write_shard(tmp_path, STAY, hospital=[2**60 + 1] * 3, icustay_id=7)
    write_shard(
        tmp_path, [*STAY, (None, "UNMAPPED")], "1", 2, hospital=[None, None, None, 59.0], icustay_id=7.0
    )
    assert set(
        load_cohort(tmp_path, mapping="mimic_iv", site_columns=["icustay_id", "hospital"]).stays["site"]
    ) == {
        f"7-{2**60 + 1}",
        "7-59",
    }
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata/dataset.json").write_text(json.dumps({"site_id_columns": ["hospital"]}))
    for path in (tmp_path, tmp_path / "data"):
        assert load_cohort(path).stays["stay_id"].tolist() == [f"{2**60 + 1}:7", "59:7"]
    with pytest.raises(InputError, match=r"lacks the site column clinic\. Set dataset\.site_columns"):
        load_cohort(tmp_path, site_columns=["clinic"])


@pytest.mark.parametrize("columns", [{"hadm_id": 59}, {"hadm_id": 1, "hospital_id": 59}])
def test_the_eicu_mapping(tmp_path, columns):
    events = [
        (0, "ICU_ADMISSION//Floor//admit"),
        (0, "ICU_ADMISSION_WEIGHT", 70),
        (1, "LAB//SPECIMEN_DRAWN//lactate//mmol/L"),
        (2, "LAB//RESULT//lactate//mmol/L", 3),
        (5, "ICU_DISCHARGE//Alive//Floor"),
        (9, "HOSPITAL_DISCHARGE//Expired//Death"),
        (9, "MEDS_DEATH"),
    ]
    cohort = load_cohort(write_shard(tmp_path, events, ward_id=3, **columns), mapping="eicu")
    assert cohort.stays.loc[0, ["site", "ward", "weight", "death"]].tolist() == ["59", "3", 70, 1]
    assert get_stay_values(cohort, "lact") == [(2, 3)]


def test_linked_splits_are_read_and_a_broken_link_is_refused(tmp_path):
    root = write_shard(tmp_path / "root", STAY)
    (root / "data/train").symlink_to(write_shard(tmp_path / "other", STAY, subject=2) / "data")
    assert len(load_cohort(root).stays) == 2
    write_shard(tmp_path / "other", STAY, shard="1", subject=3)
    assert len(load_cohort(root).stays) == 3
    (tmp_path / "other").rename(tmp_path / "moved")
    with pytest.raises(InputError, match="train is a symbolic link"):
        load_cohort(root)


HOME, DIED, ENTRY = "HOSPITAL_DISCHARGE//HOME", "HOSPITAL_DISCHARGE//DIED", "HOSPITAL_ADMISSION//EW"


@pytest.mark.parametrize(
    ("events", "hospital_stay_ids", "death"),
    [
        ([(-2, ENTRY), (-5, HOME), (200, ENTRY), (300, DIED)], None, np.nan),
        ([(-2, ENTRY), (-5, HOME), (200, ENTRY), (300, DIED)], [1, 1, 2, 2], 0),
        ([(-2, ENTRY), (300, DIED)], [1, 2], np.nan),
        ([(-2, ENTRY), (20_000, DIED)], None, np.nan),
        ([(-2, ENTRY), (50, HOME), (200, ENTRY), (300, DIED)], None, 0),
        ([(1, ENTRY), (300, DIED)], None, 1),
    ],
)
def test_only_the_stays_own_hospitalization_decides_death(tmp_path, events, hospital_stay_ids, death):
    columns = {"hadm_id": [1, 1, 1, *hospital_stay_ids]} if hospital_stay_ids else {}
    np.testing.assert_equal(
        load_cohort(write_shard(tmp_path, [*STAY, *events], **columns)).stays["death"][0], death
    )


@pytest.mark.parametrize(
    ("hour", "last_row"), [(3, 2), (3.5, 3), (-8 - 1 / 3, 6)], ids=["on", "within", "date"]
)
def test_no_row_lies_at_or_after_a_death(tmp_path, hour, last_row):
    death_time = (ADMITTED + pd.Timedelta(hours=hour)).round("s")
    times = [ADMITTED + pd.Timedelta(hours=event[0]) for event in STAY]
    cohort = load_cohort(write_shard(tmp_path, [*STAY, (hour, "MEDS_DEATH")], time=[*times, death_time]))
    rows = cohort.build_hourly_rows()
    assert rows.second[is_alive(cohort.stays, rows)].max() == last_row * 3600


@pytest.mark.parametrize(("death", "expected"), [(5, 5), (0.5, 0.5), (100, 1)])
def test_an_exact_death_time_overrides_an_early_discharge(tmp_path, death, expected):
    cohort = load_cohort(
        write_shard(tmp_path, [*STAY, (1, "HOSPITAL_DISCHARGE//DIED"), (death, "MEDS_DEATH")])
    )
    assert list(cohort.stays["death_hour"]) == [expected]


def test_bladder_irrigant_is_subtracted_from_urine(tmp_path):
    irrigation = [
        (3, "SUBJECT_FLUID_OUTPUT//227488//ml", 6000),
        (3, "SUBJECT_FLUID_OUTPUT//227489//ml", 6200),
    ]
    write_shard(tmp_path, [*STAY, (1, URINE, 50), *irrigation])
    assert get_stay_values(load_cohort(tmp_path), "urine_rate")[-1] == (3, 100)
    assert get_stay_values(load_cohort(tmp_path, "hourly"), "urine") == [(1, 50)]


def test_equal_amounts_add_up_only_if_their_codes_differ(tmp_path):
    drains = [(1, f"SUBJECT_FLUID_OUTPUT//{item}//ml", 50) for item in (226564, 226565)]
    cohort = load_cohort(write_shard(tmp_path, [*STAY, *drains, (2, URINE, 30), (2, URINE, 30)]))
    assert get_stay_values(cohort, "urine") == [(1, 100), (2, 30)]
    with pytest.raises(InputError, match="a stay has several codes"):
        load_cohort(tmp_path, running_totals=["urine"])


def test_running_totals(tmp_path):
    write_shard(tmp_path, [*STAY, (1, URINE, 100), (2, URINE, 250), (3, URINE, 300)])
    assert get_stay_values(load_cohort(tmp_path), "urine")[1:] == [(2, 250), (3, 300)]
    assert get_stay_values(load_cohort(tmp_path, running_totals=["urine"]), "urine")[-2:] == [
        (2, 150),
        (3, 50),
    ]


def test_phenylephrine_has_a_rate(tmp_path):
    infusion = [(1, "INFUSION_START//221749", 2, 1), (3, "INFUSION_END//221749", 9, 1)]
    cohort = load_cohort(write_shard(tmp_path, [*STAY, (0, WEIGHT, 50), *infusion]))
    assert get_stay_values(cohort, "phn")[-1] + get_stay_values(cohort, "cf_treat_ind")[-1] == (3, 100, 3, 1)


@pytest.mark.parametrize("site_columns", [[], ["hospital"]])
def test_shards_without_stays_are_skipped(tmp_path, site_columns):
    write_shard(tmp_path, STAY, hospital="north")
    write_shard(tmp_path, [(1, "UNMAPPED")], shard="1", subject=2, hospital=None)
    write_shard(tmp_path, [(1, HR, 80)], shard="2", subject=3, hospital="south")
    pd.read_parquet(tmp_path / "data/0.parquet").iloc[:0].to_parquet(tmp_path / "data/3.parquet")
    assert load_cohort(tmp_path, site_columns=site_columns).stays["stay_id"].tolist() == ["1-1"]


def test_ids(tmp_path):
    cohort = load_cohort(write_shard(tmp_path, [*STAY, (1, HR, 70)], subject=[1001.0] * 3 + [None]))
    assert (cohort.stays["patient_id"][0], get_exclusion_counts(cohort)) == (
        "1001",
        {"without a subject_id or a code": 1},
    )
    with pytest.raises(InputError, match="Subject 1001 is in both"):
        load_cohort(write_shard(tmp_path, STAY, shard="1", subject="1001"))
    with pytest.raises(InputError, match="icustay_id is stored as float32"):
        load_cohort(write_shard(tmp_path, STAY, icustay_id=np.float32(30_000_001)))


def test_the_mimic_demo(open_data):
    """Each stay's rates must add up to the amounts that the ends report, which the reader never uses."""
    directory = open_data / "mimic-iv-demo-meds"
    cohort = load_cohort(directory)
    assert cohort.stays[["stay_id", "patient_id", "environment"]].nunique().tolist() == [140, 100, 9]
    assert not cohort.unit_problems
    ends = pd.read_parquet(directory / "data", filters=[("code", "==", END)])
    milligrams = ends.groupby(ends["icustay_id"].astype(int).astype("str"))["numeric_value"].sum()
    rates = cohort.series["norepi"].select_measurements(
        cohort.series["norepi"].second > 0
    )  # without earlier stays
    actual = pd.Series(rates.value * 60 / 1000).groupby(cohort.stays["stay_id"].to_numpy()[rates.stay]).sum()
    assert list(actual.index) == list(milligrams.index)
    # A few infusions outlast their stay, and a few patients have two body masses at one time.
    assert np.median(actual / milligrams) == pytest.approx(1, abs=1e-3)
    assert actual.sum() == pytest.approx(milligrams.sum(), rel=0.02)
