"""The mortality challenge of 2012: the first 48 hours of each stay, to the minute, at one hospital."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from icuboost.arrays import FloatArray
from icuboost.cohort.builder import Measurements, build_cohort
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort, Exclusion
from icuboost.cohort.stays import as_ids
from icuboost.errors import InputError
from icuboost.sources.cache import load_cached_cohort
from icuboost.sources.physionet.download import Downloader, require_published_count
from icuboost.sources.physionet.records import (
    TEXT_TYPE,
    ChallengeLayout,
    Records,
    find_sets,
    list_set_files,
    read_records,
    read_rows,
)

LAYOUT = ChallengeLayout(
    title="the PhysioNet Challenge 2012",
    credit=(
        "PhysioNet/Computing in Cardiology Challenge 2012, under the Open Data Commons Attribution License "
        "1.0. Silva I, et al. Computing in Cardiology 39:245–248. Goldberger A, et al. Circulation "
        "101(23):e215–e220."
    ),
    project="challenge-2012/1.0.0",
    sets={"set-a": 4000, "set-b": 4000, "set-c": 4000},
    row_counts={"set-a": 1_757_980, "set-b": 1_762_535},
    record_name=r"\d+\.txt",
    delimiter=",",
    columns={"Time": TEXT_TYPE, "Parameter": TEXT_TYPE, "Value": pa.float64()},
)

_PARAMETERS_BY_CONCEPT = {
    "alb": ["Albumin"],
    "alp": ["ALP"],
    "alt": ["ALT"],
    "ast": ["AST"],
    "bicar": ["HCO3"],
    "bili": ["Bilirubin"],
    "bun": ["BUN"],
    "chol": ["Cholesterol"],
    "crea": ["Creatinine"],
    "dbp": ["DiasABP", "NIDiasABP"],
    "fio2": ["FiO2"],
    "gcs": ["GCS"],
    "glu": ["Glucose"],
    "hct": ["HCT"],
    "hr": ["HR"],
    "k": ["K"],
    "lact": ["Lactate"],
    "map": ["MAP", "NIMAP"],
    "mg": ["Mg"],
    "na": ["Na"],
    "pco2": ["PaCO2"],
    "ph": ["pH"],
    "plt": ["Platelets"],
    "po2": ["PaO2"],
    "resp": ["RespRate"],
    "sao2": ["SaO2"],
    "sbp": ["SysABP", "NISysABP"],
    "temp": ["Temp"],
    "tnt": ["TroponinT"],
    "tri": ["TroponinI"],
    "urine": ["Urine"],
    "vent_ind": ["MechVent"],
    "wbc": ["WBC"],
    "weight": ["Weight"],
}
_DESCRIPTORS = ("RecordID", "Age", "Gender", "Height", "ICUType")
_ICU_TYPES = {1: "coronary", 2: "cardiac_surgery", 3: "medical", 4: "surgical"}
_OUTCOME_COLUMNS = {"In-hospital_death": "death", "Length_of_stay": "los_hosp"}
_SENSOR_SIGNALS = ("fio2", "hr", "map", "sbp", "resp", "temp", "vent_ind", "gcs")
_MISSING_CODE = -1
_RECORDED_HOURS = 48

# Zeros that a disconnected sensor or an empty field left, and misplaced decimal points.
# cleaning.values=clip would keep them, so for that setting they are dropped here.
_NONZERO_CONCEPTS = ("dbp", "hr", "lact", "map", "pco2", "po2", "sao2", "sbp", "weight")
_PLAUSIBLE_RANGES = {"Height": (100, 250), "Temp": (20, 45), "pH": (6, 8)}


def load_challenge2012(path: Path, concepts: Mapping[str, Concept]) -> Cohort:
    sets = find_sets(path, LAYOUT)
    outcomes = {
        name: file for name, set_path in sets.items() if (file := _find_outcomes_file(name, set_path, path))
    }
    files = [*list_set_files(sets, LAYOUT), *outcomes.values()]
    return load_cached_cohort(
        f"physionet2012 {path}", files, concepts, lambda: _read_cohort(sets, outcomes, concepts)
    )


def fetch_challenge2012(downloader: Downloader) -> None:
    for name, stay_count in downloader.layout.sets.items():
        downloader.fetch_archive(name)
        outcomes = downloader.fetch_file(_format_outcomes_name(name))
        with downloader.remove_on_error(outcomes):
            require_published_count(outcomes.name, len(_read_outcomes([outcomes])), stay_count, "stays")


def _format_outcomes_name(set_name: str) -> str:
    return f"Outcomes-{set_name[-1]}.txt"


def _find_outcomes_file(name: str, set_path: Path, root: Path) -> Path | None:
    candidates = (directory / _format_outcomes_name(name) for directory in (set_path.parent, root))
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _read_cohort(
    sets: Mapping[str, Path], outcomes: Mapping[str, Path], concepts: Mapping[str, Concept]
) -> Cohort:
    records = read_records(sets, LAYOUT)
    records = records.assign_hours(_parse_hours(records.rows["Time"]), "HH:MM")
    rows, exclusions = _drop_invalid_rows(records.rows, concepts["hr"].clipped)
    measurements = {}
    for concept, parameters in _PARAMETERS_BY_CONCEPT.items():
        concept_rows = rows[rows["Parameter"].isin(parameters)]
        if len(concept_rows):
            values = concept_rows["Value"] * (100 if concept == "fio2" else 1)
            hour = concept_rows["hour"].to_numpy()
            # MechVent is never 0, so holding it would continue past each extubation.
            end_hour = hour if concept == "vent_ind" else None
            measurements[concept] = Measurements(concept_rows["stay"].to_numpy(), hour, values, end_hour)
    stays = _build_stays(records, rows)
    if outcomes:
        stays = stays.join(_read_outcomes(list(outcomes.values())), on="stay_id")
    notes = [
        f"{_format_outcomes_name(name)} is absent, so {name} has no outcomes."
        for name in sets
        if name not in outcomes
    ]
    cohort = build_cohort(
        "physionet2012",
        stays,
        measurements,
        concepts,
        [*records.exclusions, *exclusions],
        [*records.notes, *notes],
        records.private_notes,
    )
    return replace(cohort, credit=LAYOUT.credit, sensor_signals=_SENSOR_SIGNALS)


def _parse_hours(times: pd.Series) -> FloatArray:
    """From HH:MM; NaN for any other text. There are few distinct times, so each is parsed once."""
    parts = times.cat.categories.str.extract(r"^\s*(\d+):([0-5]\d)\s*$").astype(np.float64)
    return (parts[0] + parts[1] / 60).to_numpy()[times.cat.codes]


def _drop_invalid_rows(rows: pd.DataFrame, clipped: bool) -> tuple[pd.DataFrame, list[Exclusion]]:
    parameter, value = rows["Parameter"], rows["Value"]
    known = [*_DESCRIPTORS, *(name for names in _PARAMETERS_BY_CONCEPT.values() for name in names)]
    masks_by_reason = {
        "without a known parameter": ~parameter.isin(known),
        "coded as missing (−1)": (value == _MISSING_CODE) | value.isna(),
    }
    if clipped:
        never_zero = [name for concept in _NONZERO_CONCEPTS for name in _PARAMETERS_BY_CONCEPT[concept]]
        masks_by_reason["zero where none is possible"] = (value == 0) & parameter.isin(never_zero)
        for name, (low, high) in _PLAUSIBLE_RANGES.items():
            masks_by_reason[f"{name} outside {low} to {high}"] = (parameter == name) & ~value.between(
                low, high
            )
    keep, exclusions = pd.Series(True, rows.index), []
    for reason, is_invalid in masks_by_reason.items():
        if count := int((keep & is_invalid).sum()):
            exclusions.append(Exclusion(reason, count, "measurements"))
        keep &= ~is_invalid
    return rows[keep], exclusions


def _build_stays(records: Records, rows: pd.DataFrame) -> pd.DataFrame:
    def get_descriptor(name: str) -> pd.Series:
        return rows[rows["Parameter"] == name].groupby("stay")["Value"].min().reindex(records.stays.index)

    unit = get_descriptor("ICUType").map(_ICU_TYPES)
    return pd.DataFrame(
        {
            "stay_id": records.stays["stay_id"],
            "environment": unit,
            "first_hour": 0,
            "last_hour": _RECORDED_HOURS,
            "set": records.stays["set"].str[-1],
            "ward": unit.astype("str"),
            "age": get_descriptor("Age"),
            "sex": get_descriptor("Gender").map({0: "female", 1: "male"}),
            "height": get_descriptor("Height"),
        }
    )


def _read_outcomes(files: list[Path]) -> pd.DataFrame:
    """Death in hospital and the days spent there, by stay_id."""
    columns = dict.fromkeys(["RecordID", *_OUTCOME_COLUMNS], pa.float64())
    rows = read_rows([str(file) for file in files], [file.read_bytes() for file in files], ",", columns)
    rows["RecordID"] = as_ids(rows["RecordID"])
    if len(repeated := rows[rows["RecordID"].duplicated()]):
        row = repeated.iloc[0]
        raise InputError(f"{files[row['stay']]} repeats the record {row['RecordID']}. Download it again.")
    return (
        rows.set_index("RecordID")[list(_OUTCOME_COLUMNS)]
        .rename(columns=_OUTCOME_COLUMNS)
        .replace(_MISSING_CODE, np.nan)
    )
