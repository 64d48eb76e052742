"""The patched XGBoost against the stock release. Run `native/build.py`, also with `--stock`, first."""

import subprocess
from dataclasses import dataclass, replace

import numpy as np
import pytest

from icuboost.estimators.sensor.environments import PATCHED_ENVIRONMENT, UPSTREAM_ENVIRONMENT
from icuboost.plugins.models.sensor import PaperSensor, build_labelled_rows
from tests.sensor_support import cross_validate_model, simulate_table
from tests.support import create_plugin


@dataclass(frozen=True)
class UnpatchedSensor:
    """A sensor on the unpatched 2.1.4, blended in NumPy. Later releases may grow other trees."""

    sensor: PaperSensor

    def fit(self, training):
        method = self.sensor.build_method(training.table, training.seed)
        method = replace(method, boosting=replace(method.boosting, environment=UPSTREAM_ENVIRONMENT))
        return method.fit(build_labelled_rows(training.table), training.seed)


@pytest.mark.parametrize("name", ["x0", "xp", "v4"])
def test_patched_and_stock_agree_on_every_out_of_fold_row(name):
    table = simulate_table(patients=31)
    patched = cross_validate_model(table, create_plugin("model", name, backend="patched"), folds=5)
    stock = cross_validate_model(table, UnpatchedSensor(create_plugin("model", name)), folds=5)

    # Equal trees show that neither training nor early stopping saw the blend.
    assert patched.tables["folds"].frame.equals(stock.tables["folds"].frame)
    assert patched.predictions["detail/tree_sum"].equals(stock.predictions["detail/tree_sum"])
    difference = np.abs(patched.predictions["prediction"] - stock.predictions["prediction"])
    print(f"\n{name}: the largest difference on {len(difference)} rows is {difference.max():.1e}")
    assert difference.max() < 1e-4


SCRIPT_PREAMBLE = """
import numpy as np, xgboost
random = np.random.default_rng(0)
X, anchor, integral = random.normal(size=(200, 3)), random.normal(95, 2, 200), random.uniform(50, 150, 200)
y = anchor + X[:, 0]
def build_matrix(**fields):
    rows = xgboost.DMatrix(X, y)
    for name, values in fields.items():
        rows.set_float_info(name, values)
    return rows
def train(**parameters):
    return xgboost.train({"subsample": 0.5, **parameters}, build_matrix(base_margin=anchor), 20)
"""


def run_script(environment, code):
    environment.check_installation()
    return subprocess.run(
        [environment.python_path, "-I", "-c", SCRIPT_PREAMBLE + code], capture_output=True, text=True
    )


def test_with_zero_coefficients_the_patch_equals_stock_to_the_bit():
    code = "print(train({}).predict(build_matrix(base_margin=anchor)).tobytes().hex())"
    stock = run_script(UPSTREAM_ENVIRONMENT, code.format(""))
    assert len(stock.stdout) > 1600
    assert run_script(PATCHED_ENVIRONMENT, code.format("custom_b=0, custom_b1=0")).stdout == stock.stdout


def test_the_blend_is_applied_once_however_often_rows_are_predicted_or_sliced():
    code = """
rows, model = build_matrix(base_margin=anchor, custom_integral=integral), train(custom_b=0.25, custom_b1=0.01)
expected = anchor + 0.75 * (train().predict(rows) - anchor) + 0.01 * integral
for _ in range(2):
    np.testing.assert_allclose(model.predict(rows), expected, atol=2e-5, rtol=0)
np.testing.assert_allclose(model.predict(rows.slice([7, 3])), expected[[7, 3]], atol=2e-5, rtol=0)
"""
    process = run_script(PATCHED_ENVIRONMENT, code)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("train(custom_b=0.5).predict(build_matrix())", "needs a base_margin"),
        ("train(custom_b1=0.5).predict(build_matrix(base_margin=anchor))", "needs a custom_integral"),
        ("train(custom_b=0.5).inplace_predict(X)", "not inplace_predict"),
        ("train(custom_b=1.5)", "custom_b"),
    ],
)
def test_a_blend_that_lacks_an_input_is_refused(code, message):
    assert message in run_script(PATCHED_ENVIRONMENT, code).stderr.partition("XGBoostError")[2]
