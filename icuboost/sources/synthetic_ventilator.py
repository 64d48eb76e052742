"""Simulated ventilated patients with the SaO2 paper's six gas-rig signals.

Saturation follows the paper's oxygen balance, m·dy/dt = k·(uptake − consumption). Uptake grows with the
distance to the saturation that the lungs can reach, which hidden lung injury lowers and the clinician's
oxygen and PEEP raise. The constants are plausible, and are not fitted to any cohort.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
lazy from scipy.signal import lfilter

from icuboost.arrays import FloatArray, IntArray
from icuboost.cohort.builder import Measurements, build_cohort
from icuboost.cohort.concepts import Concept
from icuboost.cohort.data import Cohort

UPTAKE_SIGNAL = "o2diffxpower"
SIGNALS = ("o2conc", "gm102b_volts", "co2xpower", "o2xpress", "o2xpresspluspeep", UPTAKE_SIGNAL)

OXYGEN_BALANCE_RATE = 0.5  # k: points of saturation per hour, for each a.u./kg of uptake above consumption
OXYGEN_TRANSFER_RATE = 0.8  # a.u./kg of uptake for each point below the attainable saturation
RESTING_CONSUMPTION = 10.0  # a.u./kg
RESPIRATORY_QUOTIENT = 0.8
ADJUSTMENT_INTERVAL_HOURS = 4  # between the clinician's adjustments


@dataclass(frozen=True)
class VentilatorTrajectory:
    """One patient's true state at each hour."""

    mass: float  # kg
    saturation: FloatArray  # %
    oxygen: FloatArray  # inspired, %
    peep: FloatArray  # cmH2O
    pressure: FloatArray  # above PEEP, cmH2O
    uptake: FloatArray  # a.u.
    consumption: FloatArray  # a.u.


def simulate_cohort(patients: int, seed: int, concepts: Mapping[str, Concept]) -> Cohort:
    """Each patient has a separate random stream, so a smaller cohort is a prefix of a larger one."""
    masses, records = [], []
    for stream in np.random.default_rng(seed).spawn(patients):
        trajectory = simulate_trajectory(stream)
        masses.append(round(trajectory.mass, 1) if stream.random() > 0.05 else np.nan)
        records.append(
            {"sao2": _sample_blood_gases(trajectory, stream), **_sample_gas_signals(trajectory, stream)}
        )
    stays = pd.DataFrame({"stay_id": [f"sim{index:06}" for index in range(patients)], "weight": masses})
    measurements = (
        (name, _concatenate_stays([record[name] for record in records])) for name in ("sao2", *SIGNALS)
    )
    cohort = build_cohort("synthetic_ventilator", stays, measurements, concepts)
    return replace(cohort, synthetic=True, sensor_signals=SIGNALS, uptake_signal=UPTAKE_SIGNAL)


def simulate_trajectory(rng: np.random.Generator) -> VentilatorTrajectory:
    hours = int(np.clip(rng.lognormal(np.log(130), 0.6), 6, 500))
    mass = float(np.clip(rng.normal(78, 16), 40, 160))
    # The shunt fraction: a per-patient level, slow drift and acute episodes.
    crises = lfilter([1], [1, -0.9], (rng.random(hours) < 0.01) * rng.exponential(0.8, hours))
    injury = 1 / (1 + np.exp(-(rng.normal(-1.6, 0.6) + _sample_drift(rng, hours, 0.4, 36) + crises)))
    consumption = mass * RESTING_CONSUMPTION * np.exp(rng.normal(0, 0.1) + _sample_drift(rng, hours, 0.08, 8))
    target = rng.normal(94.5, 1.2)

    saturation, oxygen, peep, uptake = np.empty((4, hours))
    fio2, current_saturation = 45.0, target - 10 * injury[0]
    for hour in range(hours):
        if hour % ADJUSTMENT_INTERVAL_HOURS == 0:
            fio2 = float(
                np.clip(5 * round((fio2 + 2 * (target - current_saturation + rng.normal(0, 1))) / 5), 25, 100)
            )
        saturation[hour], oxygen[hour], peep[hour] = current_saturation, fio2, round(3 + fio2 / 10)
        shunt = injury[hour] * np.exp(-0.04 * (peep[hour] - 5))
        demand = consumption[hour] / (mass * RESTING_CONSUMPTION)
        attainable = 100 - 26 * shunt * demand * np.sqrt(40 / fio2) * (1 + 2 * shunt)
        uptake[hour] = consumption[hour] + OXYGEN_TRANSFER_RATE * mass * (
            max(attainable, 40) - current_saturation
        )
        current_saturation += OXYGEN_BALANCE_RATE * (uptake[hour] - consumption[hour]) / mass
    pressure = 10 + 14 * injury + rng.normal(0, 2) + _sample_drift(rng, hours, 1, 6)
    return VentilatorTrajectory(mass, saturation, oxygen, peep, pressure, uptake, consumption)


