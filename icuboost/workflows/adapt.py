"""The `adapt` workflow: recommend a strategy for one site, store the run and fit the adapted model."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from icuboost.adaptation.study import recommend_strategy
from icuboost.analysis.verdict import INSUFFICIENT_DATA, SOURCE_ONLY
from icuboost.bundle.contents import Bundle
from icuboost.bundle.file import has_model_header, read_bundle, write_bundle
from icuboost.errors import InputError, require_choice
from icuboost.execution.executor import execute_plans_or_raise
from icuboost.execution.fingerprints import get_package_versions
from icuboost.files import create_private_directory
from icuboost.plugins import registry
from icuboost.progress import log_message, report_progress
from icuboost.results import Findings, Record, Table
from icuboost.workflows.adapt_fit import fit_adapted_bundle
from icuboost.workflows.adapt_site import (
    AdaptationData,
    build_bundle_runners,
    load_adaptation_data,
)
from icuboost.workflows.experiment import Experiment
from icuboost.workflows.invocation import Invocation
from icuboost.workflows.model_files import ADAPTED_MODEL_FILE, PathLike, require_replaceable_file

_CONFIG_SECTIONS = ("dataset", "task", "model", "cohort", "concepts", "cleaning", "strategy", "gamma", "seed")


@dataclass(frozen=True)
class Verdict:
    recommendation: str  # the name of a strategy, or "too_few"
    advice: str
    file: Path | None  # the adapted model; None if none was written
    record: Record  # every table, metric and note


def adapt(
    file: PathLike,
    create_experiment: Callable[[Bundle], Experiment],
    *,
    invocation: Invocation,
    out: PathLike | None = None,
    sites: Collection[str] = (),
    option: str | None = None,
    units_checked: Collection[str] = (),
) -> Verdict:
    """Compare the strategies for using the model in `file` at one site, and recommend one.

    `create_experiment` combines the site's dataset with the file's settings. The adapted model is stored with
    the run, and in `out`. It is the recommended one, unless `option` names another strategy.
    """
    bundle = read_bundle(Path(file))
    if out is not None:
        require_replaceable_file(Path(out), has_model_header, Path(file))
    experiment = create_experiment(bundle)
    bundle = replace(bundle, gamma=bundle.resolve_gamma(experiment.config["gamma"]))
    runners = build_bundle_runners(bundle, experiment)
    if option is not None:
        if option not in experiment.config["strategy"]["names"] and option in registry.list_plugin_names(
            "strategy"
        ):
            raise InputError(f"--option {option} is not in strategy.names. Add strategy.names=[{option}].")
        require_choice("--option", option, runners)
    experiment.compute.check_availability()
    site = load_adaptation_data(bundle, experiment, sites, units_checked, labels_needed=option is not None)
    for note in site.cohort.private_notes:  # they may quote cells, so they are never stored
        log_message(note)
    store = invocation.open_store(experiment.tracking)
    with store.start_run(f"Verdict for {site.name}") as run_id:
        recommendation, findings = (
            execute_plans_or_raise([recommend_strategy(site.study)], experiment.compute)[0]
            if site.study
            else (INSUFFICIENT_DATA, Findings())
        )
        record, model_path = _build_record(site, recommendation, findings, invocation.command), None
        store.log_config(run_id, record.config)
        option = option or recommendation
        adapted = None
        if site.study and option != INSUFFICIENT_DATA:
            (adapted,) = execute_plans_or_raise(
                [fit_adapted_bundle(site, site.study, option, run_id)], experiment.compute
            )
            if directory := store.get_run_directory(run_id):
                model_path = create_private_directory(directory) / ADAPTED_MODEL_FILE
                write_bundle(adapted.bundle, model_path)
            findings.notes += adapted.notes
        if invocation.log or out is not None:
            findings.notes.append(_describe_written_model(site, option))
        with report_progress("Storing the verdict"):
            store.log_record(record, run_id)
    if adapted and out is not None:
        write_bundle(adapted.bundle, model_path := Path(out))
    return Verdict(recommendation, findings.conclusions[0], model_path, record)


def _describe_written_model(site: AdaptationData, option: str) -> str:
    if site.study is None or option == INSUFFICIENT_DATA:
        return "No model was written. To have one regardless, name it with --option."
    training_scope = "" if option == SOURCE_ONLY else ", from all local patients"
    return f"The model that was written: {site.study.specs[option].label}{training_scope}."


def _build_record(site: AdaptationData, recommendation: str, findings: Findings, command: str) -> Record:
    """Order the findings as: the verdict, `findings`, then `site.findings`."""
    advice = "too few patients or events to tell"
    if site.study and recommendation != INSUFFICIENT_DATA:
        advice = site.study.specs[recommendation].advice
    row = {"recommendation": recommendation, "advice": advice, "site": site.name}
    findings.tables = {"verdict": Table("The verdict", pd.DataFrame([row]))} | findings.tables
    sample_size = f", from {site.study.patient_count:,} patients" if site.study else ""
    findings.conclusions.insert(0, f"Verdict for {site.name}{sample_size}: {advice}.")
    findings.merge_findings(site.findings)
    credits = dict.fromkeys([site.cohort.credit, *(event.credit for event in site.bundle.history)])
    return Record(
        kind="adapt",
        title=f"Verdict for {site.name}: {site.bundle.describe_model()}",
        findings=findings,
        config={key: site.experiment.config[key] for key in _CONFIG_SECTIONS},
        command=command,
        versions=get_package_versions(),
        fingerprint=site.fingerprint,
        label_name=site.study.table.label_name if site.study else site.bundle.target.name,
        credit=" ".join(credits).strip(),
        warnings=site.warnings,
    )
