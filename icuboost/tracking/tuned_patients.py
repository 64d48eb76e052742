"""Detect the patients that a locked config was tuned on, without storing their identifiers."""

from collections.abc import Sequence

import numpy as np

from icuboost.cohort.table import TaskTable
from icuboost.evaluation.splits import hash_to_fraction

_MAX_DIGESTS = 64
# Replaces the digests in a remote store, as they allow a membership test for a known stay.
WITHHELD_PLACEHOLDER = "withheld"


def compute_tuning_digests(table: TaskTable) -> list[str]:
    """Digests of a sample of the stays: enough to detect a cohort that holds a tenth of them."""
    return sorted(_compute_stay_digests(table))[:_MAX_DIGESTS]


def has_tuning_overlap(table: TaskTable, digests: Sequence[str]) -> bool:
    """Whether a stay of `table` matches `digests`. True if they are withheld, as overlap is possible."""
    if not digests or WITHHELD_PLACEHOLDER in digests:
        return bool(digests)
    # dataset.shift_hours moves a stay's last hour. Without an age, near misses would match other patients.
    offsets = (0, -1, 1) if "age" in table.stays else (0,)
    return any(not _compute_stay_digests(table, offset).isdisjoint(digests) for offset in offsets)


def _compute_stay_digests(table: TaskTable, hour_offset: int = 0) -> set[str]:
    # An id alone could be guessed, and could belong to someone else at another hospital.
    stays = table.stays.filter(["patient_id", "last_hour", "age", "weight"]).take(np.unique(table.rows.stay))
    stays = stays.assign(last_hour=stays["last_hour"] + hour_offset)
    records = (repr(record) for record in stays.itertuples(index=False, name=None))
    return {f"x{int(fraction * 2**48):012x}" for fraction in hash_to_fraction(records)}