def _sample_drift(rng: np.random.Generator, hours: int, sd: float, time_constant_hours: float) -> FloatArray:
    """A stationary first-order autoregression with standard deviation `sd`."""
    autocorrelation = np.exp(-1 / time_constant_hours)
    innovations = rng.normal(0, sd, hours)
    innovations[1:] *= np.sqrt(1 - autocorrelation**2)
    return lfilter([1], [1, -autocorrelation], innovations)


def _sample_blood_gases(
    trajectory: VentilatorTrajectory, rng: np.random.Generator
) -> tuple[IntArray, FloatArray]:
    """Whole-number readings in most hours. Some patients have repeated hours, and some samples are venous."""
    hours = len(trajectory.saturation)
    sampled = (rng.random(hours) < 0.92) & (_sample_drift(rng, hours, 1, 24) < 1.3)
    repeated = rng.random(hours) < (0.4 if rng.random() < 1 / 6 else 0)
    hour = np.repeat(np.arange(hours), sampled * (1 + repeated))
    venous = (rng.random(len(hour)) < 0.01) * rng.uniform(10, 30, len(hour))
    reading = trajectory.saturation[hour] + rng.normal(0, 1, len(hour)) - venous
    return hour, np.clip(np.rint(reading), 20, 100)


def _sample_gas_signals(
    trajectory: VentilatorTrajectory, rng: np.random.Generator
) -> dict[str, tuple[IntArray, FloatArray]]:
    """Noisy signals, with a per-patient gain on the two flows. The rig misses whole hours."""
    hours = len(trajectory.saturation)
    gain = rng.lognormal(0, 0.08)
    exact = {
        "o2conc": (trajectory.oxygen, 0.01),
        "gm102b_volts": (0.4 + 0.012 * trajectory.oxygen + _sample_drift(rng, hours, 0.05, 48), 0.02),
        "co2xpower": (gain * RESPIRATORY_QUOTIENT * trajectory.consumption, 0.05),
        "o2xpress": (trajectory.oxygen * trajectory.pressure, 0.03),
        "o2xpresspluspeep": (trajectory.oxygen * (trajectory.pressure + trajectory.peep), 0.03),
        UPTAKE_SIGNAL: (gain * trajectory.uptake, 0.05),
    }
    hour = np.flatnonzero(rng.random(hours) > 0.06)
    signals = {name: true[hour] * rng.lognormal(0, noise, len(hour)) for name, (true, noise) in exact.items()}
    signals["o2conc"] = np.minimum(signals["o2conc"], 100)
    return {name: (hour, values) for name, values in signals.items()}


def _concatenate_stays(per_stay: list[tuple[IntArray, FloatArray]]) -> Measurements:
    hours, values = zip(*per_stay, strict=True)
    stay = np.repeat(np.arange(len(hours)), [len(hour) for hour in hours])
    return Measurements(stay, np.concatenate(hours), np.concatenate(values))
