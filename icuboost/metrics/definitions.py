"""Every metric as a function of how often each patient counts.

The score itself counts each patient once, and a bootstrap resample is another set of counts, so a score
and its interval cannot disagree. An undefined score is NaN.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from icuboost.arrays import FloatArray, IntArray
from icuboost.metrics.ranking import compute_ranking_scores

type ResampleCounts = NDArray[np.uint8]  # (patients, resamples)
type Scorer = Callable[[ResampleCounts], FloatArray]  # one score per resample

TRIMMED_PATIENT_COUNT = 3
_MIN_PROBABILITY = 1e-15
_VARIANCE_TOLERANCE = 1e-12  # relative to the mean square


@dataclass(frozen=True)
class Metric:
    title: str
    # From (label, prediction, patient), where patients are numbered from 0 without gaps.
    scorer: Callable[[FloatArray, FloatArray, IntArray], Scorer]
    larger_is_better: bool = False
    constant: Callable[[FloatArray], float] = np.mean  # the constant baseline, from the training labels
    ignores_level: bool = False  # rewards only the predictions' variation
    needs_both_classes: bool = False
    # A random ranking scores above the constant on few rows, so this metric must confirm any gain.
    confirmed_by: str | None = None
    undefined_when: str = "nothing was scored"
    bounds: tuple[float, float] = (0, np.inf)
    scores_events: bool = False  # its precision depends on the patients in the rarer class

    def to_loss(self, value: float) -> float:
        return -value if self.larger_is_better else value


def compute_score(metric: str, label: FloatArray, prediction: FloatArray, patient: np.ndarray) -> float:
    """One metric on all rows. `patient` holds identifiers of any type."""
    patients, patient_index = np.unique(patient, return_inverse=True)
    unit_counts = np.ones((len(patients), 1), dtype=np.uint8)
    return float(METRICS[metric].scorer(label, prediction, patient_index)(unit_counts)[0])


def get_selection_metric(metrics: tuple[str, ...]) -> str:
    """The metric that chooses settings. Log loss has lower variance than a ranking metric on rare events."""
    return "log_loss" if "log_loss" in metrics else metrics[0]


def compute_percentage_error(label: FloatArray, prediction: FloatArray) -> FloatArray:
    return 100 * np.abs((label - prediction) / label)


def _divide_or_nan(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    return np.divide(numerator, denominator, out=np.full(len(numerator), np.nan), where=denominator > 0)


def _compute_weighted_sums(per_patient: np.ndarray, counts: ResampleCounts) -> FloatArray:
    """Σ count × value, without a floating-point copy of the counts."""
    return np.einsum("p,pr->r", per_patient.astype(np.float64), counts)


def _build_mean_scorer(values: FloatArray, patient: IntArray) -> Scorer:
    totals, row_counts = np.bincount(patient, values), np.bincount(patient)
    return lambda counts: _divide_or_nan(
        _compute_weighted_sums(totals, counts), _compute_weighted_sums(row_counts, counts)
    )


def _build_mse_scorer(label: FloatArray, prediction: FloatArray, patient: IntArray) -> Scorer:
    return _build_mean_scorer((label - prediction) ** 2, patient)


def _build_log_loss_scorer(label: FloatArray, prediction: FloatArray, patient: IntArray) -> Scorer:
    likelihood = np.where(label == 1, prediction, 1 - prediction)
    return _build_mean_scorer(-np.log(np.maximum(likelihood, _MIN_PROBABILITY)), patient)


def _build_pooled_mape_scorer(label: FloatArray, prediction: FloatArray, patient: IntArray) -> Scorer:
    return _build_mean_scorer(compute_percentage_error(label, prediction), patient)


def _compute_patient_mapes(label: FloatArray, prediction: FloatArray, patient: IntArray) -> FloatArray:
    return np.bincount(patient, compute_percentage_error(label, prediction)) / np.bincount(patient)


def _build_macro_mape_scorer(label: FloatArray, prediction: FloatArray, patient: IntArray) -> Scorer:
    mapes = _compute_patient_mapes(label, prediction, patient)
    return _build_mean_scorer(mapes, np.arange(len(mapes)))


def _build_rank_lookup(
    mapes: FloatArray,
) -> Callable[[ResampleCounts], tuple[IntArray, Callable[[IntArray], FloatArray]]]:
    """For each resample, its size and a look-up of its k-th smallest MAPE, with k from 0."""
    order = np.argsort(mapes, kind="stable")

    def rank_patients(counts: ResampleCounts) -> tuple[IntArray, Callable[[IntArray], FloatArray]]:
        cumulative_counts = np.cumsum(counts[order], axis=0, dtype=np.int32)
        return cumulative_counts[-1], lambda k: mapes[order[(cumulative_counts > k).argmax(axis=0)]]

    return rank_patients


def _build_trimmed_mape_scorer(label: FloatArray, prediction: FloatArray, patient: IntArray) -> Scorer:
    mapes = _compute_patient_mapes(label, prediction, patient)
    rank_patients = _build_rank_lookup(mapes)

    def score_counts(counts: ResampleCounts) -> FloatArray:
        size, get_kth_smallest = rank_patients(counts)
        largest_sum = sum(get_kth_smallest(size - 1 - k) for k in range(TRIMMED_PATIENT_COUNT))
        return _divide_or_nan(
            _compute_weighted_sums(mapes, counts) - largest_sum, size - float(TRIMMED_PATIENT_COUNT)
        )

    return score_counts


def _build_median_mape_scorer(label: FloatArray, prediction: FloatArray, patient: IntArray) -> Scorer:
    rank_patients = _build_rank_lookup(_compute_patient_mapes(label, prediction, patient))

    def score_counts(counts: ResampleCounts) -> FloatArray:
        size, get_kth_smallest = rank_patients(counts)
        return (get_kth_smallest((size - 1) // 2) + get_kth_smallest(size // 2)) / 2

    return score_counts


def _compute_variance(mean: FloatArray, mean_square: FloatArray) -> FloatArray:
    """Exactly 0 where the counted rows are constant, whatever the rounding."""
    variance = mean_square - mean**2
    return np.where(variance > _VARIANCE_TOLERANCE * mean_square, variance, 0)


def _build_pearson_scorer(label: FloatArray, prediction: FloatArray, patient: IntArray) -> Scorer:
    # Shifting by one of the values keeps the sums small, and a constant exactly zero.
    y, f = label - label[0], prediction - prediction[0]
    moments = [_build_mean_scorer(values, patient) for values in (y, f, y * y, f * f, y * f)]

    def score_counts(counts: ResampleCounts) -> FloatArray:
        mean_y, mean_f, yy, ff, yf = (moment(counts) for moment in moments)
        variances = _compute_variance(mean_y, yy) * _compute_variance(mean_f, ff)
        return np.clip(_divide_or_nan(yf - mean_y * mean_f, np.sqrt(variances)), -1, 1)

    return score_counts


def _build_ranking_scorer(
    label: FloatArray, prediction: FloatArray, patient: IntArray
) -> Callable[[ResampleCounts], tuple[FloatArray, FloatArray]]:
    order = np.argsort(-prediction)
    ranked = label[order] == 1, prediction[order].astype(np.float64), patient[order].astype(np.int32)
    return lambda counts: compute_ranking_scores(*ranked, counts)


def _create_ranking_factory(output_index: int) -> Callable[[FloatArray, FloatArray, IntArray], Scorer]:
    def build_scorer(label: FloatArray, prediction: FloatArray, patient: IntArray) -> Scorer:
        scorer = _build_ranking_scorer(label, prediction, patient)
        return lambda counts: scorer(counts)[output_index]

    return build_scorer


def build_joint_scorer(
    scored: Sequence[tuple[str, FloatArray]], label: FloatArray, patient: IntArray
) -> Callable[[ResampleCounts], FloatArray]:
    """Scores (len(scored), resamples). AUPRC followed by AUROC of the same prediction takes one pass."""
    scorers: list[Callable[[ResampleCounts], FloatArray | tuple[FloatArray, FloatArray]]] = []
    for index, (metric, prediction) in enumerate(scored):
        previous_metric, previous = scored[max(index - 1, 0)]
        if (previous_metric, metric) == ("auprc", "auroc") and np.array_equal(previous, prediction):
            scorers[-1] = _build_ranking_scorer(label, prediction, patient)
        else:
            scorers.append(METRICS[metric].scorer(label, prediction, patient))
    return lambda counts: np.vstack([scorer(counts) for scorer in scorers])


def _create_ranking_metric(title: str, output_index: int, confirmed_by: str | None = None) -> Metric:
    return Metric(
        title,
        _create_ranking_factory(output_index),
        larger_is_better=True,
        ignores_level=True,
        needs_both_classes=True,
        confirmed_by=confirmed_by,
        undefined_when="the labels have one class, or too few patients in the other",
        bounds=(0, 1),
        scores_events=True,
    )


METRICS = {
    "mse": Metric("MSE", _build_mse_scorer),
    "log_loss": Metric("log loss", _build_log_loss_scorer, scores_events=True),
    "auprc": _create_ranking_metric("AUPRC", 0, confirmed_by="auroc"),
    "auroc": _create_ranking_metric("AUROC", 1),
    "mape_pooled": Metric("pooled MAPE", _build_pooled_mape_scorer, constant=np.median),
    "mape_macro": Metric("macro MAPE", _build_macro_mape_scorer, constant=np.median),
    "mape_median": Metric("median MAPE", _build_median_mape_scorer, constant=np.median),
    "mape_trimmed": Metric(
        "trimmed MAPE",
        _build_trimmed_mape_scorer,
        constant=np.median,
        undefined_when="there are three patients or fewer",
    ),
    "pearson_r": Metric(
        "Pearson r",
        _build_pearson_scorer,
        True,
        ignores_level=True,
        undefined_when="labels or predictions are constant",
        bounds=(-1, 1),
    ),
}
