"""The `check` workflow: describe a dataset. Tables named `*_overview` are the terminal's short forms."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, fields

import pandas as pd

from icuboost.cohort.data import Cohort, Correction, Exclusion
from icuboost.cohort.description import summarise_concepts, summarise_concepts_by_site, summarise_environments
from icuboost.cohort.flags import QualityFlag, apply_scale_flags, find_quality_flags
from icuboost.cohort.quality import describe_absent_concepts, describe_corrections
from icuboost.errors import format_count, format_list
from icuboost.plugins.contracts import Task
from icuboost.progress import report_progress
from icuboost.results import Findings, Table
from icuboost.workflows.check_tasks import check_task_support
from icuboost.workflows.experiment import Experiment
from icuboost.workflows.prepare import SYNTHETIC_DATA_WARNING, load_cohort

_MAX_OVERVIEW_ROWS = 25


def check_dataset(experiment: Experiment, default_tasks: Mapping[str, Task]) -> Findings:
    cohort = load_cohort(experiment)
    with report_progress("Describing the data"):
        return check_cohort(cohort, default_tasks, experiment.filters.units_checked)


def check_cohort(
    cohort: Cohort, default_tasks: Mapping[str, Task], units_checked: Collection[str] = ()
) -> Findings:
    environments, concepts, by_site = (
        summarise_environments(cohort),
        summarise_concepts(cohort),
        summarise_concepts_by_site(cohort),
    )
    tasks, labels = check_task_support(apply_scale_flags(cohort, units_checked), default_tasks)
    flags = find_quality_flags(cohort, units_checked=units_checked)
    exclusions = _to_frame([exclusion for exclusion in cohort.exclusions if exclusion.count], Exclusion)
    metrics = {
        "patients": cohort.stays["patient_id"].nunique(),
        "stays": len(cohort.stays),
        "hours": int(environments["hours"].sum()),
        "sites": cohort.stays["site"].nunique(),
        "environments": len(environments),
        "flags": len(flags),
        "corrections": sum(correction.count for correction in cohort.corrections),
        "unit_errors": sum(flag.stops_run for flag in flags),
    }
    tables = {
        "environments": Table("Environments", environments),
        "concepts": Table("Concepts", concepts),
        "concepts_by_site": Table("Concepts at each site", by_site),
        "tasks": Table("Tasks", tasks),
        "labels_by_environment": Table("Labels in each environment", labels),
        "flags": Table("Flags", _to_frame(flags, QualityFlag)),
        "corrections": Table(
            "Converted or dropped", _to_frame(cohort.corrections, Correction).drop(columns="site_counts")
        ),
        "environments_overview": _build_environments_overview(environments),
        "concepts_overview": Table("Concepts", _build_concepts_overview(concepts), in_terminal=True),
        "exclusions": Table("Left out", exclusions, in_terminal=len(exclusions) > 0),
        "tasks_overview": Table(
            "Tasks, with their default settings", _build_tasks_overview(tasks), in_terminal=True
        ),
    }
    obstacles = [f"No {row.task}: {row.obstacle}" for row in tasks[~tasks["supported"]].itertuples()]
    notes = [
        *obstacles,
        *cohort.notes,
        *cohort.private_notes,
        *_describe_multisite_patients(cohort),
        *filter(None, [cohort.credit]),
    ]
    size = ", ".join(format_count(metrics[f"{noun}s"], noun) for noun in ("patient", "stay", "hour", "site"))
    conclusions = [f"{cohort.name}: {size}.", *[SYNTHETIC_DATA_WARNING] * cohort.synthetic]
    problems = [
        *_describe_flags(flags, metrics["sites"]),
        *_describe_single_class_sites(tasks, labels),
        *describe_corrections(cohort.corrections),
        *_describe_omissions(cohort),
    ]
    conclusions += problems or ["Nothing is flagged."]
    return Findings(metrics=metrics, tables=tables, notes=notes, conclusions=conclusions)


def _to_frame(items: Sequence[QualityFlag | Exclusion | Correction], item_type: type) -> pd.DataFrame:
    return pd.DataFrame(map(asdict, items), columns=[field.name for field in fields(item_type)])


def _build_environments_overview(environments: pd.DataFrame) -> Table:
    frame = environments.rename(columns={"median_hours": "median h", "longest_hours": "longest h"})
    if frame["site"].equals(frame["environment"]):
        frame = frame.drop(columns="environment")
    if len(frame) <= _MAX_OVERVIEW_ROWS:
        return Table("Environments", frame, in_terminal=True)
    title = f"The {_MAX_OVERVIEW_ROWS} largest of {len(frame):,} environments; --json has all"
    return Table(title, frame.nlargest(_MAX_OVERVIEW_ROWS, "stays"), in_terminal=True)


def _build_concepts_overview(concepts: pd.DataFrame) -> pd.DataFrame:
    return concepts[["concept", "unit", "values"]].assign(
        stays=concepts["coverage"].map(_format_percent),
        **{name: concepts[name].map(_format_number) for name in ("min", "median", "max")},
        implausible=concepts["outside"].map(lambda fraction: _format_percent(fraction) if fraction else ""),
    )


def _build_tasks_overview(tasks: pd.DataFrame) -> pd.DataFrame:
    return tasks[["task"]].assign(
        supported=tasks["supported"].map({True: "yes", False: "no"}),
        rows=tasks["rows"].map(_format_number),
        patients=tasks["patients"].map(_format_number),
        prevalence=tasks["prevalence"].map(_format_percent),
        mean=tasks["label_mean"].map(_format_number),
    )


def _format_percent(fraction: float) -> str:
    return "" if pd.isna(fraction) else "<0.1%" if 0 < fraction < 0.001 else f"{fraction:.1%}"


def _format_number(value: float) -> str:
    return "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _describe_multisite_patients(cohort: Cohort) -> Iterator[str]:
    if count := int((cohort.stays.groupby("patient_id")["site"].nunique() > 1).sum()):
        yield f"Patients with stays at several sites: {count:,}. Each stays on one side of every split."


def _describe_flags(flags: Sequence[QualityFlag], site_count: int) -> Iterator[str]:
    for flag in sorted(flags, key=lambda flag: not flag.stops_run):
        if flag.kind != "absent":
            yield f"{'Error (stops a run that uses it)' if flag.stops_run else 'Warning'}: {flag.message}"
    yield from (f"Warning: {sentence}" for sentence in describe_absent_concepts(flags, site_count))


def _describe_omissions(cohort: Cohort) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for exclusion in cohort.exclusions:
        counts[exclusion.unit] += exclusion.count
    if parts := [format_count(count, unit.removesuffix("s")) for unit, count in counts.items() if count]:
        yield f"Left out: {', '.join(parts)}. The table of that name gives the reasons."
    if cohort.notes or cohort.private_notes:
        yield "See the notes on how the data were read, and what was not."


def _describe_single_class_sites(tasks: pd.DataFrame, labels: pd.DataFrame) -> Iterator[str]:
    for task in tasks["task"][tasks["supported"] & tasks["prevalence"].notna()]:
        sites = labels[labels["task"] == task].groupby("site", observed=True)[["positive_rows", "rows"]].sum()
        if len(
            single_class_sites := sites.index[
                (sites["positive_rows"] == 0) | (sites["positive_rows"] == sites["rows"])
            ]
        ):
            site_names = format_list(single_class_sites, max_count=5)
            yield f"Warning: task={task} has only one class, and so no AUROC, at: {site_names}."
