import pickle
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pytest

from icuboost.adaptation.regime_jobs import fit_sources, sample_patient_ranks
from icuboost.config.strategy_settings import create_strategies
from icuboost.errors import InputError
from icuboost.evaluation.splits import compute_test_mask
from icuboost.execution.job_cache import compute_job_key
from icuboost.plugins.capabilities import group_by_path
from icuboost.plugins.contracts import Problem
from icuboost.report.figures import render_stored_figures
from tests.plugins.small_tables import build_linear_table
from tests.support import create_plugin

LINEAR = create_plugin("model", "linear_anchor")


def run_regime(table, models=(LINEAR,), anchor="environment", jobs=None, **settings):
    """The results, from outputs that have been pickled as a cache or a worker would."""
    evaluation = create_plugin("evaluation", "regime", **{"seeds": 2, "patients": [12, 40, 5000]} | settings)
    plan, outputs = (
        evaluation.evaluate(Problem(table, create_plugin("anchor", anchor), 1, "table"), models),
        None,
    )
    try:
        while True:
            stage = plan.send(outputs)
            if jobs is not None:
                jobs += stage
            outputs = [job.function(job.shared, *job.arguments, threads=1) for job in stage]
            outputs = pickle.loads(pickle.dumps(outputs))
    except StopIteration as stop:
        return stop.value


def test_an_external_model_with_reversed_effects_has_crossings_below_range():
    [result] = run_regime(build_linear_table(600, effect=-1.0), targets=["B"])
    crossings = result.tables["regime_crossings"].frame.set_index("crossing")
    assert crossings["state"][["refit_from", "patient_equivalent"]].tolist() == ["below range"] * 2
    assert "At B, refitting beats the external model even at 12 patients" in result.conclusions[-1]
    assert result.metrics["env/B/mse"] > result.metrics["env/B/constant/mse"]
    assert set(result.tables["regime_samples"].frame["patients"]) == {12, 40}
    assert len(result.tables["patient_equivalents"].frame) == len(LINEAR.refit_gamma_grid)
    figure_names = {image.name for image in render_stored_figures(result.tables)}
    assert figure_names >= {"regime_curves", "regime_transitions", "patient_equivalents"}


def test_test_labels_change_scores_but_no_choice_and_target_labels_no_source_model():
    table = build_linear_table(300, shift=1.0)
    target = (table.get_stay_column("site") == "B").to_numpy()
    test = compute_test_mask(table.get_stay_column("patient_id"), 0.15)
    before, scored, all_local = (
        run_regime(replace(table, label=np.where(rows, -3 * table.label, table.label)), targets=["B"])[0]
        for rows in (False, target & test, target)
    )
    samples = [result.tables["regime_samples"].frame for result in (before, scored)]
    pd.testing.assert_frame_equal(*(frame.drop(columns="mse") for frame in samples))
    assert (samples[0]["mse"] != samples[1]["mse"]).all()
    np.testing.assert_array_equal(before.predictions["prediction"], all_local.predictions["prediction"])


def test_samples_are_nested_whole_patients_outside_the_test_set():
    table = build_linear_table(100)
    table = replace(table, stays=table.stays.assign(patient_id=[f"p{k % 50}" for k in range(100)]))
    test = compute_test_mask(table.stays["patient_id"], 0.3)
    first, second = (sample_patient_ranks(table, test, 1, seed) for seed in (0, 1))
    assert table.stays["patient_id"][first < 20].value_counts().tolist() == [2] * 20
    assert first[test].min() > first[~test].max()
    assert (first != second).any()


def test_a_sweep_shares_its_source_fit_and_local_models_and_equals_single_runs():
    table, jobs = build_linear_table(200, shift=1.0), []
    models = [replace(LINEAR, gamma=gamma) for gamma in (1.0, 8.0)]
    results = run_regime(table, models, jobs=jobs, targets=["B"])
    assert sum(job.function is fit_sources for job in jobs) == 1
    assert len({compute_job_key(job) for job in jobs}) == len(jobs) - 1
    [single_result] = run_regime(table, models[1:], targets=["B"])
    pd.testing.assert_frame_equal(
        *(result.tables["regime_samples"].frame for result in (single_result, results[1]))
    )


