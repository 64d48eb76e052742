from icuboost.testing import check_plugin


def test_the_dataset_satisfies_its_contract():
    check_plugin("dataset", "three_wards")


def test_the_model_satisfies_its_contract():
    check_plugin("model", "shrunk_persistence", "dataset=three_wards", "task=lactate")


def test_the_strategy_satisfies_its_contract():
    check_plugin("strategy", "residual_ridge", "dataset=three_wards", "model=shrunk_persistence")
