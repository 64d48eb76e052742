"""The user's own tables: CSV, TSV, Excel or Parquet, wide or long."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort
from icuboost.errors import InputError, require, require_choice
from icuboost.sources.table.assembly import build_table_cohort
from icuboost.sources.table.file import TableFile, read_table_file
from icuboost.sources.table.frame import FRAME_PLACEHOLDER, read_table_frame
from icuboost.sources.table.mapping import TableMapping, load_mapping
from icuboost.sources.table.notes import ReaderNotes
from icuboost.sources.table.read_options import ReadOptions
from icuboost.sources.table.vocabulary import Vocabulary
from icuboost.sources.table.workbook import SheetSelection


@dataclass(frozen=True, kw_only=True)
class TableDataset:
    path: str | None
    sheet: str | None
    static: str | None
    static_sheet: str | None
    mapping: str | None
    columns: dict[str, Any]
    units: dict[str, Any]
    labels: list[str]
    task_label: str | None
    patient_ids: str | None
    long_gaps: str | None
    encoding: str
    separator: str | None
    short_rows: str | None
    decimal: str | None
    missing: list[str]
    censored: str | None
    unreadable: str | None
    date_order: str | None
    timezone: str | None
    repeated_hour: str | None
    static_encoding: str | None = None
    running_totals: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        require(bool(self.path), "dataset.path", self.path, "a CSV, TSV, Excel or Parquet file")
        if self.patient_ids is not None:
            require_choice("dataset.patient_ids", self.patient_ids, ("global", "per_site"))
        if self.long_gaps is not None:
            require_choice("dataset.long_gaps", self.long_gaps, ("split", "keep"))
        has_static_file = bool(self.static) or self.static_encoding is None
        require(has_static_file, "dataset.static", self.static, "set with dataset.static_encoding")
        self._get_static_read_options()
        self._load_mapping()

    def load(
        self, concepts: Mapping[str, Concept], frames: Mapping[str, pd.DataFrame] | None = None
    ) -> Cohort:
        """`frames` replace the files of the settings `dataset.path` and `dataset.static`."""
        vocabulary = Vocabulary(self._load_mapping(), concepts, self.task_label)
        names, notes = vocabulary.header_names, ReaderNotes()
        path, static_path = (Path(str(value)).expanduser() for value in (self.path, self.static or self.path))
        is_one_file = path == static_path

        def read_table(path: Path, keyword: str, options: ReadOptions, sheet: SheetSelection) -> TableFile:
            if str(path) != FRAME_PLACEHOLDER:
                return read_table_file(path, options, expected=names, sheet=sheet, notes=notes)
            key = "dataset.path" if keyword == "dataset" else "dataset.static"
            if sheet.name is not None:
                raise InputError(f"A DataFrame has no sheets. Remove {sheet.setting}={sheet.name}.")
            if not frames or key not in frames:
                raise InputError(
                    f"{key} was a DataFrame, which a config does not store. Pass it again from Python, "
                    f"with {keyword}=DataFrame, or save it to a file and add {key}=FILE."
                )
            return read_table_frame(
                frames[key], f"the {keyword} DataFrame", options, expected=names, notes=notes
            )

        sheet = SheetSelection(self.sheet, "dataset.sheet", self.static_sheet if is_one_file else None)
        timed, static = read_table(path, "dataset", self._get_read_options(), sheet), None
        if self.static or self.static_sheet:
            sheet = SheetSelection(
                self.static_sheet, "dataset.static_sheet", self.sheet if is_one_file else None
            )
            static = read_table(static_path, "static", self._get_static_read_options(), sheet)
        return build_table_cohort(timed, static, vocabulary, self.patient_ids, self.long_gaps)

    def _get_read_options(self) -> ReadOptions:
        names = (option.name for option in fields(ReadOptions) if option.name != "encoding_setting")
        return ReadOptions(**{name: getattr(self, name) for name in names})

    def _get_static_read_options(self) -> ReadOptions:
        encoding = self.static_encoding or self.encoding
        return replace(
            self._get_read_options(), encoding=encoding, encoding_setting="dataset.static_encoding"
        )

    def _load_mapping(self) -> TableMapping:
        sections = ("columns", "units", "labels", "running_totals")
        return load_mapping(self.mapping, {name: getattr(self, name) for name in sections})
