from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from icuboost.report.figures import fonts, list_figure_specs, render_figure, render_stored_figures
from icuboost.report.figures.style import truncate_label
from icuboost.results import Table


def create_score_tables(groups):
    value = np.linspace(1, 2, len(groups))
    frame = pd.DataFrame({"group": groups, "value": value, "low": value - 0.1, "high": value + 0.1})
    return {"scores": Table("", frame.assign(metric="mse", predictor="model"))}


@pytest.mark.parametrize("count", [3, 30, 185])
def test_a_figure_of_many_or_long_names_fits_a_printed_page(count):
    tables = create_score_tables(
        [f"{index} University Hospital of $x$ and {'a long name ' * 20}" for index in range(count)]
    )
    (spec,) = list_figure_specs(tables)
    svg = ElementTree.fromstring(render_figure(spec, list(tables.values()), (), "svg"))
    width, height = map(float, svg.get("viewBox").split()[2:])
    assert width < 8.5 * 72
    assert height < 10 * 72
    assert sum("$x$" in text for text in svg.itertext()) == (count if count <= 30 else 0)


def test_a_sweeps_runs_store_no_figure_of_their_scores():
    assert [image.name for image in render_stored_figures(create_score_tables(["A", "B"]))] == ["scores"]
    assert not list(render_stored_figures(create_score_tables(["A", "B"]), in_sweep=True))


@pytest.mark.filterwarnings("error")
def test_names_in_any_script_are_drawn_without_a_system_font(monkeypatch):
    monkeypatch.setattr(fonts, "_list_families", lambda: ["DejaVu Sans"])
    monkeypatch.setattr(fonts, "_find_family", fonts._find_family.__wrapped__)
    names = ["北京 Zürich", "背景 Zürich", "Київ", "서울", "दिल्ली", "$a$\tb"]
    (frame,), _ = fonts.resolve_fonts([pd.DataFrame({"site": names})])
    assert frame["site"].tolist() == ["BeiJing Zürich", "BeiJing Zürich′", "Київ", "SeoUl", "dilli", "$a$ b"]
    assert list(
        render_stored_figures(create_score_tables(names), ("Optimistic: 北京",))
    )  # a missing glyph would warn


def test_long_names_that_differ_at_the_end_stay_distinct():
    north, south = (truncate_label("University Hospital of " * 5 + end) for end in ("North", "South"))
    assert (north[-5:], south[-5:]) == ("North", "South")
