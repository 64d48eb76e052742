"""The task table as a DataFrame or a file."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from icuboost.cohort.data_notes import list_data_notes
from icuboost.errors import format_count, require_choice
from icuboost.report.spreadsheet import write_frame
from icuboost.results import Findings
from icuboost.workflows.experiment import Experiment
from icuboost.workflows.model_files import require_replaceable_table
from icuboost.workflows.prepare import SYNTHETIC_DATA_WARNING, load_training_cohort


def build_feature_frame(experiment: Experiment, stay_columns: Sequence[str]) -> tuple[pd.DataFrame, Findings]:
    """The columns are stay_id, hour, label, `stay_columns` and the features."""
    cohort = load_training_cohort(experiment)
    table = experiment.task.build(cohort)
    columns = {"stay_id": table.get_stay_column("stay_id"), "hour": table.hour, "label": table.label}
    available = [name for name in table.stays if name not in ("hour", "label", *table.features)]
    for name in stay_columns:
        require_choice("A stay column", name, available)
        columns[name] = table.get_stay_column(name)
    data_notes = list_data_notes(cohort, table.concept_names, experiment.filters.units_checked)
    findings = Findings(
        metrics={"rows": len(table), "features": table.features.shape[1]},
        notes=[*[SYNTHETIC_DATA_WARNING] * cohort.synthetic, *data_notes, *table.notes],
    )
    return pd.concat([pd.DataFrame(columns), table.features], axis=1), findings


def write_features(experiment: Experiment, out: Path, stay_columns: Sequence[str] = ()) -> Findings:
    # A user's data file may start with the same key columns, so the header must also have a feature name.
    require_replaceable_table(out, "stay_id,hour,label,.*__")
    frame, findings = build_feature_frame(experiment, stay_columns)
    write_frame(frame, out)
    rows, features = format_count(len(frame), "row"), format_count(findings.metrics["features"], "feature")
    findings.conclusions.append(f"Wrote {rows} with {features} to {out}")
    return findings
