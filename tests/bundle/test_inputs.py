"""Raw data frames, and the warnings and errors when they differ from the training data."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from icuboost import DataWarning, InputError
from icuboost.bundle.compatibility import assess_compatibility, check_inputs
from icuboost.bundle.model import PortableModel
from icuboost.cohort.concepts import load_concepts
from icuboost.cohort.frames import build_cohort_from_frames
from tests.ground_truth import fit_test_bundle
from tests.support import create_plugin

pytestmark = pytest.mark.filterwarnings("ignore::icuboost.DataWarning")


@pytest.fixture(scope="module")
def model():
    dataset = create_plugin("dataset", "synthetic_multisite", patients=600)
    bundle = fit_test_bundle(
        dataset, "task=lactate model=linear_anchor task.inputs=[age,sex,lact,crea,hr,airway]"
    )
    return PortableModel(bundle, 1.0)


@pytest.fixture
def wide():
    rng, row_count = np.random.default_rng(0), 40 * 6
    return pd.DataFrame(
        {
            "stay_id": np.repeat(np.arange(40), 6),
            "hour": np.tile(np.arange(6), 40),
            "age": 60,
            "sex": "Female",
            "lact": rng.uniform(1, 1.8, row_count),
            "crea": rng.uniform(0.8, 1.4, row_count),
            "hr": rng.uniform(70, 100, row_count),
            "airway": "mask",
        }
    )


def collect_warnings(model, *frames, **options):
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
        model.predict(*frames, **options)
    return "\n".join(str(warning.message) for warning in caught)


def test_the_wide_form_and_the_long_form_agree_and_keep_the_callers_ids(model, wide):
    actual = model.predict(wide)
    assert sorted(zip(actual["stay_id"], actual["hour"], strict=True)) == list(
        zip(wide["stay_id"], wide["hour"], strict=True)
    )
    np.testing.assert_allclose(np.log(actual["value"] + 0.1), actual["prediction"])
    static = wide[["stay_id", "age", "sex"]].drop_duplicates()
    long = wide.drop(columns=["age", "sex"]).melt(["stay_id", "hour"], var_name="concept")
    pd.testing.assert_frame_equal(model.predict(long, static), actual)


def test_compatible_data_warn_only_of_the_synthetic_origin(model, wide):
    assert collect_warnings(model, wide) == model.bundle.warnings[0]


def test_absent_inputs_unseen_categories_and_unknown_columns_are_reported(model, wide):
    notes = collect_warnings(model, wide.drop(columns="crea").assign(airway="helmet", Lactate=1.0))
    assert "Absent inputs, which count as never measured or given: crea." in notes
    assert "Unseen categories of airway, which tell the model nothing: helmet." in notes
    assert "no concepts: Lactate." in notes


@pytest.mark.parametrize(("name", "factor", "unit"), [("crea", 88.42, "µmol/L"), ("lact", 9.008, "mg/dL")])
def test_another_unit_is_rejected_until_it_is_declared(model, wide, name, factor, unit):
    """Lactate in mg/dL stays within the plausible range, so only the training data can reveal it."""
    other = wide.assign(**{name: wide[name] * factor})
    with pytest.raises(InputError, match=f"likely unit is {unit}"):
        model.predict(other)
    declared = model.predict(other, units={name: unit})
    np.testing.assert_allclose(declared["prediction"], model.predict(wide)["prediction"], atol=1e-3)


def test_unusual_values_pass_with_a_confirmed_unit_or_for_one_patient(model, wide):
    elevated = wide.assign(lact=wide["lact"] * 9)
    assert "lact" not in collect_warnings(model, elevated, units={"lact": "mmol/L"})
    assert "mg/dL would fit" in collect_warnings(model, elevated[elevated["stay_id"] == 0])


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda frame: frame.drop(columns="hour"), "columns stay_id and hour"),
        (lambda frame: frame.assign(hour=pd.Timestamp("2020-01-01")), "number of hours"),
        (lambda frame: frame[:0], "at least one row"),
        (lambda frame: frame.assign(stay_id=None), "a stay_id on every row"),
        (lambda frame: frame.assign(hr="fast"), "hr must hold numbers"),
        (lambda frame: frame[["stay_id", "hour"]].assign(temp=37), "none of the model's inputs"),
        (lambda frame: pd.concat([frame, frame["hr"]], axis=1), "two columns of one name"),
    ],
)
def test_unusable_frames_are_rejected(model, wide, corrupt, message):
    with pytest.raises(InputError, match=message):
        model.predict(corrupt(wide))


def test_compatibility_names_what_is_absent_rare_or_out_of_range(model, wide):
    sparse = wide.drop(columns="crea").assign(hr=wide["hr"].where(wide["hour"] == 0), age=115)
    findings = assess_compatibility(model.bundle, build_cohort_from_frames(sparse, None, {}, load_concepts()))
    rows = findings.tables["compatibility"].frame.set_index("concept")
    actual = rows["finding"][["crea", "hr", "age", "sex"]].tolist()
    assert actual == ["absent", "measured less often", "out of range", "alike"]
    assert rows["per_day_here"]["hr"] == 24 / 6


def test_shared_notes_quote_no_value_of_a_small_group(model, wide):
    airway = np.select([wide["stay_id"] == 0, wide["stay_id"] < 6], ["stoma of 1987", "helmet"], "mask")
    outliers = wide.assign(airway=airway, lact=np.where(wide["stay_id"] == 0, 13.7, np.nan))
    cohort = build_cohort_from_frames(outliers, None, {}, load_concepts())
    printed, shared = (" ".join(check_inputs(model.bundle, cohort, (), min_count)) for min_count in (1, 5))
    for private in ("stoma", "13.7"):
        assert private in printed
        assert private not in shared
    assert "helmet, 1 that fewer than 5 patients have." in shared
    assert "is unusual" in shared


def test_a_confirmed_unit_is_not_listed_as_a_filter(model, wide):
    settings = {**model.bundle.settings, "cohort": {"min_age": 18, "units_checked": ["lact"]}}
    notes = collect_warnings(PortableModel(replace(model.bundle, settings=settings), 1.0), wide)
    assert "learnt from stays with min_age=18." in notes
