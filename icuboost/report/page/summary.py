"""The page's plain-language summary."""

import re
from collections.abc import Iterator

import pandas as pd

from icuboost.analysis.alarms import STANDARD_THRESHOLD
from icuboost.analysis.calibration import describe_miscalibration, describe_worst_calibration
from icuboost.analysis.worst_group import (
    MAX_GROUPS_LISTED,
    ONE_SIDED_ERROR_RATE,
    WORST_CALIBRATION_PREFIX,
    WORST_SCORE_PREFIX,
    describe_worst_score,
    select_reportable_groups,
)
from icuboost.errors import format_list
from icuboost.metrics.bootstrap import MIN_INTERVAL_PATIENTS
from icuboost.metrics.definitions import METRICS
from icuboost.privacy import MIN_GROUP_PATIENTS
from icuboost.report.page.blocks import (
    Block,
    MetricTile,
    MetricTiles,
    Paragraph,
    TableCell,
    build_bullet_list,
)
from icuboost.report.page.html_tables import (
    format_estimate,
    format_number,
    format_percent,
    format_percent_estimate,
)
from icuboost.report.page.score_tables import find_best_baseline, format_value_cell
from icuboost.results import OVERALL, Record, Result

_BASELINE_DESCRIPTIONS = {
    "persistence": "carrying the last measured value forward",
    "constant": "one fixed prediction for everyone",
    "spo2": "pulse oximetry",
}
COMPARISON_PHRASES = {
    "better": "did better than",
    "worse": "did worse than",
    "no gain": "did not do clearly better than",
}
_MAX_CONCEPTS_LISTED = 3
_OMITTED_CONCLUSION_PATTERN = re.compile(
    "To run the locked |The model (is (better|worse) than|shows no gain|against|cannot be compared) "
    f"|{WORST_SCORE_PREFIX}|{WORST_CALIBRATION_PREFIX}"
)
_GROUP_LABELS = {
    "scores": "left-out groups",
    "environments": "environments",
    "subgroups": "sex and age groups",
}


def describe_baseline(name: str) -> str:
    return _BASELINE_DESCRIPTIONS.get(name, f"the {name} baseline")


def get_best_baseline_row(result: Result) -> pd.Series:
    """Return the overall row of the best baseline; its `difference` is the model minus the baseline."""
    scores = result.tables["scores"].frame
    return _select_overall_scores(scores).loc[result.headline, find_best_baseline(scores, result.headline)]


def simplify_label(label: str) -> str:
    """Strip the logarithm and rule from `label`, as in "lactate in 4 h". Methods has the full name."""
    label = label.replace(", predicted at hour", " from the data up to hour")
    return re.sub(r"^ln\((.+?)(?: \[.*\])?(?: \+ [\d.]+)?\)", r"\1", re.sub(r" \(\w+ rule\)$", "", label))


def describe_test_population(record: Record) -> str:
    """Describe how the test patients differ from the training patients."""
    evaluation, tables = record.config.get("evaluation", {}), record.findings.tables
    if "hold_out" not in evaluation or "cohort_totals" not in tables:
        return "For patients left out of training"
    if evaluation["hold_out"] == "site" and tables["cohort_totals"].frame["sites"].iloc[0] > 1:
        return "At hospitals left out of training"
    return "In units left out of training (their hospital was not left out)"


def build_run_summary(record: Record) -> list[Block]:
    """A verdict, or a result without scores, opens with its own first conclusion."""
    result = record.findings
    if not isinstance(result, Result) or "scores" not in result.tables:
        return [
            *(Paragraph(text, "lead") for text in result.conclusions[:1]),
            *build_bullet_list(result.conclusions[1:]),
        ]
    conclusions = list_additional_conclusions(result)
    lead = conclusions.pop(0) if record.kind == "adapt" else _describe_main_result(record, result)
    cautions = [text for text in conclusions if text.startswith("Warning:")]
    return [
        Paragraph(lead, "lead"),
        *(Paragraph(text, "caution") for text in cautions),
        MetricTiles(list(_build_tiles(result))),
        Paragraph("Brackets hold 95% intervals.", "aside"),
        *build_bullet_list(
            text for text in (*conclusions, *describe_performance(result)) if text not in cautions
        ),
    ]


def list_additional_conclusions(result: Result) -> list[str]:
    """List the conclusions, except baseline comparisons (which the page rewords) and terminal hints."""
    return [text for text in result.conclusions if not _OMITTED_CONCLUSION_PATTERN.match(text)]


