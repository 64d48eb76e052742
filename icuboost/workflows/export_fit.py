"""Fit a run's model on all of the run's training stays, as the contents of a model file."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import joblib
import numpy as np

from icuboost.arrays import BoolArray
from icuboost.bundle.contents import Bundle, LabelSpec
from icuboost.bundle.disclosure import check_patient_count, mask_rare_values, remove_small_sites
from icuboost.bundle.file import CONFIG_SECTIONS
from icuboost.bundle.profile import InputProfile, build_input_profiles
from icuboost.bundle.protection import describe_pruning, protect_estimators
from icuboost.bundle.pruning import PruningSummary
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort
from icuboost.cohort.features import WindowRecipe
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError, format_list
from icuboost.evaluation.out_of_fold import Fold
from icuboost.evaluation.targets import find_labelled_stays
from icuboost.jobs import Job, Plan
from icuboost.plugins.capabilities import (
    HasGamma,
    HasLogLabel,
    ProvidesTrainingStays,
    SelectsGamma,
    SelectsTrainingRows,
    fit_path_models,
    group_by_path,
    replace_settings,
)
from icuboost.plugins.contracts import Fitted, Model, Problem
from icuboost.privacy import MIN_GROUP_PATIENTS
from icuboost.tracking.tuned_patients import has_tuning_overlap
from icuboost.workflows.model_files import build_training_event
from icuboost.workflows.prepare import PreparedExperiment


@dataclass(frozen=True)
class ExportBundle:
    bundle: Bundle
    notes: list[str]


def fit_bundle(
    prepared: PreparedExperiment, cohort: Cohort, gammas: Sequence[float], run_id: str
) -> Plan[ExportBundle]:
    """Without `gammas`, the γ values are those that the run fitted."""
    experiment, table = prepared.experiment, prepared.problem.table
    if table.recipe is None:
        raise InputError(
            f"task={experiment.get_plugin_name('task')} cannot be exported: TaskTable.recipe is None. "
            "Return a table with a recipe from the task's build method."
        )
    known_stays = yield from _find_training_stays(prepared)
    stays = np.ones(len(table.stays), dtype=bool) if known_stays is None else known_stays
    inputs = build_input_profiles(
        cohort.select_stays(stays & find_labelled_stays(table)), table.recipe.concepts
    )
    shareable, masked_inputs = _redact_training_table(table, cohort, stays, inputs)
    check_patient_count(shareable)
    variants = _build_gamma_variants(prepared, gammas)
    gamma, reason = yield from _select_default_gamma(prepared, variants, stays)
    problem = replace(
        prepared.problem, table=shareable, fingerprint=joblib.hash((prepared.problem.fingerprint, stays))
    )
    fitted = yield from _fit_estimators(problem, variants)
    build_event = partial(
        build_training_event,
        "training",
        experiment,
        cohort,
        table,
        run_id=run_id,
        chosen=_get_training_settings(prepared, gamma),
    )
    training, task = build_event(stays), experiment.task
    if has_tuning_overlap(table, experiment.config["tuned_on"]):  # the search also saw the held-out stays
        training = replace(training, digests=build_event(np.ones_like(stays)).digests)
    bundle = Bundle(
        target=LabelSpec.from_table(
            table, task.get_log_offset(cohort) if isinstance(task, HasLogLabel) else None
        ),
        recipe=shareable.recipe,  # type: ignore[arg-type]
        estimators={variant_gamma: estimator for variant_gamma, (estimator, _) in fitted.items()},
        gamma=gamma,
        inputs=inputs,
        settings={section: experiment.config[section] for section in CONFIG_SECTIONS},
        history=(replace(training, sites=remove_small_sites(training.sites, shareable)),),
    )
    notes = [
        f"The file holds γ = {format_list((f'{member_gamma:g}' for member_gamma in variants), 40)}."
        f" It uses {gamma:g} unless told otherwise, as {reason}."
    ] * (len(variants) > 1)
    if masked_inputs:
        notes.append(
            f"Values that fewer than {MIN_GROUP_PATIENTS} patients have could identify someone, so they "
            f"count as missing or as the usual value. This concerns: {format_list(masked_inputs)}."
        )
    notes += describe_pruning(fitted[gamma][1])
    if known_stays is None:
        notes.append(
            f"Warning: evaluation={experiment.get_plugin_name('evaluation')} does not state its training "
            "stays, so the model is fitted on all stays, including any test stays. "
            "Add training_stays(table) to the plugin."
        )
    if held_out_count := int((find_labelled_stays(table) & ~stays).sum()):
        notes.append(f"{held_out_count:,} stays that the run never trained on are left out here too.")
    return ExportBundle(bundle, notes)


def fit_models(
    problem: Problem, models: Sequence[Model], *, threads: int
) -> list[tuple[Fitted, PruningSummary | None]]:
    training = problem.build_training(np.ones(len(problem.table.stays), dtype=bool), threads)
    return protect_fitted_models(fit_path_models(training, models), models[0], training.table)


def protect_fitted_models(
    estimators: Sequence[Fitted], model: Model, table: TaskTable
) -> list[tuple[Fitted, PruningSummary | None]]:
    """Prune the estimators, which `model` or its variants fitted on `table`."""
    rows = model.select_training_rows(table) if isinstance(model, SelectsTrainingRows) else table
    return protect_estimators(estimators, rows.features, rows.patient)


def _fit_estimators(
    problem: Problem, variants: dict[float, Model]
) -> Plan[dict[float, tuple[Fitted, PruningSummary | None]]]:
    gammas = list(variants)
    paths = [[gammas[index] for index in path] for path in group_by_path(list(variants.values()))]
    outputs = yield [Job(fit_models, problem, (tuple(variants[gamma] for gamma in path),)) for path in paths]
    fitted = dict(zip(chain(*paths), chain(*outputs), strict=True))
    return {gamma: fitted[gamma] for gamma in gammas}


def _find_training_stays(prepared: PreparedExperiment) -> Plan[BoolArray | None]:
    """Return the stays that the evaluation trains on, or None if neither it nor its jobs state them."""
    problem, evaluation = prepared.problem, prepared.experiment.evaluation
    if isinstance(evaluation, ProvidesTrainingStays):
        return evaluation.training_stays(problem.table)
    labelled = find_labelled_stays(problem.table)
    stays, outputs = np.zeros_like(labelled), None
    with closing(evaluation.evaluate(problem, [prepared.experiment.model])) as plan, suppress(StopIteration):
        while True:
            jobs = plan.send(outputs)  # type: ignore[arg-type]
            for argument in chain.from_iterable(job.arguments for job in jobs):
                if isinstance(argument, Fold):
                    stays |= argument.train
            if stays[labelled].all():
                break
            # A later stage may have more folds. The run has left these jobs in the cache.
            outputs = yield jobs
    return stays if stays.any() else None


def _redact_training_table(
    table: TaskTable, cohort: Cohort, stays: BoolArray, inputs: dict[str, InputProfile]
) -> tuple[TaskTable, list[str]]:
    """The training table with rare values masked, and the names of the concepts and columns changed."""

    def remove_rare_categories(concept: Concept) -> Concept:
        shareable_categories = {*cohort.concepts[concept.name].categories, *inputs[concept.name].categories}
        return replace(
            concept, categories=tuple(name for name in concept.categories if name in shareable_categories)
        )

    table, pruned = table.select_stays(stays), []
    if isinstance(table.recipe, WindowRecipe):
        pruned = [
            concept.name for concept in table.recipe.concepts if remove_rare_categories(concept) != concept
        ]
        if pruned:
            recipe = replace(table.recipe, concepts=tuple(map(remove_rare_categories, table.recipe.concepts)))
            table = replace(table, recipe=recipe, features=recipe.features(cohort, table.rows))
    table, columns = mask_rare_values(table)
    return table, [*pruned, *columns]


def _build_gamma_variants(prepared: PreparedExperiment, gammas: Sequence[float]) -> dict[float, Model]:
    model, problem = prepared.experiment.model, prepared.problem
    if not isinstance(model, HasGamma):
        if gammas:
            raise InputError(
                f"model={prepared.experiment.get_plugin_name('model')} has no gamma. Remove that setting."
            )
        return {1.0: model}
    has_anchor = problem.anchor.build(problem.table) is not None
    if not has_anchor and set(gammas) - {1}:
        raise InputError("The run has no anchor, so gamma must be 1. Repeat the run with an anchor.")
    evaluation = prepared.experiment.evaluation
    if (
        has_anchor
        and model.gamma is None
        and isinstance(evaluation, SelectsGamma)
        and evaluation.selects_gamma
    ):
        gammas = gammas or evaluation.get_gamma_grid(model)
    gammas = gammas or [1.0 if model.gamma is None else model.gamma]
    return {float(gamma): replace_settings(model, gamma=float(gamma)) for gamma in sorted(gammas)}


def _select_default_gamma(
    prepared: PreparedExperiment, variants: dict[float, Model], stays: BoolArray
) -> Plan[tuple[float, str]]:
    """The default γ and the reason for it. Test scores are never used, as that would be optimistic."""
    evaluation, run_gamma = prepared.experiment.evaluation, prepared.experiment.config["gamma"]
    if run_gamma in variants:
        return float(run_gamma), "the run used it"
    selected = None
    if len(variants) > 1 and isinstance(evaluation, SelectsGamma) and evaluation.selects_gamma:
        selected = yield from evaluation.select_export_gamma(prepared.problem, variants, stays)
    return selected or (
        min(variants, key=lambda gamma: abs(gamma - 1)),
        "no γ was chosen by nested selection",
    )


def _get_training_settings(prepared: PreparedExperiment, gamma: float) -> dict[str, Any]:
    experiment = prepared.experiment
    anchor_settings = (
        {"gamma": gamma, "anchor": experiment.get_plugin_name("anchor")}
        if isinstance(experiment.model, HasGamma)
        else {}
    )
    return anchor_settings | {name: experiment.config[name] for name in ("seed", "protocol")}
