"""The assignment of a file's columns to roles, concepts and labels."""

from dataclasses import dataclass, replace

import numpy as np

from icuboost.errors import InputError, format_list
from icuboost.sources.table.column import Column
from icuboost.sources.table.file import TableFile
from icuboost.sources.table.grid import normalize_name
from icuboost.sources.table.numbers import is_numeric
from icuboost.sources.table.text_columns import SEX_MAPPING_HINT
from icuboost.sources.table.vocabulary import (
    ID_ROLES,
    LONG_FORMAT_ROLES,
    OPTIONAL_TIME_ROLES,
    ROLES,
    ColumnBinding,
    Vocabulary,
    rank_time_name,
)


@dataclass(frozen=True)
class ColumnField:
    index: int
    binding: ColumnBinding


class TableLayout:
    def __init__(self, file: TableFile, vocabulary: Vocabulary) -> None:
        self.file, self.vocabulary, self.name = file, vocabulary, file.context.file
        fields_by_target: dict[str, list[ColumnField]] = {}
        for index, name in enumerate(file.names):
            for binding in vocabulary.resolve_name(name):
                fields_by_target.setdefault(binding.target, []).append(ColumnField(index, binding))
        self.is_timed_by_start = False  # whether start_time replaces a missing time column
        self.is_long = "variable" in fields_by_target and "value" in fields_by_target
        self.fields = {
            target: self._select_fields(target, fields)
            for target, fields in fields_by_target.items()
            if (self.is_long or target not in LONG_FORMAT_ROLES) and not self._is_skipped_field(fields[0])
        }
        if "time" not in self.fields and "date" in self.fields:
            (date,) = self.fields.pop("date")
            self.fields["time"] = [replace(date, binding=replace(date.binding, target="time", unit="days"))]
        # A wide table may have a unit column for each value column, such as lact_unit.
        indexes = {normalize_name(name): index for index, name in enumerate(file.names)}
        self.unit_columns = {
            field.index: indexes[key]
            for field in self.list_fields()
            for suffix in ("unit", "units", "uom")
            if (key := normalize_name(file.names[field.index]) + suffix) in indexes
        }
        self._consume_units_row()

    def __contains__(self, target: str) -> bool:
        return target in self.fields

    def is_mapped(self, role: str) -> bool:
        return role in self and self.fields[role][0].binding.is_mapped

    def list_fields(self) -> list[ColumnField]:
        return [field for fields in self.fields.values() for field in fields]

    def get_column(self, role: str) -> Column:
        column = self.file.get_column(self.fields[role][0].index)
        return column.recode_values(self.vocabulary.values.get(role, {}))

    def list_unmapped_indexes(self) -> list[int]:
        """The indexes of the columns that have no binding and are not ignored by the mapping."""
        used = {field.index for field in self.list_fields()} | {*self.unit_columns.values()}
        used_names = {normalize_name(self.file.names[index]) for index in used}
        return [
            index
            for index, name in enumerate(self.file.names)
            if normalize_name(name) not in used_names and not self.vocabulary.is_ignored(name)
        ]

    def require_column(self, *roles: str, example: str) -> None:
        """Raise InputError unless at least one of `roles` has a column."""
        if not any(role in self for role in roles):
            raise InputError(
                f"{self.name} has no column {example}. Its columns are: {format_list(self.file.names, 30)}. "
                f"Map one with dataset.columns.{roles[0]}=COLUMN."
            )

    def _select_fields(self, target: str, fields: list[ColumnField]) -> list[ColumnField]:
        """Mapped columns take precedence over those matched by name. Only the mapping can pool columns."""
        fields = [field for field in fields if field.binding.is_mapped] or fields
        if target in OPTIONAL_TIME_ROLES and not fields[0].binding.is_mapped:
            return [min(fields, key=lambda field: rank_time_name(target, self.file.names[field.index]))]
        first, *others = fields
        others = [field for field in others if not self.file.are_columns_equal(first.index, field.index)]
        names = [self.file.names[field.index] for field in (first, *others)]
        is_pooled = (
            first.binding.is_mapped
            and target not in ROLES
            and len({*map(normalize_name, names)}) == len(names)
        )
        if others and not is_pooled:
            descriptions = " and ".join(
                f"{field.index + 1} ({self.file.names[field.index]})" for field in fields
            )
            raise InputError(
                f"{self.name}: columns {descriptions} differ, but each maps to {target}. Rename or remove "
                f"one, or choose one with dataset.columns.{target}=COLUMN."
            )
        return [first, *others]

    def _is_skipped_field(self, field: ColumnField) -> bool:
        """Skip a non-numeric label column or a numeric sex column, unless the mapping refers to it."""
        target, vocabulary = field.binding.target, self.vocabulary
        is_requested = (
            field.binding.is_mapped or target in vocabulary.values or target in vocabulary.declared_labels
        )
        if is_requested or target not in (*vocabulary.labels, "sex", "death_time"):
            return False
        column = self.file.get_column(field.index)
        if target == "death_time":  # a 0/1 flag is read as an ordinary stay column
            return bool(
                (column.match_tokens("0", "1") | column.missing_mask).all() and column.match_tokens("0").any()
            )
        if target != "sex":
            return not is_numeric(column, allow_boolean=True)
        is_coded = is_numeric(column) and not column.missing_mask.all()
        if is_coded:
            self.file.context.notes.add_note(f"The column of sex holds numbers. {SEX_MAPPING_HINT}")
        return is_coded

    def _consume_units_row(self) -> None:
        """Treat the first row as part of the header if it has no number, and has units or no ids."""
        cells = {field: self.file.get_column(field.index, slice(1)) for field in self.list_fields()}
        units = {
            field: cell.texts[0].strip("()[] ") for field, cell in cells.items() if not cell.missing_mask[0]
        }
        known_units = {
            field: unit
            for field, unit in units.items()
            if self.vocabulary.is_unit(unit, field.binding.target)
        }
        has_id = any(field.binding.target in ID_ROLES for field in units)
        has_number = any(cell.match_pattern(r"[-+<>]?[0-9][-0-9.,:/ T]*").any() for cell in cells.values())
        if has_number or (has_id and not known_units) or len(self.file) == 1:
            return
        self.file.filter_rows(np.arange(len(self.file)) > 0)
        for target, fields in self.fields.items():
            declared_units = units if target in self.vocabulary.concepts else known_units
            self.fields[target] = [
                replace(
                    field,
                    binding=replace(field.binding, unit=declared_units.get(field) or field.binding.unit),
                )
                for field in fields
            ]
