"""Simulates admissions: the recorded columns of each stay, and its latent variables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.sources.multisite.sites import SITES, get_site_parameter

_READMISSION_FRACTION = 0.10  # fraction of patients with a second stay
_TRANSFER_FRACTION = 0.15  # fraction of adults' second stays that are at another site
_MIN_ADULT_AGE = 18
_MIN_STAY_HOURS, _MAX_STAY_HOURS = 6, 14 * 24


@dataclass(frozen=True)
class Admissions:
    """Each array has one value for each row of `stays`."""

    stays: pd.DataFrame
    site: IntArray
    hours: IntArray  # the length of the hourly grid
    severity: FloatArray  # latent
    youth: FloatArray  # 1 for a newborn, falling to 0 for an adult
    weight: FloatArray  # kg, even where it is not recorded
    baseline_creatinine: FloatArray  # mg/dL
    infected: BoolArray
    surgical: BoolArray
    cardiac: BoolArray
    readmitted_later: BoolArray

    def get_site_values(self, field: str) -> FloatArray:
        """A field of `SiteParameters` for each stay."""
        return get_site_parameter(field)[self.site]


def simulate_admissions(patients: int, rng: np.random.Generator) -> Admissions:
    patient, site, readmitted_later = _sample_stays(patients, rng)
    count, first_site = len(patient), site[:patients]
    age, male, weight, height = _sample_demographics(first_site, rng)
    age, male, weight, height = age[patient], male[patient], weight[patient], height[patient]
    youth = np.clip(1 - age / _MIN_ADULT_AGE, 0, 1)
    frailty = rng.normal(size=patients)[patient]
    chronic_kidney = (rng.random(patients)[patient] < 0.003 * age) & (youth == 0)
    infected = rng.random(count) < get_site_parameter("infected")[site]
    surgical = rng.random(count) < get_site_parameter("surgical")[site]
    cardiac = rng.random(count) < np.where(surgical, 0.4, 0.2)
    severity = (
        get_site_parameter("severity")[site]
        + 0.4 * frailty
        + 0.5 * infected
        - 0.3 * surgical
        + 0.008 * np.where(youth > 0, 0, age - 63)
        + 0.7 * rng.normal(size=count)
    )
    hours = np.clip(rng.lognormal(3.35 + 0.25 * severity, 0.65), _MIN_STAY_HOURS, _MAX_STAY_HOURS).astype(
        np.int32
    )
    creatinine = rng.lognormal(-0.2, 0.2, patients)[patient] * (1 + 0.2 * male) * (1 - 0.65 * youth)
    admitted = (
        get_site_parameter("first_year")[site]
        + get_site_parameter("years")[site] * rng.random(patients)[patient]
    )
    stays = pd.DataFrame(
        {
            "stay_id": _format_ids("s", np.arange(count)),
            "patient_id": _format_ids("p", patient),
            "site": np.array([parameters.name for parameters in SITES])[site],
            "first_hour": 0,
            "last_hour": hours - 1,
            "admitted": 1 + (np.arange(count) >= patients),
            "year": np.floor(admitted),
            "age": age.round(1),
            "sex": np.where(male, "male", "female"),
            "weight": np.where(rng.random(count) < 0.95, weight.round(1), np.nan),
            "height": height.round(),
            "ward": np.select([cardiac, surgical], ["cardiac", "surgical"], "medical"),
            "adm": np.where(surgical, "surgical", "medical"),
            "insurance": _sample_insurance(age, frailty, rng),
            "icd": _sample_diagnoses(infected, surgical, cardiac, chronic_kidney, severity, rng),
        }
    )
    baseline_creatinine = creatinine * np.where(chronic_kidney, 2.2, 1)
    return Admissions(
        stays,
        site,
        hours,
        severity,
        youth,
        weight,
        baseline_creatinine,
        infected,
        surgical,
        cardiac,
        readmitted_later,
    )


def _sample_stays(patients: int, rng: np.random.Generator) -> tuple[IntArray, IntArray, BoolArray]:
    """Each stay's patient and site, and whether another stay follows it. All first stays come first."""
    first_site = np.searchsorted(
        np.cumsum(get_site_parameter("patient_fraction")), (np.arange(patients) + 0.5) / patients
    )
    first_site = rng.permutation(np.minimum(first_site, len(SITES) - 1))
    is_readmitted = rng.random(patients) < _READMISSION_FRACTION
    readmitted_patients = np.flatnonzero(is_readmitted)
    adult_sites = np.flatnonzero(get_site_parameter("age") >= _MIN_ADULT_AGE)
    is_transferred = (rng.random(len(readmitted_patients)) < _TRANSFER_FRACTION) & np.isin(
        first_site[readmitted_patients], adult_sites
    )
    second_site = np.where(
        is_transferred, rng.choice(adult_sites, len(readmitted_patients)), first_site[readmitted_patients]
    )
    return (
        np.append(np.arange(patients), readmitted_patients),
        np.append(first_site, second_site),
        np.append(is_readmitted, np.zeros(len(readmitted_patients), dtype=bool)),
    )


