"""No leaf, threshold, node statistic or coefficient in a model file discloses one patient."""

import json
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import icuboost
from icuboost.bundle.disclosure import mask_rare_values
from icuboost.bundle.file import compute_bundle_checksum, read_bundle, write_bundle
from icuboost.bundle.native_export import build_native_inputs, serialize_native_model
from icuboost.bundle.protection import protect_estimators, strip_node_statistics
from icuboost.cohort.builder import Measurements, build_cohort
from icuboost.cohort.concepts import load_concepts
from icuboost.config.expand import parse_experiment
from icuboost.estimators.boosting import AnchorBoostingClassifier, AnchorBoostingRegressor
from icuboost.estimators.capabilities import predict_expected_label
from icuboost.estimators.plain_boosting import PlainLightGbm, PlainXgBoost
from icuboost.estimators.recalibration import Calibration, Recalibrated
from icuboost.plugins.contracts import Training
from icuboost.workflows.adapt_fit import fit_adapted_bundle
from tests.ground_truth import TASK_OVERRIDES, fit_test_bundle, load_test_site
from tests.support import create_plugin, run_plan

FORMAT_1 = Path(__file__).parent / "formats" / "1"
ESTIMATORS = ["shallow", "lightgbm_grower", "lightgbm", "xgboost"]
OUTLIER_LABEL = 40.0


def fit_estimator(name, X, y, binary=False, tree_count=25, min_rows=3):
    if name == "xgboost":
        parameters = {"max_depth": 3, "learning_rate": 0.3, "min_child_weight": min_rows / 10}
        return PlainXgBoost(parameters, tree_count, binary).fit(X, y)
    if name == "lightgbm":
        parameters = {"max_depth": 3, "learning_rate": 0.3, "min_child_samples": min_rows}
        return PlainLightGbm(parameters, tree_count, binary).fit(X, y)
    booster = AnchorBoostingClassifier if binary else AnchorBoostingRegressor
    grower = name.removesuffix("_grower")
    return booster(n_estimators=tree_count, learning_rate=0.3, min_child_samples=min_rows, grower=grower).fit(
        X, y
    )


def predict_native_leaves(estimator, features):
    """Each row's leaf in each tree, as the native library routes it through the exported file."""
    X = build_native_inputs(estimator, features).drop(columns="base_margin", errors="ignore")
    if hasattr(estimator, "to_lightgbm"):
        booster = lightgbm.Booster(model_str=serialize_native_model(estimator, "lightgbm").decode())
        leaf_counts = [tree["num_leaves"] for tree in booster.dump_model()["tree_info"]]
        return booster.predict(X, pred_leaf=True), leaf_counts
    content = serialize_native_model(estimator, "xgboost")
    trees = json.loads(content)["learner"]["gradient_booster"]["model"]["trees"]
    booster = xgboost.Booster(model_file=bytearray(content))
    leaves = booster.predict(xgboost.DMatrix(X, enable_categorical=True), pred_leaf=True)
    return leaves.reshape(len(X), -1), [tree["left_children"].count(-1) for tree in trees]


def count_small_leaves(estimator, features, patient):
    leaves, leaf_counts = predict_native_leaves(estimator, features)
    small_count = 0
    for leaf, leaf_count in zip(leaves.T, leaf_counts, strict=True):
        rows = np.zeros((int(leaf.max()) + 1, patient.max() + 1))
        np.add.at(rows, (leaf.astype(int), patient), 1)
        large = ((rows > 0).sum(axis=1) >= 5) & (2 * rows.max(axis=1) <= rows.sum(axis=1))
        small_count += leaf_count - large.sum()
    return small_count


