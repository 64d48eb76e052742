"""Selection of a site's adaptation strategy from each strategy's out-of-fold scores."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from icuboost.analysis.sample_size import check_sample_size
from icuboost.analysis.scores import build_difference_columns
from icuboost.analysis.strategy_spec import StrategySpecs
from icuboost.arrays import FloatArray
from icuboost.metrics.bootstrap import Estimate
from icuboost.metrics.definitions import METRICS
from icuboost.results import OVERALL, BootstrapDraws, Findings, Table

SOURCE_ONLY, INSUFFICIENT_DATA = "source_only", "too_few"

MIN_VERDICT_PATIENTS = 20
MIN_VERDICT_EVENTS = 10  # patients with the event, and as many with a row without it
# Fractions of the loss. A smaller gain does not justify a more complex model, even if it is significant.
MIN_RELATIVE_GAIN = 0.01
LARGE_RELATIVE_GAIN = 0.1  # `source_only` is not recommended while the interval allows such a gain


def describe_shortfall(label: FloatArray, patient: np.ndarray, binary: bool) -> str | None:
    """Describe the patient counts that are too low for a comparison, or return None."""
    class_descriptions = {None: "a label", 1: "the event", 0: "a row without the event"}
    shortfalls = check_sample_size(label, patient, binary, MIN_VERDICT_PATIENTS, MIN_VERDICT_EVENTS)
    sentences = (
        f"Patients with {class_descriptions[shortfall.label]}: {shortfall.patient_count}, "
        f"where {shortfall.minimum} are needed."
        for shortfall in shortfalls
    )
    return " ".join(sentences) or None


@dataclass(frozen=True)
class StrategyComparison:
    """Paired bootstrap draws of each applicable strategy, in ascending order of complexity."""

    draws: Mapping[str, BootstrapDraws]
    metric: str  # the selection metric
    specs: StrategySpecs

    def get_losses(self, strategy: str) -> FloatArray:
        return METRICS[self.metric].to_loss(1) * self.draws[strategy][OVERALL, self.metric]

    def estimate_gain(self, strategy: str, baseline: str) -> Estimate:
        """Estimate the loss reduction of `strategy`, as a fraction of the loss of `baseline`."""
        losses, reference = self.get_losses(strategy), self.get_losses(baseline)
        if (losses > 0).all() and (reference > 0).all():
            # On the log scale, the interval is the same whichever strategy is the reference, and below 100%.
            change = Estimate.from_difference(np.log(losses), np.log(reference))
            return Estimate(*(0 - np.expm1([change.value, change.high, change.low])).tolist())
        change, scale = Estimate.from_difference(reference, losses), float(abs(reference[0])) or 1
        return Estimate(change.value / scale, change.low / scale, change.high / scale)

    def has_significant_gain(self, strategy: str, baseline: str) -> bool:
        gain = self.estimate_gain(strategy, baseline)
        return gain.low > 0 and gain.value >= MIN_RELATIVE_GAIN

    def compute_difference(self, strategy: str, metric: str) -> Estimate:
        """`strategy` minus `source_only`. In `self.metric`, it excludes zero iff `estimate_gain` does."""
        reference = self.draws[SOURCE_ONLY][OVERALL, metric]
        difference = Estimate.from_difference(self.draws[strategy][OVERALL, metric], reference)
        if metric != self.metric:
            return difference
        gain, scale = (
            self.estimate_gain(strategy, SOURCE_ONLY),
            -METRICS[metric].to_loss(abs(float(reference[0]))),
        )
        low, high = sorted((scale * gain.low, scale * gain.high))
        return Estimate(
            difference.value,
            low if (low > 0) != (difference.low > 0) else difference.low,
            high if (high < 0) != (difference.high < 0) else difference.high,
        )

    def list_more_complex_strategies(self, strategy: str) -> list[str]:
        names = list(self.draws)
        return names[names.index(strategy) + 1 :]

    @property
    def selected_strategy(self) -> str:
        return next(
            strategy
            for strategy in self.draws
            if not any(
                self.has_significant_gain(candidate, strategy)
                for candidate in self.list_more_complex_strategies(strategy)
            )
        )

    @property
    def recommendation(self) -> str:
        strategy = self.selected_strategy
        is_inconclusive = any(
            self.estimate_gain(candidate, strategy).high > LARGE_RELATIVE_GAIN
            for candidate in self.list_more_complex_strategies(strategy)
        )
        return INSUFFICIENT_DATA if strategy == SOURCE_ONLY and is_inconclusive else strategy

    def to_findings(self) -> Findings:
        tables = {
            "options_overview": Table(
                "Each option, on patients that it did not learn from",
                self._build_overview_frame(),
                in_terminal=True,
            ),
            "options": Table(
                "Each option, and its difference from the model as it is", self._build_strategy_frame()
            ),
        }
        metrics = {
            f"{strategy}/{metric}": float(values[0])
            for strategy, draws in self.draws.items()
            for (_, metric), values in draws.items()
        }
        return Findings(metrics, tables, list(self._explain_recommendation()))

    def _explain_recommendation(self) -> Iterator[str]:
        strategy, names = self.selected_strategy, list(self.draws)
        if strategy != SOURCE_ONLY:
            yield f"Against the model as it is, this {self._describe_change(strategy, SOURCE_ONLY)}."
        if simpler := names[1 : names.index(strategy)]:
            best = min(simpler, key=lambda name: self.get_losses(name)[0])
            label = self.specs[best].label
            yield f"Against the best simpler option ({label}), it {self._describe_change(strategy, best)}."
        if candidates := self.list_more_complex_strategies(strategy):
            if self.recommendation == INSUFFICIENT_DATA:
                prefix = "A large gain is neither shown nor ruled out"
                candidate = max(candidates, key=lambda name: self.estimate_gain(name, strategy).high)
            else:
                prefix = f"Nothing more complex clearly gains {MIN_RELATIVE_GAIN:.0%}"
                candidate = min(candidates, key=lambda name: self.get_losses(name)[0])
            label = self.specs[candidate].label
            yield f"{prefix}: the nearest rival ({label}) {self._describe_change(candidate, strategy)}."

    def _describe_change(self, strategy: str, baseline: str) -> str:
        gain = self.estimate_gain(strategy, baseline)
        return (
            f"changes the {METRICS[self.metric].title} by {0 - gain.value:+.1%} "
            f"(95% interval {0 - gain.high:+.1%} to {0 - gain.low:+.1%})"
        )

    def _build_strategy_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"option": strategy, "metric": metric, "decides": metric == self.metric}
            | {"recommended": strategy == self.recommendation}
            | asdict(Estimate.from_draws(values))
            | build_difference_columns(self.compute_difference(strategy, metric), metric)
            | self.specs[strategy].to_columns()
            for strategy, draws in self.draws.items()
            for (_, metric), values in draws.items()
        )

    def _build_overview_frame(self) -> pd.DataFrame:
        key = OVERALL, self.metric
        other_metrics = [metric for _, metric in self.draws[SOURCE_ONLY] if metric != self.metric][:2]
        return pd.DataFrame(
            {"option": self.specs[strategy].label + " ←" * (strategy == self.recommendation)}
            | {METRICS[self.metric].title: draws[key][0]}
            | {
                "against as it is [95% interval]": ""
                if strategy == SOURCE_ONLY
                else self.compute_difference(strategy, self.metric).format_interval("+")
            }
            | {METRICS[metric].title: draws[OVERALL, metric][0] for metric in other_metrics}
            for strategy, draws in self.draws.items()
        )
