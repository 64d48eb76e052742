"""The values of each concept and label, in the concept's unit, from a wide table or a long one."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.concepts import Concept
from icuboost.errors import InputError, require_choice
from icuboost.sources.table.column import Column
from icuboost.sources.table.grid import normalize_name
from icuboost.sources.table.layout import ColumnField
from icuboost.sources.table.numbers import parse_numbers
from icuboost.sources.table.stays import JoinedTable, StayIndex
from icuboost.sources.table.text_columns import parse_categories, parse_sex
from icuboost.sources.table.unit_names import find_conversion_terms, format_known_units
from icuboost.sources.table.vocabulary import ROLES, ColumnBinding, Vocabulary

_VOLUME_PATTERN = r"(?i).*\(ml\).*|(?:.*[_ ])?ml|volume"


@dataclass(frozen=True)
class Variable:
    """The non-missing cells of one concept or label."""

    target: str
    column: Column
    row_indexes: IntArray  # indexes into the joined table's rows
    values: pd.Series
    is_per_kg: BoolArray  # doses not yet multiplied by the patient's weight


def read_variables(table: JoinedTable, stays: StayIndex, unread: Counter[str]) -> Iterator[Variable]:
    """A target may be yielded more than once. A long table's unknown variables are counted in `unread`."""
    layout, all_indexes = table.layout, np.arange(len(table.stay), dtype=np.int32)
    for field in layout.list_fields():
        if field.binding.target not in ROLES:
            column, units = (
                table.select_cells(layout.file.get_column(field.index)),
                _get_unit_column(table, field),
            )
            yield _parse_variable(field.binding, column, all_indexes, units, table, stays)
    if not layout.is_long:
        return
    names, values = (
        table.select_cells(layout.get_column("variable")),
        table.select_cells(layout.get_column("value")),
    )
    units = table.select_cells(layout.get_column("unit")) if "unit" in layout else None
    units = _get_unit_column(table, layout.fields["value"][0]) or units
    order = np.argsort(names.codes.astype(np.min_scalar_type(len(names.texts))), kind="stable").astype(
        np.int32
    )
    ends = np.cumsum(np.bincount(names.codes, minlength=len(names.texts)))
    bindings_by_name = [layout.vocabulary.resolve_name(name) for name in names.texts]
    mapped = {binding.target for bindings in bindings_by_name for binding in bindings if binding.is_mapped}
    get_volume_rows = cache(lambda: _find_volume_rows(table))
    for name, bindings, row_indexes in zip(
        names.texts, bindings_by_name, np.split(order, ends[:-1]), strict=True
    ):
        selected = [
            binding
            for binding in bindings
            if binding.target not in ROLES and (binding.is_mapped or binding.target not in mapped)
        ]
        is_assumed = units is None and any(
            _assumes_other_unit(binding, layout.vocabulary) for binding in selected
        )
        if is_assumed and get_volume_rows()[row_indexes].all():
            unread[f"{name} (a volume in mL)"] += len(row_indexes)
            continue
        if not selected and not layout.vocabulary.is_ignored(name):
            unread[name] += len(row_indexes)
        for binding in selected:
            yield _parse_variable(
                binding,
                values.select_rows(row_indexes),
                row_indexes,
                units and units.select_rows(row_indexes),
                table,
                stays,
            )


def _assumes_other_unit(binding: ColumnBinding, vocabulary: Vocabulary) -> bool:
    """Whether a variable matches by its name alone, and would be read in a unit other than mL."""
    concept = vocabulary.concepts.get(binding.target)
    is_declared = binding.is_mapped or binding.unit or binding.target in vocabulary.units
    return (
        not is_declared
        and concept is not None
        and bool(concept.unit)
        and "mL" not in concept.unit.split("/")[0]
    )


def _find_volume_rows(table: JoinedTable) -> BoolArray:
    """A mask of the fluid balance rows, in which `Platelets` or `Dopamine` is an administered volume."""
    layout = table.layout
    value_name = layout.file.names[layout.fields["value"][0].index]
    is_volume = np.full(len(table.stay), re.fullmatch(_VOLUME_PATTERN, value_name) is not None)
    for index in layout.list_unmapped_indexes():
        column = table.select_cells(layout.file.get_column(index))
        is_volume |= column.to_cell_mask(column.match_pattern(_VOLUME_PATTERN))
    return is_volume


def _get_unit_column(table: JoinedTable, field: ColumnField) -> Column | None:
    """The unit column of `field`, such as rateuom for rate, or None."""
    layout, index = table.layout, table.layout.unit_columns.get(field.index)
    if index is None or (field.binding.target == "value" and layout.is_mapped("unit")):
        return None
    return table.select_cells(layout.file.get_column(index)).recode_values(
        layout.vocabulary.values.get("unit", {})
    )