def describe_performance(result: Result) -> list[str]:
    frames = _get_nonempty_frames(result)
    baseline = get_best_baseline_row(result).name[1]
    sentences = [_describe_alarms(_get_standard_alarm(frames["alarms"]))] if "alarms" in frames else []
    if "alarms_by_group" in frames:
        sentences += _describe_worst_alarms(frames["alarms_by_group"])
    sentences += _describe_accuracy(_select_overall_scores(frames["scores"]), baseline)
    # The page's tables have been redacted, so a stored conclusion is used only if they have no groups.
    calibration = describe_worst_calibration(frames.get("calibration", pd.DataFrame()))
    calibration = calibration or _get_conclusions(result, WORST_CALIBRATION_PREFIX)
    if "calibration" in frames:
        sentences.append(_describe_calibration(frames["calibration"].iloc[0], is_pooled=bool(calibration)))
    sentences += calibration
    if "net_benefit_by_group" in frames:
        sentences += _describe_worst_net_benefit(frames["net_benefit_by_group"])
    sentences += describe_worst_score(frames["scores"]) or _get_conclusions(result, WORST_SCORE_PREFIX)
    for name, group_label in _GROUP_LABELS.items():
        if name in frames:
            sentences += _describe_group_results(frames[name], result.headline, baseline, group_label)
    if "drivers" in frames and frames["drivers"]["effect"].any():
        top_concepts = frames["drivers"].query("effect > 0").head(_MAX_CONCEPTS_LISTED)
        concept_list = "; ".join(
            f"{row.meaning} ({format_percent(row.share)})" for row in top_concepts.itertuples()
        )
        sentences.append(f"Its predictions depend most on: {concept_list}.")
    return sentences


def _get_nonempty_frames(result: Result) -> dict[str, pd.DataFrame]:
    return {name: table.frame for name, table in result.tables.items() if len(table.frame)}


def _select_overall_scores(scores: pd.DataFrame) -> pd.DataFrame:
    return scores[scores["group"] == OVERALL].set_index(["metric", "predictor"])


def _describe_main_result(record: Record, result: Result) -> str:
    rows = (
        _select_overall_scores(result.tables["scores"].frame)
        .loc[result.headline]
        .dropna(subset="difference_low")
    )
    if rows.empty:
        return "The model cannot be judged: there are too few patients or events."
    clauses = [
        f"{phrase} {' or '.join(map(describe_baseline, rows.index[rows['verdict'] == verdict]))}"
        for verdict, phrase in COMPARISON_PHRASES.items()
        if verdict in set(rows["verdict"])
    ]
    return (
        f"{describe_test_population(record)}, the model {'; it '.join(clauses)}.{describe_exceptions(result)}"
    )


def describe_exceptions(result: Result) -> str:
    """The groups that contradict an overall verdict, as a sentence that follows it; "" if there are none."""
    scores = result.tables["scores"].frame
    scores = scores[scores["metric"] == result.headline]
    superior_baselines = scores["predictor"][(scores["group"] == OVERALL) & (scores["verdict"] == "worse")]
    groups = select_reportable_groups(scores, "difference_low")
    failures = groups["group"][
        (groups["verdict"] == "worse") & ~groups["predictor"].isin(superior_baselines)
    ].unique()
    if not len(failures):
        return ""
    return f" But it did worse than a baseline at: {format_list(failures, max_count=MAX_GROUPS_LISTED)}."


def _build_tiles(result: Result) -> Iterator[MetricTile]:
    frames = _get_nonempty_frames(result)
    overall, baseline = _select_overall_scores(frames["scores"]), get_best_baseline_row(result)
    title = METRICS[result.headline].title
    yield _build_tile(format_value_cell(overall.loc[result.headline, "model"]), f"{title} of the model")
    if "auroc" in overall.index:
        yield _build_tile(format_value_cell(overall.loc["auroc", "model"]), "AUROC of the model")
    else:
        yield _build_tile(format_value_cell(baseline), f"{title} of {describe_baseline(baseline.name[1])}")
    if "alarms" in frames:
        alarm = _get_standard_alarm(frames["alarms"])
        yield _build_tile(
            format_percent_estimate(*alarm[["caught", "caught_low", "caught_high"]]), "of events warned of"
        )
        false_alarm_rate = alarm[["false_per_day", "false_per_day_low", "false_per_day_high"]]
        yield _build_tile(format_estimate(*false_alarm_rate), "false alarms per patient-day")
    yield MetricTile(f"{result.counts.patients:,}", "patients scored", f"{result.counts.rows:,} predictions")


def _build_tile(cell: TableCell, label: str) -> MetricTile:
    return MetricTile(cell.text, label, cell.interval and f"[{cell.interval}]")