def make_hourly_rows(seed):
    """Shuffled rows of stays with unequal lengths, missing values and a category."""
    rng = np.random.default_rng(seed)
    patient = rng.permutation(np.repeat(np.arange(70), rng.integers(1, 30, 70)))
    weight, ward = rng.normal(size=70)[patient], rng.integers(0, 6, 70)[patient]
    X = pd.DataFrame(
        {
            "weight": np.where(patient % 7 == 0, np.nan, weight).astype(np.float32),
            "hr": rng.normal(size=len(patient)).astype(np.float32),
            "ward": pd.Categorical.from_codes(ward - 1, list("abcde")),
        }
    )
    return X, weight + X["hr"].to_numpy() + 2 * (ward % 2) + rng.normal(size=70)[patient], patient


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_leaf_has_five_patients_and_none_that_dominates(name, binary):
    X, y, patient = make_hourly_rows(seed=ESTIMATORS.index(name))
    fitted = fit_estimator(name, X, (y > 1).astype(float) if binary else y, binary)
    [(pruned, summary)] = protect_estimators([fitted], X, patient)
    pruned = type(pruned).from_state(pruned.to_state())
    assert count_small_leaves(fitted, X, patient) > 0
    assert count_small_leaves(pruned, X, patient) == 0
    leaf_counts = [sum(predict_native_leaves(model, X)[1]) for model in (fitted, pruned)]
    assert leaf_counts == [summary.leaf_count, summary.leaf_count - summary.removed_leaf_count]
    before, after = (predict_expected_label(model, X, binary) for model in (fitted, pruned))
    assert np.corrcoef(before, after)[0, 1] > 0.9
    if not binary:  # a total that changed would disclose the removed leaves
        assert after.mean() == pytest.approx(before.mean(), abs=1e-3 if name == "xgboost" else 1e-5)
        assert summary.relative_change == pytest.approx(np.std(after - before) / before.std(), rel=1e-3)
        assert np.ptp(after - pruned.contributions(X).sum(axis=1)) < 1e-4


def test_xgboost_totals_are_those_of_a_model_that_never_had_the_merged_leaves():
    """Any deviation from XGBoost's leaf equation would be a multiple of the removed leaves' values."""
    X, y, patient = make_hourly_rows(seed=0)
    [(pruned, summary)] = protect_estimators([fit_estimator("xgboost", X, y)], X, patient)
    assert summary.removed_leaf_count > 0
    trees = json.loads(serialize_native_model(pruned, "xgboost"))["learner"]["gradient_booster"]["model"][
        "trees"
    ]
    residual = y - pruned.get_base_score()
    for tree, leaf in zip(trees, predict_native_leaves(pruned, X)[0].T.astype(int), strict=True):
        values = np.array(tree["split_conditions"])
        total = values[leaf].sum() + values[np.unique(leaf)].sum()  # the L2 penalty is 1
        assert total == pytest.approx(0.3 * residual.sum(), abs=1e-3)
        residual = residual - values[leaf]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_model_with_large_leaves_keeps_its_predictions_and_explanations(name):
    X, y, _ = make_hourly_rows(seed=0)
    X = X.assign(weight=X["weight"].clip(-1, 1).round(), hr=X["hr"].clip(-1, 1).round())
    fitted = fit_estimator(name, X, y, tree_count=5, min_rows=100)
    [(pruned, summary)] = protect_estimators([fitted], X, np.arange(len(X)))
    assert summary.removed_leaf_count == 0
    new_rows = X.assign(hr=X["hr"].mask(X.index % 3 == 0))  # training saw no missing hr
    np.testing.assert_array_equal(pruned.predict(new_rows), fitted.predict(new_rows))
    assert np.corrcoef(pruned.contributions(X).ravel(), fitted.contributions(X).ravel())[0, 1] > 0.98


