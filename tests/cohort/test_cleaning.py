import numpy as np
import pandas as pd
import pytest

from icuboost.cohort.cleaning import clean_values
from icuboost.cohort.concepts import load_concepts, read_catalogue_file
from icuboost.cohort.mixed_units import get_mixed_units
from icuboost.cohort.units import find_conversion, is_implausible
from tests.cohort_support import PAPER_CLEANING, build_entries, build_test_cohort
from tests.support import create_plugin

CONCEPTS = load_concepts()
QUANTITIES = [concept for concept in CONCEPTS.values() if concept.high is not None]


def clean_stays(name, values_by_stay, concepts=CONCEPTS, sites="a"):
    stays = pd.DataFrame({"patient_id": [str(stay) for stay in range(len(values_by_stay))], "site": sites})
    stay = np.repeat(np.arange(len(stays)), [len(values) for values in values_by_stay])
    return clean_values(concepts[name], np.concatenate(values_by_stay, dtype=np.float64), stay, stays)


def clean_single_value(name, value):
    """The result for one value among plausible ones."""
    low, high = CONCEPTS[name].bounds
    return clean_stays(name, [[value], [low + 0.37 * (high - low)] * 5]).values[0]


def test_true_extremes_and_real_zeros_are_kept():
    extremes = {
        "map": (25, 200), "sbp": (25, 280), "dbp": (15,), "hr": (15, 280), "crea": (0.2, 18, 28),
        "glu": (15, 1500), "etco2": (9, 90), "spo2": (35,), "temp": (22, 43), "ph": (6.45, 7.9),
        "lact": (0.2, 32), "k": (1.3, 11), "na": (98, 195), "mg": (0.4, 12), "pco2": (9, 200),
        "hgb": (1.6,), "weight": (0.5, 350), "age": (0, 105), "supp_o2_vent": (0, 60), "be": (-1, 0, -38),
        "rass": (-1, 0), "cvp": (-1, 0), "urine": (0, 999, 6000), "peep": (0,), "norepi": (0,),
        "wbc": (0, 600),
    }  # fmt: skip
    for name, values in extremes.items():
        assert [clean_single_value(name, value) for value in values] == list(values), name


@pytest.mark.parametrize(
    ("name", "recorded", "expected"),
    [
        ("fio2", 0.55, 55),
        ("fio2", 1, 100),
        ("spo2", 0.93, 93),
        ("temp", 98.6, 37),
        ("temp", 310.15, 37),
        ("crea", 88.4, 1),
        ("crea", 265.2, 3),
        ("hgb", 105, 10.5),
        ("height", 1.8, 180),
        ("plt", 250_000, 250),
        ("age", 300, 90),
        ("age", 307.4, 90),
        ("crea", 884, 10),
        ("temp", 82.4, 28),
    ],
)
def test_one_known_unit_or_code_is_converted(name, recorded, expected):
    assert clean_single_value(name, recorded) == expected


def test_a_column_that_is_mostly_in_another_unit_is_converted_and_one_that_is_wholly_is_rejected():
    assert clean_stays("fio2", [[0.4] * 4] * 8 + [[50] * 4] * 4).values.tolist() == [40] * 32 + [50] * 16
    assert "fraction" in clean_stays("fio2", [[0.4] * 4] * 12).unit_problem


@pytest.mark.parametrize(("name", "recorded", "expected"), [("fio2", 0.4, 40), ("k", 45, np.nan)])
def test_a_single_value_is_cleaned_and_not_rejected(name, recorded, expected):
    cleaned = clean_stays(name, [[recorded]])
    assert cleaned.unit_problem is None
    np.testing.assert_array_equal(cleaned.values, [expected])


def test_the_size_of_an_infant_is_dropped_in_an_adult():
    measured = [row for stay in range(4) for row in build_entries("hr", {0: 80}, stay)]
    stays = build_test_cohort(measured, age=[0, 60, 300, 999], weight=1.2, height=69).stays
    np.testing.assert_array_equal(stays["weight"], [1.2, np.nan, np.nan, 1.2])
    np.testing.assert_array_equal(stays["height"], [69, np.nan, np.nan, 69])


def test_ambiguous_values_and_placeholders_are_dropped():
    dropped = {
        "crea": (0, 42, 2500), "glu": (0, 8, 999), "lact": (0, 81), "weight": (0, 720), "map": (0, 801),
        "etco2": (4.5,), "pco2": (7.4,), "ca": (1.1,), "fio2": (4, 4000), "age": (150,), "ph": (735,),
    }  # fmt: skip
    for name, values in dropped.items():
        assert np.isnan([clean_single_value(name, value) for value in values]).all(), name


def test_no_unit_explains_a_code_in_any_concept():
    codes = np.array([-1, -999, 999, 9999, 999_999])
    for concept in QUANTITIES:
        cleaned = clean_stays(concept.name, [codes]).values
        is_measurable = (codes < 9999) & ~is_implausible(codes, concept)
        assert (np.isnan(cleaned) | (is_measurable & (cleaned == codes))).all(), concept.name


def test_a_code_that_a_declared_unit_has_converted_is_still_a_code():
    for name, unit, code in (("crea", "µmol/L", 9999), ("weight", "lb", 999)):
        assert np.isnan(clean_single_value(name, find_conversion(unit, CONCEPTS[name])(np.float64(code))))