def _sample_demographics(
    site: IntArray, rng: np.random.Generator
) -> tuple[FloatArray, BoolArray, FloatArray, FloatArray]:
    """Each patient's age, whether male, weight in kg and height in cm."""
    mean_age = get_site_parameter("age")[site].astype(np.float64)
    child = mean_age < _MIN_ADULT_AGE
    age = np.where(
        child,
        np.minimum(rng.exponential(mean_age), _MIN_ADULT_AGE - 1),
        np.clip(rng.normal(mean_age, 15), _MIN_ADULT_AGE, 98),
    )
    male = rng.random(len(site)) < 0.57
    weight = np.where(child, 4 + 3.2 * age, 72 + 12 * male) * rng.lognormal(0, 0.18, len(site))
    height = np.where(child, 55 + 28 * np.sqrt(age), 163 + 13 * male) * rng.lognormal(0, 0.04, len(site))
    return age, male, weight, height


def _format_ids(prefix: str, numbers: IntArray) -> pd.Series:
    """Padded, so that the ids sort as their numbers do."""
    return prefix + pd.Series(numbers).astype("str").str.zfill(7)


def _sample_insurance(age: FloatArray, frailty: FloatArray, rng: np.random.Generator) -> np.ndarray:
    draw = rng.random(len(age))
    return np.select(
        [draw < 0.06, draw < 0.35 + 0.4 * (age >= 65) + 0.05 * frailty], ["none", "public"], "private"
    )


def _sample_diagnoses(
    infected: BoolArray,
    surgical: BoolArray,
    cardiac: BoolArray,
    chronic_kidney: BoolArray,
    severity: FloatArray,
    rng: np.random.Generator,
) -> pd.Series:
    """A tuple of ICD-10 blocks for each stay. Some stays are not coded at all."""
    probabilities = {
        "A30-A49": 0.02 + 0.55 * infected,  # sepsis
        "C15-C26": 0.03 + 0.15 * (surgical & ~cardiac),  # digestive cancers
        "E10-E14": 0.20 + 0.25 * chronic_kidney,  # diabetes
        "I10-I15": 0.35 + 0.25 * cardiac,  # hypertension
        "I20-I25": 0.05 + 0.60 * cardiac,  # ischaemic heart disease
        "I30-I52": 0.10 + 0.50 * cardiac,  # other heart disease
        "I60-I69": 0.10 * ~cardiac,  # stroke
        "J09-J18": 0.03 + 0.45 * infected,  # pneumonia
        "J95-J99": np.clip(0.20 + 0.15 * severity, 0, 1),  # respiratory failure
        "K70-K77": np.clip(0.06 + 0.04 * severity, 0, 1),  # liver disease
        "N17-N19": 0.05 + 0.80 * chronic_kidney,  # renal failure
        "S00-S09": 0.01 + 0.12 * (surgical & ~cardiac),  # head injury
    }
    coded = rng.random(len(severity)) < 0.9
    has_block = [coded & (rng.random(len(severity)) < probability) for probability in probabilities.values()]
    pattern = (1 << np.arange(len(probabilities))) @ np.array(has_block)
    blocks = {
        bits: tuple(block for bit, block in enumerate(probabilities) if bits >> bit & 1)
        for bits in np.unique(pattern)
    }
    return pd.Series([blocks[bits] for bits in pattern.tolist()], dtype=object)
