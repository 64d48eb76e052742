"""The model file: what it stores, what it excludes, and which files are rejected."""

import hashlib
import json
import os
import pickle
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuboost import InputError, load_model
from icuboost.bundle.disclosure import compute_label_digests
from icuboost.bundle.file import FORMAT_VERSION, MAX_FILE_BYTES, read_bundle, write_bundle
from icuboost.cohort.builder import Measurements, build_cohort
from icuboost.cohort.concepts import load_concepts
from icuboost.config.expand import parse_experiment
from tests.ground_truth import TASK_OVERRIDES, GroundTruthDataset, fit_test_bundle

pytestmark = pytest.mark.filterwarnings("ignore::icuboost.DataWarning")

FIXTURES = Path(__file__).parent / "formats"
SAMPLE = FIXTURES / "1" / "anchor_boosting.icuboost"


def test_every_format_version_has_fixtures():
    assert sorted(int(directory.name) for directory in FIXTURES.iterdir()) == list(
        range(1, FORMAT_VERSION + 1)
    )


@pytest.mark.parametrize(
    "file", sorted(FIXTURES.glob("*/*.icuboost")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)
def test_a_stored_file_reproduces_its_predictions(file):
    """Never regenerate these fixtures: they represent users' stored files."""
    expected = pd.read_csv(file.with_name("predictions.csv"))[file.stem]
    actual = load_model(file).predict(pd.read_csv(file.with_name("measurements.csv")))
    np.testing.assert_allclose(actual["prediction"], expected, rtol=1e-5)


def write_modified_file(tmp_path, change):
    """Write the sample file with `change` applied to its content and a matching checksum."""
    document = json.loads(SAMPLE.read_bytes())
    change(document["content"])
    document["sha256"] = hashlib.sha256(
        json.dumps(document["content"], separators=(",", ":"), sort_keys=True).encode()
    ).hexdigest()
    (tmp_path / "model").write_text(json.dumps(document))
    return tmp_path / "model"


@given(st.data())
def test_a_truncated_or_modified_file_is_rejected_or_equivalent(tmp_path_factory, data):
    content, file = SAMPLE.read_bytes(), tmp_path_factory.mktemp("damaged") / "model"
    index = data.draw(st.integers(100, len(content) - 3))
    file.write_bytes(content[:index])
    with pytest.raises(InputError, match="damaged"):
        read_bundle(file)
    changed = content[:index] + data.draw(st.binary(min_size=1, max_size=1)) + content[index + 1 :]
    file.write_bytes(changed)
    try:
        read_bundle(file)
    except InputError:
        return
    assert json.loads(changed) == json.loads(content)


@pytest.mark.parametrize("content", [b"", b"[]", b"stay_id,hour\n", pickle.dumps({}), b"[" * 10**5])
def test_another_kind_of_file_is_rejected(tmp_path, content):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(InputError, match="not an icuboost model file"):
        read_bundle(tmp_path / "model")


def test_a_newer_an_oversized_and_a_missing_file_are_rejected(tmp_path):
    file = tmp_path / "model"
    with pytest.raises(InputError, match="No such file"):
        read_bundle(file)
    file.write_text(json.dumps({"format": "icuboost-model", "version": FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match="Upgrade icuboost"):
        read_bundle(file)
    os.truncate(file, MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="500 at most"):
        read_bundle(file)
    with pytest.raises(InputError, match="not an icuboost model file"):
        read_bundle(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editor_may_indent_the_file_and_change_its_encoding(tmp_path, encoding):
    text = json.dumps(json.loads(SAMPLE.read_bytes()), indent=2, sort_keys=True, ensure_ascii=False)
    (tmp_path / "model").write_text(text, encoding=encoding, newline="\r\n")
    assert read_bundle(tmp_path / "model").history == read_bundle(SAMPLE).history


def test_loading_imports_nothing_that_the_file_names(tmp_path, monkeypatch):
    (tmp_path / "bystander.py").write_text("class Model: ...")
    monkeypatch.syspath_prepend(tmp_path)
    file = write_modified_file(
        tmp_path, lambda content: content["estimators"][0].update({"class": "bystander.Model"})
    )
    with pytest.raises(InputError, match="not available"):
        read_bundle(file)
    assert "bystander" not in sys.modules


@pytest.mark.parametrize(
    "change",
    [
        lambda content: content.pop("recipe"),
        lambda content: content.update(gamma=3),
        lambda content: content["estimators"][0]["state"]["training_loss"].update({"$array": "object"}),
    ],
)
def test_inconsistent_contents_are_rejected(tmp_path, change):
    with pytest.raises(InputError, match="no usable model"):
        read_bundle(write_modified_file(tmp_path, change))


def test_an_interpolation_in_a_files_settings_is_never_resolved(tmp_path):
    file = write_modified_file(
        tmp_path, lambda content: content["settings"]["task"].update(concept="${oc.env:HOME}")
    )
    assert parse_experiment([], read_bundle(file).settings).task.concept == "${oc.env:HOME}"


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def raise_disk_full(path, text, encoding):
        path.write_bytes(text[:50].encode())
        raise OSError("No space left on device")

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(Path, "write_text", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_bundle(read_bundle(SAMPLE), tmp_path / "model")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("model", "old")]


@dataclass(frozen=True)
class OutlierPatientDataset:
    """The first patient alone has a CRP, a heparin rate, a certain airway, and the highest heart rate."""

    def load(self, concepts):
        rng, stay, hour = np.random.default_rng(0), np.repeat(np.arange(200), 2), np.tile([1.0, 2.0], 200)
        is_outlier = stay == 0
        values = {
            "y": rng.normal(size=400) + 9 * is_outlier,
            "hr": np.where(is_outlier, 271.828, rng.normal(80, 10, 400)),
            "crp": np.where(is_outlier, 100 + hour, np.nan),
            "hep": np.where(is_outlier, 1234.5, np.nan),
            "airway": np.where(is_outlier, "device of mr smith", rng.choice(["mask", "helmet"], 400)),
        }
        measurements = {name: Measurements(stay, hour, column) for name, column in values.items()}
        return build_cohort("ward", pd.DataFrame({"stay_id": np.arange(200)}), measurements, concepts)


@pytest.mark.parametrize("model", ["linear_anchor", "anchor_boosting", "lightgbm", "xgboost"])
def test_a_single_patients_values_are_not_stored(tmp_path, model):
    trees = "model.n_estimators=20" * (model != "linear_anchor")
    bundle = fit_test_bundle(
        OutlierPatientDataset(), f"{TASK_OVERRIDES} model={model} {trees} evaluation=grouped_cv"
    )
    write_bundle(bundle, tmp_path / "model")
    text = (tmp_path / "model").read_text()
    assert "helmet" in text
    assert "smith" not in text
    assert "271.82" not in text
    assert bundle.inputs["crp"].percentiles == {}
    assert "99" not in bundle.inputs["hr"].percentiles  # two patients lie beyond it
    if model == "linear_anchor":
        fitted_concepts = {name.partition("__")[0] for name in bundle.estimators[1].get_coefficients().index}
        assert fitted_concepts == {"time", "hr", "airway"}


def test_a_model_of_too_few_patients_is_not_exported():
    with pytest.raises(InputError, match="at least 10 training patients, got 9"):
        fit_test_bundle(
            GroundTruthDataset(9, (0, 0)), f"{TASK_OVERRIDES} model=linear_anchor evaluation=grouped_cv"
        )


def test_a_sites_digest_ignores_ids_and_order_and_needs_enough_patients():
    experiment = parse_experiment(TASK_OVERRIDES.split())
    concepts = load_concepts(experiment.config["concepts"])
    table, other, small = (
        experiment.task.build(GroundTruthDataset(patients, (seed, 0)).load(concepts))
        for patients, seed in [(30, 0), (30, 1), (19, 0)]
    )
    order = np.random.default_rng(0).permutation(len(table))
    renamed = replace(
        table,
        rows=table.rows[order],
        label=table.label[order],
        stays=table.stays.assign(patient_id=lambda stays: "x" + stays["patient_id"]),
    )
    assert compute_label_digests(renamed) == compute_label_digests(table) != compute_label_digests(other)
    assert compute_label_digests(small) == {}
