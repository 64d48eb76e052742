"""Score against γ for each target, each γ paired with γ = 1, and the γ that was chosen."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
import pandas as pd

from icuboost.analysis.scores import (
    build_difference_columns,
    compute_draws_by_group,
    describe_difference,
    tabulate_differences,
)
from icuboost.analysis.worst_group import describe_worst_difference
from icuboost.errors import format_list
from icuboost.metrics.bootstrap import Estimate
from icuboost.metrics.definitions import METRICS
from icuboost.results import OVERALL, BootstrapDraws, Findings, Result, Table, build_slugs

GammaPath = Mapping[float, Result]  # by γ, all on the same rows
_MAX_GROUP_COLUMNS = 4


def build_gamma_findings(series: Mapping[str, GammaPath]) -> Findings:
    """`series` names each path by the other settings that were swept, or by "" if there is one."""
    findings = Findings()
    curve = pd.concat(
        [_build_curve_frame(path).assign(series=name) for name, path in series.items()], ignore_index=True
    )
    first = next(iter(series.values()))
    title = f"Score against γ, and its difference from γ = {_get_reference_gamma(first):g}"
    findings.tables["gamma_curve"] = Table(title, curve)
    findings.tables["gamma_overview"] = _build_overview_table(curve, first)
    for name, path in series.items():
        series_suffix = f" ({name})" if name else ""
        findings.conclusions.append(_describe_oracle_gamma(path, series_suffix))
        best_gamma, reference_gamma = _select_oracle_gamma(path, OVERALL), _get_reference_gamma(path)
        differences = tabulate_differences(
            path[best_gamma].draws, path[reference_gamma].draws, _get_primary_metric(path)
        )
        subject = f"The oracle γ = {best_gamma:g}{series_suffix}"
        findings.conclusions += describe_worst_difference(subject, f"γ = {reference_gamma:g}", differences)
        if nested_gammas := _select_nested_gammas(path):
            findings.merge_findings(
                _build_nested_findings(
                    path, nested_gammas, series_suffix, f"{build_slugs(series)[name]}/" if name else ""
                )
            )
    return findings


def _get_reference_gamma(path: GammaPath) -> float:
    """Return γ = 1 (no anchor penalty), or the smallest γ if `path` lacks it."""
    return 1 if 1 in path else min(path)


def _get_primary_metric(path: GammaPath) -> str:
    return next(iter(path.values())).headline


def _select_oracle_gamma(path: GammaPath, group: str) -> float:
    metric = _get_primary_metric(path)
    return min(sorted(path), key=lambda gamma: METRICS[metric].to_loss(path[gamma].draws[group, metric][0]))


def _select_nested_gammas(path: GammaPath) -> dict[str, float]:
    if any("nested" not in result.tables for result in path.values()):
        return {}
    losses = {gamma: path[gamma].tables["nested"].frame.set_index("group")["loss"] for gamma in sorted(path)}
    return pd.DataFrame(losses).idxmin(axis=1).to_dict()


def _build_curve_frame(path: GammaPath) -> pd.DataFrame:
    reference, nested_gammas, headline = (
        path[_get_reference_gamma(path)].draws,
        _select_nested_gammas(path),
        _get_primary_metric(path),
    )
    oracle = {group: _select_oracle_gamma(path, group) for group, metric in reference if metric == headline}
    return pd.DataFrame(
        {"gamma": gamma, "group": group, "metric": metric, "headline": metric == headline}
        | {"reference": gamma == _get_reference_gamma(path)}
        | asdict(Estimate.from_draws(draws))
        | build_difference_columns(Estimate.from_difference(draws, reference[group, metric]), metric)
        | {"nested_choice": nested_gammas.get(group) == gamma, "oracle_choice": oracle[group] == gamma}
        for gamma in sorted(path)
        for (group, metric), draws in path[gamma].draws.items()
    )


def _build_overview_table(curve: pd.DataFrame, path: GammaPath) -> Table:
    headline_rows = curve[curve["headline"]]
    by_group = headline_rows.pivot(index=["series", "gamma"], columns="group", values="value")
    overall = headline_rows[headline_rows["group"] == OVERALL].set_index(["series", "gamma"])
    frame = by_group.drop(columns=OVERALL)
    frame = frame if frame.shape[1] <= _MAX_GROUP_COLUMNS else frame[[]]
    frame = frame.rename(columns=_format_column_title).assign(overall=overall["value"])
    differences = overall[["difference", "difference_low", "difference_high"]]
    frame[f"against γ = {_get_reference_gamma(path):g} [95% interval]"] = differences.apply(
        lambda row: Estimate(*row).format_interval("+") if row.any() else "", axis=1
    )
    frame = frame.rename_axis(index=["setting", "γ"], columns=None).reset_index()
    frame["γ"] = frame["γ"].map("{:g}".format)
    scores = path[_get_reference_gamma(path)].tables["scores"].frame
    scores = scores[(scores["metric"] == _get_primary_metric(path)) & (scores["predictor"] != "model")]
    baselines = scores.pivot(index="predictor", columns="group", values="value").rename(
        columns=_format_column_title
    )
    baselines = baselines.reset_index(names="γ").reindex(columns=frame.columns, fill_value="")
    frame = pd.concat([frame, baselines], ignore_index=True)
    frame = frame if frame["setting"].any() else frame.drop(columns="setting")
    return Table(
        f"{METRICS[_get_primary_metric(path)].title} for each γ, and of the baselines",
        frame,
        in_terminal=True,
    )


def _format_column_title(group: str) -> str:
    return "overall" if group == OVERALL else f"{group} left out"


def _describe_oracle_gamma(path: GammaPath, series_suffix: str) -> str:
    metric, reference_gamma, best_gamma = (
        _get_primary_metric(path),
        _get_reference_gamma(path),
        _select_oracle_gamma(path, OVERALL),
    )
    if np.isnan(path[best_gamma].draws[OVERALL, metric][0]):
        return f"The values of γ cannot be compared{series_suffix}: {METRICS[metric].title} is undefined."
    if best_gamma == reference_gamma:
        title = METRICS[metric].title
        return f"No gain{series_suffix}: no other γ beats γ = {reference_gamma:g} in overall {title}."
    difference = Estimate.from_difference(
        path[best_gamma].draws[OVERALL, metric], path[reference_gamma].draws[OVERALL, metric]
    )
    subject = f"The oracle γ = {best_gamma:g}{series_suffix}, picked on the scored data,"
    return describe_difference(subject, f"γ = {reference_gamma:g}", difference, metric)


def _compute_selected_draws(path: GammaPath, selected_gammas: Mapping[str, float]) -> BootstrapDraws:
    """Compute the bootstrap draws when each group is predicted with its γ in `selected_gammas`."""
    frames = {gamma: result.predictions for gamma, result in path.items() if result.predictions is not None}
    rows, metric = frames[_get_reference_gamma(path)], _get_primary_metric(path)
    gamma_of_row = rows["group"].map(selected_gammas).to_numpy(float)
    prediction = np.select(
        [gamma_of_row == gamma for gamma in frames], [frame["prediction"] for frame in frames.values()]
    )
    return compute_draws_by_group(rows, [prediction], [metric])[0]


def _build_nested_findings(
    path: GammaPath, nested_gammas: Mapping[str, float], series_suffix: str, prefix: str
) -> Findings:
    metric, reference = _get_primary_metric(path), path[_get_reference_gamma(path)].draws
    selected_gammas = {group: gamma for group, gamma in nested_gammas.items() if (group, metric) in reference}
    draws = _compute_selected_draws(path, selected_gammas)
    metrics = {f"{prefix}selected/{metric}": float(draws[OVERALL, metric][0])}
    metrics |= {
        f"{prefix}env/{slug}/selected_gamma": selected_gammas[group]
        for group, slug in build_slugs(selected_gammas).items()
    }
    subject = f"γ chosen on the sources alone{series_suffix}"
    difference = Estimate.from_difference(draws[OVERALL, metric], reference[OVERALL, metric])
    reference_label = f"γ = {_get_reference_gamma(path):g}"
    return Findings(
        metrics=metrics,
        conclusions=[
            describe_difference(subject, reference_label, difference, metric),
            *describe_worst_difference(
                subject, reference_label, tabulate_differences(draws, reference, metric)
            ),
        ],
        notes=[
            f"{subject}: {format_list(f'{gamma:g} for {group}' for group, gamma in selected_gammas.items())}."
        ],
    )
