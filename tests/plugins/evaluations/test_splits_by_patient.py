"""grouped_cv, holdout and loeo, tested with a model that records its training data."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuboost.errors import InputError
from icuboost.evaluation.out_of_fold import Fold, predict_folds
from icuboost.plugins.contracts import Problem
from tests.plugins.small_tables import build_linear_table
from tests.support import create_plugin, run_plan


@dataclass
class MemorizingModel:
    """Predicts 1 where a row's patient or site was trained on."""

    column: str = "patient"
    training_values: frozenset = frozenset()

    def fit(self, training):
        assert training.watched is None
        return MemorizingModel(self.column, frozenset(training.table.features[self.column]))

    def predict(self, X):
        return X[self.column].isin(self.training_values).to_numpy(float)


def build_table_with_transfers(seed=0, sites=("A", "B", "C"), **settings):
    """Most patients have stays at several sites."""
    table = build_linear_table(120, sites=sites, seed=seed, **settings)
    rng = np.random.default_rng(seed)
    stays = table.stays.assign(
        patient_id=rng.integers(90, size=120).astype(str), year=2010.0 + np.arange(120) % 5
    )
    table = replace(table, stays=stays)
    names = {"patient": table.patient, "site": pd.factorize(stays["site"])[0][table.rows.stay]}
    return replace(table, features=table.features.assign(**names))


def run_evaluation(table, name, model=None, anchor="environment", **settings):
    problem = Problem(table, create_plugin("anchor", anchor), 0, "")
    return run_plan(
        create_plugin("evaluation", name, **settings).evaluate(problem, [model or MemorizingModel()])
    )[0]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("grouped_cv", {}),
        ("holdout", {}),
        ("holdout", {"column": "year", "test_from": 2013}),
        ("holdout", {"column": "site", "test": ["B"], "train": ["A"]}),
        ("loeo", {}),
        ("loeo", {"hold_out": "environment", "max_folds": 2}),
        ("loeo", {"evaluation_only": ["C"], "test_fraction": 0.5}),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_no_patient_is_in_both_train_and_test(name, settings, seed):
    predictions = run_evaluation(build_table_with_transfers(seed), name, **settings).predictions
    assert not predictions["prediction"].any()
    assert not predictions.duplicated(["stay_id", "hour"]).any()


def test_a_split_that_shares_a_patient_raises():
    table = build_table_with_transfers()
    at_a = (table.stays["site"] == "A").to_numpy()
    with pytest.raises(RuntimeError, match="both the train and test sets"):
        run_plan(
            predict_folds(
                Problem(table, create_plugin("anchor", "none"), 0, ""), [], [Fold("A", ~at_a, at_a)]
            )
        )


def test_loeo_leaves_out_whole_sites_by_default():
    by_site = run_evaluation(build_table_with_transfers(), "loeo", MemorizingModel("site"))
    by_unit = run_evaluation(
        build_table_with_transfers(), "loeo", MemorizingModel("site"), hold_out="environment"
    )
    assert not by_site.predictions["prediction"].any()
    assert by_unit.predictions["prediction"].all()
    assert any("same hospital" in note for note in by_unit.notes)
    assert not any("same hospital" in note for note in by_site.notes)


def test_removed_stays_are_counted():
    table = build_table_with_transfers()
    stays = table.stays
    elsewhere = stays["patient_id"].isin(stays["patient_id"][stays["site"] == "A"]) & (stays["site"] != "A")
    assert any(f"{elsewhere.sum()} for A" in note for note in run_evaluation(table, "loeo").notes)


def test_the_overall_score_is_the_unweighted_mean_and_the_constant_comes_from_training():
    table = build_linear_table(100, sites=("A", "A", "A", "B", "St John's (ICU)"), shift=5)
    result = run_evaluation(table, "loeo", create_plugin("model", "linear_anchor"))
    site = table.get_stay_column("site")
    site_scores = [result.metrics[f"env/{name}/mse"] for name in ("A", "B", "St John_s _ICU")]
    assert result.metrics["mse"] == pytest.approx(np.mean(site_scores))
    constant = table.label[site != "B"].mean()
    assert result.metrics["env/B/constant/mse"] == pytest.approx(
        np.mean((table.label[site == "B"] - constant) ** 2)
    )


def test_a_site_with_one_class_is_undefined_and_the_run_continues():
    table = build_linear_table(150, binary=True, sites=("A", "B", "C"), shift=-50)
    result = run_evaluation(table, "loeo", create_plugin("model", "logistic"), anchor="none")
    assert np.isnan(result.metrics["env/C/auroc"])
    assert result.metrics["auroc"] == pytest.approx(np.mean([result.metrics[f"env/{s}/auroc"] for s in "AB"]))
    assert any("in C: the labels have one class" in note for note in result.notes)


def test_the_constant_does_not_rank_rows_across_folds():
    result = run_evaluation(
        build_linear_table(60, binary=True), "grouped_cv", create_plugin("model", "logistic"), anchor="none"
    )
    assert result.metrics["constant/auroc"] == 0.5


