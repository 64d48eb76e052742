"""Circulatory failure: low or supported blood pressure together with high lactate."""

from collections.abc import Sequence

import numpy as np

from icuboost.arrays import BoolArray, IntArray
from icuboost.cohort.data import Cohort
from icuboost.cohort.hourly import get_hourly_series
from icuboost.cohort.labels.early_warning import (
    MIN_STAYS_FOR_TREATMENT,
    RequiredInput,
    build_site_mask,
    encode_events,
    expand_to_grid,
)
from icuboost.cohort.labels.labels import require_measurements
from icuboost.errors import InputError, require, require_choice

PUBLISHED_DRUGS = (
    "norepi_ind",
    "epi_ind",
    "dopa_ind",
    "adh_ind",
    "dobu_ind",
    "levo_ind",
    "milrin_ind",
    "teophyllin_ind",
)
# Some exports record only "any vasopressor or inotrope", which includes phenylephrine.
DEFAULT_DRUGS = (*PUBLISHED_DRUGS, "phn_ind", "cf_treat_ind")


def detect_circulatory_events(
    cohort: Cohort, map_limit: float, lactate_limit: float, drugs: Sequence[str]
) -> IntArray:
    """Each hour's event, from that hour's measurements alone.

    True: lactate ≥ lactate_limit, and MAP ≤ map_limit or one of the drugs runs.
    False: lactate is lower, MAP is higher, and no drug runs. Otherwise unknown.
    """
    require_measurements(cohort, ["lact", "map"])
    # A site without MAP has no negative event, so its drugs alone would make every label 1.
    has_support = _detect_drug_support(cohort, drugs) & build_site_mask(cohort, cohort.find_sites_with("map"))
    pressure, lactate = get_hourly_series(cohort, "map"), get_hourly_series(cohort, "lact")
    is_hypotensive = expand_to_grid(cohort, pressure, pressure.value <= map_limit, False) | has_support
    is_normotensive = expand_to_grid(cohort, pressure, pressure.value > map_limit, False) & ~has_support
    return encode_events(
        true=is_hypotensive & expand_to_grid(cohort, lactate, lactate.value >= lactate_limit, False),
        false=is_normotensive & expand_to_grid(cohort, lactate, lactate.value < lactate_limit, False),
    )


def _detect_drug_support(cohort: Cohort, drugs: Sequence[str]) -> BoolArray:
    is_running = np.zeros(cohort.grid_offsets[-1], dtype=bool)
    for name in drugs:
        require_choice("task.drugs", name, cohort.concepts)
        require(
            cohort.concepts[name].kind in ("indicator", "rate"), "task.drugs", name, "indicators or rates"
        )
        series = get_hourly_series(cohort, name)
        is_running |= expand_to_grid(cohort, series, series.value > 0, False)
    cohort.require_plausible_units(drugs)
    required = RequiredInput("vasopressors or inotropes", tuple(drugs), MIN_STAYS_FOR_TREATMENT)
    if drugs and (absence := required.describe_absence(cohort, cohort.find_sites_with("lact"))):
        raise InputError(
            f"Circulatory failure counts drug support as low pressure, but {absence}. Choose "
            "task.rule=no_drugs to label every site by pressure and lactate alone, or name your own "
            "indicators in task.drugs."
        )
    return is_running
