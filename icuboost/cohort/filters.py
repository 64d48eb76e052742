"""Optional exclusions of whole stays. Some use a stay's future data, so none applies when predicting."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from icuboost.cohort.data import Cohort
from icuboost.errors import InputError, require

# The setting, the reason for the cohort flow, and a function that marks the stays to exclude.
type _Filter = tuple[str, str, Callable[[Cohort], pd.Series]]


@dataclass(frozen=True, kw_only=True)
class CohortFilters:
    min_age: float | None = None
    max_age: float | None = None
    ventilated: bool = False
    first_stay: bool = False
    min_hours: float | None = None
    max_hours: float | None = None
    units_checked: list[str] = field(default_factory=list)  # see `flags.apply_scale_flags`

    def __post_init__(self) -> None:
        for quantity in ("age", "hours"):
            low, high = getattr(self, f"min_{quantity}"), getattr(self, f"max_{quantity}")
            require(low is None or low >= 0, f"cohort.min_{quantity}", low, "at least 0")
            require(
                high is None or high >= (low or 0), f"cohort.max_{quantity}", high, f"at least {low or 0}"
            )

    def filter_cohort(self, cohort: Cohort) -> Cohort:
        """Apply the filters in order. Each counts its exclusions among the stays that remain."""
        for setting, reason, is_excluded in self._iterate_filters():
            cohort = cohort.exclude_stays(is_excluded(cohort).to_numpy(), reason)
            if cohort.stays.empty:
                raise InputError(
                    f"No stay is left after cohort.{setting}={getattr(self, setting)}. Relax it."
                )
        return cohort

    def _iterate_filters(self) -> Iterator[_Filter]:
        # This comes first, or a second stay would count as the first once another filter removed that one.
        if self.first_stay:
            yield "first_stay", "not the patient's first stay", _is_readmission
        if self.min_age is not None or self.max_age is not None:
            yield (
                "max_age" if self.min_age is None else "min_age",
                "age unknown",
                lambda cohort: _get_ages(cohort).isna(),
            )
        if self.min_age is not None:
            yield "min_age", f"younger than {self.min_age:g}", lambda cohort: _get_ages(cohort) < self.min_age
        if self.max_age is not None:
            yield "max_age", f"older than {self.max_age:g}", lambda cohort: _get_ages(cohort) > self.max_age
        if self.ventilated:
            yield "ventilated", "never ventilated", _is_never_ventilated
        if self.min_hours is not None:
            yield (
                "min_hours",
                f"shorter than {self.min_hours:g} hours",
                lambda cohort: _get_stay_hours(cohort) < self.min_hours,
            )
        if self.max_hours is not None:
            yield (
                "max_hours",
                f"longer than {self.max_hours:g} hours",
                lambda cohort: _get_stay_hours(cohort) > self.max_hours,
            )


def _get_ages(cohort: Cohort) -> pd.Series:
    if "age" not in cohort.stays:
        raise InputError(f"{cohort.name} has no ages. Leave cohort.min_age and cohort.max_age unset.")
    cohort.require_plausible_units(["age"])
    return cohort.stays["age"]


def _get_stay_hours(cohort: Cohort) -> pd.Series:
    """From admission to the end of the record."""
    return cohort.stays["end_hour"]


def _is_never_ventilated(cohort: Cohort) -> pd.Series:
    if "vent_ind" not in cohort.series:
        raise InputError(
            f"{cohort.name} does not record ventilation (vent_ind). Set cohort.ventilated=false."
        )
    cohort.require_plausible_units(["vent_ind"])
    ventilation = cohort.series["vent_ind"]
    return pd.Series(np.diff(ventilation.select_measurements(ventilation.value > 0).offsets) == 0)


def _is_readmission(cohort: Cohort) -> pd.Series:
    stays = cohort.stays
    is_repeated = stays["patient_id"].duplicated(keep=False)
    if not is_repeated.any():
        return is_repeated
    if "admitted" not in stays or stays["admitted"][is_repeated].isna().any():
        raise InputError(
            f"{cohort.name} does not say which of a patient's stays came first. Give each stay a column "
            "`admitted` (a date or a running number), or set cohort.first_stay=false."
        )
    return stays.sort_values("admitted", kind="stable")["patient_id"].duplicated().sort_index()
