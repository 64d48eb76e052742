"""Acute kidney injury of KDIGO stage 3, by the guideline or as in the anchor paper's code."""

from dataclasses import replace

import numpy as np

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.data import HOUR, Cohort, Series, to_grid_hour
from icuboost.cohort.hourly import get_hourly_series, is_last_of_hour
from icuboost.cohort.labels.early_warning import (
    MIN_STAYS_FOR_TREATMENT,
    RequiredInput,
    build_site_mask,
    describe_missing_inputs,
    encode_events,
    expand_to_grid,
)
from icuboost.cohort.labels.labels import require_measurements
from icuboost.cohort.windows import Spans, Windows
from icuboost.errors import InputError

_URINE = RequiredInput("urine with body mass", ("rel_urine_rate",))
_DIALYSIS = RequiredInput("renal replacement", ("ufilt_ind",), MIN_STAYS_FOR_TREATMENT)

# What each rule needs besides creatinine.
KIDNEY_RULES = {
    "guideline": (_URINE, _DIALYSIS),
    "published": (_URINE, _DIALYSIS),
    "no_dialysis": (_URINE,),
    "creatinine_only": (),
}

_BASELINE_HOURS, _RISE_HOURS = 168, 48
_STAGE_3_RATIO, _STAGE_1_RATIO = 3.0, 1.5
_HIGH_CREATININE, _STAGE_1_RISE = 4.0, 0.3  # mg/dL
_OLIGURIA_HOURS, _ANURIA_HOURS = 24, 12
_OLIGURIA_RATE = 0.3  # mL/kg/h
_MIN_COVERAGE = 0.75  # of a window's hours
_MAX_COVER_HOURS = 6  # that one urine rate covers
_ROUNDING_TOLERANCE = 1e-6  # so that 1.2 is three times 0.4, and 4.3 is 0.3 above 4.0


def detect_kidney_events(cohort: Cohort, rule: str) -> IntArray:
    """Return each hour's event, using no data after that hour.

    True if one of the rule's criteria holds; else false if the hour has a creatinine and a baseline.
    """
    _require_rule_inputs(cohort, rule)
    published = rule == "published"
    creatinine = get_hourly_series(cohort, "crea")
    baseline = _compute_prior_minimum(creatinine, _BASELINE_HOURS)
    high = (_apply_published_criterion if published else _apply_guideline_criterion)(creatinine, baseline)
    true = expand_to_grid(cohort, creatinine, high, False)

    grid = cohort.build_hourly_rows()
    if _URINE in KIDNEY_RULES[rule]:
        urine, hour = _get_urine_rates(cohort, published), grid.second // HOUR
        summarise_rate = _compute_max_rate if published else _compute_mean_rate
        limit = _OLIGURIA_RATE if published else _OLIGURIA_RATE - _ROUNDING_TOLERANCE
        true |= summarise_rate(urine, Spans.from_width(grid.stay, hour, _OLIGURIA_HOURS)) < limit
        true |= summarise_rate(urine, Spans.from_width(grid.stay, hour, _ANURIA_HOURS)) == 0
    if _DIALYSIS in KIDNEY_RULES[rule]:
        dialysis = get_hourly_series(cohort, "ufilt_ind")
        true |= grid.second >= dialysis.select_measurements(dialysis.value > 0).first_second[grid.stay]
    if not published:  # a site without creatinine has no negative event, so every label would be 1
        true &= build_site_mask(cohort, cohort.find_sites_with("crea"))
    return encode_events(true, false=expand_to_grid(cohort, creatinine, ~np.isnan(baseline), False))


