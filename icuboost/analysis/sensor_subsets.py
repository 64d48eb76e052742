"""Sensor errors on row subsets: by reading age, in desaturation and on warm-up rows."""

from dataclasses import asdict
from itertools import pairwise

import numpy as np
import pandas as pd

from icuboost.analysis.sensor_rows import (
    LOWER_BOUND_COLUMN,
    MAPE_METRICS,
    READING_AGE_COLUMN,
    UPPER_BOUND_COLUMN,
    count_rows_and_patients,
    estimate_proportion,
    get_predictor_columns,
    is_covered,
    score_column,
)
from icuboost.analysis.worst_group import find_breakdown
from icuboost.metrics.bootstrap import MIN_INTERVAL_PATIENTS
from icuboost.metrics.definitions import compute_score
from icuboost.privacy import MIN_GROUP_PATIENTS
from icuboost.results import Findings, Table

AGE_BAND_OFFSET_HOURS = (0, 1, 3, 7, 15)  # lower bounds of the reading-age bands


def score_by_reading_age(rows: pd.DataFrame, gap_hours: float) -> Findings:
    """Pooled MAPE in bands of the last reading's age, each of which includes its lower end."""
    starts = gap_hours + np.array(AGE_BAND_OFFSET_HOURS)
    names = [f"{start:g}–{end:g}" for start, end in pairwise(starts)] + [f"≥ {starts[-1]:g}"]
    records = []
    for band, subset in rows.groupby(np.searchsorted(starts[1:], rows[READING_AGE_COLUMN], side="right")):
        record: dict[str, object] = {"age_hours": names[band], **count_rows_and_patients(subset)}
        record |= {
            name: score_column(subset, "mape_pooled", column)
            for name, column in get_predictor_columns(rows).items()
        }
        records.append(record | _compute_interval_metrics(subset))
    return Findings(
        tables={"sensor_age": Table("Pooled MAPE by the age of the last reading", pd.DataFrame(records))}
    )


def compute_interval_coverage(rows: pd.DataFrame, level: float) -> Findings:
    covered, metric_values = estimate_proportion(rows, is_covered(rows)), _compute_interval_metrics(rows)
    sentence = (
        f"The {100 * level:g}% intervals cover {_format_percent(covered.value, covered.low, covered.high)} "
        "of the "
        f"readings, and are {metric_values['interval_width']:.1f} points wide on average."
    )
    sentence += _describe_lowest_group(rows, is_covered(rows), "Coverage")
    return Findings(metrics=metric_values, conclusions=[sentence])


def score_desaturation(rows: pd.DataFrame, threshold: float) -> Findings:
    """Score the readings below `threshold` (%), and their detection by predictions below it."""
    is_low = rows["label"] < threshold
    desaturated_rows, metrics_by_predictor = rows[is_low], {}
    findings = Findings(
        metrics={
            f"desaturated/{name}": float(size)
            for name, size in count_rows_and_patients(desaturated_rows).items()
        }
    )
    if not is_low.any():
        findings.notes.append(f"No scored reading is below {threshold:g}%, so desaturation is untested.")
        return findings
    predictor_columns = get_predictor_columns(rows) | (
        {"interval_low": LOWER_BOUND_COLUMN} if LOWER_BOUND_COLUMN in rows else {}
    )
    patient = pd.factorize(rows["patient_id"])[0]
    for name, column in predictor_columns.items():
        is_alarm = rows[column] < threshold
        sensitivity = asdict(estimate_proportion(desaturated_rows, is_alarm[is_low]))
        metrics_by_predictor[name] = {
            "mape_pooled": score_column(desaturated_rows, "mape_pooled", column),
            "bias": (desaturated_rows[column] - desaturated_rows["label"]).mean(),
            **dict(
                zip(("sensitivity", "sensitivity_low", "sensitivity_high"), sensitivity.values(), strict=True)
            ),
            "specificity": (~is_alarm[~is_low]).mean(),
            "precision": is_low[is_alarm].mean(),
            # The constant differs a little between folds, which must not count as ranking the rows.
            "auroc": compute_score(
                "auroc", is_low.to_numpy(float), -rows[column].to_numpy() * (name != "constant"), patient
            ),
        }
    model = metrics_by_predictor["model"]
    findings.metrics |= {f"desaturated/{name}": float(value) for name, value in model.items()}
    sentence = (
        f"Of the {len(desaturated_rows):,} readings below {threshold:g}%, the model puts "
        f"{_format_percent(model['sensitivity'], model['sensitivity_low'], model['sensitivity_high'])} below "
        f"it (persistence: {metrics_by_predictor['persistence']['sensitivity']:.1%}); "
        f"its pooled MAPE on them is {model['mape_pooled']:.2f}."
    )
    if LOWER_BOUND_COLUMN in rows:
        findings.metrics["desaturated/interval_coverage"] = float(is_covered(desaturated_rows).mean())
        sentence += f" Its intervals cover {is_covered(desaturated_rows).mean():.1%} of them."
    sentence += _describe_lowest_group(rows, (rows["prediction"] < threshold)[is_low], "Sensitivity")
    if _has_too_few_patients(desaturated_rows):
        sentence = f"Too few patients have readings below {threshold:g}% to judge the model on them."
    findings.conclusions.append(sentence)
    frame = (
        pd.DataFrame.from_dict(metrics_by_predictor, orient="index").rename_axis("predictor").reset_index()
    )
    frame = frame.assign(**count_rows_and_patients(desaturated_rows))[
        ["predictor", *count_rows_and_patients(desaturated_rows), *model]
    ]
    findings.tables["sensor_desaturation"] = Table(f"Readings below {threshold:g}%", frame)
    return findings