def test_each_conversion_interval_is_implausible_unambiguous_and_converts_into_range():
    for name in read_catalogue_file("cleaning.yaml")["mixed_units"]:
        units = [unit for unit in get_mixed_units(CONCEPTS[name]) if np.isfinite(unit.convert[0])]
        for unit in units:
            values = np.linspace(*unit.convert, 9)
            assert is_implausible(values, CONCEPTS[name]).all(), name
            assert not is_implausible(unit.conversion(values), CONCEPTS[name]).any(), name
        ends = [end for interval in sorted(unit.convert for unit in units) for end in interval]
        assert ends == sorted(ends), name


def test_every_change_is_counted_by_site():
    cleaned = clean_stays("crea", [[1, 88, 0, 1.1], [1.2, 90, 45, 1, 1]], sites=["a", "b"])
    assert [
        (correction.description, correction.count, correction.dropped, correction.site_counts)
        for correction in cleaned.corrections
    ] == [
        ("dropped as the placeholder 0", 1, True, {"a": 1}),
        ("converted from µmol/L", 2, False, {"a": 1, "b": 1}),
        ("dropped as outside 0.1 to 30 mg/dL", 1, True, {"b": 1}),
    ]


def test_a_site_of_placeholders_is_dropped_and_a_site_in_another_unit_is_rejected():
    typical, sites = [[1.0] * 30], ["a", "b"]
    assert np.isnan(clean_stays("crea", [*typical, [0] * 12], sites=sites).values[30:]).all()
    assert "µmol/L" in clean_stays("crea", [*typical, [80, 90, 70]], sites=sites).unit_problem
    assert clean_stays("crea", [*typical, [88.4]], sites=sites).values[-1] == 1
    assert clean_stays("crea", [[18] * 12]).values.tolist() == [18] * 12


def test_a_plausible_value_is_dropped_only_after_evidence_of_another_unit_in_its_stay():
    typical = [[120] * 20]
    assert np.isnan(clean_stays("glu", [[7.2, 12.5, 14], *typical]).values[:3]).all()
    assert clean_stays("glu", [[12.5, 7.2], *typical]).values[0] == 12.5
    assert clean_stays("glu", [[7.2], [12.5], *typical]).values[1] == 12.5
    assert clean_stays("lact", [[81, 13], [2] * 20]).values[1] == 13


def test_a_site_that_mixes_units_has_its_ambiguous_values_dropped():
    cleaned = clean_stays("crea", [[25], [18], [88.4], [88.4], [88.4], *[[1, 1]] * 10])
    np.testing.assert_equal(cleaned.values[:3], [np.nan, 18, 1])


@pytest.mark.parametrize(
    ("name", "other_unit", "typical"),
    [
        ("lact", [9, 18, 27, 63], [1.5] * 40),
        ("bili", [8, 14, 150], [0.7] * 40),
        ("crea", [18, 25, 60], [0.3]),
    ],
)
def test_units_that_cannot_be_separated_are_rejected(name, other_unit, typical):
    assert "seem to mix" in clean_stays(name, [other_unit] * 4 + [typical]).unit_problem


def test_no_result_depends_on_a_later_value_of_the_same_patient():
    rng = np.random.default_rng(0)
    for _ in range(8):
        others = [rng.choice([1.0, 25, 88], 3, p=[0.8, 0.05, 0.15]) for _ in range(6)]
        patient_values = rng.choice([1.0, 0, 25, 88], 6)
        full = clean_stays("crea", [patient_values, *others, [1.0] * 20]).values
        for count in (1, 3):
            np.testing.assert_equal(
                clean_stays("crea", [patient_values[:count], *others, [1.0] * 20]).values[:count],
                full[:count],
            )


def test_placeholders_are_a_setting():
    concepts = load_concepts({"lact": {"placeholders": [7]}})
    np.testing.assert_equal(clean_stays("lact", [[0, 7, 2]], concepts).values, [0, np.nan, 2])


def test_an_indicators_codes_are_dropped():
    np.testing.assert_equal(clean_stays("vent_ind", [[0, -1, 1, 999]]).values, [0, np.nan, 1, np.nan])


@pytest.mark.parametrize(("cleaning", "feature"), [(None, 18), (PAPER_CLEANING, 15)])
def test_only_the_published_cleaning_clips_features(cleaning, feature):
    cohort = build_test_cohort(build_entries("crea", {0: 18, 24: 17, 30: 1, 31: 1, 32: 1}), cleaning=cleaning)
    table = create_plugin("task", "creatinine").build(cohort)
    assert table.features["crea__last"][0] == pytest.approx(np.log(feature + 0.1))
    assert table.label[0] == pytest.approx(np.log(17.1))


def test_a_weight_of_zero_is_replaced_by_a_charted_one():
    measured = (
        build_entries("weight", {1: 80})
        + build_entries("urine", {1: 80, 2: 80})
        + build_entries("lact", {0: 1, 6: 1})
    )
    table = create_plugin("task", "lactate", inputs=["weight", "rel_urine_rate"]).build(
        build_test_cohort(measured, weight=[0])
    )
    assert table.features["weight__value"][0] == 80
    assert table.features["rel_urine_rate__last"][0] == pytest.approx(np.log(1.01))
