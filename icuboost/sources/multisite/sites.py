"""The nine simulated hospitals. Their numbers are meant to be plausible, and are fitted to nothing."""

from dataclasses import dataclass

import numpy as np

from icuboost.arrays import FloatArray


@dataclass(frozen=True)
class SiteParameters:
    name: str
    patient_fraction: float
    first_year: int
    years: int
    # Case mix
    severity: float  # shift of the latent severity, whose SD is about 1
    age: float  # mean, in years
    infected: float  # fraction of stays
    surgical: float
    # Practice
    map_target: float  # mmHg below which vasopressors start
    inotropes: float  # odds of an inotrope, relative to the typical site
    prescribing: float  # likewise for the other drugs
    dialysis_threshold: float  # multiple of the patient's baseline creatinine
    # Measurement
    laboratory: float  # frequency of tests, relative to the typical site
    charted: float  # fraction of hours with vital signs
    map_bias: float  # mmHg
    evaluation_only: bool = False  # strongly shifted from the other sites; never trained on


SITES = (
    SiteParameters("alder", 0.27, 2014, 2, -0.2, 63, 0.25, 0.20, 62, 0.6, 0.8, 4.0, 0.7, 0.92, 2.0),
    SiteParameters("birch", 0.19, 2008, 14, 0.2, 65, 0.30, 0.35, 65, 0.8, 1.2, 3.5, 1.0, 0.95, 0.0),
    SiteParameters("cedar", 0.12, 2008, 9, -0.1, 62, 0.15, 0.55, 68, 2.0, 1.0, 3.0, 1.4, 0.99, -1.0),
    SiteParameters("elm", 0.10, 2001, 8, 0.3, 64, 0.30, 0.35, 60, 1.0, 0.7, 4.5, 0.8, 0.90, 0.0),
    SiteParameters("hazel", 0.09, 2013, 9, -0.4, 67, 0.10, 0.70, 70, 2.5, 1.4, 3.0, 2.0, 0.99, -3.0),
    SiteParameters("larch", 0.08, 2003, 14, 0.1, 61, 0.20, 0.60, 72, 1.5, 1.1, 3.5, 1.3, 0.97, 1.0),
    SiteParameters(
        "sparse", 0.06, 2020, 3, 0.0, 66, 0.45, 0.15, 58, 0.3, 0.4, 5.0, 0.5, 0.45, 6.0, evaluation_only=True
    ),
    SiteParameters(
        "paediatric",
        0.05,
        2010,
        9,
        -0.2,
        4,
        0.30,
        0.55,
        50,
        3.0,
        0.8,
        5.0,
        1.2,
        0.70,
        0.0,
        evaluation_only=True,
    ),
    SiteParameters(
        "infection",
        0.04,
        2019,
        2,
        0.9,
        70,
        1.00,
        0.05,
        60,
        0.4,
        1.8,
        5.0,
        0.8,
        0.55,
        -5.0,
        evaluation_only=True,
    ),
)


def get_site_parameter(field: str) -> FloatArray:
    """One field's value at each site."""
    return np.array([getattr(site, field) for site in SITES], dtype=np.float32)
