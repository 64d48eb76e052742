import numpy as np
import pandas as pd
import pytest

from icuboost.cohort.concepts import load_concepts
from icuboost.errors import InputError
from tests.cohort_support import get_exclusion_counts, get_stay_values
from tests.support import create_plugin


def load_cohort(path, **settings):
    return create_plugin("dataset", "ricu", path=str(path), **settings).load(load_concepts())


def write_export(directory, static=None, **columns):
    directory.mkdir(exist_ok=True)
    index = {"stay_id": [1, 1, 2, 9], "time": pd.to_timedelta([0, 5, 0, 0], unit="h")}
    pd.DataFrame(index | columns).to_parquet(directory / "dyn.parquet")
    pd.DataFrame({"stay_id": [2.0, 1.0]} | (static or {})).to_parquet(directory / "sta.parquet")


def test_one_directory_is_one_site(tmp_path):
    static = {
        "patient_id": [7, None],
        "sex": ["Female", None],
        "death_icu": [True, None],
        "icd10_blocks": [["I10-I15"], None],
        "icd9_blocks": [["A30-A49", "I10-I15"], []],
    }
    write_export(tmp_path / "north", static, hr=[80, None, 90, 70], vent_ind=[True, None, None, None], sofa=1)
    cohort = load_cohort(tmp_path / "north")
    assert cohort.stays[
        ["stay_id", "patient_id", "site", "last_hour", "death", "icd"]
    ].to_numpy().tolist() == [
        ["1", "stay 1", "north", 6, 0, ()],
        ["2", "7", "north", 1, 1, ("A30-A49", "I10-I15")],
    ]
    assert get_stay_values(cohort, "hr") + get_stay_values(cohort, "vent_ind") == [(1, 80), (1, 1)]
    assert get_exclusion_counts(cohort) == {"of an unknown stay": 1}
    assert "not read: sofa" in cohort.notes[0]


def test_sites_keep_their_stays_apart(tmp_path):
    write_export(tmp_path / "north", hr=80)
    write_export(tmp_path / "south", hr=90, lact=2)
    cohort = load_cohort(tmp_path)
    assert cohort.stays["patient_id"].tolist() == ["north:1", "north:2", "south:1", "south:2"]
    assert get_stay_values(cohort, "hr", stay=3) == [(1, 90)]
    assert cohort.find_sites_with("lact") == {"south"}


@pytest.mark.parametrize(("others", "spo2"), [({}, {95}), ({"spo2": 99}, {99}), ({"sao2": 91}, set())])
def test_o2sat_substitutes_for_pulse_oximetry_only(tmp_path, others, spo2):
    write_export(tmp_path, o2sat=95, **others)
    values = {name: set(series.value) for name, series in load_cohort(tmp_path).series.items()}
    assert values.get("spo2", set()) == spo2
    assert 95 not in values.get("sao2", set())


def test_an_invalid_export_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"holds no dyn\.parquet"):
        load_cohort(tmp_path)
    write_export(tmp_path, time=pd.Timestamp("2020-01-01"), hr=80)
    with pytest.raises(InputError, match="must be a duration"):
        load_cohort(tmp_path)
    (tmp_path / "dyn.parquet").write_text("stay_id,time")
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        load_cohort(tmp_path)
    (tmp_path / "sta.parquet").unlink()
    with pytest.raises(InputError, match=r"sta\.parquet is missing"):
        load_cohort(tmp_path)


def test_an_outcome_per_stay_follows_its_stay(tmp_path):
    write_export(tmp_path, hr=80, time=[0, 5, 5, 0], stay_id=[1, 1, 2, 2])
    pd.DataFrame({"stay_id": [1, 2], "label": [True, False]}).to_parquet(tmp_path / "outc.parquet")
    cohort = load_cohort(tmp_path)
    table = create_plugin("task", "outcome", label="label", at_hour=1).build(cohort)
    assert (table.label.tolist(), table.binary) == ([1, 0], True)
    assert "its own patient" in cohort.notes[-1]


