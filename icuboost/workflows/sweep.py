"""The `sweep` workflow: one parent run, with a child run for each experiment."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from icuboost.analysis.sweep_summary import ChildRun, build_parent_record
from icuboost.errors import InputError, format_list
from icuboost.execution.executor import Failure, execute_plans
from icuboost.plugins.capabilities import compute_path_key
from icuboost.progress import log_message, report_progress
from icuboost.results import Record, Result
from icuboost.workflows.experiment import Experiment
from icuboost.workflows.invocation import Invocation
from icuboost.workflows.prepare import ExperimentPreparer, PreparedExperiment, build_section_key
from icuboost.workflows.runner import build_record, check_evaluation, evaluate_models


@dataclass(frozen=True)
class SweepResult:
    parent: Record
    children: list[Record]
    labels: list[str]  # of the children
    failures: list[tuple[Experiment, Failure]]


def run_sweep(experiments: Sequence[Experiment], invocation: Invocation) -> SweepResult:
    _log_expansion(experiments)
    experiments[0].compute.check_availability()
    prepared, skipped = _prepare_experiments(experiments)
    store = invocation.open_store(experiments[0].tracking)
    children, labels, failures = [], [], []
    with store.start_run(f"sweep of {len(prepared)} settings") as parent_id:
        for prepared_experiment, outcome in zip(prepared, _evaluate_experiments(prepared), strict=True):
            experiment = prepared_experiment.experiment
            with (
                report_progress(f"Storing {format_run_label(experiment)}"),
                store.start_run(format_run_label(experiment), parent_id) as run_id,
            ):
                store.log_config(run_id, experiment.config)
                if isinstance(outcome, Result):
                    children.append(
                        ChildRun(
                            experiment.part,
                            build_record("run", prepared_experiment, outcome, invocation),
                            outcome,
                        )
                    )
                    store.log_record(children[-1].record, run_id)
                    labels.append(format_run_label(experiment))
            if isinstance(outcome, Failure):
                store.mark_run_failed(run_id)
                failures.append((experiment, outcome))
        if not children:
            raise failures[0][1].to_exception()
        parent = build_parent_record(children)
        parent.findings.notes += skipped
        parent.findings.conclusions += [
            f"{format_run_label(failed)} failed: {failure.error}" for failed, failure in failures
        ]
        store.log_config(parent_id, parent.config)
        store.log_record(parent, parent_id)
    if failures:
        store.mark_run_failed(parent_id)
    return SweepResult(parent, [child.record for child in children], labels, failures)


def format_run_label(experiment: Experiment) -> str:
    return ": ".join(filter(None, (experiment.part, " ".join(experiment.overrides)))) or experiment.title


def _log_expansion(experiments: Sequence[Experiment]) -> None:
    for part, grouped in groupby(experiments, key=lambda experiment: experiment.part):
        members = list(grouped)
        values: dict[str, dict[str, None]] = {}
        for key, _, value in (text.partition("=") for experiment in members for text in experiment.overrides):
            values.setdefault(key, {})[value] = None
        swept = " × ".join(f"{key}={','.join(key_values)}" for key, key_values in values.items())
        log_message(f"{part or 'Sweep'}: {swept or members[0].title} ({len(members)} settings)")


def _prepare_experiments(experiments: Sequence[Experiment]) -> tuple[list[PreparedExperiment], list[str]]:
    """A sweep raises at the first invalid experiment. A study skips it, and returns a note about it."""
    preparer, is_study = ExperimentPreparer(), bool(experiments[0].part)
    prepared, errors = [], {}
    for experiment in experiments:
        preparer.get_cohort(experiment)
    for path in _group_by_path(experiments):
        try:
            path_items = [preparer.prepare_experiment(experiments[index]) for index in path]
            check_evaluation(path_items)
            prepared += list(zip(path, path_items, strict=True))
        except InputError as error:
            if not is_study:
                raise
            errors[format_run_label(experiments[path[0]])] = error
    if not prepared:
        raise next(iter(errors.values()))
    reasons = dict.fromkeys(map(str, errors.values()))
    skipped = [
        f"Skipped {format_list((name for name, error in errors.items() if str(error) == reason), 2)}. "
        f"{reason}"
        for reason in reasons
    ]
    for note in skipped:
        log_message(note, "yellow")
    return [
        prepared_experiment for _, prepared_experiment in sorted(prepared, key=lambda pair: pair[0])
    ], skipped


def _group_by_path(experiments: Sequence[Experiment]) -> list[list[int]]:
    """The indices of `experiments`, grouped by the path on which they can be fitted together."""
    paths: dict[tuple[str, ...], list[int]] = {}
    for index, experiment in enumerate(experiments):
        section_key = build_section_key(
            experiment, *(key for key in experiment.config if key not in ("model", "gamma"))
        )
        # An unset γ asks the evaluation to choose, which it does for a whole path or not at all.
        key = (
            experiment.part,
            section_key,
            compute_path_key(experiment.model),
            str(experiment.config["gamma"] is None),
        )
        paths.setdefault(key, []).append(index)
    return list(paths.values())


def _evaluate_experiments(prepared: Sequence[PreparedExperiment]) -> list[Result | Failure]:
    outcomes: dict[int, Result | Failure] = {}
    paths = _group_by_path([prepared_experiment.experiment for prepared_experiment in prepared])
    while paths:
        plans = [
            evaluate_models(prepared[path[0]], [prepared[index].experiment.model for index in path])
            for path in paths
        ]
        retry_paths = []
        for path, results in zip(paths, execute_plans(plans, prepared[0].experiment.compute), strict=True):
            if not isinstance(results, Failure):
                outcomes |= dict(zip(path, results, strict=True))
            elif len(path) == 1:
                outcomes[path[0]] = results
            else:  # retry separately, so that one failure does not fail the whole path
                retry_paths += [[index] for index in path]
        paths = retry_paths
    return [outcomes[index] for index in range(len(prepared))]
