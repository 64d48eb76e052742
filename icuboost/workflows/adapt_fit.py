"""Fit one strategy of `adapt` on all of a site's patients, as the contents of a model file."""

from dataclasses import replace

from icuboost.adaptation.study import AdaptationStudy
from icuboost.bundle.disclosure import check_patient_count, mask_rare_values, remove_small_sites
from icuboost.bundle.profile import build_input_profiles
from icuboost.bundle.protection import describe_pruning, strip_node_statistics
from icuboost.evaluation.targets import find_labelled_stays
from icuboost.jobs import Job, Plan
from icuboost.plugins.contracts import Fitted, SelectedSettings
from icuboost.workflows.adapt_site import AdaptationData
from icuboost.workflows.export_fit import ExportBundle, protect_fitted_models
from icuboost.workflows.model_files import build_training_event


def fit_adapted_bundle(
    site: AdaptationData, study: AdaptationStudy, option: str, run_id: str
) -> Plan[ExportBundle]:
    table, stays, family = study.table, find_labelled_stays(study.table), study.specs[option].family
    # Stripped first, since an adapted estimator may contain the source's.
    bundle, source_warnings = strip_node_statistics(site.bundle)
    if family == "reference":
        return ExportBundle(bundle, source_warnings)
    check_patient_count(table)
    runner = study.runners[option]
    runner = runner.from_source(runner.strategy, replace(runner.source, estimators=bundle.estimators))
    [(fitted, settings, notes)] = yield [
        Job(fit_strategy, replace(study, runners={option: runner}), (option,))
    ]
    event = build_training_event(
        option, site.experiment, site.cohort, table, stays, run_id=run_id, chosen=dict(settings)
    )
    event = replace(event, sites=remove_small_sites(event.sites, table))
    if family == "local":  # the fit is independent of the source model's training data
        [(fitted, summary)] = protect_fitted_models(
            [fitted], site.experiment.model, mask_rare_values(table)[0]
        )
        inputs = build_input_profiles(site.cohort.select_stays(stays), bundle.recipe.concepts)
        gamma, notes = 1.0, [*notes, *describe_pruning(summary)]
        bundle = replace(bundle, inputs=inputs, history=(event,))
    else:
        gamma, notes = settings.get("gamma", bundle.gamma), [*notes, *source_warnings]
        bundle = replace(bundle, history=(*bundle.history, event))
    bundle, warnings = strip_node_statistics(
        replace(
            bundle,
            target=replace(bundle.target, name=table.label_name),
            estimators={gamma: fitted},
            gamma=gamma,
            settings={section: site.experiment.config[section] for section in bundle.settings},
        )
    )
    return ExportBundle(bundle, list(dict.fromkeys([*notes, *warnings])))


def fit_strategy(
    study: AdaptationStudy, name: str, *, threads: int
) -> tuple[Fitted, SelectedSettings, list[str]]:
    return study.runners[name].fit_for_export(study.table, study.seed, threads)
