"""Tests whether the recommended model is significantly worse for a sex or an age group.

Each group is compared with the other patients, and with the source-only model on the same group.
"""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from icuboost.analysis.scores import compute_draws_by_group, get_prediction_array, tabulate_differences
from icuboost.analysis.subgroups import UNKNOWN_GROUP, assign_subgroups
from icuboost.analysis.verdict import LARGE_RELATIVE_GAIN, MIN_RELATIVE_GAIN, describe_shortfall
from icuboost.analysis.worst_group import describe_worst_difference, find_breakdown
from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.errors import format_list
from icuboost.metrics.bootstrap import Estimate
from icuboost.metrics.definitions import METRICS
from icuboost.metrics.group_bootstrap import ScoredRows, compute_pooled_draws
from icuboost.metrics.ratios import build_interval_columns
from icuboost.results import Findings, Table


def build_subgroup_findings(
    rows: pd.DataFrame, source_prediction: FloatArray, metric: str, binary: bool
) -> Findings:
    """`rows` are the recommended strategy's `Result.predictions`."""
    groups, small_groups = {}, []
    label, patient = rows["label"].to_numpy(), pd.factorize(rows["patient_id"])[0]
    for kind, values in assign_subgroups(rows).items():
        for name in values.cat.remove_unused_categories().cat.categories.drop(UNKNOWN_GROUP, errors="ignore"):
            in_group = (values == name).to_numpy()
            if describe_shortfall(label[in_group], patient[in_group], binary):
                small_groups.append(f"{kind} {name}")
            else:
                groups[f"{kind} {name}"] = (
                    in_group,
                    (values != name).to_numpy() & (values != UNKNOWN_GROUP).to_numpy(),
                )
    notes = [f"Too few patients or events to check: {format_list(small_groups)}."] * bool(small_groups)
    if missing_columns := [kind for kind in ("sex", "age") if kind not in assign_subgroups(rows)]:
        notes.append(f"The data have no {' or '.join(missing_columns)}, so those groups were not checked.")
    if not groups:
        return Findings(notes=notes)
    # Log loss grows with a group's event rate regardless of the model, so groups are compared by AUROC.
    checker = _SubgroupChecker(
        label,
        patient,
        rows["prediction"].to_numpy(),
        get_prediction_array(rows)[-1],
        source_prediction,
        "auroc" if binary else metric,
        metric,
        binary,
        len(groups),
    )
    records, warnings = zip(
        *(checker.check_group(name, *masks) for name, masks in groups.items()), strict=True
    )
    conclusions = [text for group_warnings in warnings for text in group_warnings]
    title = "The recommended model by sex and age, against the other patients and against the model as it is"
    return Findings(
        tables={"local_subgroups": Table(title, pd.DataFrame(records))},
        conclusions=conclusions,
        notes=notes + [f"No group is clearly worse off among: {format_list(groups)}."] * (not conclusions),
    )


def compare_sites(rows: pd.DataFrame, external: pd.DataFrame, metric: str) -> list[str]:
    """If the local data have several sites, the one where the recommended strategy gains least.

    `rows` and `external` are the `Result.predictions` of that strategy and of `source_only`.
    """
    if (breakdown := find_breakdown(rows)) is None:
        return []
    predictions = [get_prediction_array(frame) for frame in (rows, external)]
    adapted, unchanged = compute_draws_by_group(
        rows.assign(group=rows[breakdown.column]), predictions, [metric]
    )
    differences = tabulate_differences(adapted, unchanged, metric)
    return describe_worst_difference(
        "The recommended model", "the model as it is", differences, breakdown.allows_figures
    )


@dataclass(frozen=True)
class _SubgroupChecker:
    label: FloatArray
    patient: IntArray
    prediction: FloatArray
    ranking: FloatArray  # equals `prediction` in regression
    source_prediction: FloatArray
    group_metric: str  # the metric that compares groups
    model_metric: str  # the metric that compares models
    binary: bool
    group_count: int

    def check_group(
        self, name: str, in_group: BoolArray, in_other_groups: BoolArray
    ) -> tuple[dict[str, object], list[str]]:
        metric_inputs = [
            (self.group_metric, self.ranking),
            (self.model_metric, self.prediction),
            (self.model_metric, self.source_prediction),
        ]
        group_draws, adapted, external = self._compute_draws(metric_inputs, in_group, stream=0)
        other_draws = np.full_like(group_draws, np.nan)
        if not describe_shortfall(self.label[in_other_groups], self.patient[in_other_groups], self.binary):
            (other_draws,) = self._compute_draws(metric_inputs[:1], in_other_groups, stream=1)
        warnings = []
        if self._is_significantly_worse(self.group_metric, group_draws, other_draws, LARGE_RELATIVE_GAIN):
            warnings.append(
                f"Warning: the recommended model is clearly worse for {name} than for the other patients: "
                f"{METRICS[self.group_metric].title} {group_draws[0]:.4f} against {other_draws[0]:.4f}."
            )
        if self._is_significantly_worse(self.model_metric, adapted, external, MIN_RELATIVE_GAIN):
            warnings.append(
                f"Warning: for {name}, the recommended model is clearly worse than the model as it is: "
                f"{METRICS[self.model_metric].title} {adapted[0]:.4f} against {external[0]:.4f}."
            )
        record = {
            "group": name,
            "patients": len(np.unique(self.patient[in_group])),
            "metric": self.group_metric,
        }
        record |= asdict(Estimate.from_draws(group_draws)) | _build_difference_columns(
            "against_others", group_draws, other_draws
        )
        record |= _build_difference_columns(f"{self.model_metric}_against_as_it_is", adapted, external)
        return record | {"warning": bool(warnings)}, warnings

    def _compute_draws(
        self, metric_inputs: list[tuple[str, FloatArray]], rows: BoolArray, stream: int
    ) -> FloatArray:
        return compute_pooled_draws(
            ScoredRows(metric_inputs, self.label, self.patient).select_rows(rows), stream
        )

    def _is_significantly_worse(
        self, metric: str, draws: FloatArray, reference: FloatArray, min_fraction: float
    ) -> bool:
        """Whether the error exceeds the reference's by `min_fraction`, with a Bonferroni interval."""
        error, reference_error = (
            1 - values if METRICS[metric].larger_is_better else values for values in (draws, reference)
        )
        difference = Estimate.from_difference(error, reference_error, alpha=0.05 / self.group_count)
        return bool(difference.value > min_fraction * reference_error[0] and difference.low > 0)


def _build_difference_columns(name: str, draws: FloatArray, reference: FloatArray) -> dict[str, float]:
    return build_interval_columns(name, Estimate.from_difference(draws, reference))
