"""Build one site's task table with an external model's features, and check it for training overlap."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from icuboost.adaptation.strategy_runner import StrategyRunner, build_runners, describe_inapplicable
from icuboost.adaptation.study import AdaptationStudy
from icuboost.bundle.compatibility import assess_compatibility, check_inputs
from icuboost.bundle.contents import Bundle
from icuboost.bundle.disclosure import compute_label_digests
from icuboost.bundle.file import compute_bundle_checksum
from icuboost.cohort.data import HOUR, Cohort
from icuboost.cohort.data_notes import list_data_notes
from icuboost.cohort.labels.labels import ConstantLabelError
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError, format_list
from icuboost.evaluation.targets import find_labelled_stays
from icuboost.execution.table_hashes import compute_cache_key, compute_fingerprint
from icuboost.jobs import hash_settings
from icuboost.migrations import ADDED_SETTINGS
from icuboost.overlays import select_overlay
from icuboost.plugins.capabilities import BuildsFromRecipe, ChecksInputs
from icuboost.plugins.contracts import SourceModel, Strategy
from icuboost.privacy import MIN_GROUP_PATIENTS
from icuboost.progress import report_progress
from icuboost.results import Findings, Table
from icuboost.workflows.cohort_summary import summarize_cohort
from icuboost.workflows.experiment import LABEL_SETTINGS, Experiment
from icuboost.workflows.model_files import list_site_names, select_sites
from icuboost.workflows.prepare import SYNTHETIC_DATA_WARNING, load_dataset


@dataclass(frozen=True)
class AdaptationData:
    name: str
    bundle: Bundle
    experiment: Experiment
    cohort: Cohort
    study: AdaptationStudy | None  # None if the label never varies
    fingerprint: str  # of the table
    findings: Findings  # the cohort summary, the compatibility checks and the model's training history
    warnings: tuple[str, ...]


def build_bundle_runners(bundle: Bundle, experiment: Experiment) -> dict[str, StrategyRunner]:
    source = SourceModel(bundle.estimators, bundle.gamma, experiment.model, bundle.target.binary)
    return build_runners(experiment.load_strategies(), source)


def load_adaptation_data(
    bundle: Bundle,
    experiment: Experiment,
    sites: Collection[str],
    units_checked: Collection[str],
    labels_needed: bool,
) -> AdaptationData:
    cohort = _load_site_cohort(bundle, experiment, sites)
    name, warnings = (
        format_list(list_site_names(cohort, sites or cohort.stays["site"].unique()), 4) or "this site",
        (*[SYNTHETIC_DATA_WARNING] * cohort.synthetic, *bundle.warnings),
    )
    if "cohort.units_checked" in experiment.explicit_keys:  # the file's list covers its training data only
        units_checked = [*units_checked, *experiment.filters.units_checked]
    # These notes reach the store and the shareable page.
    notes = check_inputs(bundle, cohort, units_checked, MIN_GROUP_PATIENTS)
    strategies = experiment.load_strategies()
    findings = Findings(notes=notes, tables={"model_history": _build_history_table(bundle, strategies)})
    try:
        with report_progress("Building the site's table"):
            table = _build_site_table(bundle, experiment, cohort)
    except ConstantLabelError as error:  # common for a rare event in a small sample
        if labels_needed:
            raise
        findings.merge_findings(assess_compatibility(bundle, cohort))
        input_names = [concept.name for concept in bundle.recipe.concepts]
        findings.merge_findings(Findings(notes=list_data_notes(cohort, input_names, units_checked)))
        findings.conclusions.append(str(error))
        return AdaptationData(name, bundle, experiment, cohort, None, "", findings, warnings)
    warnings += _check_training_overlap(
        bundle, experiment, cohort, table, _list_digests(bundle, experiment, sites, table)
    )
    runners = build_bundle_runners(bundle, experiment)
    fingerprint, seed = compute_fingerprint(table), experiment.config["seed"]
    cache_key = hash_settings(
        compute_cache_key(table, fingerprint),
        compute_bundle_checksum(bundle),
        experiment.model,
        strategies,
        seed,
    )
    study = AdaptationStudy(table, runners, seed, cache_key)
    # The file's input profiles cover labelled stays only, whose distribution differs from the rest.
    findings.merge_findings(assess_compatibility(bundle, cohort.select_stays(find_labelled_stays(table))))
    findings.merge_findings(summarize_cohort(cohort, table))
    findings.merge_findings(Findings(notes=list_data_notes(cohort, table.concept_names, units_checked)))
    if experiment.explicit_keys.intersection(LABEL_SETTINGS):
        findings.notes.append(
            f"The model was trained for {bundle.target.name}, and is judged on {table.label_name}."
        )
    findings.notes += describe_inapplicable(strategies, runners)
    return AdaptationData(name, bundle, experiment, cohort, study, fingerprint, findings, warnings)


def _load_site_cohort(bundle: Bundle, experiment: Experiment, sites: Collection[str]) -> Cohort:
    cohort = select_sites(load_dataset(experiment, bundle.recipe), sites)
    if not sites and len(site_names := sorted(cohort.stays["site"].unique())) > 1:
        raise InputError(
            f"A verdict is for one site, and these data have {len(site_names)}: {format_list(site_names)}. "
            "Choose one with --site NAME, or repeat the option to pool several."
        )
    return experiment.filters.filter_cohort(cohort)


def _build_site_table(bundle: Bundle, experiment: Experiment, cohort: Cohort) -> TaskTable:
    """The task gives the labels, and the file's recipe the features."""
    recipe = bundle.recipe
    if isinstance(experiment.task, BuildsFromRecipe):
        return experiment.task.build_from_recipe(cohort, recipe)
    if isinstance(experiment.task, ChecksInputs):
        experiment.task.check_inputs(cohort, [concept.name for concept in recipe.concepts])
    table, target = experiment.task.build(cohort), bundle.target
    if table.binary != target.binary:
        kinds = ["continuous", "binary (0 or 1)"]
        raise InputError(
            f"The model predicts {target.name}, which is {kinds[target.binary]}, but the label here is "
            f"{kinds[table.binary]}. Recode it, or name another with task.label."
        )
    if target.at_second is not None and (table.rows.second != target.at_second).any():
        raise InputError(
            f"The model predicts at hour {target.at_second / HOUR:g} only, but the label here is hourly. "
            "Give one label for each stay."
        )
    features = table.features if table.recipe == recipe else recipe.features(cohort, table.rows)
    # The task's input notes refer to its own features; `check_inputs` covers the model's.
    notes = tuple(note for note in table.notes if not note.startswith("Inputs that"))
    return replace(table, recipe=recipe, features=features, notes=notes)


