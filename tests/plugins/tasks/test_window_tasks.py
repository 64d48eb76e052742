import numpy as np
import pytest

from icuboost.errors import InputError
from tests.cohort_support import build_entries, build_test_cohort, get_exclusion_counts
from tests.support import create_plugin


def test_lactate_is_the_value_four_hours_ahead():
    cohort = build_test_cohort(
        build_entries("hr", {2: 80}) + build_entries("lact", {5: 1, 6: 2, 9.5: 30, 10: 32, 11: 3})
    )
    table = create_plugin("task", "lactate").build(cohort)
    assert table.hour.tolist() == [2, 6, 7]
    np.testing.assert_allclose(table.label, np.log([2.1, 31.1, 3.1]))
    np.testing.assert_allclose(table.baselines["persistence"], np.log([np.nan, 2.1, 2.1]))
    assert get_exclusion_counts(table) == {"no lactate 4 hours later": 7}


def test_absent_inputs_are_left_out_and_listed():
    cohort = build_test_cohort(
        build_entries("lact", {0: 1, 4: 2}) + build_entries("hr", {0: 80}, stay=1),
        site=["x", "y"],
        glu=[90, 90],
    )
    table = create_plugin("task", "lactate", inputs=["lact", "hr", "glu", "age"]).build(cohort)
    assert {name.split("__")[0] for name in table.features} == {"time", "lact", "hr"}
    assert table.notes == (
        "Inputs that the data lack: glu, age.",
        "Inputs that some sites never record: lact, hr.",
    )


@pytest.fixture
def cohort():
    return build_test_cohort(
        [(stay, hour, "hr", 80 + stay) for stay in range(5) for hour in (0, [23.5, 24, 30, 90, 30][stay])]
        + build_entries("sepsis", {0: 0, 1: 0, 24: 1}, stay=2)
        + build_entries("norepi", {3: 5}, stay=3),
        death=[1, 0, 1, 0, np.nan],
        days=[1.0, 2, 3, 4, 5],
        ward=list("abcde"),
        age=60,
    )


def test_an_outcome_per_stay_is_predicted_once_for_stays_still_in_the_unit(cohort):
    table = create_plugin("task", "outcome").build(cohort)
    assert (table.rows.stay.tolist(), set(table.hour), table.label.tolist()) == ([1, 2, 3], {24}, [0, 1, 0])
    assert get_exclusion_counts(table) == {"ended before hour 24": 1, "death unknown": 1}
    assert (table.binary, table.metrics[0]) == (True, "auprc")
    assert {concept.name for concept in table.recipe.concepts} == {
        "age",
        "hr",
        "norepi",
        "norepi_ind",
        "cf_treat_ind",
    }


def test_a_continuous_outcome_is_a_regression(cohort):
    table = create_plugin("task", "outcome", label="days", at_hour=30).build(cohort)
    assert (table.binary, table.metrics, table.label.tolist()) == (False, ("mse",), [3, 4, 5])


def test_an_hourly_outcome_labels_the_hours_that_have_it(cohort):
    table = create_plugin("task", "outcome", label="sepsis", exclude=["hr"]).build(cohort)
    assert (table.hour.tolist(), table.label.tolist()) == ([0, 1, 24], [0, 0, 1])
    assert not table.features.columns.str.match("sepsis|hr").any()


def test_what_a_label_derives_from_or_implies_is_no_input(cohort):
    table = create_plugin("task", "outcome", label="norepi_ind", at_hour=3).build(cohort)
    assert table.label.tolist() == [0, 0, 0, 1, 0]
    assert {concept.name for concept in table.recipe.concepts} == {"age", "hr"}


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("lactate", {}, r"needs lact \(lactate\)"),
        ("lactate", {"concept": "hr", "horizon_hours": 100}, "No row of test has the label"),
        ("lactate", {"concept": "vent_ind"}, "a continuous concept"),
        ("lactate", {"horizon_hours": 0}, "task.horizon_hours must be between 1"),
        ("creatinine", {"concept": "hr", "inputs": ["hrr"]}, "Did you mean hr"),
        ("creatinine", {"concept": "hr", "inputs": ["hr", "hr"]}, "each named once"),
        (
            "creatinine",
            {"concept": "hr", "inputs": ["crea"], "concept_is_input": False},
            "none of the task's inputs",
        ),
        ("creatinine", {"concept": "hr", "inputs": ["sepsis"]}, "hindsight"),
        ("kidney_failure", {"rule": "no_drugs"}, "task.rule cannot be"),
        ("circulatory_failure", {"rule": "no_drugs", "drugs": ["epi"]}, "task.drugs must be null"),
        ("outcome", {"label": "deaht"}, "Did you mean death"),
        ("outcome", {"label": "ward"}, "values such as 'a'"),
        ("outcome", {"label": "age"}, "nothing to learn"),
        ("outcome", {"at_hour": 100}, "the longest stay ends at hour 90"),
        ("outcome", {"label": "norepi_ind", "inputs": ["norepi"]}, "leak the label norepi_ind"),
        ("outcome", {"exclude": ["hrr"]}, "Did you mean hr"),
    ],
)
def test_invalid_settings_are_rejected(cohort, task, settings, message):
    with pytest.raises(InputError, match=message):
        create_plugin("task", task, **settings).build(cohort)


