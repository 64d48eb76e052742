import pandas as pd

from icuboost.report.figures import render_stored_figures
from icuboost.report.figures.sensor import draw_bland_altman, draw_components, draw_trace
from tests.sensor_support import analyse_model, create_small_model, simulate_table


def test_figures_of_single_patients_or_readings_are_marked():
    images = render_stored_figures(analyse_model(simulate_table(), create_small_model("v5")).tables)
    assert {image.name: image.row_level for image in images} == {
        "sensor_trace": True,
        "sensor_parts": True,
        "sensor_bland_altman": True,
        "sensor_patient_errors": True,
        "sensor_age": False,
    }


def test_the_limits_of_agreement():
    figure = draw_bland_altman(pd.DataFrame({"label": [95.0, 95, 95], "prediction": [94.0, 96, 98]}))
    levels = [line.get_ydata()[0] for line in figure.axes[0].lines[1:]]
    assert levels == [1, 1 + 1.96 * 2, 1 - 1.96 * 2]


def test_a_model_without_components_still_has_a_trace():
    stay = pd.DataFrame({"hour": [10.0], "label": 95.0, "prediction": 96.0, "persistence": 97.0})
    assert draw_components(stay) is None
    assert len(draw_trace(stay).axes[0].lines) == 3
