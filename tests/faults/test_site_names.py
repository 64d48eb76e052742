import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd

from icuboost.results import build_slugs

SITES = ["MIMIC-III (CV)", "MIMIC-III [CV]", unicodedata.normalize("NFD", "Zürich"), "<b>", "=$a$/../[red]"]


def test_a_sweep_and_its_report_accept_special_characters_in_site_names(cli):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(50), 12)
    rows = {"patient_id": patient, "site": np.array(SITES)[patient % 5], "hour": np.tile(np.arange(12), 50)}
    pd.DataFrame(rows | {"lact": rng.uniform(1, 4, 600), "hr": rng.uniform(60, 120, 600)}).to_csv(
        "data.csv", index=False
    )

    document = cli("sweep gamma=1,2 model=linear_anchor dataset=table dataset.path=data.csv --json").json
    assert (
        sum(name.count("/") == 2 and name.startswith("env/") for name in document["runs"][0]["metrics"]) == 5
    )
    assert "env/Zürich/mse" in document["runs"][0]["metrics"]
    scores = pd.read_csv(Path(document["runs"][0]["artifacts"]) / "tables" / "scores.csv")
    assert scores.set_index("group")["logged_as"]["MIMIC-III (CV)"].iloc[0].startswith("env/MIMIC-III")
    assert "[red]" in cli("run model=linear_anchor dataset=table dataset.path=data.csv").out

    page = Path(cli("report", document["run_id"], "--json").json["report"]).read_text(encoding="utf-8")
    assert "&lt;b&gt;" in page


def test_slugs_stay_distinct_on_any_file_system():
    slugs = build_slugs(["a/b", "a_b", "A_B", "..", ""])
    assert len({slug.casefold() for slug in slugs.values()}) == 5
    assert not any("/" in slug or "." in slug for slug in slugs.values())
