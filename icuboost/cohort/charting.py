"""Decides whether a treatment's entries without an end time are an hourly export or a log of changes.

In an hourly export an hour without an entry means "not given"; in a change log it means "unchanged". One
entry cannot show which. A later entry of the same stay must not decide it, because the feature of an earlier
hour would then reveal that entry. The evidence is therefore the other stays, and the stay's own past.
Only a wide hourly table for training is classified as a whole: without evidence of a log, a blank is a stop.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import HOUR, Series

TREATMENT_KINDS = ("rate", "indicator")

_MAJORITY_RATIO = 4  # either convention resembles the other in a few stays
_MIN_STAY_COUNT = 5  # of other stays, to override what a stay's own entries suggest
# On a flowsheet a running infusion is charted about hourly, and its end often not at all. In the eICU demo,
# 97% of the norepinephrine entries that follow one within 90 minutes and have a successor have it within 2 h.
FLOWSHEET_HOLD_HOURS, _FLOWSHEET_SPACING_SECONDS = 2, 90 * 60
_LAPSED, _RECHARTED, _LOGGED, _IRREGULAR = range(4)


@dataclass(frozen=True)
class ChartingEvidence:
    """For each stay, the second at which its entries first show a pattern; infinite if they never do."""

    repeated: FloatArray  # the same value an hour later
    recharted: FloatArray  # repeated, or entries in three consecutive hours, which a titration also makes
    irregular: FloatArray  # an interval, or entries that are not a whole number of hours apart
    logged: FloatArray  # irregular, or a stop after hours without an entry
    has_lapse: BoolArray  # recharted entries end without a stop, while the stay continues

    def count_votes(self) -> IntArray:
        """Shape (stays, 4): whether each stay is _LAPSED, _RECHARTED, _LOGGED and _IRREGULAR."""
        is_logged = np.isfinite(self.logged)
        hourly = (self.has_lapse & ~is_logged, np.isfinite(self.recharted) & ~is_logged)
        return np.column_stack([*hourly, is_logged, np.isfinite(self.irregular)]).astype(np.int32)

    def is_hourly_at(self, stay: IntArray, second: IntArray, needs_repeat: BoolArray) -> BoolArray:
        first_second = np.where(needs_repeat, self.repeated[stay], self.recharted[stay])
        return (first_second <= second) & (self.logged[stay] > second)


@dataclass(frozen=True)
class ChartingConventions:
    """How to read each entry."""

    max_hold_hours: FloatArray  # 0 in an hourly export, FLOWSHEET_HOLD_HOURS on a flowsheet, else infinite
    is_hour_value: BoolArray  # is the value of its own hour, instead of taking effect at its exact time


def collect_evidence(points: Series, intervals: Series, last_hour: IntArray) -> ChartingEvidence:
    """From one concept's entries without an end, which have distinct times, and its entries with one."""
    stay, second, value = points.stay, points.second.astype(np.int64), points.value
    has_previous = np.diff(stay, prepend=-1) == 0
    spacing, previous_value = np.where(has_previous, np.diff(second, prepend=0), 0), np.roll(value, 1)
    is_next_hour = spacing == HOUR
    is_repeated = is_next_hour & (value == previous_value)
    is_recharted = is_repeated | (is_next_hour & np.roll(is_next_hour, 1))
    repeated = points.select_measurements(is_repeated).first_second
    is_late_stop = (spacing > HOUR) & (value == 0) & (previous_value > 0)
    is_late_stop &= ~(np.roll(is_recharted, 1) & (repeated[stay] < second))
    is_lapse = is_recharted & (value > 0) & ~np.roll(is_next_hour, -1)
    is_lapse &= second + HOUR <= last_hour[stay] * HOUR
    irregular = np.minimum(
        points.select_measurements(spacing % HOUR != 0).first_second, intervals.first_second
    )
    return ChartingEvidence(
        repeated=repeated,
        recharted=points.select_measurements(is_recharted).first_second,
        irregular=irregular,
        logged=np.minimum(irregular, points.select_measurements(is_late_stop).first_second),
        has_lapse=np.isfinite(points.select_measurements(is_lapse).first_second),
    )


def pool_evidence(parts: Iterable[ChartingEvidence]) -> ChartingEvidence:
    """Pool several concepts' evidence, for a drug that is too rare to show its own convention."""
    parts = list(parts)
    return ChartingEvidence(
        repeated=np.minimum.reduce([part.repeated for part in parts]),
        recharted=np.minimum.reduce([part.recharted for part in parts]),
        irregular=np.minimum.reduce([part.irregular for part in parts]),
        logged=np.minimum.reduce([part.logged for part in parts]),
        has_lapse=np.any([part.has_lapse for part in parts], axis=0),
    )


