"""Simulates each stay's hourly latent state, before measurement noise."""

from dataclasses import dataclass, fields

import numpy as np
from scipy.special import expit

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.sources.multisite.admissions import Admissions

_SEPSIS_SEVERITY_THRESHOLD = 2.0
_SEPSIS_LEAD_HOURS = 6


@dataclass
class PatientState:
    """One value for each stay in one hour, or for each hour of every stay."""

    severity: FloatArray  # latent
    pressure: FloatArray  # mean arterial, mmHg
    vasopressor: FloatArray  # µg/kg/min of norepinephrine
    log_lactate: FloatArray
    kidney_injury: FloatArray  # ln of creatinine over the patient's baseline
    ventilated: BoolArray
    dialysed: BoolArray

    def select_rows(self, indices: slice | IntArray) -> PatientState:
        return PatientState(*(getattr(self, field.name)[indices] for field in fields(self)))


@dataclass(frozen=True)
class Trajectories:
    stay: IntArray  # these three have one value for each hour of every stay
    hour: IntArray
    state: PatientState
    sepsis: BoolArray
    death: BoolArray  # for each stay


@dataclass(frozen=True)
class _StayParameters:
    """The parameters that are constant during a stay."""

    severity: FloatArray
    baseline_pressure: FloatArray
    map_target: FloatArray
    kidney_frailty: FloatArray
    dialysis_threshold: FloatArray

    def select_rows(self, indices: slice | IntArray) -> _StayParameters:
        return _StayParameters(*(getattr(self, field.name)[indices] for field in fields(self)))


def simulate_trajectories(admissions: Admissions, rng: np.random.Generator) -> Trajectories:
    """Stays are sorted by decreasing length, so the active stays at each hour are a prefix."""
    hours = admissions.hours
    starts = np.cumsum(hours, dtype=np.int64) - hours
    longest_first = np.argsort(-hours, kind="stable")
    parameters = _sample_stay_parameters(admissions, rng).select_rows(longest_first)
    state = _sample_initial_state(parameters, admissions.surgical[longest_first], rng)
    stay = np.repeat(np.arange(len(hours), dtype=np.int32), hours)
    record = state.select_rows(np.zeros(len(stay), dtype=np.int32))
    for hour in range(hours.max()):
        active = slice(np.count_nonzero(hours > hour))
        state = _advance_state(state.select_rows(active), parameters.select_rows(active), hour, rng)
        indices = starts[longest_first[active]] + hour
        for field in fields(state):
            getattr(record, field.name)[indices] = getattr(state, field.name)

    hour_of_stay = (np.arange(len(stay)) - starts[stay]).astype(np.int16)
    septic = admissions.infected[stay] & (record.severity > _SEPSIS_SEVERITY_THRESHOLD)
    onset = np.minimum.reduceat(np.where(septic, hour_of_stay, np.iinfo(np.int16).max), starts)
    final = record.select_rows(starts + hours - 1)
    risk = expit(-3.2 + 1.1 * final.severity + 0.5 * final.kidney_injury)
    death = (rng.random(len(hours)) < risk) & ~admissions.readmitted_later
    return Trajectories(stay, hour_of_stay, record, hour_of_stay >= onset[stay] - _SEPSIS_LEAD_HOURS, death)


def _sample_stay_parameters(admissions: Admissions, rng: np.random.Generator) -> _StayParameters:
    count = len(admissions.hours)
    return _StayParameters(
        severity=admissions.severity,
        baseline_pressure=rng.normal(82, 7, count) - 22 * admissions.youth,
        map_target=admissions.get_site_values("map_target"),
        kidney_frailty=rng.lognormal(0, 0.5, count)
        * np.sqrt(np.maximum(admissions.baseline_creatinine, 0.9)),
        dialysis_threshold=np.log(admissions.get_site_values("dialysis_threshold")),
    )


def _sample_initial_state(
    parameters: _StayParameters, surgical: BoolArray, rng: np.random.Generator
) -> PatientState:
    """The state's types are also those of the record, where float32 halves the memory."""
    count = len(surgical)
    severity = parameters.severity + rng.normal(0, 0.4, count)
    return PatientState(
        severity=severity.astype(np.float32),
        pressure=(parameters.baseline_pressure - 8 * severity).astype(np.float32),
        vasopressor=np.zeros(count, dtype=np.float32),
        log_lactate=(0.45 + 0.3 * severity + rng.normal(0, 0.3, count)).astype(np.float32),
        kidney_injury=(0.15 * np.maximum(severity, 0) * parameters.kidney_frailty).astype(np.float32),
        ventilated=rng.random(count) < expit(-1.2 + severity + 1.5 * surgical),
        dialysed=np.zeros(count, dtype=bool),
    )


def _advance_state(
    state: PatientState, parameters: _StayParameters, hour: int, rng: np.random.Generator
) -> PatientState:
    noise, uniform = rng.normal(size=(4, len(state.severity))), rng.random((3, len(state.severity)))
    equilibrium_severity = parameters.severity - 0.6 * (1 - np.exp(-hour / 48))
    severity_jump = 1.5 * (uniform[0] < 0.006)
    severity = (
        state.severity + 0.05 * (equilibrium_severity - state.severity) + 0.14 * noise[0] + severity_jump
    )

    # Clinicians see more of the severity than the chart holds, so it confounds treatment and outcome.
    dose_signal = (parameters.map_target - state.pressure) / 10 + 0.3 * severity
    vasopressor = np.clip(state.vasopressor + 0.04 * dose_signal, 0, 1)
    equilibrium_pressure = parameters.baseline_pressure - 10 * severity + 25 * np.tanh(3 * vasopressor)
    pressure = state.pressure + 0.4 * (equilibrium_pressure - state.pressure) + 3.5 * noise[1]

    underperfusion = np.maximum(parameters.baseline_pressure - 15 - pressure, 0) / 10
    lactate_level = 0.3 + 0.22 * severity + 0.1 * np.maximum(severity, 0) ** 2 + 0.25 * underperfusion
    log_lactate = (
        state.log_lactate + 0.15 * (np.minimum(lactate_level, 3) - state.log_lactate) + 0.11 * noise[2]
    )

    insult = parameters.kidney_frailty * (0.016 * np.maximum(severity - 0.3, 0) + 0.012 * underperfusion)
    clearance = 0.015 + 0.03 * state.dialysed
    kidney_injury = np.minimum(state.kidney_injury * (1 - clearance) + insult + 0.012 * noise[3], 2)

    switches = uniform[1] < 0.04 * expit(np.where(state.ventilated, 0.5 - 1.5 * severity, 1.5 * severity - 3))
    dialysed = state.dialysed | ((kidney_injury > parameters.dialysis_threshold) & (uniform[2] < 0.15))
    return PatientState(
        severity, pressure, vasopressor, log_lactate, kidney_injury, state.ventilated ^ switches, dialysed
    )
