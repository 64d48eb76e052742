"""Scores with intervals, per group and overall, for a model and its baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from icuboost.analysis.calibration import describe_worst_calibration, summarize_group_calibration
from icuboost.analysis.worst_group import VERDICT_PHRASES, describe_worst_score, find_breakdown
from icuboost.arrays import FloatArray
from icuboost.errors import format_list
from icuboost.metrics.bootstrap import Estimate
from icuboost.metrics.definitions import METRICS, get_selection_metric
from icuboost.metrics.group_bootstrap import ScoredRows, compute_group_draws, requires_pooling
from icuboost.results import OVERALL, BootstrapDraws, Findings, Table, build_slugs

BASELINE_PREFIX, RANKING_COLUMN = "baseline/", "ranking"
_MAX_GROUPS_SHOWN = 30


def get_prediction_array(frame: pd.DataFrame) -> FloatArray:
    """Return shape (1, rows), or (2, rows) if `frame` has a ranking column for AUPRC and AUROC."""
    return frame.filter(["prediction", RANKING_COLUMN]).to_numpy(np.float64).T


def compute_draws_by_group(
    rows: pd.DataFrame, predictions: Sequence[FloatArray], metrics: Sequence[str]
) -> list[BootstrapDraws]:
    """The draws of each prediction in each value of `rows["group"]`, and overall."""
    label, patient = rows["label"].to_numpy(), pd.factorize(rows["patient_id"])[0]
    metric_inputs = [
        (metric, _select_metric_input(metric, prediction)) for prediction in predictions for metric in metrics
    ]
    groups = dict(sorted(rows.groupby("group", observed=True).indices.items()))
    group_draws, overall = compute_group_draws(
        ScoredRows(metric_inputs, label, patient), list(groups.values())
    )
    by_group = dict(zip(map(str, groups), group_draws, strict=True)) | {OVERALL: overall}
    return [
        {
            (group, metric): draws[start + offset]
            for group, draws in by_group.items()
            for offset, metric in enumerate(metrics)
        }
        for start in range(0, len(metric_inputs), len(metrics))
    ]


def _select_metric_input(metric: str, prediction: FloatArray) -> FloatArray:
    return np.atleast_2d(prediction)[-1 if METRICS[metric].needs_both_classes else 0]


def score_models(
    rows: pd.DataFrame, predictions: Sequence[FloatArray], metrics: Sequence[str]
) -> list[tuple[Findings, BootstrapDraws]]:
    """Score several models on the same rows, which carry the `baseline/<name>` columns."""
    results = score_groups(rows, predictions, metrics)
    if (breakdown := find_breakdown(rows)) is None:
        return results
    grouped, by_group = rows.assign(group=rows[breakdown.column]), results
    if breakdown.column != "group":
        decision_metrics = {
            metrics[0],
            METRICS[metrics[0]].confirmed_by,
            get_selection_metric(tuple(metrics)),
        }
        by_group = score_groups(
            grouped, predictions, [metric for metric in metrics if metric in decision_metrics]
        )
    for (findings, _), (group_findings, _), prediction in zip(results, by_group, predictions, strict=True):
        findings.conclusions += describe_worst_score(
            group_findings.tables["scores"].frame, breakdown.allows_figures
        )
        if "log_loss" in metrics:
            calibration = summarize_group_calibration(
                grouped.assign(prediction=_select_metric_input("log_loss", prediction))
            )
            findings.conclusions += describe_worst_calibration(calibration, breakdown.allows_figures)
    return results


def score_groups(
    rows: pd.DataFrame, predictions: Sequence[FloatArray], metrics: Sequence[str]
) -> list[tuple[Findings, BootstrapDraws]]:
    """`score_models` without the conclusions on the worst group."""
    names = [column.removeprefix(BASELINE_PREFIX) for column in rows if column.startswith(BASELINE_PREFIX)]
    columns = [rows[BASELINE_PREFIX + name].to_numpy() for name in names]
    # The constant differs a little between folds, which must not count as ranking the rows.
    constant_ranking = [np.zeros(len(rows))] * any(METRICS[metric].ignores_level for metric in metrics)
    draws = compute_draws_by_group(rows, [*predictions, *columns, *constant_ranking], metrics)
    baselines = dict(zip(names, draws[len(predictions) :], strict=False))
    baselines["constant"] |= {
        key: values for key, values in draws[-1].items() if METRICS[key[1]].ignores_level
    }
    sizes = rows.groupby("group", observed=True)["patient_id"].agg(rows="size", patients="nunique")
    sizes = sizes.set_axis(sizes.index.astype(str))
    sizes.loc[OVERALL] = len(rows), rows["patient_id"].nunique()
    return [(_build_findings(model, baselines, sizes, metrics), model) for model in draws[: len(predictions)]]


def build_difference_columns(difference: Estimate, metric: str) -> dict[str, float | str]:
    return {
        "difference": difference.value,
        "difference_low": difference.low,
        "difference_high": difference.high,
        "verdict": difference.classify_difference(metric),
    }


def tabulate_differences(draws: BootstrapDraws, reference: BootstrapDraws, metric: str) -> pd.DataFrame:
    """Each group's paired difference in one metric."""
    return pd.DataFrame(
        {"group": group, "metric": metric}
        | build_difference_columns(Estimate.from_difference(values, reference[group, metric]), metric)
        for (group, name), values in draws.items()
        if name == metric
    )