def has_hourly_rows(series: Iterable[Series]) -> bool:
    """Whether most consecutive entries of some concept are exactly an hour apart."""
    spacings = (np.diff(values.second)[np.diff(values.stay) == 0] for values in series)
    return any(2 * np.count_nonzero(spacing == HOUR) > len(spacing) for spacing in spacings)


def infer_conventions(
    points: Series,
    evidence: ChartingEvidence,
    pooled: ChartingEvidence,
    stays: pd.DataFrame,
    assumed_hourly: bool,
) -> ChartingConventions:
    """`assumed_hourly` decides for entries without any evidence."""
    stay, second, site = points.stay, points.second, pd.factorize(stays["site"])[0]
    votes = _count_other_votes(evidence.count_votes(), site)
    for groups in (site, np.zeros_like(site)):
        pooled_votes = _count_other_votes(pooled.count_votes(), groups)
        votes = np.where(votes.any(axis=1, keepdims=True), votes, pooled_votes)
    lapsed, recharted, logged, irregular = (
        votes[stay, column] for column in (_LAPSED, _RECHARTED, _LOGGED, _IRREGULAR)
    )
    is_regular = evidence.irregular[stay] > second
    others_are_hourly = lapsed > _MAJORITY_RATIO * logged
    others_are_logged = (logged >= _MIN_STAY_COUNT) & (logged > _MAJORITY_RATIO * recharted)
    needs_repeat = (logged > 0) & (recharted == 0)
    stay_is_hourly = evidence.is_hourly_at(stay, second, needs_repeat)
    stay_is_hourly |= pooled.is_hourly_at(stay, second, needs_repeat)
    is_hourly = (others_are_hourly & is_regular) | (stay_is_hourly & ~others_are_logged)
    is_hourly |= assumed_hourly & (logged == 0) & (pooled.logged[stay] > second)
    is_on_grid = is_regular & ((recharted > irregular) | ((second % HOUR == 0) & (irregular == 0)))
    is_flowsheet = _find_flowsheet_entries(points, site, stays["last_hour"].to_numpy())
    is_hourly |= is_flowsheet & is_on_grid & (logged == 0) & (pooled.logged[stay] > second)
    max_hold_hours = np.select([is_hourly, is_flowsheet], [0, FLOWSHEET_HOLD_HOURS], np.inf)
    return ChartingConventions(max_hold_hours, is_hour_value=is_hourly | is_on_grid)


def _find_flowsheet_entries(points: Series, site: IntArray, last_hour: IntArray) -> BoolArray:
    """The entries that closely follow another, where other stays' frequent entries end without a stop."""
    stay, second = points.stay, points.second.astype(np.int64)
    is_frequent = (np.diff(stay, prepend=-1) == 0) & (
        np.diff(second, prepend=0) <= _FLOWSHEET_SPACING_SECONDS
    )
    is_last = np.diff(stay, append=-1) != 0
    is_overdue = second + FLOWSHEET_HOLD_HOURS * HOUR < last_hour[stay] * HOUR
    votes = np.zeros((len(site), 2), dtype=np.int32)
    votes[stay[is_last & (points.value > 0) & is_frequent & is_overdue], 0] = 1
    votes[stay[is_last & (points.value == 0)], 1] = 1
    site_votes, all_votes = (_count_other_votes(votes, groups) for groups in (site, np.zeros_like(site)))
    has_enough = site_votes.sum(axis=1, keepdims=True) >= _MIN_STAY_COUNT
    unstopped, stopped = np.where(has_enough, site_votes, all_votes)[stay].T
    is_unstopped_often: BoolArray = (unstopped >= _MIN_STAY_COUNT) & (_MAJORITY_RATIO * unstopped > stopped)
    return is_frequent & is_unstopped_often


def _count_other_votes(votes: IntArray, group: IntArray) -> IntArray:
    """For each stay, the sum of the votes of the other stays in its group."""
    return pd.DataFrame(votes).groupby(group).transform("sum").to_numpy() - votes


def is_hourly_export(pooled: ChartingEvidence, has_unheld_entries: BoolArray) -> bool:
    """Whether a whole dataset is one. `has_unheld_entries` marks the stays for which its reader says so."""
    votes = pooled.count_votes()
    hourly_count = np.count_nonzero(votes[:, _LAPSED] | has_unheld_entries)
    return bool(hourly_count > _MAJORITY_RATIO * votes[:, _LOGGED].sum())


def mark_charted_hourly(concepts: Mapping[str, Concept], charted_hourly: bool) -> dict[str, Concept]:
    return {
        name: replace(concept, charted_hourly=charted_hourly) if concept.kind in TREATMENT_KINDS else concept
        for name, concept in concepts.items()
    }


def apply_training_convention(
    concepts: Mapping[str, Concept], inputs: Iterable[Concept]
) -> dict[str, Concept]:
    """The catalogue for data to predict on, which may be one stay. `inputs` are a recipe's concepts."""
    return mark_charted_hourly(concepts, any(concept.charted_hourly for concept in inputs))
