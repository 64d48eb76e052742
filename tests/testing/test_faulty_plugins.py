"""Every check can fail: each plugin here is valid except for one fault."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from icuboost.cohort.concepts import load_concepts
from icuboost.cohort.data import HOUR, Rows
from icuboost.cohort.features import WindowRecipe
from icuboost.cohort.hourly import find_latest_values
from icuboost.evaluation.out_of_fold import Fold
from icuboost.jobs import Job
from icuboost.plugins.contracts import Problem
from icuboost.plugins.evaluations.scored import evaluate_folds
from icuboost.results import Counts, Result
from icuboost.testing import (
    ContractError,
    check_anchor,
    check_dataset,
    check_evaluation,
    check_model,
    check_task,
)
from tests.support import create_plugin

LACTATE = create_plugin("task", "lactate", inputs=["lact", "hr"])
shared_rng = np.random.default_rng(0)  # its state carries over from call to call


@pytest.fixture(scope="module")
def cohort():
    return create_plugin("dataset", "synthetic_multisite", patients=90).load(load_concepts())


@pytest.fixture
def problem(cohort):
    return Problem(LACTATE.build(cohort), create_plugin("anchor", "environment"), 0, "")


def assert_check_result(check, rule, *arguments):
    if rule is None:
        check(*arguments)
    else:
        with pytest.raises(ContractError, match=rule):
            check(*arguments)


@dataclass(frozen=True)
class FaultyDataset:
    fault: str

    def load(self, concepts):
        source = create_plugin("dataset", "synthetic_ventilator", patients=2)
        cohort = source.load(load_concepts() if self.fault == "own concepts" else concepts)
        stays, sao2 = cohort.stays, cohort.series["sao2"]
        changes = {
            "repeated id": {"stays": stays.assign(stay_id="one")},
            "no patient": {"stays": stays.assign(patient_id=None)},
            "shared environment": {"stays": stays.assign(site=["a", "b"], environment="icu")},
            "dropped stay": {"stays": stays[:1]},
            "early end": {"stays": stays.assign(last_hour=5)},
            "unsorted": {"series": {"sao2": replace(sao2, second=sao2.second[::-1])}},
            "missing value": {"series": {"sao2": replace(sao2, value=sao2.value * np.nan)}},
            "unknown concept": {"series": {"mystery": sao2}},
            "unseeded": {"series": {"sao2": replace(sao2, value=sao2.value + shared_rng.random())}},
        }
        return stays if self.fault == "frame" else replace(cohort, **changes.get(self.fault, {}))


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ("none", None),
        ("frame", "must return a Cohort"),
        ("repeated id", "occur once"),
        ("no patient", "have a patient_id"),
        ("shared environment", "within one site"),
        ("dropped stay", "offsets"),
        ("early end", "last hour"),
        ("unsorted", "order of time"),
        ("missing value", "finite"),
        ("unknown concept", "mystery"),
        ("unseeded", "twice"),
        ("own concepts", "ignores the change to hr"),
    ],
)
def test_dataset(fault, rule):
    assert_check_result(check_dataset, rule, FaultyDataset(fault), {"hr": {"high": 250}})


class LossyStateRecipe(WindowRecipe):
    def to_state(self):
        return super().to_state() | {"window_hours": 1}


@dataclass(frozen=True)
class FaultyTask:
    fault: str

    def build(self, cohort):
        table = LACTATE.build(cohort)
        rows, hr = table.rows, cohort.series["hr"]
        next_hour = find_latest_values(hr, Rows(rows.stay, rows.second + HOUR))
        features = {
            "next hour": next_hour,
            "length of stay": table.get_stay_column("last_hour").astype(float),
            "count": np.diff(hr.offsets)[rows.stay].astype(float),
            "scaled": find_latest_values(hr, rows) / hr.value.mean(),
            "outcome": table.get_stay_column("death"),
            "label": table.label,
            "text": table.get_stay_column("site"),
            "unseeded": shared_rng.random(len(table)),
        }
        if self.fault in features:
            return replace(table, features=table.features.assign(extra=features[self.fault]), recipe=None)
        changes = {
            "baseline": {"baselines": {"persistence": next_hour}},
            "unlabelled": {"label": np.append(np.nan, table.label[1:])},
            "not binary": {"binary": True},
            "short": {"label": table.label[1:]},
            "unsorted": {"rows": rows[np.arange(len(rows))[::-1]]},
            "metric": {"metrics": ("accuracy",)},
            "recipe": {"recipe": LossyStateRecipe(table.recipe.concepts, table.recipe.window_hours)},
        }
        if self.fault == "changes the cohort":
            cohort.stays["note"] = "seen"
        return replace(table, **changes.get(self.fault, {}))


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ("none", None),
        ("label", "is the label"),
        ("text", "categorical"),
        ("unseeded", "twice"),
        *(
            (fault, "looks ahead.*extra")
            for fault in ("next hour", "length of stay", "count", "scaled", "outcome")
        ),
        ("baseline", "looks ahead.*baseline persistence"),
        ("unlabelled", "finite label"),
        ("not binary", "0 or 1"),
        ("short", "one length"),
        ("unsorted", "in order"),
        ("metric", "metrics"),
        ("recipe", "restored recipe"),
        ("changes the cohort", "not change the cohort"),
    ],
)
def test_task(cohort, fault, rule):
    assert_check_result(check_task, rule, FaultyTask(fault), replace(cohort, stays=cohort.stays.copy()))


@dataclass(frozen=True)
class FaultyAnchor:
    fault: str

    def build(self, table):
        return {
            "none": table.patient,
            "per stay": table.patient_of_stay,
            "list": list(table.patient),
            "floats": table.hour,
            "missing": np.full((len(table), 2), np.nan),
            "unseeded": shared_rng.integers(3, size=len(table)),
            "label": (table.label > 0.5).astype(int),
        }[self.fault]


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ("none", None),
        ("per stay", "one row for each"),
        ("list", "an array"),
        ("floats", "group numbers"),
        ("missing", "finite"),
        ("unseeded", "twice"),
        ("label", "depend on the label"),
    ],
)
def test_anchor(problem, fault, rule):
    assert_check_result(check_anchor, rule, FaultyAnchor(fault), problem.table)


@dataclass
class OffsetEstimator:
    value: float
    centred: bool = False
    extra: object = None

    def predict(self, X):
        hours = X["time__hours"].to_numpy()
        return self.value + hours - self.centred * hours.mean()


class UnregisteredEstimator(OffsetEstimator):
    def to_state(self):
        return {}

    @classmethod
    def from_state(cls, state):
        return cls(0)


@dataclass(frozen=True)
class FaultyModel:
    fault: str
    log: list = field(default_factory=list)

    path_settings = ()

    def fit(self, training):
        if self.fault == "changes the table":
            training.table.label[0] = 7
        if self.fault == "keeps state":
            self.log.append("fitted")
        return {
            "threads": OffsetEstimator(training.threads * 1e-3),
            "unseeded": OffsetEstimator(shared_rng.random()),
            "missing": OffsetEstimator(np.nan),
            "batch": OffsetEstimator(0, centred=True),
            "lambda": OffsetEstimator(0, extra=lambda: None),
            "unregistered": UnregisteredEstimator(0),
            "nothing": None,
        }.get(self.fault, OffsetEstimator(0))

    def fit_path(self, training, variants):
        return [OffsetEstimator(1) if self.fault == "path" else variant.fit(training) for variant in variants]


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ("none", None),
        ("threads", "Threads"),
        ("unseeded", "twice"),
        ("missing", "finite"),
        ("batch", "other rows"),
        ("lambda", "pickling"),
        ("unregistered", "register"),
        ("nothing", "with predict"),
        ("path", "fit_path"),
        ("changes the table", "not change the table"),
        ("keeps state", "its own settings"),
    ],
)
def test_model(problem, fault, rule):
    assert_check_result(check_model, rule, FaultyModel(fault), problem)


def test_a_classifier_needs_probabilities(problem):
    table = replace(problem.table, binary=True, label=(problem.table.label > 0.5).astype(float))
    assert_check_result(check_model, "predict_proba", FaultyModel("none"), replace(problem, table=table))


def test_a_plugin_must_be_a_dataclass_of_its_kind(problem):
    assert_check_result(check_model, "dataclass", object(), problem)
    assert_check_result(check_model, "Model contract", FaultyAnchor("none"), problem)


def compute_test_error(problem, model, fault, *, threads):
    table = problem.table
    test = table.patient_of_stay % 2 == 0
    scored = table.select_stays(test)
    train = np.ones_like(test) if fault == "trains on all" else ~test
    fitted = model.fit(problem.build_training(train, threads, watched=scored if fault == "watches" else None))
    return np.mean((fitted.predict(scored.features) - scored.label) ** 2) + (fault == "threads") * threads


@dataclass(frozen=True)
class FaultyEvaluation:
    fault: str

    def evaluate(self, problem, models):
        if self.fault == "unseeded":
            test = (shared_rng.random(len(problem.table.stays)) < 0.5)[problem.table.patient_of_stay]
            return (yield from evaluate_folds(problem, models, [Fold("", ~test, test)]))
        function = (lambda *_, threads: 0) if self.fault == "lambda" else compute_test_error
        errors = yield [Job(function, problem, (model, self.fault)) for model in models]
        headline = "mae" if self.fault == "headline" else "mse"
        results = [
            Result(counts=Counts(1, 1, 1), headline=headline, metrics={"mse": error}) for error in errors
        ]
        return results[:1] if self.fault == "one result" else results


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ("none", None),
        ("trains on all", "both trained on and scored"),
        ("watches", "both trained on and scored"),
        ("threads", "other threads"),
        ("unseeded", "twice"),
        ("lambda", "pickling"),
        ("headline", "headline"),
        ("one result", "for each model"),
    ],
)
def test_evaluation(problem, fault, rule):
    assert_check_result(check_evaluation, rule, FaultyEvaluation(fault), problem)
