"""The assignment of the dynamic and static tables' rows to stays."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, IntArray
from icuboost.cohort.data import Exclusion
from icuboost.cohort.tolerance import check_unusable_count
from icuboost.errors import InputError, format_list
from icuboost.sources.table.column import Column
from icuboost.sources.table.layout import TableLayout
from icuboost.sources.table.text_columns import parse_group_names, parse_identifiers
from icuboost.sources.table.vocabulary import ID_ROLES

CONFLICTING_VALUES = "conflicting values"
# Some errors are more likely in long, transferred or treated stays, so many exclusions would bias the cohort.
_MAX_SELECTED_STAYS, _MAX_SELECTED_FRACTION = 3, 0.05
_MIN_SITE_COUNT = 5  # the minimum of unusable rows or stays for the per-site check


@dataclass(frozen=True)
class JoinedTable:
    """The dynamic or static table, with the stay index of each joined row."""

    layout: TableLayout
    rows: IntArray | None  # the indexes of the joined rows; None for all, in file order
    stay: IntArray

    def select_cells(self, column: Column) -> Column:
        return column if self.rows is None else column.select_rows(self.rows)


class StayIndex:
    """`ids` has one row per stay, with the id columns of the files."""

    def __init__(self, dynamic: TableLayout, static: TableLayout | None, patient_ids: str | None) -> None:
        self.notes = dynamic.file.context.notes
        self.exclusion_counts: Counter[tuple[str, str]] = Counter()  # by reason and unit
        self.per_site = patient_ids == "per_site"
        keys = self._read_keys(dynamic)
        stay = keys.groupby(list(keys), observed=True).ngroup().to_numpy(np.int32)
        self.ids = (
            keys.take(_find_first_indexes(stay, int(stay.max()) + 1)).astype("str").reset_index(drop=True)
        )
        self.dynamic = JoinedTable(dynamic, None, stay)
        self.static: JoinedTable | None = None
        self.excluded = np.zeros(len(self.ids), dtype=bool)
        self._joins_patients = False
        self._segment = np.zeros(len(self.ids), dtype=np.int64)
        if static is not None:
            self._join_static_table(static)
        if patient_ids is None:
            self._require_one_site_per_id()
        elif "site" not in self.ids:
            raise InputError(
                "dataset.patient_ids needs a column named site. Add one, or unset dataset.patient_ids."
            )

    def __len__(self) -> int:
        return len(self.ids)

    def iterate_tables(self) -> Iterator[JoinedTable]:
        yield from filter(None, (self.dynamic, self.static))

    def describe_stay(self, stay: int) -> str:
        kind = "stay_id" if "stay_id" in self.ids else "patient_id"
        return f"{kind.removesuffix('_id')} {self.ids[kind][stay]}"

    def exclude_stays(self, unusable: BoolArray, reason: str, message: str) -> None:
        """Exclude and count stays. `reason` is stored; `message` may quote a cell, and names the remedy."""
        if count := int((unusable & ~self.excluded).sum()):
            self.excluded = self.excluded | unusable
            _check_unusable(self.excluded, self.ids, "stays are unusable", message)
            self.record_exclusion(Exclusion(reason, count, "stays"), message)

    def exclude_selective(
        self, unusable: BoolArray, reason: str, message: str, at_risk_count: int = 0
    ) -> None:
        """`exclude_stays` with a stricter limit, for errors that correlate with the clinical course.

        `at_risk_count` is the limit's denominator; 0 means all stays.
        """
        count, total = int(unusable.sum()), at_risk_count or len(self)
        description = f"stays are unusable ({reason}), and dropping them would bias the cohort"
        check_unusable_count(count, total, description, message)
        if count > max(_MAX_SELECTED_STAYS, _MAX_SELECTED_FRACTION * total):
            raise InputError(f"{count:,} of {total:,} {description}. {message}")
        self.exclude_stays(unusable, reason, message)

    def record_exclusion(self, exclusion: Exclusion, message: str) -> None:
        """Count `exclusion`. A private note gives the location of the first one for each reason."""
        key = exclusion.reason, exclusion.unit
        if key not in self.exclusion_counts:
            self.notes.private.append(f"First exclusion ({exclusion.reason}): {message}")
        self.exclusion_counts[key] += exclusion.count

    def list_exclusions(self) -> list[Exclusion]:
        return [Exclusion(reason, count, unit) for (reason, unit), count in self.exclusion_counts.items()]

    def is_per_patient(self, table: JoinedTable) -> bool:
        """Whether each row of `table` is joined to all stays of a patient."""
        return table is self.static and (self._joins_patients or bool(self._segment.any()))

    def reduce_per_stay(self, column: Column, values: pd.Series, stay: IntArray) -> pd.Series:
        """Reduce per-cell `values` to one per stay. A stay with conflicting values is excluded."""
        stay_values, conflicts = find_stay_values(values, stay, len(self))
        if conflicts is not None:
            first, other = conflicts
            counts = pd.Series(values.array).groupby(stay).nunique().reindex(range(len(self)), fill_value=0)
            message = column.format_error(
                first,
                f"differs from {column.quote_cell(other)} in {column.describe_row(other)}, and "
                f"{self.describe_stay(stay[first])} can have only one such value. If these are two stays, "
                "give every "
                "row its stay_id.",
            )
            self.exclude_selective(counts.to_numpy() > 1, CONFLICTING_VALUES, message)
        return stay_values

    def split_stays(self, segment: IntArray) -> None:
        """Split stays by `segment`: each dynamic row's 0-based segment index within its stay."""
        counts = np.zeros(len(self), dtype=np.int64)
        np.maximum.at(counts, self.dynamic.stay, segment + 1)
        starts, old = np.cumsum(counts) - counts, np.repeat(np.arange(len(self)), counts)
        self.ids, self._segment = self.ids.take(old).reset_index(drop=True), np.arange(len(old)) - starts[old]
        self.excluded = self.excluded[old]
        self.dynamic = JoinedTable(self.dynamic.layout, None, starts[self.dynamic.stay] + segment)
        if self.static is not None:
            pairs = pd.DataFrame({"old": self.static.stay, "row": self.static.rows})
            pairs = pairs.merge(pd.DataFrame({"old": old, "stay": np.arange(len(old))}))
            self.static = JoinedTable(self.static.layout, pairs["row"].to_numpy(), pairs["stay"].to_numpy())

    def get_patient_ids(self) -> pd.Series:
        patient = self.ids["patient_id" if "patient_id" in self.ids else "stay_id"]
        return self.ids["site"] + ":" + patient if self.per_site else patient

    def build_unique_ids(self) -> pd.DataFrame:
        """Ids that are unique across sites: a prefix is added only where they are not."""
        ids = self.ids
        patient = ids["patient_id"] if "patient_id" in ids else ids["stay_id"]
        stay = ids.get("stay_id", patient)
        site = ids.get("site", pd.Series("", ids.index))
        stay = stay.where(self._segment == 0, stay + "#" + pd.Series(self._segment + 1).astype("str"))
        if pd.concat([site, stay], axis=1).duplicated().any():
            self.notes.add_note("A stay_id occurs under several patients, so it counts within each patient.")
            stay = patient + ":" + stay
        if self.per_site or stay.duplicated().any():
            stay = site + ":" + stay
        return ids.assign(stay_id=stay, patient_id=self.get_patient_ids())

    def _read_keys(self, layout: TableLayout) -> pd.DataFrame:
        """The ids of each row. Rows that lack one are dropped from the file, and counted."""
        layout.require_column("patient_id", "stay_id", example="patient_id or stay_id")
        columns = {name: layout.get_column(name) for name in ID_ROLES if name in layout}
        keys = pd.DataFrame({name: _parse_id_column(name, column) for name, column in columns.items()})
        unusable = np.zeros(len(keys), dtype=bool)
        for name, column in columns.items():
            if (is_missing := keys[name].isna().to_numpy() & ~unusable).any():
                unusable |= is_missing
                index, count = int(np.argmax(is_missing)), int(is_missing.sum())
                message = column.format_error(
                    index, f"is no id. Fill it in, or name the right column in dataset.columns.{name}."
                )
                _check_unusable(unusable, keys, "rows lack an id", message)
                self.record_exclusion(Exclusion(f"without a {name}", count, "rows"), message)
        layout.file.filter_rows(~unusable)
        return keys[~unusable].reset_index(drop=True) if unusable.any() else keys

    def _join_static_table(self, static: TableLayout) -> None:
        static_keys = self._read_keys(static).astype("str")
        join_columns = [name for name in ID_ROLES if name in static_keys and name in self.ids]
        if not {*join_columns} - {"site"}:
            raise InputError(
                f"{static.name} and {self.dynamic.layout.name} have no id in common. Give both a column "
                "patient_id, or both a column stay_id."
            )
        self._require_unique_join_keys(join_columns, static)
        dynamic_keys, static_keys = self.ids[join_columns], static_keys[join_columns]
        if "site" in join_columns:
            dynamic_keys, static_keys = (
                keys.assign(site=keys["site"].str.lower()) for keys in (dynamic_keys, static_keys)
            )
        pairs = static_keys.reset_index(names="row").merge(
            dynamic_keys.reset_index(names="stay"), on=join_columns
        )
        self.static = JoinedTable(static, pairs["row"].to_numpy(), pairs["stay"].to_numpy())
        self._joins_patients = "stay_id" not in join_columns
        if static_only_count := len(static_keys.drop(pairs["row"].unique()).drop_duplicates()):
            self.exclusion_counts["only in the static table", "stays"] = static_only_count
        added_columns = [name for name in ID_ROLES if name in static and name not in self.ids]
        if len(unmatched := self.ids.index.difference(pairs["stay"])):
            self._handle_unmatched_stays(unmatched, static_keys, added_columns, static)
        for name in added_columns:
            column = self.static.select_cells(static.get_column(name))
            self.ids[name] = self.reduce_per_stay(
                column, pd.Series(_parse_id_column(name, column)), self.static.stay
            ).astype("str")

    def _require_unique_join_keys(self, join_columns: list[str], static: TableLayout) -> None:
        """Raise InputError if `join_columns` would join one static row to several patients."""
        ids = self.ids
        if "stay_id" in join_columns:
            is_ambiguous = ids.duplicated(join_columns).any()
        else:
            is_ambiguous = (
                self.per_site and "site" in ids and ids.groupby(join_columns)["site"].nunique().max() > 1
            )
        if is_ambiguous:
            missing_columns = " and ".join(name for name in ids if name not in join_columns)
            raise InputError(
                f"{static.name} needs a column {missing_columns}, since its {join_columns[-1]} alone "
                f"matches several stays in {self.dynamic.layout.name}."
            )

    def _handle_unmatched_stays(
        self, unmatched: pd.Index, static_keys: pd.DataFrame, added_columns: list[str], static: TableLayout
    ) -> None:
        key = static_keys.columns[-1]
        unmatched_ids = self.ids[key][unmatched]
        note = f"has no row for {len(unmatched):,} of {len(self):,} stays"
        description = f"{static.name} {note} ({key} {format_list(unmatched_ids, 3)})"
        is_format_mismatch = _canonicalize_ids(unmatched_ids[~unmatched_ids.isin(static_keys[key])]).isin(
            _canonicalize_ids(static_keys[key][~static_keys[key].isin(self.ids[key])])
        )
        if len(unmatched) == len(self) or is_format_mismatch.any():
            raise InputError(
                f"{description}; its ids are {format_list(static_keys[key], 3)}. Ids are text, so 007 is "
                f"not 7. Format {' and '.join(static_keys)} identically in both tables."
            )
        if added_columns:
            message = f"{description}, so their {' and '.join(added_columns)} is unknown. Add the rows."
            self.exclude_stays(self.ids.index.isin(unmatched), "not in the static table", message)
        else:
            self.notes.add_note(f"The static table {note}.")

    def _require_one_site_per_id(self) -> None:
        if "site" not in self.ids:
            return
        key = "patient_id" if "patient_id" in self.ids else "stay_id"
        sites = self.ids.groupby(key)["site"].nunique()
        if len(repeated := sites.index[sites > 1]):
            site_names = format_list(sorted(self.ids["site"][self.ids[key] == repeated[0]].unique()))
            raise InputError(
                f"{self.dynamic.layout.name}: {len(repeated):,} of {len(sites):,} values of {key} occur at "
                f"several sites, such as {repeated[0]} at {site_names}. Set dataset.patient_ids=global if "
                "an id "
                "is the same person everywhere, or dataset.patient_ids=per_site if each site has its own."
            )


