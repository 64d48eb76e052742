"""The sepsis challenge of 2019: hourly records from two hospital systems."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from icuboost.cohort.builder import Measurements, build_cohort
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort, Correction, Exclusion
from icuboost.cohort.units import find_conversion
from icuboost.sources.cache import load_cached_cohort
from icuboost.sources.physionet.download import Downloader
from icuboost.sources.physionet.records import (
    ChallengeLayout,
    Records,
    find_sets,
    list_set_files,
    read_records,
)

_CONCEPT_BY_COLUMN = {
    "HR": "hr",
    "O2Sat": "spo2",
    "Temp": "temp",
    "SBP": "sbp",
    "MAP": "map",
    "DBP": "dbp",
    "Resp": "resp",
    "EtCO2": "etco2",
    "BaseExcess": "be",
    "HCO3": "bicar",
    "FiO2": "fio2",
    "pH": "ph",
    "PaCO2": "pco2",
    "SaO2": "sao2",
    "AST": "ast",
    "BUN": "bun",
    "Alkalinephos": "alp",
    "Calcium": "ca",
    "Chloride": "cl",
    "Creatinine": "crea",
    "Bilirubin_direct": "bili_dir",
    "Glucose": "glu",
    "Lactate": "lact",  # documented as mg/dL, but the values are in mmol/L
    "Magnesium": "mg",
    "Phosphate": "phos",
    "Potassium": "k",
    "Bilirubin_total": "bili",
    "TroponinI": "tri",
    "Hct": "hct",
    "Hgb": "hgb",
    "PTT": "ptt",
    "WBC": "wbc",
    "Fibrinogen": "fgn",
    "Platelets": "plt",
}
_OTHER_COLUMNS = ("Age", "Gender", "Unit1", "Unit2", "HospAdmTime", "ICULOS", "SepsisLabel")

LAYOUT = ChallengeLayout(
    title="the PhysioNet Challenge 2019",
    credit=(
        "PhysioNet/Computing in Cardiology Challenge 2019, doi:10.13026/v64v-d857, under CC BY 4.0 and ODbL"
        " 1.0. Reyna MA, et al. Crit Care Med 48(2):210–217. Goldberger A, et al. Circulation "
        "101(23):e215–e220."
    ),
    project="challenge-2019/1.0.0/training",
    sets={"training_setA": 20_336, "training_setB": 20_000},
    row_counts={"training_setA": 790_215, "training_setB": 761_995},
    record_name=r"p\d+\.psv",
    delimiter="|",
    columns=dict.fromkeys([*_CONCEPT_BY_COLUMN, *_OTHER_COLUMNS], pa.float64()),
)

_SENSOR_SIGNALS = ("fio2", "hr", "map", "sbp", "resp", "temp")
_ROOM_AIR_FIO2 = 0.21
_MAX_IONISED_CALCIUM = 2.5  # mmol/L; total calcium, in mg/dL, is never this low
# Hospital B also has ionised calcium in mg/dL. It overlaps the lowest total values between these two limits,
# where the precision separates them: ionised calcium has two decimals, total calcium one.
_CALCIUM_OVERLAP = 5.6, 6.5
_MAX_AGE = 90  # hospital B writes 100 for anyone of 90 or more
_VENOUS_NOTE = (
    "Hospital A's SaO2 seems to include venous samples, which makes it a poor target for task=sao2."
)


def load_challenge2019(path: Path, concepts: Mapping[str, Concept]) -> Cohort:
    sets = find_sets(path, LAYOUT)
    return load_cached_cohort(
        f"physionet2019 {path}", list_set_files(sets, LAYOUT), concepts, lambda: _read_cohort(sets, concepts)
    )


def fetch_challenge2019(downloader: Downloader) -> None:
    for name in downloader.layout.sets:
        downloader.fetch_record_files(name)


def _read_cohort(sets: Mapping[str, Path], concepts: Mapping[str, Concept]) -> Cohort:
    records = read_records(sets, LAYOUT)
    hours = records.rows["ICULOS"]
    records = records.assign_hours(hours.where((hours >= 0) & (hours % 1 == 0)).to_numpy(), "a whole ICULOS")
    rows, stays = records.rows, _build_stays(records)
    columns = {concept: rows[column] for column, concept in _CONCEPT_BY_COLUMN.items()}
    columns["sepsis"] = rows["SepsisLabel"]

    calcium = rows["Calcium"]
    is_molar = calcium <= _MAX_IONISED_CALCIUM
    is_converted = _is_ionised_in_mg_per_dl(calcium) & (stays["site"] == "B").to_numpy()[rows["stay"]]
    is_converted &= not concepts["ca"].clipped
    converted = find_conversion("mg/dL", concepts["cai"])(calcium.where(is_converted).to_numpy())
    columns["ca"], columns["cai"] = calcium.mask(is_molar | is_converted), calcium.where(is_molar, converted)

    # The unit is known to be a fraction, so no other unit may be tried on a value outside its range.
    is_invalid_fio2 = (rows["FiO2"] < _ROOM_AIR_FIO2) | (rows["FiO2"] > 1)
    columns["fio2"] = 100 * rows["FiO2"].mask(is_invalid_fio2)
    fio2_reason, fio2_count = f"outside {_ROOM_AIR_FIO2} to 1", int(is_invalid_fio2.sum())

    corrections = [
        Correction(
            "age",
            f"read as {_MAX_AGE} (a code for {_MAX_AGE} or older)",
            int((stays["age"] > _MAX_AGE).sum()),
            False,
        ),
        Correction("ca", "read as ionised calcium in mmol/L", int(is_molar.sum()), False),
        Correction("ca", "read as ionised calcium in mg/dL", int(is_converted.sum()), False),
        Correction("fio2", f"dropped as {fio2_reason}", fio2_count, True),
    ]
    exclusions = [*records.exclusions, Exclusion(f"FiO2 {fio2_reason}", fio2_count, "measurements")]
    cohort = build_cohort(
        "physionet2019",
        stays.assign(age=stays["age"].clip(upper=_MAX_AGE)),
        (
            (concept, Measurements(rows["stay"].to_numpy(), rows["hour"].to_numpy(), values))
            for concept, values in columns.items()
            if values.notna().any()
        ),
        concepts,
        [exclusion for exclusion in exclusions if exclusion.count],
        [*records.notes, *([_VENOUS_NOTE] if "training_setA" in sets else [])],
        records.private_notes,
    )
    return replace(
        cohort,
        corrections=(*(correction for correction in corrections if correction.count), *cohort.corrections),
        credit=LAYOUT.credit,
        sensor_signals=_SENSOR_SIGNALS,
    )


def _is_ionised_in_mg_per_dl(calcium: pd.Series) -> pd.Series:
    overlap_start, overlap_end = _CALCIUM_OVERLAP
    has_two_decimals = (calcium - calcium.round(1)).abs() > 1e-6
    return (calcium > _MAX_IONISED_CALCIUM) & (
        calcium <= np.where(has_two_decimals, overlap_end, overlap_start)
    )


def _build_stays(records: Records) -> pd.DataFrame:
    by_stay = records.rows.groupby("stay")
    first_row = records.rows.loc[by_stay["ICULOS"].idxmin()].set_index("stay").reindex(records.stays.index)
    site = records.stays["set"].str[-1]
    unit = np.select([first_row["Unit1"] == 1, first_row["Unit2"] == 1], ["MICU", "SICU"], "unknown")
    return pd.DataFrame(
        {
            "stay_id": records.stays["stay_id"],
            "site": site,
            "environment": site + "-" + unit,
            "first_hour": first_row["ICULOS"],
            "last_hour": by_stay["ICULOS"].max(),
            "ward": unit,
            "age": first_row["Age"],
            "sex": first_row["Gender"].map({0: "female", 1: "male"}),
        }
    )
