"""A cohort from data frames of raw measurements, for callers in Python."""

from collections.abc import Iterator, Mapping

import pandas as pd

from icuboost.cohort.builder import Measurements, build_cohort
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import DEATH_HOUR, Cohort, Exclusion
from icuboost.cohort.misplaced_times import MISPLACED_TIME, find_misplaced_times
from icuboost.cohort.stays import GRID_BOUND_COLUMNS, ID_COLUMNS, as_ids, to_hours, to_numbers
from icuboost.cohort.tolerance import check_unusable_count
from icuboost.cohort.units import find_conversion
from icuboost.errors import InputError, format_list, require_choice

_KEY_COLUMNS = ("stay_id", "hour")
_TIME_COLUMNS = ("hour", "end_hour", DEATH_HOUR)


def build_cohort_from_frames(
    measurements: pd.DataFrame,
    stays: pd.DataFrame | None,
    units: Mapping[str, str],
    concepts: Mapping[str, Concept],
) -> Cohort:
    """The arguments are those of `PortableModel.predict`."""
    _require_keys(measurements)
    for name in units:
        require_choice("A key of units", name, concepts)
    measurements, exclusions = _drop_unusable_rows(measurements)
    stay, ids = pd.factorize(measurements["stay_id"])
    times = {name: to_hours(measurements[name]).to_numpy() for name in _TIME_COLUMNS if name in measurements}
    hour, end_hour = times["hour"], times.get("end_hour")
    columns = dict(_iterate_variables(measurements))
    timed = {
        name: Measurements(
            stay[values.index],
            hour[values.index],
            _convert_units(values, concepts[name], units),
            end_hour=None if end_hour is None else end_hour[values.index],
        )
        for name, values in columns.items()
        if name in concepts
    }
    # A row without values still belongs to the stay, as in any hourly table.
    span = pd.Series(hour).groupby(stay).agg(first_hour="min", last_hour="max")
    table = span.assign(stay_id=ids, first_hour=span["first_hour"].clip(lower=0))
    # A stay with nothing but history has no end, rather than an impossible one.
    table["last_hour"] = table["last_hour"].where(table["last_hour"] >= 0)
    if DEATH_HOUR in times:
        table[DEATH_HOUR] = pd.Series(times[DEATH_HOUR]).groupby(stay).min()
    stay_columns = [] if stays is None else list(stays)
    if stays is not None:
        table = _merge_stays(table, stays, units, concepts)
    known = (*concepts, *ID_COLUMNS, *GRID_BOUND_COLUMNS, DEATH_HOUR)
    unknown = [name for name in (*columns, *stay_columns) if name not in known]
    notes = [f"Ignored, as they are no concepts: {format_list(unknown, 40)}."] if unknown else []
    return build_cohort("measurements", table, timed, concepts, exclusions, notes)


def _drop_unusable_rows(measurements: pd.DataFrame) -> tuple[pd.DataFrame, list[Exclusion]]:
    """Keep the rows with a stay_id, converted to text, and a plausible hour. Reset the index."""
    measurements = measurements.reset_index(drop=True)
    ids = as_ids(measurements["stay_id"])
    has_no_id = ids.isna().to_numpy()
    finding, remedy = "rows of the measurements have no stay_id", "Give a stay_id on every row."
    check_unusable_count(int(has_no_id.sum()), len(ids), finding, remedy)
    is_misplaced = find_misplaced_times(
        pd.factorize(ids)[0],
        to_hours(measurements["hour"]).to_numpy(),
        "rows of the measurements",
        "hour must be the number of hours since admission.",
    )
    exclusions = [
        Exclusion(reason, int(is_dropped.sum()), "measurements")
        for reason, is_dropped in (("without a stay_id", has_no_id), (MISPLACED_TIME, is_misplaced))
        if is_dropped.any()
    ]
    return measurements.assign(stay_id=ids)[~(has_no_id | is_misplaced)].reset_index(drop=True), exclusions


def _require_keys(measurements: pd.DataFrame) -> None:
    if not isinstance(measurements, pd.DataFrame) or not set(_KEY_COLUMNS) <= set(measurements):
        raise InputError("The measurements must be a data frame with the columns stay_id and hour.")
    if measurements.columns.has_duplicates:
        duplicates = format_list(measurements.columns[measurements.columns.duplicated()].unique().map(str))
        raise InputError(f"measurements has two columns of one name: {duplicates}. Merge or rename them.")
    if measurements.empty:
        raise InputError("measurements is empty. It needs at least one row.")
    if measurements["hour"].dtype.kind not in "fiu":
        raise InputError(f"hour must be a number of hours since admission, not {measurements['hour'].dtype}.")


def _iterate_variables(measurements: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """Each variable's values, indexed by row, from long or wide format."""
    if not {"concept", "value"} <= set(measurements):
        yield from measurements.drop(columns=["stay_id", *_TIME_COLUMNS], errors="ignore").items()
        return
    if "unit" in measurements:
        raise InputError(
            "The column unit of measurements is not read. Drop it, and pass units={concept: unit}."
        )
    yield from measurements["value"].groupby(measurements["concept"])


def _convert_units(values: pd.Series, concept: Concept, units: Mapping[str, str]) -> pd.Series:
    if concept.name not in units:
        return values
    return find_conversion(units[concept.name], concept)(to_numbers(values, concept))


def _merge_stays(
    table: pd.DataFrame, stays: pd.DataFrame, units: Mapping[str, str], concepts: Mapping[str, Concept]
) -> pd.DataFrame:
    if "stay_id" in stays:
        stays = stays.assign(stay_id=as_ids(stays["stay_id"]).array).dropna(subset="stay_id")
    if "stay_id" not in stays or stays["stay_id"].duplicated().any():
        raise InputError("stays needs the column stay_id, and one row for each stay.")
    concept_columns = [name for name in stays if name in concepts]
    if timed := [name for name in concept_columns if concepts[name].kind != "static"]:
        raise InputError(
            f"{format_list(timed)} in stays can change with time. Move those columns to measurements."
        )
    stays = stays.assign(
        **{name: _convert_units(stays[name], concepts[name], units) for name in concept_columns}
    )
    if not table["stay_id"].isin(stays["stay_id"]).all():
        missing_ids = table["stay_id"][~table["stay_id"].isin(stays["stay_id"])]
        raise InputError(
            f"stays has no row for {format_list(missing_ids, 5)}. Use the same stay_id values in both frames."
        )
    overridden = [name for name in (*GRID_BOUND_COLUMNS, DEATH_HOUR) if name in stays and name in table]
    return table.drop(columns=overridden).merge(stays, "left", "stay_id")