@pytest.mark.parametrize("name", ESTIMATORS)
def test_two_large_leaves_do_not_bracket_one_patient(name):
    patient = np.repeat(np.arange(41), 4)
    X, y = pd.DataFrame({"age": (20.0 + patient).astype(np.float32)}), OUTLIER_LABEL * (patient == 20)
    fitted = fit_estimator(name, X, y, tree_count=100, min_rows=30)
    [(pruned, _)] = protect_estimators([fitted], X, patient)
    assert fitted.predict(X).max() > 0.8 * OUTLIER_LABEL
    assert pruned.predict(X).max() < OUTLIER_LABEL / 4
    assert np.unique(pruned.predict(X), return_counts=True)[1].min() >= 5 * 4


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_missing_value_does_not_select_one_patient(name):
    patient = np.repeat(np.arange(41), 4)
    X = pd.DataFrame({"age": np.where(patient == 0, np.nan, patient).astype(np.float32)})
    fitted = fit_estimator(name, X, OUTLIER_LABEL * (patient == 0), tree_count=60, min_rows=30)
    [(pruned, _)] = protect_estimators([fitted], X, patient)
    assert fitted.predict(X)[0] > 0.7 * OUTLIER_LABEL
    assert pruned.predict(X)[0] == pruned.predict(X)[patient == 20][0] < OUTLIER_LABEL / 4


@pytest.mark.parametrize("parameter", ["zero_as_missing", "linear_tree"])
def test_lightgbm_trees_that_cannot_be_pruned_are_rejected(parameter):
    X, y, patient = make_hourly_rows(seed=0)
    with pytest.raises(icuboost.InputError, match=parameter):
        protect_estimators([PlainLightGbm({parameter: True}, 3, binary=False).fit(X, y)], X, patient)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_trees_that_only_isolate_one_patient_become_constants(name):
    patient = np.repeat(np.arange(20), 5)
    X, y = pd.DataFrame({"flag": (patient == 0).astype(np.float32)}), OUTLIER_LABEL * (patient == 0)
    [(pruned, _)] = protect_estimators([fit_estimator(name, X, y, tree_count=3)], X, patient)
    pruned = type(pruned).from_state(pruned.to_state())
    np.testing.assert_allclose(pruned.predict(X), y.mean(), atol=1e-5)
    assert not pruned.contributions(X).any()
    assert predict_native_leaves(pruned, X)[1] == [1, 1, 1]


def test_no_xgboost_threshold_is_derived_from_an_extreme_value():
    values = np.r_[np.linspace(60, 100, 59), 271.5, np.full(40, np.nan)].astype(np.float32)
    X, y = pd.DataFrame({"hr": values}), 10.0 * ~(values < 200) + 5 * np.isnan(values)
    fitted = fit_estimator("xgboost", X, y, min_rows=50)
    [(pruned, _)] = protect_estimators([fitted], X, np.arange(100))
    before, after = (model.to_xgboost().trees_to_dataframe()["Split"].dropna() for model in (fitted, pruned))
    assert 271.5 in set(before)
    assert (after.between(62, 98) | (after.abs() > 1e37)).all()


def test_a_sensors_leaves_and_interval_range_cover_five_patients():
    settings = "task=sao2 model=v5 model.n_estimators=10 model.min_child_weight=1"
    dataset, experiment = (
        create_plugin("dataset", "synthetic_ventilator", patients=10),
        parse_experiment(settings.split()),
    )
    table = experiment.task.build(dataset.load(load_concepts()))
    rows = experiment.model.select_training_rows(table)
    fitted = experiment.model.fit(Training(table, None, experiment.config["seed"], threads=1))
    exported = fit_test_bundle(dataset, settings).estimators[1]
    assert count_small_leaves(fitted, rows.features, rows.patient) > 0
    assert count_small_leaves(exported, rows.features, rows.patient) == 0
    max_ages = np.log1p(table.features["sao2__age"].astype(float)).groupby(table.patient).max()
    assert (max_ages >= exported.spread.scale.highest[0]).sum() >= 5

    one_stay = np.arange(len(table.stays)) == table.warm_up.rows.stay[0]
    assert mask_rare_values(replace(table, warm_up=table.warm_up.select_stays(one_stay)))[0].warm_up is None