def test_a_constant_anchor_is_reported():
    table = build_linear_table(60)
    table = replace(table, stays=table.stays.assign(environment=table.stays["site"]))
    notes = run_evaluation(table, "loeo", create_plugin("model", "linear_anchor", gamma=2)).notes
    assert any("anchor is constant" in note for note in notes)


def test_many_sites_are_fitted_in_groups_and_scored_one_by_one():
    table = build_linear_table(300, sites=tuple(f"h{n}" for n in range(30)))
    result = run_evaluation(table, "loeo", create_plugin("model", "linear_anchor"), max_folds=4)
    assert result.predictions["fold"].nunique() == 4
    assert all(f"env/h{n}/mse" in result.metrics for n in range(30))


@given(st.integers(0, 1000))
def test_holdout_by_year_scores_exactly_the_later_years(seed):
    table = build_table_with_transfers(seed)
    scored = set(
        run_evaluation(table, "holdout", column="year", test=["2013", "2014"]).predictions["stay_id"]
    )
    assert scored == set(table.stays["stay_id"][table.stays["year"] >= 2013])


@pytest.mark.parametrize("select", ["mean", "worst"])
def test_nested_selection_equals_a_plain_loeo_on_the_sources(select):
    table = build_linear_table(240, sites=("A", "B", "C", "D"), shift=1.0)
    model = create_plugin("model", "linear_anchor")
    selected = run_evaluation(table, "loeo", model, select=select, targets=["A"])

    sources = table.select_stays((table.stays["site"] != "A").to_numpy())
    losses = {}
    for gamma in model.gamma_grid:
        metrics = run_evaluation(sources, "loeo", replace(model, gamma=gamma)).metrics
        losses[gamma] = {"mean": np.mean, "worst": max}[select]([metrics[f"env/{s}/mse"] for s in "BCD"])
    best = min(losses, key=losses.get)
    assert selected.metrics["env/A/selected_gamma"] == best
    fixed = run_evaluation(table, "loeo", replace(model, gamma=best), targets=["A"])
    assert selected.metrics["mse"] == pytest.approx(fixed.metrics["mse"], rel=1e-6)


def test_a_targets_labels_do_not_affect_its_chosen_gamma_or_predictions():
    table = build_linear_table(150, sites=("A", "B", "C"), shift=1.0)
    changed = replace(
        table, label=np.where(table.get_stay_column("site") == "A", -7 * table.label, table.label)
    )
    first, second = (
        run_evaluation(t, "loeo", create_plugin("model", "linear_anchor"), select="mean")
        for t in (table, changed)
    )
    at_a = first.predictions["site"] == "A"
    assert first.predictions["prediction"][at_a].equals(second.predictions["prediction"][at_a])
    assert not first.predictions["prediction"].equals(second.predictions["prediction"])


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("loeo", {"targets": ["a"]}, "Did you mean A"),
        ("loeo", {"evaluation_only": ["A", "B", "C"]}, "no patients to train on"),
        ("holdout", {"column": "yaer", "test_from": 1}, "Did you mean year"),
        ("holdout", {"column": "year", "test_from": 3000}, "no labelled rows to score"),
        ("holdout", {"column": "site", "test": ["A"], "train": ["A"]}, "both trained on and scored"),
        ("holdout", {"test": ["A"]}, "evaluation.column"),
    ],
)
def test_impossible_splits_are_explained(name, settings, message):
    with pytest.raises(InputError, match=message):
        run_evaluation(build_table_with_transfers(), name, **settings)


def test_nan_predictions_raise():
    class NanPredictingModel(MemorizingModel):
        def fit(self, training):
            return self

        def predict(self, X):
            return X["lact__last"].to_numpy()

    with pytest.raises(RuntimeError, match="invalid predictions"):
        run_evaluation(build_table_with_transfers(), "grouped_cv", NanPredictingModel())


def test_a_site_without_a_test_patient_does_not_stop_the_others():
    result = run_evaluation(
        build_linear_table(24, sites=tuple("ABCDEF")),
        "loeo",
        create_plugin("model", "linear_anchor"),
        test_fraction=0.15,
    )
    assert "B" not in set(result.predictions["site"])
    assert any(note.startswith("Not scored for lack of test patients: B") for note in result.notes)


def test_the_selected_score_pools_small_sites_as_the_overall_score_does():
    table = build_linear_table(60, binary=True, sites=tuple("ABCDEFGHIJKLMNO"))
    result = run_evaluation(
        table, "loeo", create_plugin("model", "linear_anchor", lambda_ratio=0.1), select="mean", max_folds=2
    )
    assert result.metrics["selected/auprc"] == pytest.approx(result.metrics["auprc"])


def test_selection_without_an_anchor_is_refused_before_any_fit():
    with pytest.raises(InputError, match="chooses γ, which needs an anchor"):
        run_evaluation(
            build_linear_table(60),
            "loeo",
            create_plugin("model", "linear_anchor"),
            anchor="none",
            select="mean",
        )
