"""Evaluate prepared experiments and build their records. `run_experiment` is the `run` workflow."""

from collections.abc import Sequence

from icuboost.execution.executor import execute_plans_or_raise
from icuboost.execution.fingerprints import get_package_versions
from icuboost.jobs import Plan
from icuboost.plugins.capabilities import Analyses
from icuboost.plugins.contracts import Model
from icuboost.progress import report_progress
from icuboost.results import Findings, Record, Result
from icuboost.workflows.experiment import Experiment
from icuboost.workflows.invocation import Invocation
from icuboost.workflows.prepare import ExperimentPreparer, PreparedExperiment


def run_experiment(experiment: Experiment, invocation: Invocation) -> Record:
    experiment.compute.check_availability()
    prepared = ExperimentPreparer().prepare_experiment(experiment)
    check_evaluation([prepared])
    store = invocation.open_store(experiment.tracking)
    with store.start_run(experiment.title) as run_id:
        store.log_config(run_id, experiment.config)
        ((result,),) = execute_plans_or_raise(
            [evaluate_models(prepared, [experiment.model])], experiment.compute
        )
        record = build_record("run", prepared, result, invocation)
        with report_progress("Storing the run"):
            store.log_record(record, run_id)
    return record


def evaluate_models(prepared: PreparedExperiment, models: Sequence[Model]) -> Plan[list[Result]]:
    """Evaluate `models`, which share one fitting path, then add the task's analysis to each result."""
    results = yield from prepared.experiment.evaluation.evaluate(prepared.problem, models)
    task = prepared.experiment.task
    for result in results:
        warm_up = result.tables.get("warm_up")
        if isinstance(task, Analyses) and result.predictions is not None and "folds" in result.tables:
            result.merge_findings(
                task.analyse(result.predictions, warm_up and warm_up.frame, result.tables["folds"].frame)
            )
    return results


def check_evaluation(path: Sequence[PreparedExperiment]) -> None:
    """Advance the plan to its first jobs, so that the evaluation validates its splits."""
    plan = evaluate_models(path[0], [prepared.experiment.model for prepared in path])
    next(plan, None)
    plan.close()


def build_record(
    kind: str, prepared: PreparedExperiment, findings: Findings, invocation: Invocation
) -> Record:
    experiment = prepared.experiment
    findings.merge_findings(prepared.findings)
    return Record(
        kind=kind,
        title=experiment.title,
        findings=findings,
        config=experiment.config,
        command=invocation.command,
        versions=get_package_versions(),
        fingerprint=prepared.fingerprint,
        label_name=prepared.problem.table.label_name,
        credit=prepared.credit,
        warnings=prepared.warnings,
        overrides=experiment.overrides,
    )
