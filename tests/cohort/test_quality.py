import re

from icuboost.cohort.data import Exclusion
from icuboost.cohort.quality import describe_data_quality
from icuboost.config.expand import compose_default_tasks
from icuboost.workflows.check import check_cohort
from tests.cohort_support import build_entries, build_test_cohort
from tests.support import create_plugin


def test_exclusions_are_counted_in_the_singular_and_the_plural():
    assert Exclusion("without a time", 1, "rows").describe() == "Left out: 1 row, without a time."
    assert Exclusion("too short", 1200, "stays").describe() == "Left out: 1,200 stays, too short."


def test_corrections_are_listed_for_the_concepts_in_use_and_counted_for_the_rest():
    measured = build_entries("fio2", {0: 40, 1: 0.5, 2: 50}) + build_entries("map", {0: 0, 1: 70, 2: 75})
    cohort = build_test_cohort(measured + build_entries("urine", {0: 50, 1: 60}), weight=[0])
    assert describe_data_quality(cohort, ["fio2", "rel_urine_rate"]) == [
        "Cleaned fio2: 1 converted from fraction.",
        "Cleaned weight: 1 dropped as the placeholder 0.",
        "Cleaned in concepts that are not used here (map): 0 converted, 1 dropped.",
    ]
    conclusions = check_cohort(cohort, compose_default_tasks()).conclusions
    assert "Cleaned map: 1 dropped as the placeholder 0." in conclusions
    assert "Nothing is flagged." not in conclusions


def test_a_table_names_the_concepts_behind_its_labels_and_derived_inputs():
    measured = (
        build_entries("crea", {0: 1, 5: 1})
        + build_entries("urine", {0: 50, 1: 60})
        + build_entries("hr", {0: 70})
    )
    cohort = build_test_cohort(
        measured + build_entries("norepi", {0: 3}) + build_entries("k", {0: 4}), weight=[70]
    )
    table = create_plugin("task", "kidney_failure", rule="no_dialysis", inputs=["hr", "cf_treat_ind"]).build(
        cohort
    )
    assert set(table.concept_names) == {
        *("hr", "cf_treat_ind", "norepi_ind", "norepi"),
        *("crea", "rel_urine_rate", "urine_rate", "urine", "weight"),
    }


def test_no_message_quotes_a_statistic_of_a_small_group():
    measured = [(stay, 0, "lact", 17.3) for stay in range(5)]
    measured += build_entries("sao2", dict.fromkeys(range(12), 63)) + build_entries("crea", {0: 83, 1: 83})
    cohort = build_test_cohort(measured, patient_id=["one"] * 5)
    messages = describe_data_quality(cohort, ["lact", "sao2", "crea"])
    assert [message.split()[0] for message in messages] == ["crea", "lact", "sao2"]
    assert not re.search(r"\d", " ".join(messages).replace("sao2", ""))
    assert len(describe_data_quality(cohort, ["lact", "sao2"], units_checked=["lact"])) == 1


def test_many_sites_share_one_message():
    measured = [(stay, 0, "hr", 80) for stay in range(400)] + [(stay, 0, "k", 4) for stay in range(200)]
    cohort = build_test_cohort(measured, site=[f"site {stay // 10}" for stay in range(400)])
    assert describe_data_quality(cohort, ["hr", "k"]) == [
        "Never or hardly recorded at some sites (count): k (20)."
    ]


def test_check_mentions_unusable_rows():
    cohort = build_test_cohort([*build_entries("hr", {0: 80, 1: 82}), (-1, 0, "hr", 80)])
    assert (
        check_cohort(cohort, compose_default_tasks()).conclusions[-1].startswith("Left out: 1 measurement.")
    )
