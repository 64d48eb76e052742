"""Paired differences between results that scored the same rows."""

from collections.abc import Mapping
from dataclasses import asdict

import pandas as pd

from icuboost.analysis.scores import build_difference_columns, describe_difference, tabulate_differences
from icuboost.analysis.worst_group import describe_worst_difference
from icuboost.metrics.bootstrap import Estimate
from icuboost.metrics.definitions import METRICS
from icuboost.results import OVERALL, BootstrapDraws, Findings, Table

_ROW_KEY_COLUMNS = ["stay_id", "patient_id", "hour", "label"]
_MAX_CONCLUSIONS = 6


def has_same_rows(first: pd.DataFrame, second: pd.DataFrame, columns: list[str] = _ROW_KEY_COLUMNS) -> bool:
    """Whether the prediction frames `first` and `second` are equal in `columns`, row by row."""
    return len(first) == len(second) and all(
        first[name].equals(second[name]) or (first[name].to_numpy() == second[name].to_numpy()).all()
        for name in columns
    )


def compare_results(draws: Mapping[str, BootstrapDraws], headline: str) -> Findings:
    """Compute the paired difference of each result in `draws` from the first."""
    (reference_name, reference), *others = draws.items()
    records = [
        {"run": name, "group": group, "metric": metric, "headline": metric == headline}
        | asdict(Estimate.from_draws(values))
        | build_difference_columns(Estimate.from_difference(values, reference[group, metric]), metric)
        for name, result in draws.items()
        for (group, metric), values in result.items()
    ]
    overview_records = [
        {"run": name if metric == headline else "", "metric": METRICS[metric].title, "score": values[0]}
        | {
            "difference [95% interval]": Estimate.from_difference(
                values, reference[OVERALL, metric]
            ).format_interval("+")
            if i
            else ""
        }
        for i, (name, result) in enumerate(draws.items())
        for (group, metric), values in result.items()
        if group == OVERALL
    ]
    key, conclusions = (OVERALL, headline), []
    worst_groups = []
    for name, result in others:
        difference = Estimate.from_difference(result[key], reference[key])
        worst = describe_worst_difference(
            name, reference_name, tabulate_differences(result, reference, headline)
        )
        conclusions += [describe_difference(name, reference_name, difference, headline), *worst]
        worst_groups.append((METRICS[headline].to_loss(difference.value), worst))
    if len(others) > _MAX_CONCLUSIONS:  # keep only the worst-group conclusion of the best run
        conclusions = min(worst_groups)[1]
    return Findings(
        tables={
            "comparison": Table(f"Paired differences from {reference_name}", pd.DataFrame(records)),
            "comparison_overview": Table(
                f"Against {reference_name}", pd.DataFrame(overview_records), in_terminal=True
            ),
        },
        conclusions=conclusions,
    )
