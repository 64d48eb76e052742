"""Detection of sheets with equal headers that are duplicates, or reuse ids at another site."""

import numpy as np
import pandas as pd

from icuboost.errors import InputError
from icuboost.sources.table.grid import SHEET_STRIDE
from icuboost.sources.table.stays import StayIndex


def check_sheet_overlap(stays: StayIndex) -> None:
    layout = stays.dynamic.layout
    if not (names := layout.file.context.sheets):
        return
    columns = {role: layout.get_column(role) for role in ("time", "date", "variable") if role in layout}
    rows = pd.DataFrame({role: column.codes for role, column in columns.items()}).assign(
        stay=stays.dynamic.stay
    )
    keys, rows["sheet"] = list(rows), columns["time"].rows // SHEET_STRIDE
    rows["repeats"] = rows.groupby(keys)["sheet"].transform("min") < rows["sheet"]
    fractions = rows.groupby(["sheet", "stay"])["repeats"].any().groupby("sheet").mean()
    if rows["repeats"].sum() > 1 and fractions.max() > 0.5:
        index = int(np.argmax(rows["repeats"] & (rows["sheet"] == fractions.idxmax())))
        raise InputError(
            f"{columns['time'].describe_location(index)}: "
            f"{stays.describe_stay(stays.dynamic.stay[index])} has this time on an "
            f"earlier sheet too, as most stays of sheet {names[fractions.idxmax()]} have. If the sheet is a "
            "copy, choose one with dataset.sheet=NAME. If each sheet is a site, add a column named site."
        )
