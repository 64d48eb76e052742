import csv

import pandas as pd

from icuboost.report.spreadsheet import write_frame


def test_text_cannot_become_a_formula_and_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", " @SUM(A1)", "-2+3", "Zürich"]
    frame = pd.DataFrame({"=site": texts, "unit": pd.Categorical(texts), "difference": -0.5})
    write_frame(frame, tmp_path / "table.csv")
    header, *rows = csv.reader((tmp_path / "table.csv").read_text(encoding="utf-8").splitlines())
    assert header == ["'=site", "unit", "difference"]
    assert rows == [[text, text, "-0.5"] for text in ("'=1+1", "' @SUM(A1)", "'-2+3", "Zürich")]
    assert frame["=site"].tolist() == texts


def test_a_negative_id_is_not_escaped(tmp_path):
    ids = ["-17", "-1.5", "-17+A1", "-1\n=A1"]
    write_frame(pd.DataFrame({"text": ids, "category": pd.Categorical(ids)}), tmp_path / "ids.csv")
    for _, column in pd.read_csv(tmp_path / "ids.csv", dtype=str).items():
        assert column.tolist() == ["-17", "-1.5", "'-17+A1", "'-1\n=A1"]
