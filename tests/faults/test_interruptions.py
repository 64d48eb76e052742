import json
import signal
from pathlib import Path

import pytest
from mlflow import MlflowClient

SMALL_RUN_ARGUMENTS = "dataset.patients=150 evaluation=grouped_cv evaluation.folds=2"


def list_runs(directory):
    client = MlflowClient(f"sqlite:///{directory}/mlruns/mlflow.db")
    return client.search_runs([client.get_experiment_by_name("icuboost").experiment_id])


@pytest.mark.slow
def test_six_concurrent_first_runs_share_a_new_store(start_cli, tmp_path):
    processes = [start_cli(f"run model=faulty {SMALL_RUN_ARGUMENTS} seed={seed} --json") for seed in range(6)]
    outputs = [process.communicate() for process in processes]
    assert [process.returncode for process in processes] == [0] * 6, outputs
    finished_ids = {run.info.run_id for run in list_runs(tmp_path) if run.info.status == "FINISHED"}
    assert finished_ids == {json.loads(stdout)["run_id"] for stdout, _ in outputs}


@pytest.mark.parametrize(
    ("command", "signal_number"), [("run", signal.SIGINT), ("sweep seed=1,2", signal.SIGTERM)]
)
def test_a_stopped_run_is_marked_as_killed(start_cli, workspace, wait_until, command, signal_number):
    process = start_cli(f"{command} model=faulty model.behaviour=hang {SMALL_RUN_ARGUMENTS}")
    wait_until((workspace / "training-started").exists, process)
    process.send_signal(signal_number)
    _, stderr = process.communicate(timeout=60)
    assert process.returncode == 1
    assert "Traceback" not in stderr
    assert [run.info.status for run in list_runs(workspace)] == ["KILLED"]


def test_one_failing_experiment_does_not_abort_the_sweep(start_cli, workspace):
    process = start_cli(f"sweep model=faulty model.behaviour=work,fail,other {SMALL_RUN_ARGUMENTS} --json")
    stdout, stderr = process.communicate()
    assert process.returncode == 1
    assert "ZeroDivisionError: the original error" in stderr
    assert len(json.loads(stdout)["runs"]) == 2
    assert {run.info.run_name: run.info.status for run in list_runs(workspace)} == {
        "sweep of 3 settings": "FAILED",
        "model.behaviour=work": "FINISHED",
        "model.behaviour=fail": "FAILED",
        "model.behaviour=other": "FINISHED",
    }


def test_a_killed_study_resumes_with_the_results_of_an_uninterrupted_one(start_cli, workspace, wait_until):
    study = (
        "sweep experiment=anchor_study_quick task=lactate model=linear_anchor anchor=patient gamma=1,4 "
        "dataset.patients=900 evaluation.targets=alder evaluation.seeds=3 --json"
    )
    jobs = workspace / "cache" / "jobs"
    killed = start_cli(study)
    wait_until(lambda: len(list(jobs.glob("[0-9a-f]*"))) >= 3, killed)
    killed.kill()
    assert not killed.communicate()[0]

    resumed, fresh = start_cli(study), start_cli(study, ICUBOOST_CACHE_DIR=str(workspace / "other"))
    (resumed_out, resumed_err), (fresh_out, fresh_err) = resumed.communicate(), fresh.communicate()
    assert "Reusing" in resumed_err, resumed_err
    assert "Reusing" not in fresh_err

    def read_findings(stdout):
        directories = [Path(run["artifacts"]) for run in json.loads(stdout)["runs"]]
        return [json.loads((directory / "record.json").read_bytes())["findings"] for directory in directories]

    assert json.dumps(read_findings(resumed_out)) == json.dumps(read_findings(fresh_out))