def score_row_sets(rows: pd.DataFrame, warm_up: pd.DataFrame | None, borrowed: bool) -> Findings:
    """The scores on the strict rows, on each hour's last reading, on the warm-up rows and on all rows."""
    hour = rows.assign(hour=np.ceil(rows["hour"]))
    row_sets = {"strict": rows, "last_per_hour": rows[~hour.duplicated(["stay_id", "hour"], keep="last")]}
    findings = Findings()
    if warm_up is not None and len(warm_up):
        if warm_up["prediction"].notna().all():
            row_sets["warm_up"] = warm_up
            row_sets |= {"all_rows": pd.concat([rows, warm_up], ignore_index=True)} if borrowed else {}
        findings.notes.append(_describe_warm_up_rows(row_sets.get("warm_up"), len(warm_up), borrowed))
    records = []
    for name, subset in row_sets.items():
        for predictor, column in get_predictor_columns(subset).items():
            metrics = MAPE_METRICS if predictor == "constant" else (*MAPE_METRICS, "pearson_r")
            metric_values = {metric: score_column(subset, metric, column) for metric in metrics}
            metric_values |= _compute_interval_metrics(subset) if predictor == "model" else {}
            records.append(
                {
                    "rows_scored": name,
                    "predictor": predictor,
                    **count_rows_and_patients(subset),
                    **metric_values,
                }
            )
            if name != "strict":
                findings.metrics |= {
                    f"{name}/{kind}": float(size) for kind, size in count_rows_and_patients(subset).items()
                }
                prefix = name if predictor == "model" else f"{name}/{predictor}"
                findings.metrics |= {f"{prefix}/{metric}": value for metric, value in metric_values.items()}
    title = "The same predictions, scored on other sets of rows"
    findings.tables["sensor_row_sets"] = Table(title, pd.DataFrame(records), in_terminal=borrowed)
    return findings


def _describe_warm_up_rows(predicted: pd.DataFrame | None, row_count: int, borrowed: bool) -> str:
    subject = f"The {row_count:,} warm-up rows, which have no reading that is old enough,"
    if predicted is None:
        return f"{subject} are not predicted."
    method = "borrow the first reading, at times their own" if borrowed else "are predicted without one"
    if _has_too_few_patients(predicted):
        return f"{subject} {method}, and are scored apart."
    scores = [score_column(predicted, "mape_macro", column) for column in ("prediction", "baseline/constant")]
    return (
        f"{subject} {method}, and are scored apart: macro MAPE {scores[0]:.3f} (constant: {scores[1]:.3f})."
    )


def _describe_lowest_group(rows: pd.DataFrame, indicator: pd.Series, quantity: str) -> str:
    """Describe the group with the lowest mean of `indicator`, which is indexed by a subset of `rows`."""
    if (breakdown := find_breakdown(rows)) is None:
        return ""
    selected = rows.loc[indicator.index]
    group = selected[breakdown.column]
    patient_counts = selected["patient_id"].groupby(group, observed=True).nunique()
    is_reportable = patient_counts >= max(MIN_GROUP_PATIENTS, MIN_INTERVAL_PATIENTS)
    if not is_reportable.any():
        return ""
    name = indicator.groupby(group, observed=True).mean()[is_reportable].idxmin()
    # Differencing this group's proportion with the overall one must not disclose a small remainder.
    other_count = patient_counts.sum() - patient_counts[name]
    if not breakdown.allows_figures or 0 < other_count < MIN_GROUP_PATIENTS:
        return f" {quantity} is lowest at {name}."
    lowest = estimate_proportion(selected[group == name], indicator[group == name])
    return f" {quantity} is lowest at {name}: {_format_percent(lowest.value, lowest.low, lowest.high)}."


def _has_too_few_patients(rows: pd.DataFrame) -> bool:
    """Conclusions are shared unredacted, so they omit values of fewer than `MIN_GROUP_PATIENTS`."""
    return count_rows_and_patients(rows)["patients"] < MIN_GROUP_PATIENTS


def _compute_interval_metrics(rows: pd.DataFrame) -> dict[str, float]:
    if LOWER_BOUND_COLUMN not in rows:
        return {}
    width = (rows[UPPER_BOUND_COLUMN] - rows[LOWER_BOUND_COLUMN]).mean()
    return {"interval_coverage": float(is_covered(rows).mean()), "interval_width": float(width)}


def _format_percent(value: float, low: float, high: float) -> str:
    return f"{value:.1%}" + ("" if np.isnan(low) else f" [{low:.1%}, {high:.1%}]")
