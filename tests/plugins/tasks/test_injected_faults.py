"""Placeholders, values in another unit and unusable rows change no label, except by being absent."""

import numpy as np
import pandas as pd
import pytest

from tests.support import create_plugin
from tests.table_support import load_table_file

STAY_COUNT, HOUR_COUNT = 16, 60
# The median, and the SD of the logarithm.
LEVELS = {
    "lact": (1.8, 0.4), "map": (70, 0.12), "crea": (1.3, 0.3), "urine": (40, 0.7), "weight": (80, 0.1),
    "sao2": (92, 0.02), "temp": (37, 0.01), "fio2": (45, 0.15), "norepi": (5, 0.5),
}  # fmt: skip
OTHER_UNITS = {
    "crea": lambda values: values * 88.4,
    "temp": lambda values: values * 1.8 + 32,
    "fio2": lambda values: values / 100,
    "sao2": lambda values: values / 100,
}
TASKS = [
    ("lactate", {}),
    ("creatinine", {}),
    ("lactate", {"concept": "temp"}),
    ("lactate", {"concept": "fio2"}),
    ("circulatory_failure", {}),
    ("kidney_failure", {"rule": "no_dialysis"}),
    ("outcome", {"label": "weight"}),
    ("sao2", {}),
]


def simulate_rows(rng):
    """A long table. Each stay has a heart rate in its first and last hour, so its length is fixed."""
    stay, hour = np.divmod(np.arange(STAY_COUNT * HOUR_COUNT), HOUR_COUNT)
    grid = pd.DataFrame({"stay_id": [f"s{index}" for index in stay], "hour": hour.astype(np.float64)})
    parts = [grid[hour % (HOUR_COUNT - 1) == 0].assign(variable="hr", value=80.0)]
    for name, (median, sd) in LEVELS.items():
        value = (median * np.exp(rng.normal(0, sd, len(grid)))).round(1)
        part = grid.assign(variable=name, value=value.clip(0.6, 5) if name == "crea" else value)
        parts.append(part[rng.random(len(grid)) < {"urine": 0.9, "norepi": 0.01}.get(name, 0.4)])
    parts.append(grid[hour == 0].assign(variable="weight", value=rng.uniform(60, 90, STAY_COUNT).round()))
    return pd.concat(parts).drop_duplicates(["stay_id", "hour", "variable"]).reset_index(drop=True)


def compute_labels(rows, path):
    rows.to_parquet(path)
    cohort = load_table_file(path)
    for name, settings in TASKS:
        task = create_plugin("task", name, **settings)
        table = task.build(cohort)
        yield table.rows, table.label


@pytest.mark.parametrize("seed", range(2))
def test_injected_faults_change_no_label(tmp_path, seed):
    rng = np.random.default_rng(seed)
    clean = simulate_rows(rng)
    faulty, draw = clean.copy(), rng.random(len(clean))
    for name, to_other_unit in OTHER_UNITS.items():
        is_converted = (clean["variable"] == name) & (draw > 0.95)
        faulty.loc[is_converted, "value"] = to_other_unit(clean["value"][is_converted])
    is_removed = (clean["variable"] != "hr") & (draw < 0.06)
    codes = pd.Series(rng.choice([0, -1, -999, 999, 9999, 999_999], len(clean)))
    # These can be measurements: no infusion, and any volume up to a litre.
    is_removed &= ~((clean["variable"] == "norepi") & (codes == 0))
    is_removed &= ~((clean["variable"] == "urine") & codes.isin([0, 999]))
    faulty.loc[is_removed, "value"] = codes
    without_id = clean.sample(5, random_state=seed).assign(stay_id=None, value=lambda rows: 3 * rows["value"])
    early = clean[clean["variable"] == "crea"].sample(3, random_state=seed).assign(value=0.2)
    faulty = pd.concat([faulty, without_id, early.assign(hour=early["hour"] - 365 * 24)])

    actual = compute_labels(faulty.sample(frac=1, random_state=seed), tmp_path / "faulty.parquet")
    expected = compute_labels(clean[~is_removed], tmp_path / "clean.parquet")
    for task, (rows, labels), (expected_rows, expected_labels) in zip(TASKS, actual, expected, strict=True):
        assert np.ptp(expected_labels) > 0, task
        np.testing.assert_equal(vars(rows), vars(expected_rows), err_msg=str(task))
        np.testing.assert_array_equal(labels, expected_labels, err_msg=str(task))