def _parse_variable(
    binding: ColumnBinding,
    column: Column,
    row_indexes: IntArray,
    units: Column | None,
    table: JoinedTable,
    stays: StayIndex,
) -> Variable:
    vocabulary, target = table.layout.vocabulary, binding.target
    column, concept = column.recode_values(vocabulary.values.get(target, {})), vocabulary.concepts.get(target)
    is_per_kg = np.zeros(len(row_indexes), dtype=bool)
    if concept is not None and concept.is_text:
        values = pd.Series(parse_sex(column) if target == "sex" else parse_categories(column))
    elif concept is None or not concept.unit:
        if target in vocabulary.units:
            raise InputError(
                f"{target} has no unit. Remove dataset.units.{target}, or its entry in dataset.mapping."
            )
        values = pd.Series(
            parse_numbers(column, allow_boolean=concept is None or concept.kind == "indicator")
        )
    else:
        declared = vocabulary.units.get(target, binding.unit)
        if binding.unknown_unit and not declared and units is None:
            stays.notes.add_note(
                f"{target} is read in {concept.unit}, as the brackets in its name hold no known unit. If it "
                f"is in another, set dataset.units.{target}."
            )
        converted, is_per_kg = _convert_units(
            column, concept, declared, units, table.stay[row_indexes], stays
        )
        values = pd.Series(converted)
    valid_indexes = np.flatnonzero(values.notna())
    return Variable(
        target,
        column.select_rows(valid_indexes),
        row_indexes[valid_indexes],
        values.take(valid_indexes).reset_index(drop=True),
        is_per_kg[valid_indexes],
    )


def _convert_units(
    column: Column,
    concept: Concept,
    declared: str | Mapping[str, str],
    units: Column | None,
    stay: IntArray,
    stays: StayIndex,
) -> tuple[FloatArray, BoolArray]:
    """The converted values, and a mask of the per-kg ones. `units` takes precedence over `declared`."""
    has_single_unit = units is None and isinstance(declared, str)
    values = parse_numbers(column, unit=str(declared or concept.unit) if has_single_unit else "")
    terms = _get_declared_conversion(column, concept, declared, stays)
    terms = terms if len(terms) == 1 else terms[stay]
    if units is not None:
        cell_terms = _parse_cell_conversions(units, concept, ~np.isnan(values), bool(declared))
        terms = np.where(np.isnan(cell_terms), terms, cell_terms)
    factor, shift, is_per_kg = terms.T
    return values * factor + shift, np.broadcast_to(is_per_kg == 1, values.shape)


def _get_declared_conversion(
    column: Column, concept: Concept, declared: str | Mapping[str, str], stays: StayIndex
) -> FloatArray:
    """(factor, shift, is_per_kg) of `declared`: shape (1, 3), or (stays, 3) for units by site."""

    def get_terms(unit: str) -> tuple[float, float, bool]:
        if (terms := find_conversion_terms(unit or concept.unit, concept)) is None:
            raise InputError(
                f"{column.context.file}, column {column.name}: {concept.name} cannot be converted from "
                f"{unit!r}. Set dataset.units.{concept.name} to one of: {format_known_units(concept)}."
            )
        return terms

    if isinstance(declared, str):
        return np.array([get_terms(declared)])
    codes, sites = pd.factorize(stays.ids.get("site", pd.Series("table", stays.ids.index)))
    keys = [normalize_name(site) for site in sites]
    for site in declared:
        if normalize_name(site) not in keys:
            require_choice(f"A site under units.{concept.name}", site, list(sites))
    by_site = {normalize_name(site): unit for site, unit in declared.items()}
    return np.array([get_terms(by_site.get(key, "")) for key in keys])[codes]


def _parse_cell_conversions(
    units: Column, concept: Concept, has_value: BoolArray, has_default: bool
) -> FloatArray:
    """(factor, shift, is_per_kg) of each cell's unit, shape (cells, 3); NaN without a unit."""
    terms = np.array([find_conversion_terms(text, concept) or (np.nan,) * 3 for text in units.texts])
    is_unknown = np.isnan(terms[:, 0])
    units.reject_cells(
        units.to_cell_mask(is_unknown & ~units.missing_mask) & has_value,
        f"is not a known unit of {concept.name} ({format_known_units(concept)}). Map it to one in "
        f"dataset.mapping, as in `values: {{unit: {{YOURS: {concept.unit}}}}}`. If the column names wards, "
        f"set dataset.columns.ward={units.name}.",
    )
    is_converted = ~is_unknown & (terms != (1, 0, 0)).any(axis=1)
    if not has_default and (units.to_cell_mask(is_converted) & has_value).any():
        units.reject_cells(
            units.to_cell_mask(is_unknown) & has_value,
            f"gives no unit for {concept.name}, and other rows are not in {concept.unit}. Set the "
            f"unit of such rows with dataset.units.{concept.name}=UNIT.",
        )
    return terms[units.codes]
