import shlex

import pytest

from icuboost.config.expand import parse_experiment, parse_sweep
from icuboost.config.overrides import parse_overrides
from icuboost.errors import InputError
from icuboost.tracking.config_file import format_config


def parse_values(argument):
    return [choice.value for choice in parse_overrides([argument])[0].choices]


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("gamma=1,2,4,...,64", [1, 2, 4, 8, 16, 32, 64]),
        ("gamma=1,2,4,…,8", [1, 2, 4, 8]),
        ("gamma=1,2,4,...,4", [1, 2, 4]),
        ("seed=0,1,2,...,5", [0, 1, 2, 3, 4, 5]),
        ("x=0.1,0.2,0.3,...,0.5", [0.1, 0.2, 0.3, 0.4, 0.5]),
        ("x=1,0.1,0.01,...,0.0001", [1, 0.1, 0.01, 0.001, 0.0001]),
        ("gamma=1,1.414,2,...,4", [1, 1.414, 2, 2.82842712475, 4]),
        ("x=range(0.1,0.4,0.1)", [0.1, 0.2, 0.3]),
        ("x=range(3)", [0, 1, 2]),
        ("model=glob(x*,exclude=xgboost)", ["x0", "xp"]),
        ("x=[1,2],[3]", [[1, 2], [3]]),
        ("x='a,b',c", ["a,b", "c"]),
        ("dataset.path=~/Zürich (2020)/a b.csv", ["~/Zürich (2020)/a b.csv"]),
    ],
)
def test_expansion(argument, expected):
    assert parse_values(argument) == expected


def test_a_trailing_ellipsis_extends_to_each_models_maximum_gamma():
    experiments = parse_sweep(["gamma=1,4,16,...", "model=anchor_boosting,linear_anchor"])
    assert [(experiment.get_plugin_name("model"), experiment.model.gamma) for experiment in experiments] == [
        *(("anchor_boosting", gamma) for gamma in (1, 4, 16)),
        *(("linear_anchor", gamma) for gamma in (1, 4, 16, 64, 256)),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gama=2", "Did you mean gamma"),
        ("+gama=2", "Did you mean gamma"),
        ("++model.max_depht=2", "Did you mean max_depth"),
        ("max_depth=2", "Did you mean model.max_depth"),
        ("model=v44 task=sao2", "Did you mean v4"),
        ("model.max_depth=deep", "model.max_depth must be of type int"),
        ("model.max_depth=2.5", "model.max_depth must be of type int"),
        ("cohort.min_aeg=18", "Did you mean min_age"),
        ("cohort=adults", "key by key"),
        ("dataset.path=here", "not a setting of dataset=synthetic_multisite"),
        ("model=v4 task=sao2 gamma=2", "model=v4 has no gamma"),
        ("model=lightgbm,anchor_boosting gamma=1,2", "model=lightgbm has no gamma"),
        ("model=lightgbm anchor=icd", "uses no anchor"),
        ("gamma=4 evaluation.select=mean", "nothing to choose from"),
        ("model.gamma=2", "top-level"),
        ("model.name=v4", "Write model=v4"),
        ("protocol=paper", "task=lactate has no protocol"),
        ("gamma=-1", "from 0 up"),
        ("gamma=nan", "from 0 up"),
        ("gamma.x=1", "gamma"),
        ("gamma=1 gamma=2", "set twice"),
        ("gamma=1,2,2", "repeats"),
        ("gamma=1,2,...", "three numbers"),
        ("gamma=1,2,5,...", "no constant difference or ratio"),
        ("gamma=1,2,4,...,20", "never reaches 20"),
        ("seed=1,2,3,...", "Only gamma"),
        ("seed=range(1000000000)", "more than 2,000"),
        ("seed=1,2,3,...,1000000000", "more than 2,000"),
        ("seed=range(100) dataset.seed=range(100)", "more than 2,000"),
        ("gamma=interval(1,2)", "no list of values"),
        ("gamma", "key=value"),
        ("evaluation.targets=[A", "Cannot read"),
        ("dataset.seed=${nowhere}", "cannot be applied"),
        ("compute.cores=1,2", "cannot be swept"),
        ("experiment=sao2_stud", "Did you mean sao2_study"),
        (
            "experiment=anchor_study_quick task=lactate model.n_estimatorz=5",
            "not a setting.*mean n_estimators",
        ),
    ],
)
def test_a_wrong_setting_is_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        parse_sweep(shlex.split(arguments))


def test_arguments_override_the_defaults_of_a_task():
    assert parse_experiment(["task=sao2"]).title == "v4 for sao2 on synthetic_ventilator, by grouped_cv"
    assert parse_experiment(["evaluation=holdout", "task=sao2"]).get_plugin_name("evaluation") == "holdout"
    assert parse_experiment(["model=lightgbm"]).get_plugin_name("anchor") == "none"


def test_a_study_applies_a_setting_wherever_it_exists():
    experiments = parse_sweep(
        ["experiment=anchor_study", "task=lactate", "gamma=1,2", "model.n_estimators=7"]
    )
    assert {experiment.get_plugin_name("task") for experiment in experiments} == {"lactate"}
    assert {getattr(experiment.model, "n_estimators", None) for experiment in experiments} == {7, None}
    assert {experiment.model.gamma for experiment in experiments if experiment.part == "regimes"} == {None}


def test_a_stored_config_repeats_its_run_and_takes_overrides(tmp_path):
    first = parse_experiment(
        ["task=sao2", "model.max_depth=2", "dataset.patients=9", "seed=3", "tracking.uri=secret"]
    )
    file = tmp_path / "config.yaml"
    file.write_text(format_config(first.config), encoding="utf-8")
    assert "secret" not in file.read_text(encoding="utf-8")
    assert parse_experiment([], file).config == first.config
    overridden = parse_experiment(["dataset=physionet2012", "model.beta=0"], file)
    assert (overridden.model.max_depth, overridden.model.beta, overridden.config["seed"]) == (2, 0, 3)
    assert "patients" not in overridden.config["dataset"]


def test_a_config_file_may_leave_settings_at_their_defaults(tmp_path):
    (tmp_path / "config.yaml").write_text("format: 2\ntask: {name: sao2}\nmodel: {name: v4, max_depth: 2}")
    expected = parse_experiment(["task=sao2", "model=v4", "model.max_depth=2"])
    assert parse_experiment([], tmp_path / "config.yaml").config == expected.config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format: 99", "newer"),
        ("- a", "not an icuboost config"),
        ("{", "Cannot read"),
        ("format: 1\nmodel: v4", "section"),
        ("format: 1\ncohort: 18", "section"),
        ("format: 1\ntracking: {uri: elsewhere}", "command line"),
        ("format: 1\nmodel: {name: v4, max_dept: 2}", "max_depth"),
    ],
)
def test_a_wrong_config_file_is_explained(tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        parse_experiment([], tmp_path / "config.yaml")