@dataclass(frozen=True)
class OutlierPatientDataset:
    """Patient 0 has 30 hours, the highest heart rate, a site and an airway of their own, and `label`."""

    seed: int
    patient_count: int = 60
    label: float = OUTLIER_LABEL
    airway: str = "note by mr smith"
    other_airways: tuple[str, ...] = ("mask", "helmet")

    def load(self, concepts):
        rng, lengths = np.random.default_rng(self.seed), [30] + [4] * (self.patient_count - 1)
        stay = np.repeat(np.arange(self.patient_count), lengths)
        hour, is_outlier = np.concatenate([np.arange(1.0, length + 1) for length in lengths]), stay == 0
        hr = np.where(is_outlier, 180, rng.normal(80, 10, self.patient_count)[stay])
        values = {
            "y": np.where(is_outlier, self.label, self.seed + (hr - 80) / 10 + rng.normal(size=len(stay))),
            "hr": hr,
            "airway": np.where(is_outlier, self.airway, rng.choice(self.other_airways, len(stay))),
            "crp": np.where(is_outlier, 100, np.nan),
        }
        measurements = {name: Measurements(stay, hour, column) for name, column in values.items()}
        sites = ["home of mr smith"] + [f"site {self.seed}"] * (self.patient_count - 1)
        stays = pd.DataFrame({"stay_id": np.arange(self.patient_count), "site": sites})
        return build_cohort("planted", stays, measurements, concepts)


SETTINGS = f"{TASK_OVERRIDES} task.inputs=[hr,airway,crp] evaluation=grouped_cv anchor=none"


@cache
def export_source_bundle(model):
    options = "model.n_estimators=30" * (model != "linear_anchor")
    dataset = OutlierPatientDataset(0, 200, airway="mask", other_airways=("mask", "helmet", "other"))
    return fit_test_bundle(dataset, f"{SETTINGS} model={model} {options}")


def adapt_bundle(bundle, dataset, option):
    site = load_test_site(bundle, dataset, sites=["home of mr smith", f"site {dataset.seed}"])
    return run_plan(fit_adapted_bundle(site, site.study, option, "1" * 32)), site.study.table


@pytest.mark.parametrize("model", ["anchor_boosting", "lightgbm", "xgboost"])
def test_an_exported_file_holds_no_outlier_leaf_site_or_node_statistic(model, tmp_path):
    write_bundle(export_source_bundle(model), tmp_path / "model")
    bundle, text = read_bundle(tmp_path / "model"), (tmp_path / "model").read_text()
    cohort = OutlierPatientDataset(0, 200, airway="mask", other_airways=("mask", "helmet", "other"))
    experiment = parse_experiment(SETTINGS.split())
    table = mask_rare_values(experiment.task.build(cohort.load(experiment.load_concepts())))[0]
    assert count_small_leaves(bundle.estimators[1], table.features, table.patient) == 0
    assert "smith" not in text
    assert bundle.history[0].sites == ["site 0"]
    assert bundle.inputs["crp"].measured_share == bundle.inputs["crp"].per_day == 0
    check_no_node_statistics(bundle.estimators[1])
    stripped, warnings = strip_node_statistics(bundle)
    assert (compute_bundle_checksum(stripped), warnings) == (compute_bundle_checksum(bundle), [])


def check_no_node_statistics(estimator):
    if hasattr(estimator, "to_lightgbm"):
        nodes = estimator.to_lightgbm().trees_to_dataframe()
        splits, covers = nodes.dropna(subset="left_child"), nodes["count"][nodes["left_child"].isna()]
        assert set(splits["split_gain"]) == {1}
        assert not splits["value"].any()
        assert not nodes["weight"].any()
        assert not len(getattr(estimator, "training_loss_", ()))
    else:
        trees = json.loads(serialize_native_model(estimator, "xgboost"))["learner"]["gradient_booster"][
            "model"
        ]["trees"]
        keys = ["left_children", "sum_hessian", "loss_changes", "base_weights"]
        nodes = pd.concat(pd.DataFrame({key: tree[key] for key in keys}) for tree in trees)
        splits, covers = nodes[nodes["left_children"] >= 0], nodes["sum_hessian"][nodes["left_children"] < 0]
        assert set(splits["loss_changes"]) == {1}
        assert not splits["base_weights"].any()
    assert set(covers) <= {2**power for power in range(4, 15)}