def test_rare_events_and_small_targets_are_reported():
    table = build_linear_table(305, binary=True, shift=-3.5, sites=("A",) * 30 + ("C",) + ("B",) * 30)
    [result] = run_regime(
        table, anchor="none", patients=[5, 12, 100], min_test_patients=10, metric="log_loss"
    )
    reasons = set(result.tables["regime_skipped"].frame["reason"])
    assert reasons >= {"fewer than 10 patients", "a single class"}
    assert any("B gets no regimes" in text and "have an event" in text for text in result.conclusions)
    assert result.tables["regime_crossings"].frame["target"].unique().tolist() == ["A"]
    assert "regime_curves" in {image.name for image in render_stored_figures(result.tables)}


def test_a_target_whose_score_is_undefined_gets_no_curve():
    table = build_linear_table(200, binary=True)
    is_target_test = (table.get_stay_column("site") == "B") & compute_test_mask(
        table.get_stay_column("patient_id"), 0.15
    )
    [result] = run_regime(
        replace(table, label=np.where(is_target_test, 0.0, table.label)), anchor="none", seeds=1
    )
    assert result.tables["regime_curves"].frame["target"].unique().tolist() == ["A"]
    assert "regime_curves" in {image.name for image in render_stored_figures(result.tables)}


def test_a_model_without_gamma_or_refit_gets_a_patient_equivalent():
    model = create_plugin("model", "lightgbm", n_estimators=10)
    [result] = run_regime(build_linear_table(600), [model], targets=["B"], seeds=1)
    assert result.tables["regime_crossings"].frame["crossing"].tolist() == ["patient_equivalent"]
    assert any("refit does not apply" in note for note in result.notes)


def test_one_source_environment_leaves_gamma_at_one():
    table = build_linear_table(200)
    [result] = run_regime(
        replace(table, stays=table.stays.assign(environment=table.stays["site"])), patients=[500, 900]
    )
    assert result.tables["regimes"].frame["γ"].tolist() == ["1", "1"]
    assert any("single source environment" in note for note in result.notes)


@pytest.mark.parametrize(
    "settings", [{"patients": [50, 25]}, {"seeds": 0}, {"metric": "auroc"}, {"select": "best"}]
)
def test_invalid_settings_are_rejected(settings):
    with pytest.raises(InputError, match=f"evaluation.{next(iter(settings))}"):
        run_regime(build_linear_table(), **settings)


def test_a_sweep_shows_the_regimes_of_each_setting(cli):
    printed = cli(
        "sweep evaluation=regime model=linear_anchor gamma=1,8 dataset.patients=400 evaluation.seeds=1 "
        "evaluation.targets=[alder] evaluation.patients=[15,40] evaluation.min_test_patients=5"
    ).out
    for gamma in (1, 8):
        assert f"gamma={gamma}: Regimes, in local patients" in printed
        assert f"gamma={gamma}: At alder, " in printed


@dataclass(frozen=True)
class ShiftedModel:
    """Its `repr` does not show the setting."""

    shift: float = field(repr=False)

    def fit(self, training):
        return self

    def predict(self, features):
        return np.full(len(features), self.shift)


def test_models_with_equal_reprs_share_no_cached_job():
    keys = []
    for shift in (0.0, 0.0, 1.0):
        jobs = []
        run_regime(build_linear_table(200), [ShiftedModel(shift)], jobs=jobs, targets=["B"], seeds=1)
        keys.append({compute_job_key(job) for job in jobs})
    assert keys[0] == keys[1]
    assert not keys[0] & keys[2]


def test_models_that_differ_inside_a_truncated_repr_are_on_different_paths():
    weights = np.zeros(2000)
    models = [
        ShiftedModel(values) for values in (weights, np.where(np.arange(2000) == 999, 1.0, 0), +weights)
    ]
    assert group_by_path(models) == [[0, 2], [1]]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["recalibrate_slope"], []),
        (["refit"], ["refit_from"]),
        (["target_only"], ["patient_equivalent"]),
    ],
)
def test_the_selected_families_decide_the_crossings(names, expected):
    strategies = create_strategies({"names": ["source_only", *names]})
    model = replace(LINEAR, gamma=1.0)
    [result] = run_regime(build_linear_table(600, effect=-1.0), [model], targets=["B"], strategies=strategies)
    assert result.tables["regime_crossings"].frame["crossing"].tolist() == expected
    assert set(result.tables["regime_curves"].frame["strategy"]) == set(strategies)
    assert "regime_curves" in {image.name for image in render_stored_figures(result.tables)}
