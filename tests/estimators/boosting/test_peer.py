"""Agreement with the authors' `anchorboosting` package. Run the slow tests with -s to see their figures."""

import numpy as np
import pandas as pd
import pytest
from anchorboosting import AnchorBooster
from sklearn.metrics import log_loss, mean_squared_error

from icuboost.cohort.concepts import load_concepts
from icuboost.estimators.capabilities import predict_expected_label
from tests.estimators.boosting.reference import create_booster, simulate_sample
from tests.support import create_plugin


def create_peer_booster(binary, gamma, trees, **settings):
    objective = "binary" if binary else "regression"
    shared = {
        "max_depth": 3,
        "min_gain_to_split": 0.1,
        "num_threads": 1,
        "force_col_wise": True,
        "verbosity": -1,
    }
    return AnchorBooster(gamma, num_boost_round=trees, objective=objective, **shared, **settings)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(("gamma", "tail"), [(1, 1.0), (3, 1.0), (3, 0.4)])
def test_fits_and_refits_equal_the_peers_on_few_distinct_values(binary, gamma, tail):
    (X, y, site), target = (
        simulate_sample(rows, binary, categories=False, seed=rows) for rows in (5000, 150)
    )
    X, new = X.to_numpy(), target.X.to_numpy()
    ours = create_booster(binary, gamma=gamma, tail_fraction=tail, n_estimators=15, min_split_gain=0.1).fit(
        X, y, site
    )
    reference = create_peer_booster(binary, gamma, 15, alpha_cvar=tail).fit(X, y, site)
    # The peer passes its gradients through float32.
    np.testing.assert_allclose(predict_expected_label(ours, X, binary), reference.predict(X), atol=1e-6)
    refitted = predict_expected_label(ours.refit(new, target.y, 0.4), X, binary)
    np.testing.assert_allclose(refitted, reference.refit(new, target.y, 0.4).predict(X), atol=1e-6)


@pytest.fixture(scope="module")
def challenge(open_data):
    return create_plugin("dataset", "physionet2019", path=str(open_data / "challenge-2019")).load(
        load_concepts()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "settings", "gamma"),
    [("lactate", {}, gamma) for gamma in (1, 4, 16)]
    + [("circulatory_failure", {"rule": "no_drugs"}, gamma) for gamma in (1, 2, 4)],
)
def test_the_loss_on_left_out_units_of_challenge_2019_is_within_one_percent(challenge, task, settings, gamma):
    table = create_plugin("task", task, **settings).build(challenge)
    X, y, binary = table.features.to_numpy(np.float32), table.label, table.binary
    unit, losses = pd.factorize(table.get_stay_column("environment"))[0], []
    for left_out in (unit == code for code in range(6)):
        training = X[~left_out], y[~left_out], pd.factorize(unit[~left_out])[0]
        predictions = [
            create_peer_booster(binary, gamma, 1000).fit(*training).predict(X[left_out], num_threads=1)
        ]
        for grower in ("shallow",) if binary else ("shallow", "lightgbm"):
            model = create_booster(binary, gamma=gamma, n_estimators=1000, min_split_gain=0.1, grower=grower)
            predictions.append(predict_expected_label(model.fit(*training), X[left_out], binary))
        losses.append(
            [
                (log_loss if binary else mean_squared_error)(y[left_out], prediction)
                for prediction in predictions
            ]
        )
    reference, *ours = np.mean(losses, axis=0)
    print(f"\n{task} {X.shape}, γ = {gamma}: peer {reference:.5f}, our growers {np.round(ours, 5)}")
    assert ours == pytest.approx([reference] * len(ours), rel=0.01)
