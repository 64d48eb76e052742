"""The sections of one run's page, in page order."""

from collections.abc import Iterator

import pandas as pd

from icuboost.report.page.blocks import (
    Block,
    Flowchart,
    FlowchartStep,
    Paragraph,
    Section,
    TableCell,
    build_section,
)
from icuboost.report.page.html_tables import (
    build_html_table,
    format_estimate,
    format_number,
    format_percent,
    format_percent_estimate,
)
from icuboost.report.page.score_tables import (
    build_group_table,
    build_overall_table,
    build_settings_table,
    find_best_baseline,
)
from icuboost.report.page.unrendered_tables import UnrenderedTables
from icuboost.report.redaction.tables import get_withheld_note
from icuboost.results import OVERALL, Counts

_COHORT_HEADINGS = {
    "mean_days": "mean record length (days)",
    "mean_icu_stay_days": "mean ICU stay (days)",
    "mean_hospital_stay_days": "mean hospital stay (days)",
    "label_sd": "label SD",
}
_SCORES_INTRODUCTION = (
    "Every score is from patients that the model was not trained on. The small figures are 95% intervals, "
    "from resampling whole patients. A difference whose interval holds zero is no gain."
)
_CALIBRATION_INTRODUCTION = (
    "Do the risks mean what they say? An intercept below 0 says that they are too high, and one above 0 that "
    "they are too low. A slope below 1 says that they are too extreme. The curve and the overall line pool "
    "all scored rows."
)
_DECISIONS_INTRODUCTION = (
    "A higher threshold flags fewer cases, and more of those are right. The decision curve weighs the two: "
    "someone who would act at a risk of 10% accepts nine false alarms for one true one. The model is of use "
    "at the thresholds where its curve lies above both others. Both curves pool all scored rows."
)
_IMPORTANCE_INTRODUCTION = (
    "How far each concept moves the model's score, on a sample of training rows: by TreeSHAP for trees, and "
    "by coefficient × distance from the mean for linear models, summed over the concept's columns. This "
    "describes the model, and does not show what causes the outcome."
)
_GAMMA_INTRODUCTION = (
    "γ sets how strongly the model is penalised for errors that differ between the anchor's groups, such as "
    "hospitals. γ = 1 is an ordinary model."
)
_SENSOR_INTRODUCTION = (
    "A page written with --row-level adds one stay's trace, the Bland–Altman plot and each patient's error."
)
_STRATEGIES_INTRODUCTION = (
    "The external model can be used as it is, be shifted or rescaled (a new intercept and slope), be "
    "refitted on local patients, or be replaced by a local one. The simpler option stands "
    "unless the evidence is clear."
)
_REGIMES_INTRODUCTION = (
    "A hospital can use the external model as it is, refit it on its own patients, or train a model of its "
    "own. Which is best depends on how many patients it has."
)


def build_data_section(unrendered: UnrenderedTables, scored: Counts | None) -> list[Section]:
    blocks: list[Block] = []
    if "cohort" in unrendered.tables and "exclusions" in unrendered.tables:
        blocks.append(
            _build_flowchart(
                unrendered.pop_frame("cohort_totals"), unrendered.pop_frame("exclusions"), scored
            )
        )
    if "cohort" in unrendered:
        cohort = unrendered.pop_frame("cohort")
        display_frame = (
            cohort.drop(columns="environment") if cohort["site"].equals(cohort["environment"]) else cohort
        )
        display_frame = display_frame.rename(columns=_COHORT_HEADINGS)
        blocks.append(
            build_html_table("The data of each environment", display_frame, get_withheld_note(cohort))
        )
    if "anchor_sizes" in unrendered and (sizes := unrendered.pop_frame("anchor_sizes"))["size"].max() > 1:
        blocks.append(build_html_table(unrendered.tables["anchor_sizes"].title, sizes))
    return build_section("The data", blocks)


