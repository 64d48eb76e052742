import numpy as np
import pytest

from icuboost.cohort.concepts import load_concepts
from tests.cohort_support import assert_same_cohort
from tests.support import create_plugin


def simulate_cohort(**settings):
    return create_plugin("dataset", "synthetic_multisite", **settings).load(load_concepts())


@pytest.fixture(scope="module")
def cohort():
    return simulate_cohort()


def test_the_seed_determines_the_cohort():
    assert_same_cohort(simulate_cohort(patients=30), simulate_cohort(patients=30))
    assert not simulate_cohort(patients=30).stays.equals(simulate_cohort(patients=30, seed=1).stays)


def test_the_smallest_cohort_has_every_site():
    assert simulate_cohort(patients=30).stays["site"].nunique() == 9


def test_the_cohort_is_synthetic_and_has_no_exclusions(cohort):
    assert cohort.synthetic
    assert cohort.evaluation_only == ("sparse", "paediatric", "infection")
    assert not cohort.unit_problems
    assert not cohort.exclusions


def test_some_patients_are_readmitted_and_a_few_to_another_site(cohort):
    patients = cohort.stays.groupby("patient_id")
    assert patients.ngroups == 2700
    assert 0 < (patients["site"].nunique() > 1).sum() < (patients.size() > 1).sum() < 400
    assert not cohort.stays[cohort.stays.duplicated("patient_id", keep="last")]["death"].any()


@pytest.mark.parametrize(
    ("task", "settings", "columns"),
    [
        ("lactate", {}, 145),
        ("creatinine", {}, 115),
        ("circulatory_failure", {}, 145),
        ("kidney_failure", {}, 115),
        ("outcome", {"label": "death", "inputs": ["hr"]}, 11),
        ("outcome", {"label": "sepsis", "inputs": ["hr"]}, 11),
    ],
)
def test_every_task_has_all_its_inputs_and_a_varying_label_at_every_site(cohort, task, settings, columns):
    table = create_plugin("task", task, **settings).build(cohort)
    assert table.features.shape[1] == columns
    site = table.get_stay_column("site")
    assert all(np.ptp(table.label[site == name]) > 0 for name in cohort.stays["site"].unique())


def test_severity_confounds_treatment_and_outcome(cohort):
    """Vasopressors raise pressure and do no harm, and yet those who get them die more often."""
    vasopressor = cohort.series["norepi"]
    treated = np.diff(vasopressor.select_measurements(vasopressor.value > 0).offsets) > 0
    assert cohort.stays["death"][treated].mean() > 2 * cohort.stays["death"][~treated].mean()


def test_sites_differ_in_how_often_they_measure(cohort):
    counts = cohort.stays.assign(tests=np.diff(cohort.series["lact"].offsets)).groupby("site")
    per_hour = counts["tests"].sum() / counts["last_hour"].sum()
    assert per_hour["hazel"] > 2 * per_hour["sparse"]
