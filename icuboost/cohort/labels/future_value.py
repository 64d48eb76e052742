"""Labels from a concept's value `horizon_hours` after each row."""

import numpy as np

from icuboost.cohort.data import HOUR, Cohort, Exclusion, Rows
from icuboost.cohort.features import apply_log_transform
from icuboost.cohort.hourly import find_latest_values, get_hourly_series
from icuboost.cohort.labels.labels import Labels, require_measurements
from icuboost.errors import require, require_choice


def build_future_value_labels(cohort: Cohort, name: str, horizon_hours: int) -> Labels:
    """The value of hour t + horizon_hours, on the concept's log scale if it has one.

    Persistence is the last value up to hour t, on the same scale.
    """
    require_choice("task.concept", name, cohort.concepts)
    concept = cohort.concepts[name]
    require(concept.kind == "continuous", "task.concept", name, "a continuous concept")
    require_measurements(cohort, [name])
    series = get_hourly_series(cohort, name)
    if concept.log_offset is not None:
        series = series.select_measurements(series.value + concept.log_offset > 0)

    candidate_rows = Rows(series.stay, series.second - np.int32(horizon_hours * HOUR))
    on_grid = candidate_rows.second >= cohort.stays["first_hour"].to_numpy()[candidate_rows.stay] * HOUR
    rows = candidate_rows[on_grid]
    quantity = f"{concept.meaning} [{concept.unit}]" if concept.unit else concept.meaning
    scale = quantity if concept.log_offset is None else f"ln({quantity} + {concept.log_offset:g})"
    unlabelled_count = int(cohort.grid_offsets[-1]) - len(rows)
    return Labels(
        rows=rows,
        values=apply_log_transform(series.value[on_grid], concept),
        name=f"{scale} in {horizon_hours} h",
        binary=False,
        exclusions=(
            Exclusion(f"no {concept.meaning} {horizon_hours} hours later", unlabelled_count, "rows"),
        ),
        baselines={"persistence": apply_log_transform(find_latest_values(series, rows), concept)},
        concept_names=(name,),
    )
