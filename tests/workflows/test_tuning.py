from dataclasses import replace

import numpy as np

from icuboost.workflows.tuning import TunedModel
from tests.plugins.small_tables import build_linear_table, build_training
from tests.support import create_plugin


def test_a_search_continues_when_an_inner_training_set_has_no_event():
    table = build_linear_table(30, binary=True)
    table = replace(table, label=(table.patient == 0).astype(float))
    trials = TunedModel(
        create_plugin("model", "logistic"), create_plugin("anchor", "none"), 1, ()
    ).run_trials(build_training(table))
    assert np.isfinite([trial.loss for trial in trials]).all()