@pytest.mark.parametrize(("labels", "binary"), [([True, False, True], True), ([0.0, 5.0, 0.0], False)])
def test_an_hourly_outcome_is_a_label_and_never_an_input(tmp_path, labels, binary):
    write_export(tmp_path, hr=80)
    outcomes = {"stay_id": [1, 1, 2], "time": pd.to_timedelta([0, 5, 0], unit="h"), "label": labels}
    pd.DataFrame(outcomes).to_parquet(tmp_path / "outc.parquet")
    table = create_plugin("task", "outcome", label="label").build(load_cohort(tmp_path))
    assert (table.hour.tolist(), table.label.tolist(), table.binary) == ([1, 6, 1], labels, binary)
    assert [concept.name for concept in table.recipe.concepts] == ["hr"]


def test_an_extra_table_describes_only_its_own_export(tmp_path):
    write_export(tmp_path / "north", {"stay_id": [1, 2, 9]}, hr=80)
    write_export(tmp_path / "south", {"stay_id": [1, 7, 8]}, hr=90)
    (tmp_path / "extra.csv").write_text("Stay ID;Person;hospitalid;beds\n2;007;59;1,5\n1;7;60;2,5\n")
    cohort = load_cohort(
        tmp_path, static=str(tmp_path / "extra.csv"), columns={"patient_id": "person", "beds": "beds"}
    )
    assert cohort.stays[["stay_id", "patient_id", "site", "environment"]].to_numpy().tolist() == [
        ["north:1", "north:7", "north:60", "north:60"],
        ["north:2", "north:007", "north:59", "north:59"],
        ["south:1", "south:1", "south", "south"],
    ]
    assert cohort.stays["beds"].tolist()[:2] == [2.5, 1.5]
    assert get_exclusion_counts(cohort)["not in dataset.static"] == 1


def test_an_extra_table_has_its_own_missing_values_and_lists_unread_columns(tmp_path):
    write_export(tmp_path, hr=80)
    (tmp_path / "extra.csv").write_text("stay_id,year,region\n1,2014,west\n2,pending,east\n")
    cohort = load_cohort(tmp_path, static=str(tmp_path / "extra.csv"), missing=["pending"])
    np.testing.assert_equal(cohort.stays["year"].to_numpy(), [2014, np.nan])
    assert cohort.private_notes[0].endswith("region.")


