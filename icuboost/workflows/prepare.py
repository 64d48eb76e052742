"""Load each experiment's data once, and validate the experiment against them before training."""

import json
from dataclasses import dataclass

import pandas as pd

from icuboost.cohort.charting import apply_training_convention
from icuboost.cohort.data import Cohort
from icuboost.cohort.data_notes import list_data_notes
from icuboost.cohort.flags import apply_scale_flags
from icuboost.cohort.table import Recipe, TaskTable
from icuboost.errors import InputError
from icuboost.evaluation.anchor_sizes import compute_anchor_sizes
from icuboost.execution.table_hashes import compute_cache_key, compute_fingerprint
from icuboost.jobs import hash_settings, stat_named_files
from icuboost.plugins.capabilities import ChecksTable
from icuboost.plugins.contracts import Problem
from icuboost.progress import log_message, report_progress
from icuboost.results import Findings, Table
from icuboost.tracking.tuned_patients import has_tuning_overlap
from icuboost.workflows.cohort_summary import summarize_cohort
from icuboost.workflows.experiment import Experiment

SYNTHETIC_DATA_WARNING = "Synthetic data: these numbers say nothing about real patients."
PAPER_PROTOCOL_WARNING = "Optimistic: protocol=paper stops training early on the rows that it scores."
TUNING_OVERLAP_WARNING = "Optimistic: these settings were tuned on the same patients."
UNUSED_ANCHOR_NOTE = (
    "gamma is unset, so γ = 1, where the anchor adds no penalty. Set gamma to see what it does."
)


@dataclass(frozen=True)
class PreparedExperiment:
    experiment: Experiment
    problem: Problem
    fingerprint: str  # of the task table
    findings: Findings  # about the data and the anchor
    warnings: tuple[str, ...]
    credit: str


def load_cohort(experiment: Experiment) -> Cohort:
    return experiment.filters.filter_cohort(load_dataset(experiment))


def load_dataset(experiment: Experiment, recipe: Recipe | None = None) -> Cohort:
    """Unfiltered. With a saved model's `recipe`, ambiguous infusion entries are read as in its training."""
    concepts = experiment.load_concepts()
    with report_progress(f"Loading {experiment.get_plugin_name('dataset')}"):
        return experiment.dataset.load(
            apply_training_convention(concepts, recipe.concepts) if recipe else concepts
        )


def log_private_notes(cohort: Cohort) -> None:
    """Private notes may quote cells, so they are displayed and never stored."""
    for note in cohort.private_notes:
        log_message(note, "yellow")


def load_training_cohort(experiment: Experiment) -> Cohort:
    """Load a cohort with scale checks. `predict` and `adapt` compare with the model's input profiles."""
    cohort = load_cohort(experiment)
    log_private_notes(cohort)
    return apply_scale_flags(cohort, experiment.filters.units_checked)


def build_section_key(experiment: Experiment, *sections: str) -> str:
    """A key that is equal for experiments whose configs agree in `sections`."""
    return json.dumps([experiment.config[section] for section in sections], sort_keys=True)


_COHORT_SECTIONS = "dataset", "concepts", "cleaning", "cohort"
_TABLE_SECTIONS = *_COHORT_SECTIONS, "task", "protocol"


@dataclass(frozen=True)
class _CachedTable:
    table: TaskTable
    fingerprint: str
    cache_key: str
    findings: Findings


class ExperimentPreparer:
    """Caches the cohorts, tables and anchor sizes that several experiments share."""

    def __init__(self) -> None:
        self._cohorts: dict[str, Cohort] = {}
        self._tables: dict[str, _CachedTable] = {}
        self._anchor_sizes: dict[str, pd.DataFrame | None] = {}

    def get_cohort(self, experiment: Experiment) -> Cohort:
        key = build_section_key(experiment, *_COHORT_SECTIONS)
        if key not in self._cohorts:
            self._cohorts[key] = load_training_cohort(experiment)
        return self._cohorts[key]

    def prepare_experiment(self, experiment: Experiment) -> PreparedExperiment:
        cohort = self.get_cohort(experiment)
        cached = self._get_table(experiment, cohort)
        table, findings = cached.table, Findings()
        findings.merge_findings(cached.findings)
        if isinstance(experiment.model, ChecksTable):
            findings.notes += experiment.model.check(table)
        if (sizes := self._get_anchor_sizes(experiment, table)) is not None:
            findings.tables["anchor_sizes"] = Table("The anchor's groups or columns at each site", sizes)
            if (
                experiment.has_explicit_anchor
                and experiment.config["gamma"] is None
                and not experiment.evaluation_selects_gamma
            ):
                findings.notes.append(UNUSED_ANCHOR_NOTE)
        elif experiment.config["gamma"] not in (None, 1):
            gamma = experiment.config["gamma"]
            raise InputError(f"gamma={gamma:g} needs an anchor. Choose one, such as anchor=environment.")
        seed = experiment.config["seed"]
        # Jobs have the evaluation's folds as arguments, but may read its files themselves.
        files = list(stat_named_files(experiment.evaluation))
        cache_key = hash_settings(cached.cache_key, experiment.anchor, seed, files)
        problem = Problem(table, experiment.anchor, seed, cache_key)
        conditions = {
            SYNTHETIC_DATA_WARNING: cohort.synthetic,
            PAPER_PROTOCOL_WARNING: table.optimistic,
            TUNING_OVERLAP_WARNING: has_tuning_overlap(table, experiment.config["tuned_on"]),
        }
        warnings = tuple(warning for warning, applies in conditions.items() if applies)
        return PreparedExperiment(experiment, problem, cached.fingerprint, findings, warnings, cohort.credit)

    def _get_table(self, experiment: Experiment, cohort: Cohort) -> _CachedTable:
        key = build_section_key(experiment, *_TABLE_SECTIONS)
        if key not in self._tables:
            with report_progress(f"Building the {experiment.get_plugin_name('task')} table"):
                table = experiment.task.build(cohort)
                fingerprint, findings = compute_fingerprint(table), summarize_cohort(cohort, table)
                notes = list_data_notes(cohort, table.concept_names, experiment.filters.units_checked)
                findings.merge_findings(Findings(notes=notes))
                cache_key = compute_cache_key(table, fingerprint)
                self._tables[key] = _CachedTable(table, fingerprint, cache_key, findings)
        return self._tables[key]

    def _get_anchor_sizes(self, experiment: Experiment, table: TaskTable) -> pd.DataFrame | None:
        key = build_section_key(experiment, *_TABLE_SECTIONS, "anchor")
        if key not in self._anchor_sizes:
            anchor = experiment.anchor.build(table)
            sizes = (
                None
                if anchor is None
                else compute_anchor_sizes(anchor, table).assign(anchor=experiment.get_plugin_name("anchor"))
            )
            self._anchor_sizes[key] = sizes
        return self._anchor_sizes[key]
