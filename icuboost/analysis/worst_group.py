"""Find and describe the worst-performing group.

These sentences are shared, so they name only groups that have an interval and `MIN_GROUP_PATIENTS`.
"""

from dataclasses import dataclass

import pandas as pd

from icuboost.errors import format_list
from icuboost.metrics.bootstrap import Estimate
from icuboost.metrics.definitions import METRICS
from icuboost.privacy import MIN_GROUP_PATIENTS
from icuboost.results import OVERALL

VERDICT_PHRASES = {"better": "is better than", "worse": "is worse than", "no gain": "shows no gain over"}
WORST_SCORE_PREFIX = "The model does worst at "
WORST_CALIBRATION_PREFIX = "The model is worst calibrated at "
ONE_SIDED_ERROR_RATE = 0.025  # of 95% intervals lie wholly on a given side of a true difference of zero
MAX_GROUPS_LISTED = 5


@dataclass(frozen=True)
class Breakdown:
    """The column that groups a result's rows: the left-out group, or else the site."""

    column: str
    # False if differencing a site's values with other shared values could disclose a small environment.
    allows_figures: bool


def find_breakdown(rows: pd.DataFrame) -> Breakdown | None:
    """None if `rows`, laid out as `Result.predictions`, are of one group and one site."""
    if rows["group"].nunique() > 1:
        return Breakdown("group", allows_figures=True)
    if "site" not in rows or rows["site"].nunique() < 2:
        return None
    patient_counts = rows.groupby("environment", observed=True)["patient_id"].nunique()
    return Breakdown("site", allows_figures=bool(patient_counts.min() >= MIN_GROUP_PATIENTS))


def split_groups(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split `rows` by the breakdown's column; empty if there is none or `allows_figures` is false."""
    breakdown = find_breakdown(rows)
    if breakdown is None or not breakdown.allows_figures:
        return {}
    return {str(name): selected for name, selected in rows.groupby(breakdown.column, observed=True)}


def select_reportable_groups(table: pd.DataFrame, interval_column: str) -> pd.DataFrame:
    """Select the groups of `table` that have an interval and at least `MIN_GROUP_PATIENTS` patients."""
    is_reportable = (table["group"] != OVERALL) & table[interval_column].notna()
    if "patients" in table:
        is_reportable &= table["patients"] >= MIN_GROUP_PATIENTS
    return table[is_reportable]


def describe_worst_score(scores: pd.DataFrame, with_figures: bool = True) -> list[str]:
    """Describe the reportable group in `scores` with the smallest gain over a baseline, if any."""
    candidates = select_reportable_groups(scores, "difference_low")
    if candidates.empty:
        return []
    # The headline, unless too few events leave it undefined in every group.
    metric = next(name for name in scores["metric"].unique() if (candidates["metric"] == name).any())
    is_failure = candidates["verdict"] == "worse"
    if not (is_failure & (candidates["metric"] == metric)).any() and is_failure.any():
        metric = candidates["metric"][is_failure].iloc[0]
    candidates = candidates[candidates["metric"] == metric]
    worst = _find_worst_row(candidates)
    reference = "a constant" if worst["predictor"] == "constant" else worst["predictor"]
    comparison = _describe_comparison(worst, reference, with_figures)
    return [
        f"{WORST_SCORE_PREFIX}{worst['group']}, where it {comparison}.{_list_failures(candidates, worst)}"
    ]


def describe_worst_difference(
    subject: str, reference: str, differences: pd.DataFrame, with_figures: bool = True
) -> list[str]:
    """Describe the worst group in `differences` (of `tabulate_differences`); empty if all are zero."""
    candidates = select_reportable_groups(differences, "difference_low")
    if not candidates["difference"].any():
        return []
    worst = _find_worst_row(candidates)
    comparison = _describe_comparison(worst, reference, with_figures)
    return [
        f"{subject} does worst at {worst['group']}, where it {comparison}.{_list_failures(candidates, worst)}"
    ]


def _find_worst_row(differences: pd.DataFrame) -> pd.Series:
    """A significant loss ranks before a larger non-significant one, which is often sampling noise."""
    sign = METRICS[differences["metric"].iloc[0]].to_loss(1)
    failures = differences[differences["verdict"] == "worse"]
    if failures.empty:
        return differences.iloc[(sign * differences["difference"]).argmax()]
    return failures.iloc[(sign * failures[["difference_low", "difference_high"]]).min(axis=1).argmax()]


def _describe_comparison(row: pd.Series, reference: str, with_figures: bool) -> str:
    title = METRICS[row["metric"]].title
    difference = Estimate(*row[["difference", "difference_low", "difference_high"]])
    detail = f": {title} {difference.format_interval('+')}" if with_figures else f" in {title}"
    return f"{VERDICT_PHRASES[row['verdict']]} {reference}{detail}"


def _list_failures(differences: pd.DataFrame, worst: pd.Series) -> str:
    failures = differences["group"][differences["verdict"] == "worse"].unique()
    others = [name for name in failures if name != worst["group"]]
    text = (
        f" It is also clearly worse at: {format_list(others, max_count=MAX_GROUPS_LISTED)}." if others else ""
    )
    return text + describe_expected_false_positives(differences["group"].nunique()) * bool(len(failures))


def describe_expected_false_positives(group_count: int, error_rate: float = ONE_SIDED_ERROR_RATE) -> str:
    expected = int(error_rate * group_count)
    return f" Chance alone could flag {expected:,} of the {group_count:,} groups." if expected else ""
