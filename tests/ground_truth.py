"""Hospitals whose outcome follows a known formula, and a model file trained on four of them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from icuboost.cohort.builder import Measurements, build_cohort
from icuboost.config.expand import parse_experiment
from icuboost.config.site_settings import compose_adaptation_experiment
from icuboost.workflows.adapt_site import load_adaptation_data
from icuboost.workflows.export_fit import fit_bundle
from icuboost.workflows.prepare import ExperimentPreparer
from tests.support import run_plan

TASK_OVERRIDES = (
    "task=outcome task.label=y task.window_hours=2 concepts.y.kind=continuous concepts.y.outcome=true"
)
VITAL_SIGN_PARAMETERS = {
    "hr": (85, 15, 1.0),
    "map": (80, 12, -0.7),
    "temp": (37, 0.7, 0.3),
    "resp": (20, 3, 0.0),
}  # mean, SD, effect
STAY_HOURS = 3


@dataclass(frozen=True)
class GroundTruthDataset:
    """y = hr − 0.7·map + 0.3·temp + 0.3·age, each standardised, plus a residual of SD 1.

    Half of the residual's variance belongs to the patient. With `event_above`, the label is y > event_above.
    """

    patients: int
    seed: tuple[int, int]
    sites: int = 1
    shift: float = 0.0
    main_effects: float = 1.0  # multiplies those of hr and map
    event_above: float | None = None
    shift_of_women: float = 0.0

    def load(self, concepts):
        rng, count = np.random.default_rng(self.seed), self.patients
        stay, hour = np.repeat(np.arange(count), STAY_HOURS), np.tile(np.arange(1.0, STAY_HOURS + 1), count)

        def sample_standard_normal():
            return (rng.normal(size=count)[stay] + rng.normal(size=len(stay))) / np.sqrt(2)

        age, sex = rng.uniform(18, 90, count), rng.choice(["female", "male"], count)
        y = (0.3 * (age - 54) / 21 + self.shift + self.shift_of_women * (sex == "female"))[
            stay
        ] + sample_standard_normal()
        measurements = {}
        for name, (mean, sd, effect) in VITAL_SIGN_PARAMETERS.items():
            z = sample_standard_normal()
            y += effect * (self.main_effects if name in ("hr", "map") else 1) * z
            measurements[name] = Measurements(stay, hour, mean + sd * z)
        measurements["y"] = Measurements(stay, hour, y if self.event_above is None else y > self.event_above)
        site = [f"hospital-{self.seed[1]}.{index % self.sites}" for index in range(count)]
        stays = pd.DataFrame({"stay_id": np.arange(count), "site": site, "age": age, "sex": sex})
        return replace(build_cohort("known truth", stays, measurements, concepts), synthetic=True)


def fit_test_bundle(dataset, settings, gammas=()):
    """What `export` would write after a run on this dataset."""
    experiment, preparer = replace(parse_experiment(settings.split()), dataset=dataset), ExperimentPreparer()
    return run_plan(
        fit_bundle(preparer.prepare_experiment(experiment), preparer.get_cohort(experiment), gammas, "0" * 32)
    ).bundle


def fit_external_model(settings, seed, patients=6000, event_above=None):
    return fit_test_bundle(
        GroundTruthDataset(patients, (seed, 0), sites=4, event_above=event_above),
        f"{TASK_OVERRIDES} {settings}",
    )


def load_test_site(bundle, dataset, sites=()):
    experiment = replace(
        compose_adaptation_experiment(bundle, ["dataset=synthetic_multisite"]), dataset=dataset
    )
    return load_adaptation_data(bundle, experiment, sites, units_checked=(), labels_needed=False)
