import pytest

from icuboost.config.expand import parse_experiment, parse_sweep
from icuboost.errors import InputError


def test_the_reference_is_added_and_strategies_are_ordered_by_complexity():
    experiment = parse_experiment(["evaluation=regime", "strategy.names=[target_only,recalibrate_slope]"])
    expected = ["source_only", "recalibrate_slope", "target_only"]
    assert list(experiment.evaluation.strategies) == expected
    assert list(parse_experiment([], experiment.config).evaluation.strategies) == expected


def test_the_selection_can_be_swept():
    experiments = parse_sweep(["evaluation=regime", "strategy.names=refit,target_only"])
    assert [list(experiment.evaluation.strategies)[1:] for experiment in experiments] == [
        ["refit"],
        ["target_only"],
    ]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("strategy.names=[refitt]", "Did you mean refit"),
        ("strategy.names=[]", "besides source_only"),
        ("strategy.names=null", "a list of names"),
        ("strategy=refit", "key by key"),
        ("strategy.refit=1", "strategy.refit.KEY"),
        ("strategy.refit.alpha=1", "strategy.refit.alpha is not a setting"),
        ("strategy.names=[refit] strategy.target_only.depth=1", "does not list target_only"),
        ("evaluation.strategies=[refit]", "strategy.names"),
    ],
)
def test_invalid_settings_are_refused(arguments, expected):
    with pytest.raises(InputError, match=expected):
        parse_experiment(["evaluation=regime", *arguments.split()])


def test_an_evaluation_without_strategies_refuses_the_setting():
    with pytest.raises(InputError, match="evaluation=loeo compares no strategies"):
        parse_experiment(["evaluation=loeo", "strategy.names=[refit]"])
