"""No setting that a strategy selects may depend on its test patients."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from icuboost.adaptation.study import compare_strategies
from icuboost.config.site_settings import compose_adaptation_experiment
from icuboost.errors import InputError
from icuboost.workflows.adapt_fit import fit_adapted_bundle
from icuboost.workflows.adapt_site import load_adaptation_data
from tests.ground_truth import TASK_OVERRIDES, GroundTruthDataset, fit_test_bundle, load_test_site
from tests.support import run_plan

SOURCE = GroundTruthDataset(400, (0, 0), sites=2)


@pytest.fixture(scope="module")
def bundle():
    return fit_test_bundle(SOURCE, f"{TASK_OVERRIDES} model.n_estimators=10", gammas=[1, 4])


@pytest.fixture(scope="module")
def site(bundle):
    return load_test_site(bundle, GroundTruthDataset(60, (0, 1), shift=1))


def test_a_folds_own_labels_change_none_of_its_predictions(site):
    study = site.study
    scored = study.folds[0].test[study.table.rows.stay]
    perturbed = replace(study, table=replace(study.table, label=np.where(scored, 50.0, study.table.label)))
    before, after = (run_plan(compare_strategies(variant)).results for variant in (study, perturbed))
    assert len(before) == 5
    for option in before:
        is_equal = (
            before[option].predictions["prediction"] == after[option].predictions["prediction"]
        ).to_numpy()
        assert is_equal[scored].all()
        assert is_equal[~scored].all() == (option == "source_only")


def test_a_patients_stays_share_a_fold_and_samples_are_nested(site):
    stays = site.study.table.stays
    study = replace(
        site.study,
        table=replace(site.study.table, stays=stays.assign(patient_id=(stays.index // 2).astype(str))),
    )
    patient = study.table.stays["patient_id"]
    assert (sum(fold.test for fold in study.folds) == 1).all()
    for fold_index, fold in enumerate(study.folds):
        half, full = study.draw_sample(fold_index, 15), study.draw_sample(fold_index, 30)
        assert not set(patient[full.train]) & set(patient[fold.test])
        assert (full.train == fold.train).all()
        assert (half.train <= full.train).all()
        assert patient[half.train].nunique() == 12


def test_the_training_data_are_refused_even_among_other_sites(bundle):
    with pytest.raises(InputError, match=r"has learnt from the patients of hospital-0\.1 already"):
        load_test_site(bundle, SOURCE, sites=["hospital-0.1"])


@pytest.mark.parametrize("option", ["recalibrate_intercept", "recalibrate_slope", "refit", "target_only"])
def test_an_adapted_model_records_its_site_and_has_lower_error(site, option):
    adapted, table = run_plan(fit_adapted_bundle(site, site.study, option, "1" * 32)).bundle, site.study.table
    errors = [
        np.mean((bundle.estimators[bundle.gamma].predict(table.features) - table.label) ** 2)
        for bundle in (site.bundle, adapted)
    ]
    assert errors[1] < errors[0]
    assert [event.method for event in adapted.history] == ["training", option][option == "target_only" :]
    with pytest.raises(InputError, match="has learnt from the patients"):
        load_test_site(adapted, GroundTruthDataset(60, (0, 1), shift=1))


def test_a_label_that_is_one_of_the_models_inputs_is_refused(bundle):
    experiment = compose_adaptation_experiment(bundle, ["dataset=synthetic_multisite", "task.label=hr"])
    with pytest.raises(InputError, match="takes hr as an input"):
        load_adaptation_data(
            bundle, replace(experiment, dataset=GroundTruthDataset(30, (0, 1))), (), (), labels_needed=False
        )


def test_per_fold_intercepts_do_not_affect_ranking_metrics():
    rare = {"event_above": 2.3}
    task = TASK_OVERRIDES.replace("continuous", "indicator")
    bundle = fit_test_bundle(replace(SOURCE, **rare), f"{task} model=linear_anchor")
    results = run_plan(
        compare_strategies(load_test_site(bundle, GroundTruthDataset(100, (0, 1), **rare)).study)
    ).results
    rows = results["source_only"].predictions
    assert results["source_only"].metrics["auroc"] == pytest.approx(
        roc_auc_score(rows.label, rows.prediction)
    )
    for metric in ("auroc", "auprc"):
        assert results["recalibrate_intercept"].metrics[metric] == results["source_only"].metrics[metric]
    rows = results["target_only"].predictions
    within_folds = [
        roc_auc_score(fold_rows.label, fold_rows.prediction) for _, fold_rows in rows.groupby("fold")
    ]
    assert results["target_only"].metrics["auroc"] == pytest.approx(np.mean(within_folds), abs=0.02)