def _build_flowchart(
    cohort_totals: pd.DataFrame, exclusions: pd.DataFrame, scored: Counts | None
) -> Flowchart:
    def format_exclusions(rows: pd.DataFrame) -> list[str]:
        return [
            f"{count:,} {unit.removesuffix('s' * (count == 1))}: {reason}"
            for reason, count, unit in rows[["reason", "count", "unit"]].values
        ]

    totals, is_cohort_stage = cohort_totals.iloc[0], exclusions["stage"] == "cohort"
    withheld = ["the rows of small groups: withheld for privacy"] if get_withheld_note(cohort_totals) else []
    read_stay_count = (
        totals["stays"] + exclusions["count"][is_cohort_stage & (exclusions["unit"] == "stays")].sum()
    )
    steps = [
        FlowchartStep(f"{int(read_stay_count):,} stays read", format_exclusions(exclusions[is_cohort_stage])),
        FlowchartStep(
            f"{totals['stays']:,} stays in the cohort",
            format_exclusions(exclusions[~is_cohort_stage]) + withheld,
        ),
    ]
    labelled = f"{totals['rows']:,} rows with a label"
    if scored is None:
        return Flowchart([*steps, FlowchartStep(labelled)])
    unscored_count = totals["rows"] - scored.rows
    steps.append(
        FlowchartStep(
            labelled, [f"{unscored_count:,} rows: not in the held-out part"] if unscored_count > 0 else []
        )
    )
    environment_clause = f" in {scored.environments:,} environments" if scored.environments > 1 else ""
    return Flowchart(
        [
            *steps,
            FlowchartStep(
                f"{scored.rows:,} rows scored, of {scored.patients:,} patients{environment_clause}"
            ),
        ]
    )


def build_scores_section(unrendered: UnrenderedTables) -> list[Section]:
    if "scores" not in unrendered:
        return []
    overall = unrendered.pop_frame("scores")
    baseline = find_best_baseline(overall, overall["metric"].iloc[0])
    blocks: list[Block] = [build_overall_table(overall)]
    if (overall["group"] != OVERALL).any():
        if "pooled" in unrendered:
            blocks.append(
                build_group_table(
                    "All rows together, so large groups count more",
                    "",
                    unrendered.pop_frame("pooled"),
                    baseline,
                )
            )
        blocks += [
            *unrendered.render_figures("scores"),
            build_group_table("Each left-out group", "left out", overall, baseline),
        ]
    unrendered.discard_figure("scores")
    for name, title, heading in (
        ("environments", "Each environment", "environment"),
        ("subgroups", "By sex and age, over all scored rows", "group"),
    ):
        if name in unrendered:
            blocks += [
                *unrendered.render_figures(name),
                build_group_table(title, heading, unrendered.pop_frame(name), baseline),
            ]
    if "subgroups" not in unrendered.tables and (
        "agreement" in unrendered.tables or "calibration" in unrendered.tables
    ):
        blocks.append(Paragraph("The data record neither sex nor age, so no scores by them.", "aside"))
    return build_section("Scores", [*blocks, *unrendered.render_figures("agreement")], _SCORES_INTRODUCTION)


def build_calibration_section(unrendered: UnrenderedTables) -> list[Section]:
    blocks = unrendered.render_figures("calibration")
    if "calibration" in unrendered:
        frame = unrendered.pop_frame("calibration")
        # A group whose few events give no interval gives no usable estimate either.
        frame = frame[frame["intercept_low"].notna() | (frame["group"] == OVERALL)]
        risks = {
            name: frame[name].map(lambda fraction: TableCell(format_percent(fraction)))
            for name in ("predicted", "observed")
        }
        footnote = "Groups with too few events are not listed." * (
            len(frame) < len(unrendered.pop_frame("calibration"))
        )
        footnote = f"{get_withheld_note(frame)} {footnote}"
        blocks.append(build_html_table("Mean risk, intercept and slope", frame.assign(**risks), footnote))
    return build_section("Calibration", blocks, _CALIBRATION_INTRODUCTION)


def build_decisions_section(unrendered: UnrenderedTables) -> list[Section]:
    blocks = [
        *unrendered.render_figures("precision_recall", "decision_curve"),
        *unrendered.render_tables("net_benefit_by_group"),
    ]
    return build_section("Acting on the risks", blocks, _DECISIONS_INTRODUCTION)


def build_alarms_section(unrendered: UnrenderedTables) -> list[Section]:
    if "alarms" not in unrendered:
        if "calibration" not in unrendered:
            return []
        reason = (
            "Not counted: it needs the times at which events begin, and a threshold from training patients."
        )
        return build_section("Alarm workload", [Paragraph(reason, "aside")])
    workload, thresholds = unrendered.pop_frame("alarms"), unrendered.pop_frame("alarm_thresholds")
    blocks: list[Block] = [*_describe_alarm_rules(workload.iloc[0], thresholds)]
    rows = pd.DataFrame(
        {
            "setting": workload["setting"],
            "risk above": [_format_risk_range(thresholds[name]) for name in workload["setting"]],
            "silenced": [f"{hours} h" if hours else "no" for hours in workload["silence_hours"]],
            "events caught": _format_percent_cells(workload, "caught"),
            "lead time (h)": [_format_lead_time(*row) for row in workload.filter(like="lead_").to_numpy()],
            "false alarms per patient-day": [
                format_estimate(*row) for row in workload.filter(like="false_per_day").to_numpy()
            ],
            "alarms that are true": _format_percent_cells(workload, "true_share"),
        }
    )
    footnote = "Lead time is the median, with its quartiles. The thresholds differ between folds."
    return build_section(
        "Alarm workload",
        [*blocks, build_html_table("All scored rows", rows, footnote), *unrendered.render_tables("alarms")],
    )


