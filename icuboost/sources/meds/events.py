"""Reads the mapped events of a shard, and pairs start events with end events."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from icuboost.cohort.stays import as_ids
from icuboost.errors import InputError, format_list
from icuboost.sources.meds.files import read_shard
from icuboost.sources.meds.log import ReadLog
from icuboost.sources.meds.mapping import CodeMapping, find_rate_unit, is_code_prefix, match_longest_prefix

INCOMPLETE_EVENT_REASON = "without a subject_id or a code"


def read_events(shard: Path, mapping: CodeMapping, site_columns: Sequence[str], log: ReadLog) -> pd.DataFrame:
    """The events that the mapping covers, in order of subject and time.

    `subject_id` numbers the shard's subjects, and `patient_id` holds their ids. `mapped` is the mapping's
    code, the same for a span's start and its end; `ends` distinguishes them. The columns that the mapping
    names appear under the names of its fields.
    """
    id_columns = {"stay_id": mapping.stay_id, "span_id": mapping.span_id, "ward": mapping.ward}
    if mapping.hospital_stay_id not in site_columns:
        id_columns["hospital_stay_id"] = mapping.hospital_stay_id
    table = read_shard(shard, [*filter(None, (*id_columns.values(), mapping.span_unit)), *site_columns])
    if missing := [name for name in site_columns if name not in table.column_names]:
        raise InputError(
            f"{shard} lacks the site column {format_list(missing)}. "
            "Set dataset.site_columns to the columns that "
            "name the hospital, or to [] for one site."
        )
    ends = {end: code for code in mapping.codes if (end := mapping.find_end_code(code))}
    start_by_code = {code: code for code in mapping.codes} | ends
    codes = [code for code in table["code"].unique().to_pylist() if code]
    mapped = {
        code: prefix_match for code in codes if (prefix_match := match_longest_prefix(code, start_by_code))
    }
    selected = [
        code
        for code in codes
        if code in mapped or any(is_code_prefix(prefix, code) for prefix in mapping.stay_codes)
    ]
    subject_sites = {name: _find_subject_sites(table, name) for name in site_columns}
    table = _select_events(table, selected, log)

    events = table.select(["time", "code", "text_value", "insurance"]).to_pandas(categories=["code"])
    patient_id = pd.Categorical(_read_ids(table, "subject_id"))
    units = events["code"].map(find_rate_unit).astype("str")
    if mapping.span_unit in table.column_names:
        units = table[mapping.span_unit].to_pandas().astype("str").fillna(units)
    events = events.assign(
        subject_id=patient_id.codes.astype(np.int32),
        patient_id=patient_id,
        # Casting via string maps the float32 nearest to 1.2 to 1.2, so threshold comparisons are exact.
        numeric_value=table["numeric_value"].cast(pa.string()).cast(pa.float64()).to_numpy(),
        mapped=pd.Categorical(events["code"].map(mapped)),
        ends=events["code"].isin([code for code in mapped if match_longest_prefix(code, ends)]),
        span_unit=units,
        **{
            name: _read_ids(table, column)
            for name, column in id_columns.items()
            if column and column in table.column_names
        },
    )
    if blank_count := int(patient_id.isna().sum()):
        log.dropped[INCOMPLETE_EVENT_REASON] += blank_count
        events = events[events["patient_id"].notna()]
    events = events.sort_values(["subject_id", "time"])
    if site_columns:
        # An event without a site has the subject's latest one, or else the only one that the subject has.
        parts = [
            _read_ids(table, name)
            .reindex(events.index)
            .groupby(events["subject_id"])
            .ffill()
            .fillna(events["patient_id"].map(sites).astype("str"))
            for name, sites in subject_sites.items()
        ]
        events["site"] = reduce(lambda first, second: first + "-" + second, parts)
    return events.reset_index(drop=True)


def _select_events(table: pa.Table, codes: list[str], log: ReadLog) -> pa.Table:
    is_complete = compute.and_(table["subject_id"].is_valid(), table["code"].is_valid())
    is_selected = compute.is_in(table["code"], pa.array(codes, table["code"].type))
    log.event_count += len(table)
    log.dropped[INCOMPLETE_EVENT_REASON] += len(table) - compute.sum(is_complete, min_count=0).as_py()
    unmapped = table["code"].filter(compute.and_not(table["numeric_value"].is_valid(), is_selected))
    for entry in unmapped.drop_null().value_counts().to_pylist():
        log.unmapped_codes[entry["values"]] += entry["counts"]
    return table.filter(compute.and_(is_complete, is_selected))


def _read_ids(table: pa.Table, column: str) -> pd.Series:
    """Integers with nulls must not pass through floats, which corrupt 64-bit ids."""
    nullable_types = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    return as_ids(table[column].to_pandas(types_mapper=nullable_types.get).rename(column))


def _find_subject_sites(table: pa.Table, column: str) -> dict[str, str]:
    """By patient_id, the site of each subject whose events, mapped or not, name exactly one."""
    pairs = table.select(["subject_id", column]).drop_null().group_by(["subject_id", column]).aggregate([])
    sites = _read_ids(pairs, column).set_axis(_read_ids(pairs, "subject_id")).dropna()
    return dict(sites[~sites.index.duplicated(keep=False)].items())


def filter_by_code(events: pd.DataFrame, mapped: str) -> pd.DataFrame:
    """The events that have a time and whose code has the prefix `mapped`."""
    codes = [code for code in events["code"].cat.categories if is_code_prefix(mapped, code)]
    return events[events["code"].isin(codes) & events["time"].notna()]


def pair_events(events: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The starts among events with a column `ends`, each with the time `until` which it holds.

    That is the next start or end with the same keys, so what holds at a time follows from events up to it.
    """
    events = events.assign(_group=events.groupby(keys, dropna=False).ngroup())
    # At one time an end comes first, as when a rate changes. The value breaks the remaining ties.
    events = events.sort_values(
        ["_group", "time", "ends", "numeric_value"], ascending=[True, True, False, True]
    )
    by_group = events.groupby("_group")
    is_unmatched_end = events["ends"] & by_group["ends"].shift(1, fill_value=True)
    is_instantaneous = np.roll(is_unmatched_end, 1) & (by_group["time"].shift(1) == events["time"])
    until = by_group["time"].shift(-1).mask(is_instantaneous, events["time"])
    return events.assign(until=until)[~events["ends"]].drop(columns="_group").sort_index()


def find_first_times(stays: pd.DataFrame, events: pd.DataFrame) -> pd.Series:
    """For each stay, the time of its subject's first event."""
    return events.groupby("subject_id")["time"].min().reindex(stays["subject_id"]).set_axis(stays.index)


def find_nearest_events(
    stays: pd.DataFrame, times: pd.Series, events: pd.DataFrame, direction: Literal["backward", "forward"]
) -> pd.DataFrame:
    """For each stay, its subject's nearest event before or after its entry in `times`."""
    ordered = stays[["subject_id"]].assign(reference=times).sort_values("reference")
    matches = pd.merge_asof(
        ordered,
        events.sort_values("time"),
        left_on="reference",
        right_on="time",
        by="subject_id",
        direction=direction,
    )
    return matches.set_axis(ordered.index).sort_index()
