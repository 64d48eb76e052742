"""Tracks a record's unrendered tables and figures, so that each is rendered exactly once."""

from base64 import b64encode
from collections.abc import Mapping

import pandas as pd

from icuboost.report.figures import list_figure_specs, render_figure
from icuboost.report.page.blocks import Block, HtmlImage
from icuboost.report.page.html_tables import build_html_table
from icuboost.report.redaction.tables import get_withheld_note
from icuboost.results import Table

# Intermediate tables, and the terminal versions of tables that the page formats itself.
_HIDDEN_TABLES = (
    *("folds", "nested", "alarm_thresholds", "regime_samples", "cohort_totals", "verdict", "option_choices"),
    *("overview", "by_group", "baselines", "side_by_side", "gamma_overview", "comparison_overview"),
)


class UnrenderedTables:
    def __init__(self, tables: Mapping[str, Table], warnings: tuple[str, ...]) -> None:
        self.tables, self._warnings = tables, warnings
        self._figure_specs = {spec.name: spec for spec in list_figure_specs(tables)}
        plotted_names = {name for spec in self._figure_specs.values() for name in spec.tables}
        self._pending_names = [
            name
            for name, table in tables.items()
            if not table.row_level
            and name not in _HIDDEN_TABLES
            and (table.in_terminal or name not in plotted_names)
        ]

    def __contains__(self, name: str) -> bool:
        return name in self.tables and len(self.tables[name].frame) > 0

    def pop_frame(self, name: str) -> pd.DataFrame:
        """Return the frame of table `name`, and mark the table as rendered."""
        self._pending_names = [other for other in self._pending_names if other != name]
        return self.tables[name].frame

    def discard_figure(self, figure: str) -> None:
        self._figure_specs.pop(figure, None)

    def render_figures(self, *prefixes: str) -> list[Block]:
        """Render the pending figures whose names start with one of `prefixes`."""
        names = [name for prefix in prefixes for name in self._figure_specs if name.startswith(prefix)]
        images: list[Block] = []
        for spec in map(self._figure_specs.pop, dict.fromkeys(names)):
            input_tables = [self.tables[name] for name in spec.tables]
            # Vector graphics print sharply, but would grow with the rows of a row-level figure.
            image_format, media_subtype = (
                ("png", "png") if any(table.row_level for table in input_tables) else ("svg", "svg+xml")
            )
            if len(input_tables[0].frame) and (
                image := render_figure(spec, input_tables, self._warnings, image_format)
            ):
                images.append(
                    HtmlImage(spec.caption, f"data:image/{media_subtype};base64,{b64encode(image).decode()}")
                )
        return images

    def render_tables(self, *prefixes: str) -> list[Block]:
        """Render, with their stored columns, the pending tables whose names start with one of `prefixes`."""
        names = [name for name in self._pending_names if name.startswith(prefixes) and name in self]
        return [
            build_html_table(self.tables[name].title, frame := self.pop_frame(name), get_withheld_note(frame))
            for name in names
        ]

    def render_blocks(self, *prefixes: str) -> list[Block]:
        return [*self.render_figures(*prefixes), *self.render_tables(*prefixes)]
