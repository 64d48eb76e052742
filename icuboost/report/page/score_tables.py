"""Tables of scores with their intervals, beside the baselines."""

import pandas as pd

from icuboost.analysis.subgroups import list_group_metrics
from icuboost.metrics.definitions import METRICS
from icuboost.report.page.blocks import HtmlTable, TableCell
from icuboost.report.page.html_tables import build_html_table, format_estimate
from icuboost.report.redaction.tables import get_withheld_note
from icuboost.results import OVERALL

_GROUP_MEAN_NOTE = (
    "Each left-out group counts equally, but a score that is undefined in most groups pools all rows."
)
_TERM_DEFINITIONS = {
    "auprc": "AUPRC is the share of flags that are true, over all thresholds; guessing gives the prevalence.",
    "auroc": "A gain in it counts only if AUROC confirms it. "
    "AUROC is how often a case with the event is ranked above one without; guessing gives 0.5.",
    "log_loss": "Log loss judges the risks as probabilities.",
    "mse": "MSE is the mean squared error, on the label's scale.",
    "mape_macro": "MAPE is the error in % of the measured value: macro averages patients, and pooled rows.",
    "persistence": "Persistence carries the last measured value forward.",
    "constant": "The constant gives everyone the same prediction.",
}


def find_best_baseline(scores: pd.DataFrame, metric: str) -> str:
    """The baseline with the best score, on average over the groups."""
    rows = scores[(scores["metric"] == metric) & (scores["predictor"] != "model")]
    rows = rows[rows["group"] == OVERALL] if OVERALL in set(rows["group"]) else rows
    losses = METRICS[metric].to_loss(1.0) * rows.groupby("predictor")["value"].mean()
    return str(losses.fillna(float("inf")).idxmin())


def format_value_cell(row: pd.Series) -> TableCell:
    return format_estimate(row["value"], row["low"], row["high"])


def format_difference_cell(row: pd.Series) -> TableCell:
    return format_estimate(row["difference"], row["difference_low"], row["difference_high"], "+")


def format_verdict(row: pd.Series) -> str:
    return "cannot tell" if pd.isna(row["difference_low"]) else row["verdict"]


def format_metric_heading(metric: str) -> str:
    return f"{METRICS[metric].title} {'↑' if METRICS[metric].larger_is_better else '↓'}"


def build_overall_table(scores: pd.DataFrame) -> HtmlTable:
    overall, records = scores[scores["group"] == OVERALL], []
    baseline = find_best_baseline(scores, scores["metric"].iloc[0])
    for metric, subset in overall.groupby("metric", sort=False):
        indexed = subset.set_index("predictor")
        records.append(
            {"score": format_metric_heading(metric)}
            | {name: format_value_cell(row) for name, row in indexed.iterrows()}
            | {f"model − {baseline}": format_difference_cell(indexed.loc[baseline])}
            | {"the model is": format_verdict(indexed.loc[baseline])}
        )
    terms = [
        _TERM_DEFINITIONS[name]
        for name in (*overall["metric"].unique(), *overall["predictor"].unique())
        if name in _TERM_DEFINITIONS
    ]
    terms += [_GROUP_MEAN_NOTE] * (len(overall) < len(scores))
    return build_html_table(
        "Overall", pd.DataFrame(records), " ".join(["↑ higher is better; ↓ lower is better.", *terms])
    )


def build_group_table(title: str, heading: str, scores: pd.DataFrame, baseline: str) -> HtmlTable:
    """The first metric against the baseline in each group, and the model's second metric."""
    primary_metric, *secondary_metrics = list_group_metrics(scores)[:2]
    defined = set(scores["metric"][scores["value"].notna() & (scores["group"] != OVERALL)])
    keys = [*scores.filter(["by"]), "group"]
    records, undefined_count = [], 0
    for key, subset in scores[scores["group"] != OVERALL].groupby(keys, sort=False):
        indexed = subset.set_index(["metric", "predictor"])
        model, baseline_row = indexed.loc[primary_metric, "model"], indexed.loc[primary_metric, baseline]
        if pd.isna(model["value"]):
            undefined_count += 1
            continue
        records.append(
            {heading: " ".join(map(str, key)), "patients": int(model["patients"]), "rows": int(model["rows"])}
            | {
                format_metric_heading(primary_metric): format_value_cell(model),
                baseline: format_value_cell(baseline_row),
            }
            | {
                "difference": format_difference_cell(baseline_row),
                "the model is": format_verdict(baseline_row),
            }
            | {
                format_metric_heading(metric): format_value_cell(indexed.loc[metric, "model"])
                for metric in secondary_metrics
                if metric in defined
            }
        )
    missing = f" {METRICS[primary_metric].title} is undefined in {undefined_count} more." * bool(
        undefined_count
    )
    return build_html_table(title, pd.DataFrame(records), get_withheld_note(scores) + missing)


def build_settings_table(title: str, differences: pd.DataFrame, keys: list[str]) -> HtmlTable:
    """Each setting of a sweep, and its paired difference from the first of its series."""
    overall, records = differences[differences["group"] == OVERALL], []
    for key, subset in overall.groupby(keys, sort=False):
        headline, others = subset[subset["headline"]].iloc[0], subset[~subset["headline"]].head(2)
        is_unchanged = not headline[["difference", "difference_low", "difference_high"]].fillna(0).any()
        records.append(
            dict(zip(keys, key, strict=True))
            | {format_metric_heading(headline["metric"]): format_value_cell(headline)}
            | {"difference": TableCell("") if is_unchanged else format_difference_cell(headline)}
            | {"it is": "" if is_unchanged else format_verdict(headline)}
            | {format_metric_heading(row["metric"]): format_value_cell(row) for _, row in others.iterrows()}
        )
    names = {"series": "setting", "run": "setting", "gamma": "γ"}
    return build_html_table(title, pd.DataFrame(records).rename(columns=names))
