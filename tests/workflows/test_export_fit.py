"""Which stays and which values of γ an exported model gets."""

from dataclasses import replace

import numpy as np
import pytest

from icuboost.config.expand import parse_experiment
from icuboost.errors import InputError
from icuboost.evaluation.out_of_fold import Fold, predict_folds
from icuboost.plugins.evaluations.scored import evaluate_folds
from icuboost.plugins.models.linear import LinearAnchor
from icuboost.workflows.export_fit import fit_bundle
from icuboost.workflows.prepare import ExperimentPreparer
from tests.ground_truth import TASK_OVERRIDES, GroundTruthDataset, fit_test_bundle, load_test_site
from tests.support import run_plan

SITES = GroundTruthDataset(120, (0, 0), sites=3)
LINEAR = f"{TASK_OVERRIDES} model=linear_anchor"


@pytest.mark.parametrize(
    ("settings", "expected_gammas"),
    [
        ("", (1,)),
        ("gamma=3", (3,)),
        ("evaluation.select=worst", LinearAnchor.gamma_grid),
        ("evaluation=regime", LinearAnchor.refit_gamma_grid),
        ("evaluation=regime anchor=none", (1,)),
    ],
)
def test_exported_gammas_are_those_of_the_run(settings, expected_gammas):
    assert tuple(fit_test_bundle(SITES, f"{LINEAR} {settings}").estimators) == expected_gammas


def test_without_nested_selection_the_default_is_nearest_to_one():
    bundle = fit_test_bundle(SITES, LINEAR, gammas=[64, 2])
    assert bundle.gamma == 2
    assert [estimator.model.gamma for estimator in bundle.estimators.values()] == [2, 64]


@pytest.mark.parametrize(
    ("settings", "message"), [("model=lightgbm", "has no gamma"), ("anchor=none", "no anchor")]
)
def test_a_gamma_that_would_do_nothing_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        fit_test_bundle(SITES, f"{TASK_OVERRIDES} {settings}", gammas=[1, 2])


def test_a_test_site_is_absent_from_the_training_history():
    bundle = fit_test_bundle(SITES, f"{LINEAR} evaluation.targets=[hospital-0.2]")
    (training,) = bundle.history
    assert (training.sites, training.patients) == (["hospital-0.0", "hospital-0.1"], 80)
    assert load_test_site(bundle, SITES, sites=["hospital-0.2"]).study.patient_count == 40


def make_fold(train_count):
    stay = np.arange(SITES.patients)
    return Fold("test", stay < train_count, stay >= 90)


class PluginHoldout:
    def evaluate(self, problem, models):
        return evaluate_folds(problem, models, [make_fold(90)])


class TwoStageHoldout:
    def evaluate(self, problem, models):
        yield from predict_folds(problem, models, [make_fold(40)])
        return (yield from evaluate_folds(problem, models, [make_fold(80)]))


class DeclaredHoldout(PluginHoldout):
    def training_stays(self, table):
        return make_fold(70).train


class EvaluationWithoutFolds:
    def evaluate(self, problem, models):
        yield []
        return []


@pytest.mark.parametrize(
    ("evaluation", "patient_count", "warns"),
    [
        (PluginHoldout(), 90, False),
        (TwoStageHoldout(), 80, False),
        (DeclaredHoldout(), 70, False),
        (EvaluationWithoutFolds(), 120, True),
    ],
)
def test_a_plugin_evaluations_test_stays_are_not_exported(evaluation, patient_count, warns):
    experiment, preparer = (
        replace(parse_experiment(LINEAR.split()), dataset=SITES, evaluation=evaluation),
        ExperimentPreparer(),
    )
    exportable = run_plan(
        fit_bundle(preparer.prepare_experiment(experiment), preparer.get_cohort(experiment), (), "0" * 32)
    )
    assert exportable.bundle.history[0].patients == patient_count
    assert any("training_stays" in note for note in exportable.notes) == warns