def _describe_alarm_rules(workload: pd.Series, thresholds: pd.DataFrame) -> Iterator[Paragraph]:
    horizon = thresholds["horizon_hours"].iloc[0]
    yield Paragraph(
        f"An alarm is true if an event begins within {horizon} hours. After an alarm, the stay is silenced "
        "for as long, or until an event begins. Each threshold was chosen on training patients alone: the "
        "standard one flags as many of their hours as precede an event, the strict one half as many, and "
        "the sensitive one twice as many."
    )
    scored_fraction = workload["scored_days"] * 24 / thresholds["recorded_hours"].sum()
    undetectable_count = workload["events"] - workload["events_in_reach"]
    missed_text = (
        f" Events with no scored hour in the {horizon} hours before them count as missed: "
        f"{undetectable_count:,}."
    )
    yield Paragraph(
        f"Only hours with a label are scored: {format_percent(scored_fraction)} of the hours of the scored "
        "stays. A patient-day is 24 scored hours, and the alarm rate in the other hours is unknown."
        + missed_text
        * bool(undetectable_count),
        "aside",
    )


def _format_percent_cells(frame: pd.DataFrame, name: str) -> list[TableCell]:
    return [format_percent_estimate(*row) for row in frame[[name, f"{name}_low", f"{name}_high"]].to_numpy()]


def _format_risk_range(thresholds: pd.Series) -> TableCell:
    return TableCell(" to ".join(dict.fromkeys(map(format_percent, (thresholds.min(), thresholds.max())))))


def _format_lead_time(lower: float, median: float, upper: float) -> TableCell:
    return TableCell(
        format_number(median, decimals=1), "" if pd.isna(median) else f"{lower:.1f} to {upper:.1f}"
    )


def build_comparison_blocks(unrendered: UnrenderedTables) -> list[Block]:
    """Build the blocks that compare several γ values or settings on the same rows."""
    blocks = unrendered.render_figures("gamma_curve", "comparison")
    if "gamma_curve" in unrendered:
        curve = unrendered.pop_frame("gamma_curve")
        keys = ["series", "gamma"] if curve["series"].any() else ["gamma"]
        blocks.append(
            build_settings_table("Each γ, and its paired difference from the reference γ", curve, keys)
        )
        blocks.insert(0, Paragraph(_GAMMA_INTRODUCTION))
    if "comparison" in unrendered:
        blocks.append(
            build_settings_table(
                unrendered.tables["comparison"].title, unrendered.pop_frame("comparison"), ["run"]
            )
        )
    return [*blocks, *unrendered.render_figures("driver_shift")]


def build_analysis_sections(unrendered: UnrenderedTables) -> list[Section]:
    return [
        *build_section(
            "Local patients", unrendered.render_blocks("regime", "patient_equivalents"), _REGIMES_INTRODUCTION
        ),
        *build_section(
            "The sensor",
            unrendered.render_blocks("sensor"),
            _SENSOR_INTRODUCTION * ("sensor_trace" not in unrendered),
        ),
    ]


def build_verdict_sections(unrendered: UnrenderedTables) -> list[Section]:
    return [
        *build_section(
            "The options", unrendered.render_blocks("options", "local_subgroups"), _STRATEGIES_INTRODUCTION
        ),
        *build_section("With more patients", unrendered.render_blocks("local_curve", "more_patients")),
        *build_section(
            "The external model and the data here", unrendered.render_blocks("compatibility", "model_history")
        ),
    ]


def build_importance_section(unrendered: UnrenderedTables) -> list[Section]:
    return build_section(
        "What drives the model", unrendered.render_figures("drivers"), _IMPORTANCE_INTRODUCTION
    )


def build_performance_sections(unrendered: UnrenderedTables) -> list[Section]:
    return [
        *build_scores_section(unrendered),
        *build_calibration_section(unrendered),
        *build_decisions_section(unrendered),
        *build_alarms_section(unrendered),
    ]