def test_an_external_input_that_reveals_the_label_is_refused(cohort):
    task = create_plugin("task", "outcome", label="norepi_ind")
    task.check_inputs(cohort, ["hr"])
    with pytest.raises(InputError, match="norepi as an input"):
        task.check_inputs(cohort, ["hr", "norepi"])


def test_a_site_that_records_only_true_hours_gets_its_zeros_whatever_the_others_do():
    recorded = [(stay, hour, "hr", 80) for stay in (0, 1) for hour in range(3)]
    recorded += [(0, 0, "vent_ind", 0), (0, 2, "vent_ind", 1), (1, 2, "vent_ind", 1)]
    table = create_plugin("task", "outcome", label="vent_ind").build(
        build_test_cohort(recorded, site=["a", "b"])
    )
    assert table.label.tolist() == [0, 1, 0, 0, 1]
    assert "only when it is true at b," in table.notes[0]


def build_outcome(labels, is_hourly, **settings):
    measured = [(stay, hour, "hr", 80) for stay in range(len(labels)) for hour in (0, 24)]
    if is_hourly:
        measured += [(stay, 24, "event", label) for stay, label in enumerate(labels)]
        cohort = build_test_cohort(measured, {"event": {"kind": "continuous", "outcome": True}})
    else:
        cohort = build_test_cohort(measured, event=labels)
    return create_plugin("task", "outcome", label="event", **settings).build(cohort)


@pytest.mark.parametrize("is_hourly", [False, True])
@pytest.mark.parametrize("codes", [[-1], [2], [99], [9] * 20, [-9, -1, 9, 99], [2, 9], [88, 97, 98, 99]])
def test_a_binary_label_with_codes_is_refused(codes, is_hourly):
    with pytest.raises(InputError, match=rf"dataset.missing=\[{codes[0]}[],]"):
        build_outcome([0, 1] * 8 + codes, is_hourly)
    assert not build_outcome([0, 1] * 8 + codes, is_hourly, regression=True).binary


def test_a_single_2_is_a_code_among_few_labels():
    with pytest.raises(InputError, match=r"dataset.missing=\[2\]"):
        build_outcome([0, 1, 0, 1, 2], is_hourly=False)


@pytest.mark.parametrize("others", [[2] * 5, [2, 3], [2, 4], [2, 3, 5, 9, 14], [-2, -1, 2] * 8, [0.3, 0.7]])
def test_counts_and_grades_are_regressions(others):
    assert not build_outcome([0, 1] * 8 + others, is_hourly=False).binary


@pytest.mark.parametrize("name", ["sepsis", "vent_ind"])
def test_an_indicator_with_a_code_is_refused_as_a_label(name):
    cohort = build_test_cohort(build_entries(name, {0: 0, 1: -1, 2: 1}) + build_entries("hr", {0: 80}))
    with pytest.raises(InputError, match=r"holds -1\..*dataset.missing"):
        create_plugin("task", "outcome", label=name).build(cohort)


def test_the_predicted_concept_is_an_input_and_names_the_task():
    task = create_plugin("task", "lactate", concept="k")
    table = task.build(build_test_cohort(build_entries("k", {0: 4, 4: 5})))
    assert table.features["k__last"].tolist() == [4]
    assert (task.display_name, table.label_name) == ("potassium", "potassium [mmol/L] in 4 h")


@pytest.mark.parametrize("drug", ["phn", "phn_ind", "cf_treat_ind"])
def test_phenylephrine_counts_as_a_vasopressor(drug):
    measured = (
        build_entries("map", {0: 80, 4: 80})
        + build_entries("lact", {0: 1, 4: 3})
        + build_entries(drug, {4: 1})
    )
    cohort = build_test_cohort(
        measured
        + build_entries("lact", {6: 1})
        + build_entries("map", {6: 80})
        + build_entries("epi", {0: 0})
    )
    assert create_plugin("task", "circulatory_failure").build_labels(cohort).values[0] == 1
    for settings in ({"phenylephrine": False}, {"drugs": ["epi_ind"]}):
        assert 1 not in create_plugin("task", "circulatory_failure", **settings).build_labels(cohort).values