def _describe_accuracy(overall: pd.DataFrame, baseline: str) -> Iterator[str]:
    value = overall["value"].dropna()
    if ("auroc", "model") in value:
        yield (
            "Given one case that led to the event and one that did not, the model gave the first the higher "
            f"risk {100 * value['auroc', 'model']:.0f} times in 100. Guessing would do so 50 times."
        )
    elif ("mape_macro", "model") in value:
        model, other = (format_number(value["mape_macro", name]) for name in ("model", baseline))
        yield (
            f"For the average patient it missed the measured value by {model}% of that value; "
            f"{describe_baseline(baseline)} missed it by {other}%."
        )
    elif value.get(("mse", baseline)):
        change = value["mse", "model"] / value["mse", baseline] - 1
        yield (
            f"Its mean squared error (MSE) was {format_percent(abs(change))} "
            f"{'higher' if change > 0 else 'lower'} "
            f"than that of {describe_baseline(baseline)}."
        )


def _get_standard_alarm(alarms: pd.DataFrame) -> pd.Series:
    return alarms[(alarms["setting"] == STANDARD_THRESHOLD) & (alarms["silence_hours"] > 0)].iloc[0]


def _describe_alarms(alarm: pd.Series) -> str:
    if not alarm["alarms"]:
        return "As an alarm, at a threshold set on the training patients, it would never have sounded."
    lead = "" if pd.isna(alarm["lead_median"]) else f", typically {alarm['lead_median']:.3g} h ahead"
    return (
        f"As an alarm, at a threshold set on the training patients, the model would have warned of "
        f"{alarm['events_caught']:,} of {alarm['events']:,} events{lead}. "
        f"Of its {alarm['alarms']:,} alarms, {format_percent(1 - alarm['true_share'])} were false. "
        "Only hours with a known outcome count here."
    )


def _describe_worst_alarms(groups: pd.DataFrame) -> Iterator[str]:
    reportable = groups[groups["patients_with_event"] >= max(MIN_GROUP_PATIENTS, MIN_INTERVAL_PATIENTS)]
    if len(reportable):
        worst = reportable.iloc[(reportable["events_caught"] / reportable["events"]).argmin()]
        yield (
            f"It warned of the smallest share of events at {worst['group']}: "
            f"{worst['events_caught']:,} of {worst['events']:,}."
        )
    reportable = select_reportable_groups(groups, "false_alarms_per_day")
    if reportable["false_alarms"].any():
        worst = reportable.iloc[reportable["false_alarms_per_day"].argmax()]
        yield (
            f"False alarms were most frequent at {worst['group']}: "
            f"{format_number(worst['false_alarms_per_day'])} per patient-day."
        )


def _describe_worst_net_benefit(groups: pd.DataFrame) -> Iterator[str]:
    reportable = select_reportable_groups(groups, "gain_low")
    if len(reportable):
        harmed = reportable[reportable["gain_high"] < 0]
        worst = (
            harmed.iloc[harmed["gain_high"].argmin()]
            if len(harmed)
            else reportable.iloc[reportable["gain"].argmin()]
        )
        effect = "does harm" if len(harmed) else "gains least"
        yield (
            f"Acting on risks above the overall prevalence {effect} at {worst['group']}: a net "
            f"{worst['gain']:+.2f} [{worst['gain_low']:+.2f}, {worst['gain_high']:+.2f}] "
            "true cases per 100, against acting on all or on none."
        )


def _get_conclusions(result: Result, prefix: str) -> list[str]:
    return [text for text in result.conclusions if text.startswith(prefix)]


def _describe_calibration(row: pd.Series, is_pooled: bool) -> str:
    sentence = (
        f"{'With all groups pooled, it' if is_pooled else 'It'} predicted a risk of "
        f"{format_percent(row['predicted'])} on average, "
        f"and the event followed in {format_percent(row['observed'])} of cases."
    )
    if miscalibration := describe_miscalibration(row):
        return (
            f"{sentence} Its risks are {miscalibration}, "
            "so recalibrate them before reading them as probabilities."
        )
    return sentence


def _describe_group_results(scores: pd.DataFrame, metric: str, baseline: str, group_label: str) -> list[str]:
    is_selected = (
        (scores["metric"] == metric) & (scores["predictor"] == baseline) & (scores["group"] != OVERALL)
    )
    rows = scores[is_selected].dropna(subset="difference_low")
    if len(rows) < 2:
        return []
    names = rows["by"] + " " + rows["group"] if "by" in rows else rows["group"]
    better, worse = (rows["verdict"] == "better").sum(), names[rows["verdict"] == "worse"]
    all_text = "both" if better == 2 else f"all {better}"
    count = all_text if better == len(rows) else f"{better or 'none'} of the {len(rows)}"
    ending = f", and clearly worse in: {format_list(worse, max_count=5)}." if len(worse) else "."
    if expected_false_positives := int(ONE_SIDED_ERROR_RATE * len(rows)):
        ending += f" Chance alone could put {expected_false_positives} or more on each side."
    return [f"It was clearly better than {describe_baseline(baseline)} in {count} {group_label}{ending}"]
