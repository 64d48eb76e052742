import numpy as np
import pandas as pd
import pytest

import icuboost
from icuboost import InputError

pytestmark = pytest.mark.filterwarnings("ignore::icuboost.DataWarning")

TASK = "task=lactate", "task.inputs=[lact,hr]"


def convert_to_datetimes(frame):
    times = pd.Timestamp("2024-03-01", tz="Europe/Zurich") + pd.to_timedelta(frame["hour"], unit="h")
    return frame.drop(columns="hour").set_axis(pd.DatetimeIndex(times, name=None).rename(None))


VARIANTS = {
    "wide": lambda frame: frame,
    "long": lambda frame: frame.melt(["patient_id", "site", "hour"]).dropna(),
    "multi_index": lambda frame: frame.set_index(["patient_id", "hour"]),
    "repeated_index": lambda frame: frame.set_index("patient_id", drop=False),
    "shuffled": lambda frame: frame.sample(frac=1, random_state=0),
    "categorical": lambda frame: frame.astype("category"),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda frame: frame.astype(object),
    "mixed": lambda frame: frame.assign(hr=frame["hr"].astype(object).fillna("n/a")),
    "sparse": lambda frame: frame.astype({"hr": pd.SparseDtype(float)}),
    "timedelta": lambda frame: frame.assign(time=pd.to_timedelta(frame.pop("hour"), unit="h")),
    "datetime_index": convert_to_datetimes,
    "unused_columns": lambda frame: frame.assign(band=pd.cut(frame["hr"], 3), count=2**70),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_frame_gives_the_features_of_a_csv_file(measurements, variant, tmp_path):
    measurements.to_csv(tmp_path / "data.csv", index=False)
    expected = icuboost.build_features(*TASK, dataset=tmp_path / "data.csv")
    frame = VARIANTS[variant](measurements)
    original = frame.copy(deep=True)
    actual = icuboost.build_features(*TASK, dataset=frame)
    assert len(expected) == 40 * 6
    pd.testing.assert_frame_equal(actual.sort_values(["stay_id", "hour"], ignore_index=True), expected)
    pd.testing.assert_frame_equal(frame, original)


def test_dataset_settings_and_static_frame_apply(measurements, stays):
    frame = measurements.rename(columns={"lact": "Wert 1"})
    settings = "dataset.columns.lact=Wert 1", "task.inputs=[lact,age]"
    table = icuboost.build_features(
        *settings, dataset=frame, static=stays.set_index("patient_id"), stay_columns=["patient_id", "site"]
    )
    assert list(table)[:5] == ["stay_id", "hour", "label", "patient_id", "site"]
    rows = table.assign(hour=table["hour"] + 4).merge(measurements, on=["patient_id", "site", "hour"])
    assert len(rows) == len(table)
    np.testing.assert_allclose(rows["label"], np.log(rows["lact"] + 0.1), atol=1e-6)
    assert table.filter(like="age__").iloc[:, 0].unique().tolist() == stays["age"].tolist()


def test_features_command_adds_stay_columns(cli, measurements):
    measurements.to_csv("data.csv", index=False)
    command = "features dataset=table dataset.path=data.csv --out table.csv --stay-columns"
    for _ in range(2):  # the second call replaces the first one's output
        assert cli(command, "patient_id,site").code == 0
    sites = pd.read_csv("table.csv").groupby("patient_id")["site"].first()
    pd.testing.assert_series_equal(sites, measurements.groupby("patient_id")["site"].first())
    refused = cli(command, "sites")
    assert refused.code == 2
    assert "Did you mean site?" in refused.err


def test_description_displays_no_cell(measurements):
    frame = measurements.astype({"hr": object})
    frame.loc[3, "hr"] = "ask Dr Meier"
    summary = icuboost.describe_dataset("dataset.unreadable=drop", dataset=frame)
    assert (summary.metrics["patients"], summary.metrics["sites"]) == (40, 2)
    assert set(summary.tables["concepts"]["concept"]) >= {"lact", "hr"}
    for text in (repr(summary), summary._repr_html_()):
        assert "north" in text
        assert "Meier" not in text
        assert "patient0" not in text
    with pytest.raises(InputError, match="dataset DataFrame, row 4, column hr"):
        icuboost.describe_dataset(dataset=frame)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda frame: icuboost.run_experiment(dataset=frame.to_numpy()), "dataset must be a pandas"),
        (lambda frame: icuboost.run_experiment(dataset=frame, static=frame["hr"]), "static must be a pandas"),
        (lambda frame: icuboost.run_experiment(["task=lactate"]), "strings, not list"),
        (lambda frame: icuboost.run_experiment("dataset=meds", dataset=frame), "read as dataset=table"),
        (lambda frame: icuboost.run_experiment("dataset.path=a.csv", dataset=frame), "both as a setting"),
        (lambda frame: icuboost.run_experiment("dataset.sheet=A", dataset=frame), "has no sheets"),
        (lambda frame: icuboost.run_experiment(dataset=frame.iloc[:0]), "has no rows"),
        (lambda frame: icuboost.run_experiment(dataset=pd.DataFrame()), "has no columns"),
        (lambda frame: icuboost.run_experiment(dataset=pd.concat({"a": frame}, axis=1)), "2 levels"),
        (lambda frame: icuboost.run_experiment(config={"seed": 1}), "config must be a path"),
        (lambda frame: icuboost.run_experiment(log="no"), "log must be True or False"),
        (lambda frame: icuboost.run_experiment("tracking.experiment=a", log=False), "no effect"),
        (lambda frame: icuboost.tune_model(trials="3"), "trials must be an integer"),
        (lambda frame: icuboost.tune_model(trials=0), "trials must be between"),
        (lambda frame: icuboost.build_features(stay_columns=[1]), "item of stay_columns"),
        (lambda frame: icuboost.compare_runs(frame, frame), "run must be a result"),
        (lambda frame: icuboost.write_report(None), "run must be a result"),
        (lambda frame: icuboost.export(3, out="model.icuboost"), "run must be a result"),
        (lambda frame: icuboost.predict(frame), "file must be a path"),
        (lambda frame: icuboost.adapt("model.icuboost", frame, sites=7), "sites must be"),
    ],
)
def test_wrong_argument_raises_input_error(measurements, call, message, workspace):
    with pytest.raises(InputError, match=message):
        call(measurements)
