"""The cohort's flow and size, as the result tables `cohort` and `exclusions`."""

from dataclasses import astuple

import pandas as pd

from icuboost.cohort.data import Cohort
from icuboost.cohort.table import TaskTable
from icuboost.privacy import MIN_GROUP_PATIENTS
from icuboost.results import Findings, Table

# Stay columns that the readers of known databases give in days. In a user's table their unit is unknown.
_LENGTH_OF_STAY_COLUMNS = {"los_icu": "mean_icu_stay_days", "los_hosp": "mean_hospital_stay_days"}


def summarize_cohort(cohort: Cohort, table: TaskTable) -> Findings:
    """The cohort flow, and the data of each environment. `mean_days` is the length of the records."""
    stays = table.stays.assign(days=(table.stays["last_hour"] - table.stays["first_hour"] + 1) / 24)
    summary = stays.groupby(["site", "environment"]).agg(
        patients=("patient_id", "nunique"), stays=("stay_id", "size"), mean_days=("days", "mean")
    )
    for source, name in _LENGTH_OF_STAY_COLUMNS.items():
        # Beside the label's own mean, it would reveal the stays that have no label.
        if (
            cohort.name != "table"
            and source in stays.select_dtypes("number")
            and source not in table.label_name
        ):
            valid_stays = stays[stays[source] >= 0].groupby(["site", "environment"])
            summary[name] = (
                valid_stays[source].mean().where(valid_stays["patient_id"].nunique() >= MIN_GROUP_PATIENTS)
            )
    environment_index = stays.groupby(["site", "environment"]).ngroup().to_numpy()
    rows = pd.DataFrame({"patient": table.patient, "label": table.label}).groupby(
        environment_index[table.rows.stay]
    )
    labels = (
        {"prevalence": ("label", "mean")}
        if table.binary
        else {"label_mean": ("label", "mean"), "label_sd": ("label", "std")}
    )
    labelled = rows.agg(labelled_patients=("patient", "nunique"), rows=("label", "size"), **labels)
    summary = summary.reset_index().join(labelled)
    counts = ["labelled_patients", "rows"]
    summary[counts] = summary[counts].fillna(0).astype(int)
    stages = {"cohort": cohort.exclusions, "task": table.exclusions}
    flow = pd.DataFrame(
        [(stage, *astuple(exclusion)) for stage, exclusions in stages.items() for exclusion in exclusions],
        columns=["stage", "reason", "count", "unit"],
    )
    tables = {"cohort": Table("The data of each environment", summary), "exclusions": Table("Left out", flow)}
    exclusion_notes = [exclusion.describe() for exclusion in cohort.exclusions if exclusion.unit == "stays"]
    return Findings(tables=tables, notes=[*exclusion_notes, *cohort.notes, *table.notes])
