"""The SaO2 sensor's figures. All but `sensor_age` are row-level, as their tables are."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from icuboost.report.figures import FigureSpec
from icuboost.report.figures.style import COLOURS, GREY, LEGEND_OPTIONS, create_panels

HOURS_LABEL = "Hours since admission"
SATURATION_LABEL = "SaO2 (%)"


def draw_trace(stay: pd.DataFrame) -> Figure:
    figure, (axes,) = create_panels(1, size=(7.5, 2.8))
    hour = stay["hour"]
    if "interval_low" in stay:
        axes.fill_between(
            hour, stay["interval_low"], stay["interval_high"], alpha=0.2, lw=0, label="interval"
        )
    axes.plot(hour, stay["persistence"], color=COLOURS[4], lw=0.8, label="persistence")
    axes.plot(hour, stay["prediction"], ".-", color=COLOURS[0], lw=1.4, ms=2, label="prediction")
    axes.plot(hour, stay["label"], ".", color="black", ms=4, label="reading")
    axes.set(xlabel=HOURS_LABEL, ylabel=SATURATION_LABEL)
    figure.legend(**LEGEND_OPTIONS)
    return figure


def draw_components(stay: pd.DataFrame) -> Figure | None:
    if "patient_anchor" not in stay:
        return None
    figure, (upper, lower) = create_panels(2, columns=1, size=(7.5, 1.9))
    lower.sharex(upper)
    upper.plot(stay["hour"], stay["prediction"], color=COLOURS[0], lw=0.8, label="prediction")
    upper.plot(stay["hour"], stay["patient_anchor"], color="black", lw=1.2, label="patient anchor")
    upper.set(ylabel=SATURATION_LABEL)
    lower.axhline(0, color=GREY, lw=0.5)
    lower.plot(stay["hour"], stay["tree_part"], color=COLOURS[1], lw=1, label="trees")
    lower.plot(stay["hour"], stay["uptake_part"], color=COLOURS[2], lw=1, label="oxygen uptake")
    lower.set(xlabel=HOURS_LABEL, ylabel="Added to the anchor (points)")
    figure.legend(**LEGEND_OPTIONS)
    return figure


def draw_bland_altman(readings: pd.DataFrame) -> Figure:
    figure, (axes,) = create_panels(1, size=(5.5, 3.4))
    difference = readings["prediction"] - readings["label"]
    mean = (readings["prediction"] + readings["label"]) / 2
    axes.plot(mean, difference, ".", ms=3, mew=0, alpha=np.clip(40 / np.sqrt(len(readings)), 0.05, 0.8))
    bias, half_width = difference.mean(), 1.96 * difference.std(ddof=min(1, len(readings) - 1))
    axes.axhline(bias, color="black", lw=1, label=f"bias {bias:+.2f}")
    limits = f"bias ± 1.96 SD: {bias - half_width:+.1f} to {bias + half_width:+.1f}"
    axes.axhline(bias + half_width, color=COLOURS[1], lw=1, ls="--", label=limits)
    axes.axhline(bias - half_width, color=COLOURS[1], lw=1, ls="--")
    axes.set(xlabel="Mean of prediction and reading (%)", ylabel="Prediction − reading (points)")
    figure.legend(**LEGEND_OPTIONS)
    return figure


def draw_patient_errors(patients: pd.DataFrame) -> Figure:
    figure, (axes,) = create_panels(1, size=(6.0, 3.0))
    ranked = patients.sort_values("model_mape")
    rank, size = np.arange(1, len(ranked) + 1), np.clip(40 / np.sqrt(len(ranked)), 1.5, 5)
    axes.plot(rank, ranked["persistence_mape"], "o", color=COLOURS[4], ms=size, mew=0, label="persistence")
    axes.plot(rank, ranked["model_mape"], "o", color=COLOURS[0], ms=size, mew=0, label="model")
    # A few patients have tenfold errors, which would compress the others on a linear axis.
    axes.set_yscale("symlog", linthresh=1, linscale=0.5)
    axes.yaxis.set_major_locator(FixedLocator([0, 0.5, 1, 2, 5, 10, 20, 50, 100, 200]))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="Patients, in order of the model's error", ylabel="MAPE (%)", ylim=(0, None))
    figure.legend(**LEGEND_OPTIONS, markerscale=5 / size)
    return figure


def draw_error_by_age(bands: pd.DataFrame) -> Figure:
    figure, (axes,) = create_panels(1, size=(5.5, 2.8))
    ticks = [f"{age}\n{rows:,} rows" for age, rows in zip(bands["age_hours"], bands["rows"], strict=True)]
    for name, colour in {"model": COLOURS[0], "persistence": COLOURS[4], "constant": GREY}.items():
        axes.plot(ticks, bands[name], "o-", color=colour, label=name)
    axes.set(xlabel="Age of the last reading (hours)", ylabel="Pooled MAPE (%)", ylim=(0, None))
    figure.legend(**LEGEND_OPTIONS)
    return figure


FIGURE_SPECS = (
    FigureSpec(
        "sensor_trace",
        "The stay with the most readings, predicted out of fold.",
        ("sensor_trace",),
        draw_trace,
    ),
    FigureSpec(
        "sensor_parts", "The three parts of that stay's predictions.", ("sensor_trace",), draw_components
    ),
    FigureSpec(
        "sensor_bland_altman",
        "Agreement of predictions and readings. The limits pool all patients' readings.",
        ("sensor_readings",),
        draw_bland_altman,
    ),
    FigureSpec("sensor_patient_errors", "Each patient's MAPE.", ("sensor_patients",), draw_patient_errors),
    FigureSpec(
        "sensor_age", "Error against the age of the last reading.", ("sensor_age",), draw_error_by_age
    ),
)