def describe_difference(subject: str, reference: str, difference: Estimate, metric: str) -> str:
    title = METRICS[metric].title
    if np.isnan(difference.value):
        return f"{subject} cannot be compared with {reference}: {title} is undefined."
    if np.isnan(difference.low):
        interval = difference.format_interval("+")
        return f"{subject} against {reference}: too few patients to tell ({title} {interval})."
    phrase = VERDICT_PHRASES[difference.classify_difference(metric)]
    return f"{subject} {phrase} {reference}: {title} {difference.format_interval('+')}."


def _build_findings(
    model: BootstrapDraws,
    baselines: Mapping[str, BootstrapDraws],
    sizes: pd.DataFrame,
    metrics: Sequence[str],
) -> Findings:
    groups = [group for group in sizes.index if group != OVERALL]
    prefixes = {group: f"env/{slug}/" for group, slug in build_slugs(groups).items()} | {OVERALL: ""}
    findings, records = Findings(), []
    for predictor, draws in {"model": model, **baselines}.items():
        for (group, metric), values in draws.items():
            record = {
                "group": group,
                "predictor": predictor,
                "metric": metric,
                **asdict(Estimate.from_draws(values)),
            }
            if predictor != "model":
                record |= build_difference_columns(
                    Estimate.from_difference(model[group, metric], values), metric
                )
                if record["verdict"] == "better" and METRICS[metric].confirmed_by:
                    record["verdict"] = _compute_confirmed_difference(model, draws, group, metric)[
                        0
                    ].classify_difference(metric)
            name = prefixes[group] + ("" if predictor == "model" else f"{predictor}/") + metric
            records.append(record | {"logged_as": name})
            findings.metrics[name] = float(values[0])
    scores = pd.DataFrame(records).join(sizes, on="group")
    findings.tables["scores"] = Table("Scores, and the model minus each baseline (95% intervals)", scores)
    if groups:
        findings.tables["by_group"] = _build_group_table(model, baselines, sizes, metrics)
    findings.tables["overview"] = _build_overview_table(model, baselines, metrics)
    for name, draws in baselines.items():
        difference, metric = _compute_confirmed_difference(model, draws, OVERALL, metrics[0])
        reference = "a constant" if name == "constant" else name
        findings.conclusions.append(describe_difference("The model", reference, difference, metric))
    findings.notes += _describe_undefined_metrics(model)
    return findings


def _compute_confirmed_difference(
    model: BootstrapDraws, baseline: BootstrapDraws, group: str, metric: str
) -> tuple[Estimate, str]:
    """The model minus a baseline in this metric, or in the one that fails to confirm its gain."""
    difference = Estimate.from_difference(model[group, metric], baseline[group, metric])
    confirming_metric = METRICS[metric].confirmed_by
    if (
        confirming_metric
        and (group, confirming_metric) in model
        and difference.classify_difference(metric) == "better"
    ):
        confirming_difference = Estimate.from_difference(
            model[group, confirming_metric], baseline[group, confirming_metric]
        )
        if confirming_difference.classify_difference(confirming_metric) != "better":
            return confirming_difference, confirming_metric
    return difference, metric


def _build_overview_table(
    model: BootstrapDraws, baselines: Mapping[str, BootstrapDraws], metrics: Sequence[str]
) -> Table:
    records = [
        {
            "metric": METRICS[metric].title,
            "model [95% interval]": Estimate.from_draws(model[OVERALL, metric]).format_interval(),
        }
        | {name: draws[OVERALL, metric][0] for name, draws in baselines.items()}
        for metric in metrics
    ]
    return Table("Overall", pd.DataFrame(records), in_terminal=True)


def _build_group_table(
    model: BootstrapDraws,
    baselines: Mapping[str, BootstrapDraws],
    sizes: pd.DataFrame,
    metrics: Sequence[str],
) -> Table:
    headline = metrics[0]
    records = [
        {
            "left out": group,
            **size,
            METRICS[headline].title: Estimate.from_draws(model[group, headline]).format_interval(),
        }
        | {name: draws[group, headline][0] for name, draws in baselines.items()}
        | {METRICS[metric].title: model[group, metric][0] for metric in metrics[1:3]}
        for group, size in sizes.drop(index=OVERALL).to_dict("index").items()
    ]
    return Table("Each left-out group", pd.DataFrame(records), in_terminal=len(records) <= _MAX_GROUPS_SHOWN)


def _describe_undefined_metrics(model: BootstrapDraws) -> list[str]:
    notes = []
    for metric in dict.fromkeys(metric for _, metric in model):
        values = {group: draws[0] for (group, name), draws in model.items() if name == metric}
        overall = values.pop(OVERALL)
        undefined = [group for group, value in values.items() if np.isnan(value)]
        title, reason = METRICS[metric].title, METRICS[metric].undefined_when
        if np.isnan(overall):
            notes.append(f"{title} is undefined because {reason}.")
        elif undefined:
            rule = "pools all rows" if requires_pooling(list(values.values())) else "is the mean of the rest"
            notes.append(
                f"{title} is undefined in {format_list(undefined)}: {reason}. The overall score {rule}."
            )
    return notes
