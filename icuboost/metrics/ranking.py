"""Average precision and the area under the ROC curve, for many patient resamples in one pass."""

import numpy as np

from icuboost.jit import compile_kernel


@compile_kernel()
def compute_ranking_scores(
    event: np.ndarray, prediction: np.ndarray, patient: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rows are sorted by descending prediction; `counts` is (patients, resamples).

    Tied rows pass a threshold together. The inner loops run over resamples, so that they vectorise.
    """
    resample_count = counts.shape[1]
    true_positives, false_positives = np.zeros(resample_count, np.int32), np.zeros(resample_count, np.int32)
    tied_positives, tied_negatives = np.zeros(resample_count, np.int32), np.zeros(resample_count, np.int32)
    precision_sum, discordant = np.zeros(resample_count), np.zeros(resample_count)
    start = 0
    while start < len(event):
        stop, any_event = start + 1, event[start]
        while stop < len(event) and prediction[stop] == prediction[start]:
            any_event |= event[stop]
            stop += 1
        for row in range(start, stop):
            total = (tied_positives if event[row] else tied_negatives) if any_event else false_positives
            count = counts[patient[row]]
            for r in range(resample_count):
                total[r] += count[r]
        if any_event:
            for r in range(resample_count):
                discordant[r] += tied_positives[r] * (false_positives[r] + 0.5 * tied_negatives[r])
                true_positives[r] += tied_positives[r]
                false_positives[r] += tied_negatives[r]
                precision_sum[r] += (
                    float(tied_positives[r])
                    * true_positives[r]
                    / max(true_positives[r] + false_positives[r], 1)
                )
                tied_positives[r] = tied_negatives[r] = 0
        start = stop
    for r in range(resample_count):
        both_classes = true_positives[r] > 0 and false_positives[r] > 0
        precision_sum[r] = precision_sum[r] / true_positives[r] if both_classes else np.nan
        discordant[r] = 1 - discordant[r] / true_positives[r] / false_positives[r] if both_classes else np.nan
    return precision_sum, discordant
