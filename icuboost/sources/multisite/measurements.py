"""Simulates the recorded data: noisy, rounded readings at each site's frequency, and treatments."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

from icuboost.arrays import BoolArray, FloatArray, IntArray
from icuboost.cohort.builder import Measurements
from icuboost.sources.multisite.admissions import Admissions
from icuboost.sources.multisite.trajectories import Trajectories

type _ConceptMeasurements = Iterator[tuple[str, Measurements]]

# Drugs given in one episode per stay: log-odds at severity 0, their change per unit of severity, and the
# fraction of the episode's hours that have an entry.
_EPISODIC_DRUGS = {
    "fluid_ind": (0.0, 0.6, 0.9),
    "op_pain_ind": (-0.5, 0.3, 0.4),
    "nonop_pain_ind": (-0.7, -0.4, 0.17),
    "anti_delir_ind": (-2.3, 0.4, 0.12),
}
# Inotropes and infusions: log-odds, their change per unit of severity, and the usual rate at 75 kg.
_INOTROPES = {"dobu": (-2.0, 0.8, 300), "milrin": (-2.8, 0.6, 25), "levo": (-3.8, 0.8, 8)}
_INFUSIONS = {"teophyllin": (-4.5, 0.3, 0.5), "hep": (-1.8, 0.2, 900), "loop_diur": (-1.8, 0.5, 8)}


def simulate_measurements(
    admissions: Admissions, trajectories: Trajectories, rng: np.random.Generator
) -> _ConceptMeasurements:
    """One concept at a time, so that a large cohort never holds all of its raw values."""
    simulator = _MeasurementSimulator(admissions, trajectories, rng)
    yield from simulator.simulate_hemodynamics()
    yield from simulator.simulate_respiration()
    yield from simulator.simulate_lab_results()
    yield from simulator.simulate_renal_function()
    yield from simulator.simulate_medications()
    yield "sepsis", Measurements(trajectories.stay, trajectories.hour, trajectories.sepsis)


class _MeasurementSimulator:
    """`rows` always holds indices into the concatenated hours of all stays."""

    def __init__(self, admissions: Admissions, trajectories: Trajectories, rng: np.random.Generator) -> None:
        self.admissions, self.rng = admissions, rng
        self.stay, self.hour, self.state = trajectories.stay, trajectories.hour, trajectories.state
        self.severity = trajectories.state.severity
        self.charted = admissions.get_site_values("charted")[self.stay]

    def simulate_hemodynamics(self) -> _ConceptMeasurements:
        rows = self._sample_hours(self.charted)
        severity, youth = self.severity[rows], self.admissions.youth[self.stay[rows]]
        pressure = self.state.pressure[rows] + self.admissions.get_site_values("map_bias")[self.stay[rows]]
        pulse_pressure = 55 - 4 * severity - 15 * youth + self._sample_offset(rows, 8)
        yield "map", self._sample_normal(rows, pressure, 3)
        yield "sbp", self._sample_normal(rows, pressure + 2 / 3 * pulse_pressure, 6)
        yield "dbp", self._sample_normal(rows, pressure - 1 / 3 * pulse_pressure, 4)
        yield (
            "hr",
            self._sample_normal(rows, 84 + 8 * severity + 50 * youth + self._sample_offset(rows, 10), 6),
        )

        rows = self._sample_hours(
            0.15 * self.charted * (self.admissions.cardiac & self.admissions.surgical)[self.stay]
        )
        output = self.admissions.weight[self.stay[rows]] ** 0.75 / 5 * np.exp(-0.12 * self.severity[rows])
        yield "cout", self._sample_lognormal(rows, np.log(output), 0.15, decimals=1)
        rows = self._sample_hours(0.2 * self.charted)
        fever = 0.8 * self.admissions.infected[self.stay[rows]] + 0.15 * self.severity[rows]
        yield "temp", self._sample_normal(rows, 36.8 + fever, 0.4, decimals=1)
        rows = self._sample_hours(0.15 * self.charted)
        sedation = -2.5 * self.state.ventilated[rows] - 0.4 * self.severity[rows]
        yield "rass", self._sample_normal(rows, sedation, 0.8, bounds=(-5, 4))

    def simulate_respiration(self) -> _ConceptMeasurements:
        ventilated = self.state.ventilated
        rows = self._sample_hours(self.charted)
        yield (
            "spo2",
            self._sample_normal(
                rows, 97 - 1.2 * self.severity[rows] + ventilated[rows], 1.6, bounds=(50, 100)
            ),
        )
        rate = 18 + 2 * self.severity[rows] + 16 * self.admissions.youth[self.stay[rows]]
        yield "resp", self._sample_normal(rows, rate + self._sample_offset(rows, 2), 3)
        yield "vent_ind", self._record_treatment(np.flatnonzero(ventilated), records_zero=True)

        rows = self._sample_hours(0.3 * self.charted * ventilated)
        yield (
            "peak",
            self._sample_normal(rows, 21 + 3 * self.severity[rows] + self._sample_offset(rows, 3), 2),
        )
        yield (
            "etco2",
            self._sample_normal(rows, 37 - 2 * self.severity[rows] + self._sample_offset(rows, 3), 2),
        )
        device = self.rng.choice(3, len(self.admissions.hours), p=(0.8, 0.12, 0.08))[self.stay[rows]]
        airway = pd.Categorical.from_codes(device, ["orotracheal", "mask", "tracheostomy"])
        yield "airway", Measurements(self.stay[rows], self.hour[rows], airway)
        rows = self._sample_hours(0.3 * self.charted * ~ventilated)
        yield "supp_o2_vent", self._sample_normal(rows, 3 + 1.5 * self.severity[rows], 1, bounds=(0, 15))

    def simulate_lab_results(self) -> _ConceptMeasurements:
        rows = self._sample_lab_hours(every_hours=8, severity_slope=0.45)
        yield "lact", self._sample_lognormal(rows, self.state.log_lactate[rows], 0.08, decimals=1)
        yield (
            "glu",
            self._sample_lognormal(
                rows, 4.85 + 0.08 * self.severity[rows] + self._sample_offset(rows, 0.15), 0.18
            ),
        )

        rows = self._sample_lab_hours(every_hours=12, severity_slope=0.15)
        injury, severity = self.state.kidney_injury[rows], self.severity[rows]
        baseline = self.admissions.baseline_creatinine[self.stay[rows]]
        yield "crea", self._sample_lognormal(rows, np.log(baseline) + injury, 0.05, decimals=2)
        yield "k", self._sample_normal(rows, 4.0 + 0.6 * injury, 0.4, decimals=1)
        yield "mg", self._sample_lognormal(rows, 0.68 + 0.1 * injury, 0.13, decimals=1)
        yield (
            "inr_pt",
            self._sample_lognormal(
                rows, 0.2 + 0.1 * severity + self._sample_offset(rows, 0.12), 0.08, decimals=1
            ),
        )

        rows = self._sample_lab_hours(every_hours=36, severity_slope=0.15)
        severity, infected = self.severity[rows], self.admissions.infected[self.stay[rows]]
        yield (
            "bili",
            self._sample_lognormal(
                rows, -0.3 + 0.3 * severity + self._sample_offset(rows, 0.6), 0.15, decimals=1
            ),
        )
        yield "crp", self._sample_lognormal(rows, 3.3 + 1.3 * infected + 0.3 * severity, 0.5)

    def simulate_renal_function(self) -> _ConceptMeasurements:
        catheter = self.rng.random(len(self.admissions.hours)) < 0.8
        rows = self._sample_hours(0.8 * self.charted * catheter[self.stay])
        log_flow = (
            0.1
            - 1.3 * self.state.kidney_injury[rows]
            - 0.15 * self.severity[rows]
            + self._sample_offset(rows, 0.25)
        )
        yield "rel_urine_rate", self._sample_lognormal(rows, log_flow, 0.5, decimals=2)
        rows = np.flatnonzero(self.state.dialysed)
        yield (
            "ufilt",
            self._record_treatment(rows, 1.5 * self.admissions.weight[self.stay[rows]], records_zero=True),
        )

    def simulate_medications(self) -> _ConceptMeasurements:
        admissions = self.admissions
        rows = np.flatnonzero(self.state.vasopressor > 0.02)
        yield (
            "norepi",
            self._record_treatment(
                rows, self.state.vasopressor[rows] * admissions.weight[self.stay[rows]], records_zero=True
            ),
        )
        yield "adh_ind", self._record_treatment(np.flatnonzero(self.state.vasopressor > 0.4))
        yield "epi_ind", self._record_treatment(np.flatnonzero(self.state.vasopressor > 0.7))
        prescribing_log_odds = np.log(admissions.get_site_values("prescribing"))
        inotrope_log_odds = np.log(admissions.get_site_values("inotropes")) + np.where(
            admissions.cardiac, 0.5, -1.5
        )
        yield (
            "dopa_ind",
            self._record_treatment(
                np.flatnonzero(self._sample_episode(inotrope_log_odds - 3.5 + 0.8 * admissions.severity))
            ),
        )
        for drugs, practice in ((_INOTROPES, inotrope_log_odds), (_INFUSIONS, prescribing_log_odds)):
            for name, (log_odds, slope, typical_rate) in drugs.items():
                rows = np.flatnonzero(self._sample_episode(practice + log_odds + slope * admissions.severity))
                dose = (
                    typical_rate
                    * admissions.weight[self.stay[rows]]
                    / 75
                    * np.exp(self._sample_offset(rows, 0.3))
                )
                yield name, self._record_treatment(rows, dose)
        for name, (log_odds, slope, entry_fraction) in _EPISODIC_DRUGS.items():
            episode = self._sample_episode(prescribing_log_odds + log_odds + slope * admissions.severity)
            yield name, self._record_treatment(self._sample_hours(np.float32(entry_fraction) * episode))
        antibiotic = self._sample_episode(prescribing_log_odds - 1.5 + 4 * admissions.infected)
        yield "abx_ind", self._record_treatment(np.flatnonzero(antibiotic & (self.hour % 6 == 0)))

    def _sample_hours(self, probability: FloatArray) -> IntArray:
        return np.flatnonzero(self.rng.random(len(self.stay), dtype=np.float32) < probability)

    def _sample_lab_hours(self, every_hours: float, severity_slope: float) -> IntArray:
        """Blood is drawn more often on admission, and from sicker patients."""
        frequency = self.admissions.get_site_values("laboratory")[self.stay] / every_hours
        return self._sample_hours(
            frequency * np.exp(severity_slope * self.severity) + np.float32(0.5) * (self.hour == 0)
        )

    def _sample_episode(self, log_odds: FloatArray) -> BoolArray:
        """The hours of one treatment episode in each treated stay."""
        hours = self.admissions.hours
        treated = self.rng.random(len(hours)) < expit(log_odds)
        start = (0.4 * hours * self.rng.random(len(hours))).astype(np.int16)
        stop = np.where(treated, start + hours * self.rng.uniform(0.2, 0.8, len(hours)), 0).astype(np.int16)
        return (self.hour >= start[self.stay]) & (self.hour < stop[self.stay])

    def _sample_offset(self, rows: IntArray, sd: float) -> FloatArray:
        """An offset that lasts for a whole stay."""
        return self.rng.normal(0, sd, len(self.admissions.hours)).astype(np.float32)[self.stay[rows]]

    def _sample_normal(
        self,
        rows: IntArray,
        mean: FloatArray,
        sd: float,
        decimals: int = 0,
        bounds: tuple[float, float] = (1, np.inf),
    ) -> Measurements:
        values = np.clip(mean + self.rng.normal(0, sd, len(rows)), *bounds)
        return Measurements(self.stay[rows], self.hour[rows], values.round(decimals))

    def _sample_lognormal(
        self, rows: IntArray, log_mean: FloatArray, log_sd: float, decimals: int = 0
    ) -> Measurements:
        values = np.exp(log_mean + self.rng.normal(0, log_sd, len(rows)))
        return Measurements(self.stay[rows], self.hour[rows], values.round(decimals))

    def _record_treatment(
        self, rows: IntArray, amount: FloatArray | float = 1.0, records_zero: bool = False
    ) -> Measurements:
        """A treatment's entries. With `records_zero`, a stay that starts untreated gets a zero at hour 0."""
        values = np.broadcast_to(amount, len(rows))
        if records_zero:
            untreated_rows = np.setdiff1d(np.flatnonzero(self.hour == 0), rows, assume_unique=True)
            rows, values = np.append(rows, untreated_rows), np.append(values, np.zeros(len(untreated_rows)))
        # Each hour of a treatment has its own entry, so none lasts beyond its time.
        return Measurements(
            self.stay[rows], self.hour[rows], values, end_hour=self.hour[rows].astype(np.float64)
        )
