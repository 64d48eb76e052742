"""A cohort as the data frames that `PortableModel.predict` takes."""

import numpy as np
import pandas as pd


def build_raw_frames(cohort):
    """Measurements in long format, with an empty row for each hour of a stay, and the stays."""
    ids, grid = cohort.stays["stay_id"].to_numpy(), cohort.build_hourly_rows()
    parts = [pd.DataFrame({"stay_id": ids[grid.stay], "hour": grid.second / 3600, "concept": "hr"})]
    for name, series in cohort.series.items():
        value = (
            np.array(series.categories, object)[series.value.astype(int)]
            if series.categories
            else series.value
        )
        parts.append(
            pd.DataFrame(
                {"stay_id": ids[series.stay], "hour": series.second / 3600, "concept": name, "value": value}
            )
        )
    stays = cohort.stays.filter(["stay_id", "first_hour", "age", "sex", "weight", "height"])
    return pd.concat(parts, ignore_index=True), stays
