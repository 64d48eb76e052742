import pandas as pd
import pytest

from icuboost.report.page.methods import build_methods_section
from icuboost.results import Findings, Record, Table


@pytest.mark.parametrize(("searched", "expected"), [("max_depth", "γ was 1."), ("gamma", "γ was searched")])
def test_a_tuning_says_that_gamma_was_searched_only_if_it_was(searched, expected):
    config = {"model": {"name": "anchor_boosting"}, "anchor": {"name": "environment"}, "gamma": None}
    findings = Findings(tables={"trials": Table("", pd.DataFrame({searched: ["2"]}))})
    record = Record(kind="tune", title="", findings=findings, config=config, command="", versions={})
    assert expected in build_methods_section(record, [record], {}).blocks[0].text
