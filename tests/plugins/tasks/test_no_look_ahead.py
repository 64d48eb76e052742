"""On raw times to the minute, nothing later than a row changes its inputs, for any window task."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cohort_support import build_test_cohort
from tests.support import create_plugin

STAYS, HOURS = 3, 60
DRAWS = {
    "lact": lambda rng: rng.uniform(0.5, 4),
    "map": lambda rng: rng.normal(70, 10),
    "crea": lambda rng: rng.uniform(0.8, 2.6),
    "urine": lambda rng: rng.uniform(0, 300),
    "weight": lambda rng: rng.uniform(50, 100),
    "dobu": lambda rng: rng.uniform(0, 500) * (rng.random() < 0.3),
    "ufilt": lambda rng: 100.0 * (rng.random() < 0.01),
    "vent_ind": lambda rng: rng.integers(2),
    "airway": lambda rng: str(rng.choice(["mask", "other"])),
    "sepsis": lambda rng: rng.integers(2),
}
TASKS = {
    "lactate": {},
    "creatinine": {},
    "circulatory_failure": {},
    "kidney_failure": {},
    "outcome per hour": {"label": "sepsis"},
    "outcome per stay": {"label": "death"},
}


def generate_entries(rng, cutoff):
    """With history, repeated times, and an entry of everything exactly at `cutoff` and a second after it."""
    return [
        (stay, time, name, draw(rng))
        for stay in range(STAYS)
        for name, draw in DRAWS.items()
        for time in (*rng.integers(-120, HOURS * 60, 30) / 60, cutoff, cutoff + 1 / 3600)
    ]


def build_cohort_from_entries(entries):
    return build_test_cohort(entries, death=[0, 1, 0], age=60)


@pytest.mark.parametrize("name", TASKS)
@settings(max_examples=4)
@given(st.integers(0, 10_000), st.integers(24, 30))
def test_later_values_change_no_input(name, seed, cutoff):
    task, rng = create_plugin("task", name.split()[0], **TASKS[name]), np.random.default_rng(seed)
    raw = generate_entries(rng, cutoff)
    table = task.build(build_cohort_from_entries(raw))
    early = table.hour <= cutoff
    assert early.any()

    changed = [
        (stay, time, concept, DRAWS[concept](rng) if time > cutoff else value)
        for stay, time, concept, value in raw
    ]
    for entries in (changed, [entry for entry in raw if entry[1] <= cutoff]):
        features = table.recipe.features(build_cohort_from_entries(entries), table.rows)
        pd.testing.assert_frame_equal(features[early], table.features[early], check_exact=True)
        assert early.all() or not features[~early].equals(table.features[~early])


@pytest.mark.parametrize("name", ["lactate", "creatinine"])
def test_later_values_change_no_persistence(name):
    task, cutoff = create_plugin("task", name), 24
    raw = generate_entries(np.random.default_rng(0), cutoff)
    doubled = [
        (*entry[:3], 2 * entry[3]) if entry[1] > cutoff and entry[2] == task.concept else entry
        for entry in raw
    ]
    before, after = (task.build(build_cohort_from_entries(entries)) for entries in (raw, doubled))
    same = np.isclose(before.baselines["persistence"], after.baselines["persistence"], equal_nan=True)
    assert same.tolist() == (before.hour <= cutoff).tolist()
