import numpy as np
import pytest

from icuboost.cohort.labels.outcome import build_outcome_labels
from icuboost.errors import InputError
from tests.support import create_plugin
from tests.table_support import get_measurements, get_read_error, read_table_text

TWO_SITES = "patient_id,site,hour,hr\n1,Bern,0,80\n1,Ohio,0,90\n2,OHIO,0,70\n3,Ohio,0,75\n"


def get_ids(cohort):
    return cohort.stays[["stay_id", "patient_id", "site"]].to_numpy().tolist()


def test_ids_repeated_across_sites_require_patient_ids(tmp_path):
    message = get_read_error(tmp_path, TWO_SITES)
    assert "such as 1 at Bern, Ohio" in message
    assert "dataset.patient_ids=global" in message
    assert get_ids(read_table_text(tmp_path, TWO_SITES, patient_ids="global"))[:2] == [
        ["Bern:1", "1", "Bern"],
        ["Ohio:1", "1", "Ohio"],
    ]
    per_site = read_table_text(tmp_path, TWO_SITES, patient_ids="per_site")
    assert list(per_site.stays["patient_id"]) == ["Bern:1", "Ohio:1", "Ohio:2", "Ohio:3"]


def test_static_row_is_never_joined_to_two_patients(tmp_path):
    assert "needs a column site" in get_read_error(
        tmp_path, TWO_SITES, static="patient_id,age\n1,60\n2,70\n", patient_ids="per_site"
    )
    static = "site,patient_id,age\nbern,1,60\nOhio,1,30\nOhio,2,70\nOhio,9,20\n"
    cohort = read_table_text(tmp_path, TWO_SITES, static=static, patient_ids="per_site")
    np.testing.assert_array_equal(cohort.stays["age"], [60, 30, 70, np.nan])
    assert "no row for 1 of 4 stays" in cohort.notes[0]
    assert (cohort.exclusions[0].reason, cohort.exclusions[0].count) == ("only in the static table", 1)


def test_patients_and_sites_can_come_from_the_static_table(tmp_path):
    text, static = "stay_id,hour,hr\na,0,80\nb,0,90\n", "stay_id,patient_id,site\nb,7,Bern\na,7,Bern\n"
    assert get_ids(read_table_text(tmp_path, text, static=static)) == [["a", "7", "Bern"], ["b", "7", "Bern"]]
    assert "site and patient_id is unknown" in get_read_error(
        tmp_path, text + "c,0,70\nd,0,70\ne,0,70\n", static=static
    )


def test_per_patient_stay_ids_remain_distinct(tmp_path):
    cohort = read_table_text(tmp_path, "patient_id,stay_id,hour,hr\na,1,0,80\na,2,0,81\nb,1,0,82\n")
    assert [row[:2] for row in get_ids(cohort)] == [["a:1", "a"], ["a:2", "a"], ["b:1", "b"]]


@pytest.mark.parametrize(
    ("text", "static", "expected"),
    [
        ("007,0,80\n12,0,80\n", "patient_id,age\n7,60\n12,70\n", "007 is not 7"),
        ("1,0,80\n", "patient_id,age\n1,60\n1,61\n", "row 3, column age: '61' differs from '60' in row 2"),
        ("1,0,80\n", "stay_id,age\n1,60\n", "no id in common"),
        ("1,0,80\n,1,81\n,2,82\n", None, "row 3, column patient_id: an empty cell is no id"),
        ("1.23457E+15,0,80\n", None, "lost digits"),
    ],
)
def test_invalid_ids_are_rejected(tmp_path, text, static, expected):
    assert expected in get_read_error(tmp_path, "patient_id,hour,hr\n" + text, static=static)


def test_float_formatted_ids_join_integer_ids(tmp_path):
    cohort = read_table_text(tmp_path, "patient_id,hour,hr\n7.0,0,80\n", static="patient_id,age\n7,60\n")
    assert list(cohort.stays["age"]) == [60]


def test_weight_is_unavailable_before_it_is_recorded(tmp_path):
    cohort = read_table_text(
        tmp_path, "patient_id,hour,hr,weight\n1,0,80,\n1,30,80,70\n2,0,80,60\n2,30,80,60\n"
    )
    np.testing.assert_array_equal(cohort.stays["weight"], [np.nan, 60])
    assert get_measurements(cohort, "weight") == [("1", 30, 70)]


def test_dynamic_concept_in_the_static_table_is_not_read(tmp_path):
    cohort = read_table_text(tmp_path, "patient_id,hour,hr\n1,0,80\n", static="patient_id,lact\n1,9.5\n")
    assert not cohort.has_values("lact")
    assert "lact" not in cohort.stays
    assert "lact (it has no time)" in cohort.private_notes[-1]