def test_a_static_column_can_name_the_site(tmp_path):
    write_export(tmp_path, {"hospital_id": [5.0, 6.0]}, hr=80)
    assert load_cohort(tmp_path, columns={"site": "hospital_id"}).stays["environment"].tolist() == ["6", "5"]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("id,site\n1,a\n2,b\n", {}, r"dataset\.columns\.stay_id"),
        ("stay_id,year\n1,2014\n2,soon\n", {}, r"extra\.csv, row 3, column year"),
        ("stay_id,site\n1,a\n1,b\n", {}, "repeats 1"),
        ("stay_id,site\n5,a\n6,b\n", {}, "lacks most stays"),
        ("stay_id,site\n1,a\n2,b\n", {}, "match each of north, south"),
        ("stay_id,site\n1,a\n2,b\n", {"ward": "unit"}, "ward=unit is not a column"),
    ],
)
def test_a_mismatched_extra_table_is_refused(tmp_path, text, columns, message):
    write_export(tmp_path / "north", hr=80)
    write_export(tmp_path / "south", hr=90)
    (tmp_path / "extra.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_cohort(tmp_path, static=str(tmp_path / "extra.csv"), columns=columns)


def write_grid(directory, hours_by_stay, static=None, **columns):
    stay_ids = np.repeat(range(len(hours_by_stay)), [len(hours) for hours in hours_by_stay])
    index = {"stay_id": stay_ids, "time": pd.to_timedelta(np.concatenate(hours_by_stay), unit="h")}
    pd.DataFrame(index | columns).to_parquet(directory / "dyn.parquet")
    pd.DataFrame({"stay_id": range(len(hours_by_stay))} | (static or {})).to_parquet(
        directory / "sta.parquet"
    )


@pytest.mark.parametrize("minutes", [5, 30, 60, 120, 360])
def test_no_value_is_an_input_before_it_was_measured(tmp_path, minutes):
    """Each value is the exact hour of its measurement, and its time is rounded down as ricu does."""
    exact_minutes = np.random.default_rng(minutes).integers(60, 2400, 200)
    write_grid(tmp_path, [exact_minutes // minutes * minutes / 60], hr=50 + exact_minutes / 60)
    cohort = load_cohort(tmp_path)
    delays = 60 * np.array([hour - (value - 50) for hour, value in get_stay_values(cohort, "hr")])
    assert (len(delays), cohort.time_resolution_seconds) == (200, minutes * 60)
    assert 0.99 < delays.min() < delays.max() < minutes + 0.01


def test_shift_hours_false_takes_times_as_exported(tmp_path):
    write_grid(tmp_path, [[0, 1], [0]], {"death_icu": [None, True]}, hr=80)
    cohort = load_cohort(tmp_path, shift_hours=False)
    assert get_stay_values(cohort, "hr") == [(0, 80), (1, 80)]
    assert (cohort.stays["end_hour"].tolist(), cohort.time_resolution_seconds) == ([1, 0], 0)


@pytest.mark.parametrize(("at_hour", "stay_ids"), [(2, ["1", "2", "3"]), (4, ["2", "3"])])
def test_at_hour_sees_earlier_values_of_the_stays_still_in_the_unit(tmp_path, at_hour, stay_ids):
    hours = [range(2), range(3), range(4), range(4)]
    write_grid(tmp_path, hours, {"readmitted": [0, 0, 0, 1]}, hr=80 + np.concatenate(hours))
    table = create_plugin("task", "outcome", label="readmitted", at_hour=at_hour).build(load_cohort(tmp_path))
    assert table.get_stay_column("stay_id").tolist() == stay_ids
    assert set(table.features["hr__last"]) == {80 + at_hour - 1}


def test_a_death_is_timed_at_the_end_of_its_interval(tmp_path):
    static = {"death_icu": [True, True, True, None], "los_icu": [1.5 / 24, None, None, 9]}
    write_grid(tmp_path, [range(3), range(3), range(4), range(4)], static, hr=80)
    np.testing.assert_equal(load_cohort(tmp_path).stays["death_hour"].to_numpy(), [2, 3, np.nan, np.nan])
    write_grid(tmp_path, [range(3), range(2)], hr=80, death=[None, None, True, None, None])
    np.testing.assert_equal(
        load_cohort(tmp_path).stays[["death", "death_hour"]].to_numpy(), [[1, 3], [0, np.nan]]
    )


def test_a_static_death_column_may_be_true_or_null(tmp_path):
    write_grid(tmp_path, [[0], [0]], {"death": [True, None]}, hr=80)
    assert load_cohort(tmp_path).stays["death"].tolist() == [1, 0]


def test_stock_names(tmp_path):
    write_grid(
        tmp_path,
        [range(4), range(1)],
        {"weight": [80, 0]},
        norepi_rate=[0.1, None, 0.2, None, 0.3],
        adh_rate=[None, 0.04, None, None, None],
        vaso_ind=[True, None, True, None, True],
        dobu_dur=pd.to_timedelta([None] * 4 + [48], unit="h"),
        abx=[True, None, None, None, None],
        mech_vent=pd.Categorical([None, "invasive", None, None, None]),
        pafi=[250, None, None, None, None],
        sofa=1,
    )
    cohort = load_cohort(tmp_path)
    assert get_stay_values(cohort, "norepi") == [(1, 8), (3, 16)]
    assert get_stay_values(cohort, "cf_treat_ind") == [(1, 1), (2, 1), (3, 1)]
    assert [get_stay_values(cohort, name) for name in ("adh", "abx_ind", "vent_ind", "pf_ratio")] == [
        [(2, 0.04)],
        [(1, 1)],
        [(2, 1)],
        [(1, 250)],
    ]
    assert [get_stay_values(cohort, name, 1) for name in ("norepi", "norepi_ind", "dobu_ind")] == [
        [],
        [(1, 1)],
        [(1, 1)],
    ]
    assert get_exclusion_counts(cohort)["norepi per kg without a body mass"] == 1
    assert "were not read: sofa." in cohort.notes[0]


def test_a_rate_lasts_for_its_interval_and_no_longer(tmp_path):
    write_grid(tmp_path, [[0, 2, 4, 6]], weight=[50, None, None, 100], norepi_rate=[0.1, None, None, 0.1])
    assert get_stay_values(load_cohort(tmp_path), "norepi") == [(2, 5), (3, 5), (8, 10)]


def test_running_totals(tmp_path):
    write_grid(tmp_path, [range(4)], urine=[100, 250, 300, 40])
    assert get_stay_values(load_cohort(tmp_path, running_totals=["urine"]), "urine")[1:] == [
        (2, 150),
        (3, 50),
        (4, 40),
    ]
    with pytest.raises(InputError, match=r"dataset\.running_totals cannot be 'hr'"):
        load_cohort(tmp_path, running_totals=["hr"])


def test_a_few_unusable_static_rows_are_dropped(tmp_path):
    write_grid(tmp_path, [[0]] * 6, hr=80)
    static = pd.DataFrame({"stay_id": [0, 1, 2, 3, 4, 4, 5, 5, None], "age": [50] * 7 + [60, 70]})
    static.to_parquet(tmp_path / "sta.parquet")
    cohort = load_cohort(tmp_path)
    assert cohort.stays["stay_id"].tolist() == ["0", "1", "2", "3", "4"]
    assert get_exclusion_counts(cohort) == {
        "no stay_id in a static table": 1,
        "exact copy in a static table": 1,
        "conflicting stay_id in a static table": 2,
        "of an unknown stay": 1,
    }
    static.assign(stay_id=static["stay_id"] + 5).to_parquet(tmp_path / "sta.parquet")
    with pytest.raises(InputError, match=r"5 of 6 stays of .* are not in sta\.parquet"):
        load_cohort(tmp_path)
    static.assign(stay_id=np.float32(30_000_000 + 2 * static.index)).to_parquet(tmp_path / "sta.parquet")
    with pytest.raises(InputError, match="float32"):
        load_cohort(tmp_path)


def test_a_linked_site_is_read_and_a_broken_link_is_refused(tmp_path):
    (tmp_path / "sites").mkdir()
    write_export(tmp_path / "sites/north", hr=80)
    write_export(tmp_path / "elsewhere", hr=90)
    (tmp_path / "sites/south").symlink_to(tmp_path / "elsewhere")
    assert set(load_cohort(tmp_path / "sites").stays["site"]) == {"north", "south"}
    (tmp_path / "elsewhere").rename(tmp_path / "moved")
    with pytest.raises(InputError, match="south is a symbolic link"):
        load_cohort(tmp_path / "sites")


def test_the_eicu_demo_has_its_hospitals_and_patients(open_data):
    patients = open_data / "eicu-crd-demo/patient.csv.gz"
    stays = load_cohort(open_data / "yaib-demo/los/eicu_demo", static=str(patients)).stays
    assert (len(stays), stays["environment"].nunique()) == (2267, 185)
    expected = pd.read_csv(patients, dtype="str").set_index("patientunitstayid").loc[stays["stay_id"]]
    assert (
        stays[["patient_id", "site"]].to_numpy().tolist()
        == expected[["uniquepid", "hospitalid"]].to_numpy().tolist()
    )
