"""Each open dataset, from the command line to a score, for every task that it supports."""

import numpy as np
import pytest

REDUCED_RULE_TASKS = ("circulatory_failure task.rule=no_drugs", "kidney_failure task.rule=creatinine_only")
FULL_RULE_TASKS = ("circulatory_failure", "kidney_failure", "outcome", "sao2")
DATASETS = {
    "physionet2012 dataset.path={}/challenge-2012": (*REDUCED_RULE_TASKS, "outcome", "sao2"),
    "physionet2019 dataset.path={}/challenge-2019": (
        *REDUCED_RULE_TASKS,
        "outcome task.label=sepsis task.at_hour=24",
        "sao2",
    ),
    "meds dataset.path={}/mimic-iv-demo-meds": FULL_RULE_TASKS,
    "ricu dataset.path={}/icu-features-demo evaluation=grouped_cv": FULL_RULE_TASKS,
    "ricu dataset.path={}/yaib-demo/los": (*REDUCED_RULE_TASKS, "outcome task.label=label"),
    "ricu dataset.path={}/yaib-demo/mortality24": (*REDUCED_RULE_TASKS, "outcome task.label=label"),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dataset", "task"),
    [(dataset, task) for dataset, tasks in DATASETS.items() for task in ("lactate", "creatinine", *tasks)],
)
def test_a_supported_task_gets_a_score(cli, open_data, dataset, task):
    overrides = "" if task == "sao2" else "model.n_estimators=10 gamma=2"
    metrics = cli(
        f"run --json task={task} dataset={dataset.format(open_data)} {overrides} compute.cores=1"
    ).json["metrics"]
    (headline,) = metrics.keys() & {"mse", "auprc", "mape_macro"}
    assert np.isfinite(metrics[headline])


def test_the_anchor_spans_the_185_hospitals_of_the_eicu_demo(cli, open_data):
    run = cli(
        "run --json task=outcome task.label=label task.at_hour=1 task.inputs=[age,hr] gamma=4",
        "anchor=environment",
        "evaluation.max_folds=2",
        "model=linear_anchor",
        "compute.cores=1",
        "dataset=ricu",
        f"dataset.path={open_data}/yaib-demo/los/eicu_demo",
        f"dataset.static={open_data}/eicu-crd-demo/patient.csv.gz",
    ).json
    assert (run["data"]["rows"], run["data"]["environments"]) == (2267, 185)
    assert run["data"]["patients"] < run["data"]["rows"]