def _require_rule_inputs(cohort: Cohort, rule: str) -> None:
    require_measurements(cohort, ["crea"])
    sites = cohort.find_sites_with("crea")
    # The published code applies its rule to whatever a site has, and this rule is there to reproduce it.
    if absences := describe_missing_inputs(
        cohort, KIDNEY_RULES[rule], set() if rule == "published" else sites
    ):
        alternatives = [
            f"task.rule={name}"
            for name in ("no_dialysis", "creatinine_only")
            if not describe_missing_inputs(cohort, KIDNEY_RULES[name], sites)
        ]
        raise InputError(
            f"Kidney failure cannot be labelled by task.rule={rule}: {', and '.join(absences)}. "
            f"Choose {' or '.join(alternatives)}, which then applies to every site."
        )
    cohort.require_plausible_units(name for required in KIDNEY_RULES[rule] for name in required.concepts)


def _compute_prior_minimum(series: Series, hours: int) -> FloatArray:
    """For each value, the lowest of the hours t − hours … t − 1; NaN if there is none."""
    spans = Spans.from_width(series.stay, series.second // HOUR - 1, hours)
    return Windows(series, spans).compute_extrema(np.minimum, series.value)


def _apply_guideline_criterion(creatinine: Series, baseline: FloatArray) -> BoolArray:
    """Three times the baseline, or at least 4 mg/dL after an acute rise."""
    value = creatinine.value + _ROUNDING_TOLERANCE
    has_risen = (value >= _STAGE_1_RATIO * baseline) | (
        value - _compute_prior_minimum(creatinine, _RISE_HOURS) >= _STAGE_1_RISE
    )
    return (value >= _STAGE_3_RATIO * baseline) | ((value >= _HIGH_CREATININE) & has_risen)


def _apply_published_criterion(creatinine: Series, baseline: FloatArray) -> BoolArray:
    """As the guideline, but above 4 mg/dL, and a fall counts like a rise."""
    value = creatinine.value
    recent = Windows(creatinine, Spans.from_width(creatinine.stay, creatinine.second // HOUR, _RISE_HOURS))
    change = recent.compute_extrema(np.maximum, value) - recent.compute_extrema(np.minimum, value)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = value / baseline
    has_changed = (ratio >= _STAGE_1_RATIO) | (change >= _STAGE_1_RISE)
    return (ratio >= _STAGE_3_RATIO) | ((value > _HIGH_CREATININE) & has_changed)


def _get_urine_rates(cohort: Cohort, published: bool) -> Series:
    """One rate for each hour. For the guideline rule it is timed at the hour's last reading, not its end."""
    name = "rel_urine_rate"
    rates = get_hourly_series(cohort, name)
    if published or cohort.concepts[name].hourly_times or name not in cohort.series:
        return rates
    return replace(rates, second=cohort.series[name].second[is_last_of_hour(cohort.series[name])])


def _compute_max_rate(urine: Series, spans: Spans) -> FloatArray:
    return Windows(urine, spans).compute_extrema(np.maximum, urine.value)


def _compute_mean_rate(urine: Series, spans: Spans) -> FloatArray:
    """Each window's mean rate over time; NaN if the record began within it, or covers too little of it.

    A rate covers the hours since the previous one, as urine collects between readings.
    """
    windows = Windows(replace(urine, second=to_grid_hour(urine.second) * HOUR), spans)
    reading_hour = urine.second / HOUR
    cover = np.minimum(np.diff(reading_hour, prepend=0), _MAX_COVER_HOURS)
    cover[np.diff(urine.stay, prepend=-1) != 0] = 1
    hours, volume = windows.compute_sums(cover), windows.compute_sums(cover * urine.value)

    non_empty = np.flatnonzero(windows.count)
    first, width = windows.begin[non_empty], spans.width[non_empty]
    offset_hours = reading_hour[first] - (spans.hour[non_empty] - width)
    hours_before = np.maximum(
        cover[first] - offset_hours, 0
    )  # what the window's first rate covers before the window
    hours, volume = hours[non_empty] - hours_before, volume[non_empty] - hours_before * urine.value[first]
    has_begun = (first > urine.offsets[spans.stay[non_empty]]) | (offset_hours <= 1)
    known = has_begun & (hours >= _MIN_COVERAGE * width - _ROUNDING_TOLERANCE)

    mean = np.full(len(spans.stay), np.nan)
    mean[non_empty[known]] = volume[known] / hours[known]
    return mean
