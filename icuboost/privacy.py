"""The minimum patient counts for any output that leaves the local store."""

MIN_GROUP_PATIENTS = 5  # per shared table cell, category, percentile or tree leaf
MIN_EXPORT_PATIENTS = 10  # per model file
MIN_DIGEST_PATIENTS = 20  # per label digest; with fewer, the labels could be found by brute force

# A column of the `folds` table, present if a fold leaves fewer than MIN_GROUP_PATIENTS patients unused.
OMITTED_PATIENTS = "omitted_patients"