LABELLED = """
    patient_id,hour,hr,Died in ICU,aki,outcome,mrn
    1,0,80,no,0,home,501
    1,24,85,no,0,home,501
    2,0,90,,0,ward,502
    2,24,120,yes,1,ward,502
"""


def test_labels_and_other_columns_never_become_features(tmp_path):
    cohort = read_table_text(tmp_path, LABELLED, labels=["aki"])
    assert list(build_outcome_labels(cohort, "died_in_icu", None).values) == [0, 1]
    assert list(build_outcome_labels(cohort, "aki", None).values) == [0, 0, 0, 1]
    table = create_plugin("task", "outcome", label="died_in_icu").build(cohort)
    assert {name.partition("__")[0] for name in table.features} <= {"hr", "time"}
    assert "Not read: aki" in read_table_text(tmp_path, LABELLED).private_notes[-1]


def test_text_label_is_recoded_by_the_mapping(tmp_path):
    cohort = read_table_text(tmp_path, LABELLED, mapping="values: {outcome: {Home: 0, ward: 1}}")
    assert list(cohort.stays["outcome"]) == [0, 1]


def test_a_long_table_can_hold_static_values_and_labels(tmp_path):
    rows = "1,,age,60\n1,,Sex,F\n1,,death,1\n1,2,hr,80\n1,3,remark,see notes\n"
    cohort = read_table_text(tmp_path, "patient_id,hour,variable,value\n" + rows)
    assert cohort.stays[["age", "sex", "death", "first_hour", "last_hour"]].to_numpy().tolist() == [
        [60, "female", 1, 2, 2]
    ]
    assert "Not read: remark" in cohort.private_notes[-1]


def test_conflicting_unmapped_columns_are_skipped(tmp_path):
    cohort = read_table_text(
        tmp_path, "patient_id,hour,hr,batch\n1,0,80,a\n", static="patient_id,batch,ward\n1,b,MICU\n"
    )
    assert "batch" not in cohort.stays
    assert list(cohort.stays["ward"]) == ["MICU"]


@pytest.mark.parametrize(
    ("text", "role", "name"),
    [
        ("patient_id,hospital,hour,hr\n1,A,0,80\n1,B,0,90\n", "site", "hospital"),
        ("patient_id,HADM_ID,hour,hr\n1,7,0,80\n1,8,0,90\n", "stay_id", "HADM_ID"),
        ("stay_id,MRN,hour,hr\n1,7,0,80\n2,7,0,90\n", "patient_id", "MRN"),
    ],
)
def test_an_unmapped_id_never_merges_stays_or_splits_a_patient(tmp_path, text, role, name):
    assert f"dataset.columns.{role}={name}" in get_read_error(tmp_path, text)
    settings = {"patient_ids": "global"} if role == "site" else {}
    stays = read_table_text(tmp_path, text, columns={role: name}, **settings).stays
    assert (len(stays), stays["patient_id"].nunique()) == (2, 1)
    assert read_table_text(tmp_path, text, mapping=f"ignore: [{name}]").stays["patient_id"].is_unique


def test_unmapped_id_with_the_same_grouping_is_accepted(tmp_path):
    cohort = read_table_text(
        tmp_path, "stay_id,mrn,hospital,hour,hr\n1,7,A,0,80\n1,7,,1,85\n2,8,B,0,90\n3,,B,0,70\n"
    )
    assert len(cohort.stays) == 3
    assert "each stay counts as its own patient" in cohort.notes[0]


def test_sepsis_that_is_constant_in_each_stay_is_predicted_once(tmp_path):
    text = "patient_id,hour,hr,sepsis\n1,0,80,{0}\n1,30,85,1\n2,0,90,{1}\n2,25,70,{1}\n"
    per_stay = build_outcome_labels(read_table_text(tmp_path, text.format(1, 0)), "sepsis", None)
    assert (list(per_stay.rows.second // 3600), list(per_stay.values)) == ([24, 24], [1, 0])
    assert list(
        build_outcome_labels(read_table_text(tmp_path, text.format(0, 0)), "sepsis", None).values
    ) == [0, 1, 0, 0]
    assert (
        build_outcome_labels(read_table_text(tmp_path, text.format("", "")), "sepsis", None).values.sum() == 1
    )


def test_stays_that_all_end_too_early_name_the_setting(tmp_path):
    cohort = read_table_text(tmp_path, "patient_id,hour,hr,death\n1,23,80,0\n2,12,90,1\n")
    with pytest.raises(InputError, match=r"ends at hour 23\. Set an earlier task\.at_hour"):
        build_outcome_labels(cohort, "death", None)
