"""Search a model's settings inside each training set, then lock the result of one search on all the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd

from icuboost.analysis.comparison import compare_results
from icuboost.errors import InputError
from icuboost.estimators.capabilities import predict_expected_label
from icuboost.execution.executor import execute_plans_or_raise
from icuboost.files import write_atomically
from icuboost.jobs import Job, Plan
from icuboost.metrics.definitions import METRICS, compute_score, get_selection_metric
from icuboost.plugins.capabilities import Tunable, replace_settings
from icuboost.plugins.contracts import Anchor, Fitted, Model, Problem, Training
from icuboost.plugins.evaluations.grouped_cv import build_grouped_folds
from icuboost.results import Record, Table
from icuboost.tracking.config_file import format_config
from icuboost.tracking.tuned_patients import compute_tuning_digests
from icuboost.workflows.experiment import Experiment, is_estimator_name
from icuboost.workflows.invocation import Invocation
from icuboost.workflows.model_files import require_replaceable_file
from icuboost.workflows.prepare import ExperimentPreparer
from icuboost.workflows.runner import build_record, check_evaluation, evaluate_models

INNER_FOLD_COUNT = 3
DEFAULT_CONFIG = {"evaluation": {"name": "grouped_cv", "folds": 5}}


@dataclass(frozen=True)
class Trial:
    settings: Mapping[str, Any]
    loss: float


@dataclass(frozen=True)
class TunedModel:
    """A model that searches its own settings, so that any evaluation of it is nested."""

    model: Model
    anchor: Anchor
    trials: int
    fixed: tuple[str, ...]  # settings that the caller set, which are excluded from the search

    def fit(self, training: Training) -> Fitted:
        return replace_settings(self.model, **find_best_trial(self.run_trials(training)).settings).fit(
            training
        )

    def run_trials(self, training: Training) -> list[Trial]:
        """Trial 0 has the model's current settings, so the best trial's loss is never above theirs."""
        assert isinstance(self.model, Tunable)
        table, seed = training.table, training.seed
        inner = Problem(table, self.anchor, seed, fingerprint="")
        splits = [
            (inner.build_training(fold.train, training.threads), fold.test[table.rows.stay])
            for fold in build_grouped_folds(table, INNER_FOLD_COUNT, seed)
        ]
        metric = get_selection_metric(table.metrics)

        def evaluate_trial(settings: Mapping[str, Any]) -> Trial:
            model, predicted = replace_settings(self.model, **settings), np.empty(len(table))
            for inner_training, validation_rows in splits:
                label = inner_training.table.label
                if table.binary and label.min() == label.max():  # as in the outer folds
                    predicted[validation_rows] = label[0]
                else:
                    predicted[validation_rows] = predict_expected_label(
                        model.fit(inner_training), table.features[validation_rows], table.binary
                    )
            return Trial(
                settings,
                METRICS[metric].to_loss(compute_score(metric, table.label, predicted, table.patient)),
            )

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        fixed = (*self.fixed, *(["gamma"] if training.anchor is None else []))
        trials = [evaluate_trial({})]
        for _ in range(self.trials):
            trial = study.ask()
            suggested = self.model.suggest(trial, table)
            trials.append(
                evaluate_trial({key: value for key, value in suggested.items() if key not in fixed})
            )
            study.tell(trial, trials[-1].loss)
        return trials


def find_best_trial(trials: Sequence[Trial]) -> Trial:
    return min(trials, key=lambda trial: np.nan_to_num(trial.loss, nan=np.inf))


def run_search_job(problem: Problem, tuned_model: TunedModel, *, threads: int) -> list[Trial]:
    return tuned_model.run_trials(
        problem.build_training(np.ones(len(problem.table.stays), dtype=bool), threads)
    )


def _run_final_search(problem: Problem, tuned_model: TunedModel) -> Plan[list[Trial]]:
    (trials,) = yield [Job(run_search_job, problem, (tuned_model,), len(problem.table))]
    return trials


def tune_model(experiment: Experiment, trials: int, out: Path | None, invocation: Invocation) -> Record:
    if is_estimator_name(experiment.get_plugin_name("model")):
        raise InputError(
            f"model={experiment.get_plugin_name('model')} has no search space. For a nested search, "
            "call run_experiment with model=GridSearchCV(estimator, grid, cv=GroupKFold()); "
            "its groups are the patients."
        )
    if not isinstance(experiment.model, Tunable):
        raise InputError(
            f"model={experiment.get_plugin_name('model')} has no search space. Try its settings with sweep."
        )
    if experiment.evaluation_selects_gamma:
        raise InputError(
            f"tune cannot use evaluation={experiment.get_plugin_name('evaluation')}, as it selects gamma. "
            "Use grouped_cv, holdout, or loeo with evaluation.select=none."
        )
    if out:
        require_replaceable_file(out, lambda header: header.startswith(b"format: "), None, (".yaml", ".yml"))
    experiment.compute.check_availability()
    prepared = ExperimentPreparer().prepare_experiment(experiment)
    check_evaluation([prepared])
    fixed = sorted(
        {
            key.removeprefix("model.").partition(".")[0]
            for key in experiment.explicit_keys
            if key.startswith(("model.", "gamma"))
        }
    )
    tuned_model = TunedModel(experiment.model, experiment.anchor, trials, tuple(fixed))
    store = invocation.open_store(experiment.tracking)
    with store.start_run(f"tune {experiment.title}") as run_id:
        store.log_config(run_id, experiment.config)
        plans: list[Plan[Any]] = [
            evaluate_models(prepared, [model]) for model in (tuned_model, experiment.model)
        ]
        plans.append(_run_final_search(prepared.problem, tuned_model))
        (nested,), (untuned,), final_trials = execute_plans_or_raise(plans, experiment.compute)
        nested.merge_findings(
            compare_results(
                {"the untuned model": untuned.draws, "The tuned model": nested.draws}, nested.headline
            )
        )
        nested.metrics[f"untuned/{nested.headline}"] = untuned.metrics[nested.headline]
        rows = [
            {"trial": index, "loss": trial.loss} | {key: str(value) for key, value in trial.settings.items()}
            for index, trial in enumerate(final_trials)
        ]
        nested.tables["trials"] = Table("The final search; its losses are optimistic", pd.DataFrame(rows))
        nested.notes.append(
            f"The scores are nested: each training set ran its own search of {trials} trials."
        )
        record = build_record("tune", prepared, nested, invocation)
        locked = format_config(
            _build_locked_config(
                experiment,
                find_best_trial(final_trials).settings,
                compute_tuning_digests(prepared.problem.table),
            )
        )
        directory = store.get_run_directory(run_id)
        stored_files = [directory / "locked.yaml"] if directory else []
        files = [*stored_files, *([out] if out else [])]
        if files:
            nested.conclusions.append(_describe_rerun(experiment, str(out or "RUN_FOLDER/locked.yaml")))
        store.log_record(record, run_id)
        for file in files:
            with write_atomically(file) as temporary_path:
                temporary_path.write_text(locked, encoding="utf-8")
        store.upload_artifacts(run_id, *stored_files)
    return record


def _describe_rerun(experiment: Experiment, config_file: str) -> str:
    if experiment.has_python_objects:
        return f"To run the locked settings, give run_experiment the same data and config={config_file}"
    return f"To run the locked settings: icuboost run --config {config_file}"


def _build_locked_config(
    experiment: Experiment, best_settings: Mapping[str, Any], patient_digests: list[str]
) -> dict[str, Any]:
    model = experiment.config["model"] | dict(best_settings)
    gamma = model.pop("gamma", experiment.config["gamma"])
    tuned_on = sorted({*experiment.config["tuned_on"], *patient_digests})
    return experiment.config | {"model": model, "gamma": gamma, "tuned_on": tuned_on}