def _check_unusable(unusable: BoolArray, ids: pd.DataFrame, description: str, message: str) -> None:
    """Apply the limit to the table and to each site, so that a small site is not excluded entirely."""
    check_unusable_count(int(unusable.sum()), len(unusable), description, message)
    if "site" in ids:
        counts = pd.Series(unusable).groupby(ids["site"], observed=True).agg(["sum", "size"])
        for site, count, total in counts[counts["sum"] >= _MIN_SITE_COUNT].itertuples():
            check_unusable_count(count, total, f"{description} at site {site}", message)


def find_stay_values(
    values: pd.Series, stay: IntArray, stay_count: int
) -> tuple[pd.Series, tuple[int, int] | None]:
    """One value per stay, and the indexes of the first conflicting pair of `values`, or None."""
    codes = pd.factorize(values)[0]
    valid_indexes = np.flatnonzero(codes >= 0)
    first_indexes = _find_first_indexes(stay[valid_indexes], stay_count)
    first_indexes = np.append(valid_indexes, -1)[first_indexes]
    conflicts = valid_indexes[codes[valid_indexes] != codes[first_indexes[stay[valid_indexes]]]]
    stay_values = pd.Series(values.array.take(first_indexes, allow_fill=True))
    return stay_values, (int(conflicts[0]), int(first_indexes[stay[conflicts[0]]])) if len(
        conflicts
    ) else None


def _find_first_indexes(group: IntArray, group_count: int) -> IntArray:
    """The index of each group's first member, or −1."""
    first_indexes = np.full(group_count, len(group))
    np.minimum.at(first_indexes, group, np.arange(len(group)))
    return np.where(first_indexes == len(group), -1, first_indexes)


def _parse_id_column(name: str, column: Column) -> pd.Categorical:
    return parse_group_names(column, is_id=True) if name == "site" else parse_identifiers(column)


def _canonicalize_ids(ids: pd.Series) -> pd.Series:
    return ids.str.lower().str.lstrip("0")