def _list_digests(
    bundle: Bundle, experiment: Experiment, sites: Collection[str], table: TaskTable
) -> dict[str, set[str]]:
    """By site, the digests of its labels under each pipeline that the model may have been trained with."""
    digests = compute_label_digests(table)
    if bundle.settings["cleaning"]["times"] != "hourly":
        return digests
    # Release 0.1.0 and preset=paper label the same patients differently, which would hide an overlap.
    overlay = select_overlay(ADDED_SETTINGS[2], experiment.config)
    config = experiment.config | {
        key: experiment.config[key] | overlay.get(key, {}) for key in ("dataset", "cleaning")
    }
    if config != experiment.config:
        paper_experiment = experiment.recompose(config)
        with suppress(InputError):  # data that this pipeline rejects cannot be its training data
            paper_table = _build_site_table(
                bundle, paper_experiment, _load_site_cohort(bundle, paper_experiment, sites)
            )
            for site, paper_digests in compute_label_digests(paper_table).items():
                digests.setdefault(site, set()).update(paper_digests)
    return digests


def _check_training_overlap(
    bundle: Bundle, experiment: Experiment, cohort: Cohort, table: TaskTable, digests: Mapping[str, set[str]]
) -> tuple[str, ...]:
    """Raise if `digests` match a training event. Warn if only a site name matches: a possible subset."""
    warnings = []
    for event in bundle.history:
        if overlapping_sites := [
            site for site, site_digests in digests.items() if not site_digests.isdisjoint(event.digests)
        ]:
            site_names = format_list(list_site_names(cohort, overlapping_sites)) or "this site"
            alternative = ", or the file from before that step" * (event is not bundle.history[0])
            raise InputError(
                f"The model has learnt from the patients of {site_names} already ({event.method}, "
                f"{event.date}), so the evaluation data overlap the training data. "
                f"Use new patients{alternative}."
            )
        shared_names = sorted(set(event.sites) & set(table.get_stay_column("site").unique()))
        if shared_names and event.dataset == experiment.get_plugin_name("dataset") and not cohort.synthetic:
            warnings.append(
                f"Optimistic, if these are the same patients: the model has learnt from a site that is also "
                f"named {format_list(shared_names)} ({event.method}, {event.date})."
            )
    return tuple(warnings)


def _build_history_table(bundle: Bundle, strategies: Mapping[str, Strategy]) -> Table:
    labels = {name: strategy.spec.label for name, strategy in strategies.items()}
    rows = [
        {
            "step": labels.get(event.method, event.method),
            "dataset": event.dataset,
            "sites": format_list(event.sites),
        }
        | {"patients": event.patients, "date": event.date, "run": event.run_id[:8]}
        for event in bundle.history
    ]
    return Table("What the external model has learnt from", pd.DataFrame(rows))
