"""Every task, with every anchor and both model families, on the simulator."""

import numpy as np
import pytest

from icuboost.cohort.concepts import load_concepts
from icuboost.estimators.capabilities import predict_expected_label
from icuboost.plugins.capabilities import replace_settings
from icuboost.plugins.contracts import Problem
from tests.support import create_plugin

ANCHORS = {
    "environment": {},
    "metadata": {},
    "icd": {},
    "patient": {},
    "columns": {"columns": ["site", "age"]},
}
MODELS = {"linear_anchor": {"lambda_ratio": 0.05}, "anchor_boosting": {"n_estimators": 10}}


@pytest.fixture(scope="module")
def cohort():
    return create_plugin("dataset", "synthetic_multisite", patients=300).load(load_concepts())


@pytest.mark.parametrize(
    "task", ["lactate", "creatinine", "circulatory_failure", "kidney_failure", "outcome"]
)
def test_gamma_changes_the_predictions_with_each_anchor(cohort, task):
    table = create_plugin("task", task).build(cohort)
    target = (table.stays["site"] == "birch").to_numpy()
    target_features = table.select_stays(target).features
    for anchor, settings in ANCHORS.items():
        training = Problem(table, create_plugin("anchor", anchor, **settings), 0, "").build_training(
            ~target, threads=1
        )
        for name, model_settings in MODELS.items():
            model = create_plugin("model", name, **model_settings)
            path = model.fit_path(training, [replace_settings(model, gamma=gamma) for gamma in (1.0, 8.0)])
            plain, anchored = (
                predict_expected_label(fitted, target_features, table.binary) for fitted in path
            )
            assert 1e-4 < np.abs(plain - anchored).max() < np.inf, (anchor, name)
