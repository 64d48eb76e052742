import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def measurements():
    """40 patients at two sites, with missing values. Lactate drifts with heart rate."""
    generator = np.random.default_rng(0)
    patient, hour = np.divmod(np.arange(40 * 10), 10)
    severity = generator.normal(size=40)[patient]
    return pd.DataFrame(
        {
            "patient_id": [f"patient{number:03d}" for number in patient],
            "site": np.where(patient % 2, "north", "south"),
            "hour": hour,
            "lact": np.exp(0.5 + 0.05 * severity * hour + generator.normal(0, 0.1, 400)).round(2),
            "hr": np.where(generator.random(400) < 0.3, np.nan, (85 + 10 * severity).round()),
        }
    )


@pytest.fixture
def stays(measurements):
    patient_id = measurements["patient_id"].unique()
    last_lactate = measurements.groupby("patient_id")["lact"].last().to_numpy()
    return pd.DataFrame(
        {
            "patient_id": patient_id,
            "age": np.arange(40) + 40,
            "sex": ["Female", "Male", "Male", None] * 10,
            "label": (last_lactate > np.median(last_lactate)).astype(int),
        }
    )