def test_refitted_leaves_of_a_few_local_patients_equal_the_source_models():
    source_bundle = export_source_bundle("anchor_boosting")
    adapted, table = adapt_bundle(source_bundle, OutlierPatientDataset(3, label=9), "refit")
    source, refitted = source_bundle.estimators[1], adapted.bundle.estimators[1]
    moved = refitted.forest_.value != source.forest_.value
    patient_counts = np.array(
        [
            [len(set(table.patient[leaf == index])) for index in range(moved.shape[1])]
            for leaf in source.apply(table.features).T
        ]
    )
    assert ((patient_counts > 0) & (patient_counts < 5)).any()
    assert patient_counts[moved].min() >= 5
    assert "keep the sender's value" in adapted.notes[0]
    assert adapted.bundle.history[-1].sites == ["site 3"]


def test_a_locally_trained_model_is_pruned():
    adapted, table = adapt_bundle(
        export_source_bundle("anchor_boosting"), OutlierPatientDataset(3), "target_only"
    )
    features = mask_rare_values(table)[0].features
    assert count_small_leaves(adapted.bundle.estimators[1], features, table.patient) == 0
    check_no_node_statistics(adapted.bundle.estimators[1])


def test_a_linear_refit_moves_no_coefficient_for_one_local_patient():
    source_bundle = export_source_bundle("linear_anchor")
    adapted, _ = adapt_bundle(source_bundle, OutlierPatientDataset(3, airway="other"), "refit")
    change = adapted.bundle.estimators[1].get_coefficients() - source_bundle.estimators[1].get_coefficients()
    assert change.abs().max() > 0.01
    assert change["airway__now=other"] == pytest.approx(0, abs=1e-9)


def test_a_rare_level_does_not_become_a_coefficient_for_missing():
    bundle = fit_test_bundle(OutlierPatientDataset(0), f"{SETTINGS} model=linear_anchor")
    levels = {name.partition("=")[2] for name in bundle.estimators[1].get_coefficients().index}
    assert levels == {"", "helmet", "mask"}


@pytest.mark.filterwarnings("ignore::icuboost.DataWarning")
@pytest.mark.parametrize("name", ["anchor_boosting", "anchor_probit", "lightgbm", "xgboost", "v4", "v5"])
def test_a_format_1_file_loses_its_node_statistics_and_keeps_its_predictions(name, tmp_path):
    stored, measurements = FORMAT_1 / f"{name}.icuboost", pd.read_csv(FORMAT_1 / "measurements.csv")
    bundle, warnings = strip_node_statistics(read_bundle(stored))
    write_bundle(bundle, tmp_path / "model")
    before, after = (icuboost.load_model(path) for path in (stored, tmp_path / "model"))
    pd.testing.assert_frame_equal(after.predict(measurements), before.predict(measurements), check_exact=True)
    check_no_node_statistics(after.estimator)
    assert "export its run again" in warnings[0]


def test_the_source_of_a_recalibrated_model_loses_its_node_statistics():
    bundle = read_bundle(FORMAT_1 / "xgboost.icuboost")
    recalibrated = Recalibrated(bundle.estimators[1], Calibration(0.5, 1.0, binary=False))
    stripped, _ = strip_node_statistics(replace(bundle, estimators={1.0: recalibrated}))
    check_no_node_statistics(stripped.estimators[1].source)
