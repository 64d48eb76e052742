"""The table of stays: its identifiers, its order and its static values."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from icuboost.arrays import FloatArray, IntArray
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import DEATH_HOUR, Exclusion
from icuboost.cohort.tolerance import check_unusable_count
from icuboost.errors import InputError, format_list

ID_COLUMNS = ("stay_id", "patient_id", "site", "environment")
GRID_BOUND_COLUMNS = ("first_hour", "last_hour")

_FLOAT_ID_PATTERN = r"-?(0|[1-9][0-9]*)\.0+"
_SCIENTIFIC_ID_PATTERN = r"-?[1-9]([.,][0-9]+)?[eE]\+[0-9]{2}"
_ROUND_ID_PATTERN = r"[1-9](\.[0-9]{1,2})?e\+0[0-9]"  # R writes 100000 as 1e+05, without loss
_ID_REMEDY = "Export the ids from their source again, as integers or text."


def normalise_stays(
    stays: pd.DataFrame, dataset: str, concepts: Mapping[str, Concept]
) -> tuple[pd.DataFrame, IntArray, list[Exclusion]]:
    """The stays in order of their id, each given stay's new index or −1, and the counts of those dropped."""
    if stays.empty:
        raise InputError(f"The dataset {dataset} has no stays. Check dataset.path.")
    stays = stays.reset_index(drop=True)
    new_index, exclusions = np.full(len(stays), -1, dtype=np.int32), []
    for column in ("stay_id", "patient_id", "site"):
        if column in stays:
            stays[column] = as_ids(stays[column])
            if missing_count := int(stays[column].isna().sum()):
                remedy = f"Check which column is read as {column}, or fill it in."
                check_unusable_count(missing_count, len(stays), f"stays have no {column}", remedy)
                exclusions.append(Exclusion(f"no {column}", missing_count, "stays"))
                stays = stays[stays[column].notna()]
    stays = stays.assign(**_build_id_columns(stays, dataset))
    for column in GRID_BOUND_COLUMNS:
        stays[column] = to_hours(stays[column]) if column in stays else np.nan
    if DEATH_HOUR in stays:
        stays[DEATH_HOUR] = to_hours(stays[DEATH_HOUR])
    for name in stays.columns.intersection(list(concepts)):
        if concepts[name].kind == "static":
            stays[name] = _convert_static_column(stays[name], concepts[name])
    leading = [*ID_COLUMNS, *GRID_BOUND_COLUMNS]
    stays = stays[leading + sorted(stays.columns.difference(leading))].sort_values("stay_id")
    new_index[stays.index] = np.arange(len(stays))
    return stays.reset_index(drop=True), new_index, exclusions


def to_hours(column: pd.Series) -> pd.Series:
    if column.dtype.kind not in "mMb":
        with suppress(TypeError, ValueError):
            return column.astype("Float64").astype(np.float64)
    raise InputError(f"{column.name} must be a number of hours since admission, not {column.dtype}.")


def normalise_label_name(name: str) -> str:
    """Return the cohort's name for a column that is not a concept."""
    return "_".join(name.lower().split())


def as_ids(values: pd.Series) -> pd.Series:
    """Identifiers as text, with the same index; missing where a value is missing or blank.

    7, 7.0 and "7.0" are one id, while "007", "1.10" and "1e3" stay as written. Raises InputError for ids
    that have lost digits in a float type or in scientific notation.
    """
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, distinct = values.cat.codes.to_numpy(), pd.Series(values.cat.categories)
    else:
        codes, uniques = pd.factorize(values.array)
        distinct = pd.Series(uniques)
    column = "An id column" if values.name is None else str(values.name)
    if distinct.dtype.kind in "iu":
        text = distinct.astype("str")
    elif distinct.dtype.kind == "f":
        text = _format_float_ids(distinct.to_numpy(), column)
    else:
        text = _normalise_text_ids(distinct.astype("str").str.strip(), column)
    return pd.Series(text.array.take(codes, allow_fill=True), values.index, name=values.name)


def _format_float_ids(numbers: FloatArray, column: str) -> pd.Series:
    exponent = np.finfo(numbers.dtype).nmant + 1
    # 2**exponent itself is ambiguous, because the next integer is rounded to it.
    if (is_inexact := np.abs(numbers) >= 2.0**exponent).any():
        raise InputError(
            f"{column} is stored as {numbers.dtype}, which cannot distinguish ids of 2**{exponent} or more, "
            f"such as {numbers[is_inexact][0]:.0f}. {_ID_REMEDY}"
        )
    text = pd.Series(np.where(numbers % 1 == 0, numbers.astype(np.int64).astype(str), numbers.astype(str)))
    return text.astype("str")


def _normalise_text_ids(text: pd.Series, column: str) -> pd.Series:
    is_scientific = text.str.fullmatch(_SCIENTIFIC_ID_PATTERN)
    is_float = is_scientific | text.str.fullmatch(_FLOAT_ID_PATTERN)
    if is_float.any():
        scientific_ids = text[is_scientific]
        digit_count = scientific_ids.str.replace(r"[eE].*|\D", "", regex=True).str.len()
        exponent = scientific_ids.str.replace(r".*\+", "", regex=True).astype(np.int64)
        is_rounded = (digit_count <= exponent) & ~scientific_ids.str.fullmatch(_ROUND_ID_PATTERN)
        if is_rounded.any():
            raise InputError(
                f"{column} holds {scientific_ids[is_rounded].iloc[0]}, an id that a spreadsheet "
                "or a float format "
                f"has rounded, so different ids may have merged. {_ID_REMEDY}"
            )
        numbers = text[is_float].str.replace(",", ".").astype(np.float64).to_numpy()
        text = text.copy()
        text[is_float] = _format_float_ids(numbers, column).array
    return text.mask(text == "")


def to_categories(values: pd.Series, concept: Concept) -> pd.Categorical:
    """Text as categories, whatever its padding and letter case. The concept's known ones are always there."""
    codes, texts = pd.factorize(values)
    spellings = {known.casefold(): known for known in concept.categories}
    folded = [str(text).strip().casefold() for text in texts]
    names = [spellings.get(text, text) for text in folded]
    categories = pd.Index(sorted({*concept.categories, *names} - {""}), dtype="str")
    # Missing values have the code −1, which selects the appended −1.
    return pd.Categorical.from_codes(np.append(categories.get_indexer(names), -1)[codes], categories)


def to_numbers(values: pd.Series, concept: Concept) -> pd.Series:
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{concept.name} must hold numbers: {error}.") from error


def _convert_static_column(values: pd.Series, concept: Concept) -> pd.Series:
    if concept.is_text:
        return pd.Series(to_categories(values, concept), values.index).astype("str")
    return to_numbers(values, concept).replace([np.inf, -np.inf], np.nan)


def _build_id_columns(stays: pd.DataFrame, dataset: str) -> dict[str, pd.Series]:
    stay_id = stays["stay_id"]
    if stay_id.duplicated().any():
        repeated = format_list(stay_id[stay_id.duplicated()].unique(), max_count=5)
        raise InputError(f"Each stay needs one row and a unique stay_id, but these repeat: {repeated}.")
    patient_id = stays.get("patient_id", stay_id)
    site = stays["site"] if "site" in stays else pd.Series(dataset, stays.index, dtype="str")
    environment = stays["environment"].astype("str").fillna("unknown") if "environment" in stays else site
    if (site.groupby(environment).nunique() > 1).any():
        environment = site + "-" + environment
    return dict(zip(ID_COLUMNS, (stay_id, patient_id, site, environment), strict=True))
