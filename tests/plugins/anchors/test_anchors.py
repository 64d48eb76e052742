from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from icuboost.errors import InputError
from icuboost.estimators.projection import build_projection
from tests.plugins.small_tables import build_linear_table, select_site
from tests.support import create_plugin


@pytest.fixture
def table():
    rng, table = np.random.default_rng(0), build_linear_table(200)
    stays = table.stays.assign(
        ward=pd.Categorical(rng.choice(["east", "west", None], size=200), ["east", "unused", "west"]),
        adm=rng.choice(["med", "surg"], size=200),
        year=np.where(table.stays["site"] == "A", rng.choice([np.nan, *range(2008, 2020)], size=200), 2015),
        age=rng.choice([np.nan, 40, 55, 81], size=200),
        icd=[[(), ("I20-I25",), ("I20-I25", "N17-N19", "I20-I25"), None][k % 4] for k in range(200)],
    )
    return replace(table, stays=stays)


def assert_spans(anchor, columns):
    matrix = np.column_stack(columns).astype(float)
    values = np.random.default_rng(1).normal(size=len(matrix))
    expected = matrix @ np.linalg.lstsq(matrix, values, rcond=1e-10)[0]
    np.testing.assert_allclose(
        build_projection(anchor, len(matrix)).project_values(values), expected, atol=1e-8
    )


def encode_dummies(column):
    return pd.get_dummies(column, dummy_na=True).to_numpy()


def test_groups(table):
    assert create_plugin("anchor", "none").build(table) is None
    assert_spans(
        create_plugin("anchor", "environment").build(table),
        [encode_dummies(table.get_stay_column("environment"))],
    )
    # Each person has two stays at each site.
    shared = replace(table, stays=table.stays.assign(patient_id=[f"p{k // 4}" for k in range(200)]))
    assert np.bincount(create_plugin("anchor", "patient").build(shared)).tolist() == [6] * 100


def test_metadata_is_a_block_per_site_with_a_cubic_spline(table):
    year, site = table.get_stay_column("year").to_numpy(), table.get_stay_column("site").to_numpy()
    t = np.nan_to_num(year - np.nanmedian(year[site == "A"]))
    spline = np.column_stack([np.isnan(year), t**0, t, t**2, t**3, np.maximum(t, 0) ** 3])
    block = np.hstack(
        [encode_dummies(table.get_stay_column("ward")), encode_dummies(table.get_stay_column("adm")), spline]
    )
    assert_spans(
        create_plugin("anchor", "metadata").build(table), [block * (site == name)[:, None] for name in "AB"]
    )


def test_icd_is_multi_hot(table):
    anchor = create_plugin("anchor", "icd").build(table).toarray()
    np.testing.assert_array_equal(anchor[:12:3], [[0, 0], [1, 0], [1, 1], [0, 0]])
    uncoded = table.select_stays(np.arange(200) % 4 == 0)
    assert create_plugin("anchor", "icd").build(uncoded).nnz == 0


def test_columns_mix_categories_numbers_and_features(table):
    age, hr = table.get_stay_column("age"), table.features["hr__last"]
    anchor = create_plugin("anchor", "columns", columns=["ward", "age", "hr__last"]).build(table)
    assert_spans(anchor, [encode_dummies(table.get_stay_column("ward")), age.fillna(0), age.isna(), hr])
    groups = create_plugin("anchor", "columns", columns=["age"], categorical=["age"]).build(table)
    assert groups.ndim == 1
    assert_spans(groups, [encode_dummies(age)])


@pytest.mark.parametrize("name", ["metadata", "icd", "columns"])
def test_stays_without_rows_do_not_affect_the_anchor(table, name):
    anchor = create_plugin("anchor", name, **({"columns": ["year", "ward"]} if name == "columns" else {}))
    source, stays = select_site(table, "A"), table.stays.copy()
    stays.loc[stays["site"] == "B", ["year", "ward", "icd"]] = [1900, "unused", "Z00-Z13"]
    assert (anchor.build(source) != anchor.build(replace(source, stays=stays))).nnz == 0


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("metadata", {}, "ward, insurance, adm, year"),
        ("icd", {}, "stay column icd"),
        ("columns", {"columns": ["sight"]}, "Did you mean site"),
        ("columns", {"columns": []}, "at least one"),
        ("columns", {"categorical": ["age"]}, r"anchor\.categorical"),
    ],
)
def test_absent_columns_are_named(name, settings, message):
    with pytest.raises(InputError, match=message):
        create_plugin("anchor", name, **settings).build(build_linear_table())


def test_unusable_columns_are_refused(table):
    with pytest.raises(InputError, match="use anchor=icd"):
        create_plugin("anchor", "columns", columns=["icd"]).build(table)
    with pytest.raises(InputError, match="2008 - 2010"):
        create_plugin("anchor", "metadata").build(
            replace(table, stays=table.stays.assign(year="2008 - 2010"))
        )
