import shlex

import pandas as pd
import pytest

from icuboost.report.page.path_redaction import Redactor
from icuboost.results import Findings, Record, Table


def create_record(config=None, command="icuboost", **findings):
    return Record(
        kind="run", title="", findings=Findings(**findings), config=config or {}, command=command, versions={}
    )


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("path", "/home/smith/My smith files/a.csv"),
        ("path", "smith"),
        ("static", "smith.csv"),
        ("source", "C:\\Users\\smith\\data"),
        ("source", "postgresql://smith:smith@db/icu"),
        ("api_token", "smith-123"),
    ],
)
def test_a_private_setting_is_redacted_everywhere(key, value):
    config = {"dataset": {key: value, "name": "table"}, "tracking": {"experiment": "smith"}}
    text = f"dataset.{key}={value} gamma=2"
    record = create_record(
        config,
        f"icuboost run 'dataset.{key}={value}' --config smith.yaml --out=../smith/x gamma=2",
        notes=[text],
        tables={"runs": Table(text, pd.DataFrame({"setting": [text]}))},
    )
    redacted = Redactor([record]).redact_record(record)
    assert "smith" not in repr(redacted)
    assert redacted.findings.notes == [f"dataset.{key}=PRIVATE gamma=2"]
    assert redacted.command.endswith("gamma=2")


def test_ordinary_text_is_kept_and_swept_paths_stay_distinct():
    redactor = Redactor(
        [create_record({"dataset": {"path": path}}) for path in ("data", "/srv/a", "/srv/a2")]
    )
    text = "The data of A/micu and MIMIC-III (CV) hold 2 mmol/L, 99.8 /min and 3 µg/kg/min."
    assert redactor.redact_text(text) == text
    assert redactor.redact_text("/srv/a, /srv/a2 and /other/place") == "PRIVATE2, PRIVATE3 and PRIVATE"


@pytest.mark.parametrize("name", ["ICU /A/B", "/A/B", r"Nord \2\West", "St.Mary"])
def test_a_site_name_is_not_taken_for_a_path(name):
    record = create_record(
        {"evaluation": {"targets": [name]}},
        shlex.join(["icuboost", f"evaluation.targets=[{name}]", f"--site={name}", "--site", name]),
        notes=[f"Worst at {name}, read from /A/B/export."],
        tables={"cohort": Table("", pd.DataFrame({"site": [name]}))},
    )
    redacted = Redactor([record]).redact_record(record)
    assert (redacted.command, redacted.config) == (record.command, record.config)
    assert redacted.findings.tables["cohort"].frame["site"].tolist() == [name]
    assert redacted.findings.notes == [f"Worst at {name}, read from PRIVATE"]
