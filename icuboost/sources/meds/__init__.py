"""Datasets in the Medical Event Data Standard: a stream of coded events, split into ICU stays."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from icuboost.cohort.builder import Measurements, build_cohort
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort, Exclusion
from icuboost.cohort.tolerance import check_unusable_count
from icuboost.errors import InputError
from icuboost.sources.cache import load_cached_cohort
from icuboost.sources.meds.events import INCOMPLETE_EVENT_REASON, read_events
from icuboost.sources.meds.files import find_shards, read_column_names, read_site_columns
from icuboost.sources.meds.log import ReadLog
from icuboost.sources.meds.mapping import CodeMapping, read_mapping
from icuboost.sources.meds.stays import build_icu_stays
from icuboost.sources.meds.values import ShardParser
from icuboost.sources.running_totals import check_running_totals

_MIN_UNENDED_COUNT = 5
_SENSOR_SIGNALS = ("fio2", "peep", "tv", "minute_vol", "peak", "hr", "map", "resp", "temp")


def load_meds(
    path: Path,
    mapping_file: Path,
    concepts: Mapping[str, Concept],
    site_columns: Sequence[str] | None,
    running_totals: Collection[str],
) -> Cohort:
    """If `site_columns` is None, the dataset's metadata name them, or else the mapping does."""
    mapping, shards = read_mapping(mapping_file, concepts), find_shards(path)
    check_running_totals(running_totals, concepts, {rule.concept for rule in mapping.codes.values()})
    if site_columns is None:
        columns = read_column_names(shards[0])
        site_columns = read_site_columns(path) or [name for name in mapping.site_id if name in columns][:1]
    target = path.resolve()
    name = (target.parent if target.name == "data" else target).name
    return load_cached_cohort(
        f"meds {target} {list(site_columns)} {sorted(running_totals)}",
        [mapping_file, *shards],
        concepts,
        lambda: _read_cohort(name, shards, mapping, concepts, site_columns, running_totals),
    )


def _read_cohort(
    name: str,
    shards: Sequence[Path],
    mapping: CodeMapping,
    concepts: Mapping[str, Concept],
    site_columns: Sequence[str],
    running_totals: Collection[str],
) -> Cohort:
    """Reads one shard at a time to limit memory. MEDS keeps each subject within one shard."""
    stays: list[pd.DataFrame] = []
    parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
    subjects: dict[str, Path] = {}
    log = ReadLog()
    for shard in shards:
        events = read_events(shard, mapping, site_columns, log)
        for subject in events["patient_id"].cat.categories:
            if subjects.setdefault(subject, shard) != shard:
                raise InputError(
                    f"Subject {subject} is in both {subjects[subject]} and {shard}, but MEDS keeps "
                    "a subject's events in one file. Remove the copy, or shard the data again."
                )
        shard_stays = build_icu_stays(events, mapping)
        if shard_stays.empty:
            continue
        parser, stay_offset = ShardParser(events, shard_stays, mapping, concepts, log), sum(map(len, stays))
        for concept, part in parser.read_measurements():
            parts[concept].append(part.assign(stay=part["stay"] + stay_offset))
        stays.append(
            shard_stays.assign(**parser.read_static_values()).drop(columns=["subject_id", "discharged"])
        )
    check_unusable_count(
        log.dropped[INCOMPLETE_EVENT_REASON],
        log.event_count,
        f"events are {INCOMPLETE_EVENT_REASON}",
        "Set subject_id and code in every event.",
    )
    if not stays:
        raise InputError(
            f"No event in {name} has the code {mapping.admission}, which starts an ICU stay. "
            "Set dataset.mapping to a file that names this dataset's codes."
        )
    table = pd.concat(stays, ignore_index=True)
    if not site_columns:
        table["site"] = name
    elif table["stay_id"].duplicated().any():  # each site has its own numbering
        table["stay_id"] = table["site"] + ":" + table["stay_id"]
    unended_count = int(table["last_hour"].isna().sum())
    notes = [
        *_check_unended_count("ICU stays", unended_count, len(table), "discharge", "their last measurement"),
        *_check_unended_count(
            "treatments", log.unended_span_count, log.span_count, "spans", "the end of their stay"
        ),
    ]
    exclusions = [
        Exclusion(reason, count, "measurements") for reason, count in sorted((+log.dropped).items())
    ]
    measurements = _concatenate_parts(parts, concepts, running_totals)
    cohort = build_cohort("meds", table, measurements, concepts, exclusions, notes, log.build_private_notes())
    return replace(cohort, sensor_signals=tuple(filter(cohort.has_values, _SENSOR_SIGNALS)))


def _check_unended_count(subject: str, count: int, total: int, field: str, limit: str) -> list[str]:
    """A note on the `count` intervals without an end event. A large count means a wrong `field` code."""
    description = f"{subject} have no event that ends them"
    if count >= _MIN_UNENDED_COUNT:
        check_unusable_count(
            count, total, description, f"Check `{field}` in dataset.mapping against the dataset's codes."
        )
    return [f"{count:,} of {total:,} {description}, and last until {limit}."] if count else []


def _concatenate_parts(
    parts: dict[str, list[pd.DataFrame]], concepts: Mapping[str, Concept], running_totals: Collection[str]
) -> Iterator[tuple[str, Measurements]]:
    while parts:
        name, frames = parts.popitem()
        combined = pd.concat(frames, ignore_index=True)
        if name in running_totals:
            _check_one_total_per_stay(combined, name)
        elif "mapped" in combined and not concepts[name].hourly_times:
            combined = _sum_equal_amounts(combined)
        stay, hour = combined["stay"].to_numpy(np.int32), combined["hour"].to_numpy()
        end_hour = combined["until"].to_numpy() if "until" in combined else None
        yield (
            name,
            Measurements(stay, hour, combined["value"], end_hour, running_total=name in running_totals),
        )


def _check_one_total_per_stay(amounts: pd.DataFrame, name: str) -> None:
    if "mapped" in amounts and (amounts.groupby("stay")["mapped"].nunique() > 1).any():
        raise InputError(
            f"dataset.running_totals names {name}, but a stay has several codes for it, whose totals would "
            "be mixed. Keep one code in dataset.mapping."
        )


def _sum_equal_amounts(amounts: pd.DataFrame) -> pd.DataFrame:
    """Equal amounts of two codes at one time, as from a left and a right drain, are no duplicates."""
    keys = [amounts[name] for name in ("stay", "hour", "value")]
    code_count = amounts["mapped"].groupby(keys, dropna=False).transform("nunique").clip(lower=1)
    amounts = amounts[(code_count == 1) | ~amounts.duplicated(["stay", "hour", "value"])]
    return amounts.assign(value=amounts["value"] * code_count)
