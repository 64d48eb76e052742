"""A run's scores recomputed so that the withheld groups cannot be recovered from totals or training means."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from icuboost.analysis.scores import BASELINE_PREFIX, get_prediction_array, score_models
from icuboost.analysis.worst_group import WORST_SCORE_PREFIX
from icuboost.metrics.definitions import METRICS
from icuboost.privacy import MIN_GROUP_PATIENTS
from icuboost.report.redaction.messages import contains_decimal, is_scored_rows_note
from icuboost.report.redaction.sensor import recompute_sensor_analysis
from icuboost.report.redaction.suppression import Suppression
from icuboost.results import OVERALL, Counts, Findings, Result, Table

_WARNING_PREFIX = "These scores differ from the run's terminal output"
EXCLUDED_WARNING = f"{_WARNING_PREFIX}: groups of fewer than {MIN_GROUP_PATIENTS} patients are excluded."
POOLED_WARNING = f"{_WARNING_PREFIX}: all rows are pooled, as no group has {MIN_GROUP_PATIENTS} patients."
CONSTANT_WARNING = f"{_WARNING_PREFIX}: the constant baseline is recomputed for privacy."
_CONSTANT_NOTE = (
    "The constant baseline of each shown group is computed from the other shown groups, because its training "
    f"mean would reveal the labels of fewer than {MIN_GROUP_PATIENTS} patients."
)
_CONSTANT_COLUMN = BASELINE_PREFIX + "constant"
# These hold no total over the scored rows. Neither does a table with a `target` column.
_INDEPENDENT_TABLES = (
    *("cohort", "exclusions", "anchor_sizes", "drivers", "trials"),
    *("folds", "nested", "alarm_thresholds"),
)


def rescore_result(
    result: Result, suppression: Suppression, config: dict[str, Any]
) -> tuple[Result, tuple[str, ...]]:
    """Return `result` with non-disclosing totals, and warnings on how its scores changed."""
    assert result.predictions is not None
    is_shown = ~result.predictions["group"].isin(suppression.groups)
    if not is_shown.any():
        if not suppression.excludes_rows:
            return result, ()
        rows = result.predictions.assign(group=pd.Series(OVERALL, is_shown.index, dtype="category"))
        return _replace_totals(result, rows, config), (POOLED_WARNING,)
    rows = _replace_constants(result.predictions, is_shown, result.headline)
    shown_rows = _select_rows(rows, is_shown)
    if suppression.excludes_rows:
        rescored, warnings = _replace_totals(result, shown_rows, config), (EXCLUDED_WARNING,)
        return replace(rescored, notes=[*rescored.notes, _CONSTANT_NOTE]), warnings
    if not suppression.groups and rows.equals(result.predictions):  # no other group gives a constant
        return result, ()
    scored = _score_rows(result, shown_rows)
    if suppression.groups:  # the withheld groups are many, so the overall score keeps them
        original, scores = result.tables["scores"].frame, scored.tables["scores"].frame
        frames = [scores[scores["group"] != OVERALL], original[original["group"] == OVERALL]]
        scored.tables["scores"] = replace(scored.tables["scores"], frame=pd.concat(frames, ignore_index=True))
        scored.tables["overview"] = result.tables["overview"]
        scored.conclusions = [
            *(text for text in result.conclusions if not text.startswith(WORST_SCORE_PREFIX)),
            *(text for text in scored.conclusions if text.startswith(WORST_SCORE_PREFIX)),
        ]
        scored.metrics = {name: value for name, value in scored.metrics.items() if name.startswith("env/")}
    other_conclusions = [text for text in result.conclusions if not text.startswith("The model ")]
    rescored = replace(
        result,
        predictions=rows,
        draws={} if suppression.groups else scored.draws,
        metrics=result.metrics | scored.metrics,
        tables=result.tables | scored.tables,
        conclusions=list(dict.fromkeys([*scored.conclusions, *other_conclusions])),
        notes=[*result.notes, _CONSTANT_NOTE],
    )
    return rescored, (CONSTANT_WARNING,)


def _replace_constants(rows: pd.DataFrame, is_shown: pd.Series, headline: str) -> pd.DataFrame:
    """Replace each fold's training mean in every predictor that falls back on it, the model included."""
    label, original = rows["label"].to_numpy(), rows[_CONSTANT_COLUMN].to_numpy()
    constant, shown = original.copy(), is_shown.to_numpy()
    has_enough_withheld = rows["patient_id"][~shown].nunique() >= MIN_GROUP_PATIENTS
    for indices in rows.groupby("fold", observed=True).indices.values():
        sources = shown.copy()
        sources[indices] = False
        if sources.any() or has_enough_withheld:
            constant[indices] = METRICS[headline].constant(label[sources if sources.any() else ~shown])
    predictors = [name for name in rows if name == "prediction" or name.startswith(BASELINE_PREFIX)]
    # The tolerance covers a model that holds its intercept in float32.
    return rows.assign(
        **{name: rows[name].mask(np.isclose(rows[name], original, 1e-6, 0), constant) for name in predictors}
    )


def _select_rows(rows: pd.DataFrame, selected: pd.Series) -> pd.DataFrame:
    rows = rows[selected].reset_index(drop=True)
    categorical = rows.select_dtypes("category")
    return rows.assign(
        **{name: column.cat.remove_unused_categories() for name, column in categorical.items()}
    )


def _score_rows(result: Result, rows: pd.DataFrame) -> Result:
    metrics = list(result.tables["scores"].frame["metric"].unique())
    ((findings, draws),) = score_models(rows, [get_prediction_array(rows)], metrics)
    counts = Counts(len(rows), rows["patient_id"].nunique(), rows["environment"].nunique())
    return Result(counts=counts, headline=result.headline, predictions=rows, draws=draws, **vars(findings))


def _replace_totals(result: Result, rows: pd.DataFrame, config: dict[str, Any]) -> Result:
    """The result on `rows` alone. A total that cannot be recomputed from them is withheld."""
    rescored = _score_rows(result, rows)
    retained = {
        name: _select_table_rows(table, rows)
        for name, table in result.tables.items()
        if name in _INDEPENDENT_TABLES or table.row_level or "target" in table.frame
    }
    rescored.merge_findings(
        Findings(
            metrics={
                name: value
                for name, value in result.metrics.items()
                if name.startswith("env/") and name not in rescored.metrics
            },
            tables=retained,
            conclusions=[
                text
                for text in result.conclusions
                if not contains_decimal(text) and not text.startswith("The model ")
            ],
            notes=[text for text in result.notes if not is_scored_rows_note(text)],
        )
    )
    rescored.merge_findings(recompute_sensor_analysis(rows, retained, config))
    if withheld_names := [
        name for name in result.tables if name not in rescored.tables and name != "by_group"
    ]:
        rescored.notes.append(
            f"Withheld, as their totals include a small group: {', '.join(withheld_names)}."
        )
    return rescored


def _select_table_rows(table: Table, rows: pd.DataFrame) -> Table:
    """Select the rows of `table` that belong to the groups or folds in `rows`."""
    key = "group" if table.row_level else "fold"
    if key not in table.frame or (rows[key] == OVERALL).all():
        return table
    return replace(table, frame=_select_rows(table.frame, table.frame[key].isin(rows[key].unique())))
