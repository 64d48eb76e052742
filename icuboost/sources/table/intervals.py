"""Start and end columns: of each row's infusion or treatment, or of the whole stay."""

from dataclasses import replace

import numpy as np

from icuboost.errors import InputError
from icuboost.sources.table.stays import StayIndex
from icuboost.sources.table.vocabulary import INTERVAL_BOUNDS, is_start_name

_STAY_BOUNDS = dict(zip(INTERVAL_BOUNDS, ("admitted", "discharged"), strict=True))


def resolve_interval_columns(stays: StayIndex) -> None:
    """Remove stay-level start and end columns from the fields. Without a time column, use start_time."""
    layout = stays.dynamic.layout
    for role in INTERVAL_BOUNDS:
        fields = stays.static.layout.fields.pop(role, None) if stays.static else None
        if fields and fields[0].binding.is_mapped and role not in layout:
            raise InputError(
                f"dataset.columns.{role} bounds an infusion, so its column must be in {layout.name}. For the "
                f"stay's own time, set dataset.columns.{_STAY_BOUNDS[role]}."
            )
    for role in INTERVAL_BOUNDS:
        if role in layout and not layout.is_mapped(role) and _is_stay_boundary(stays, role):
            del layout.fields[role]
            stays.notes.add_note(
                f"The {role} column holds one value for each stay, so it bounds no infusion. Set "
                f"dataset.columns.{_STAY_BOUNDS[role]} if it bounds the stay, or else dataset.columns.{role}."
            )
    if "start_time" in layout and ("time" not in layout or layout.get_column("time").missing_mask.all()):
        field = layout.fields["start_time"][0]
        unit = str(layout.vocabulary.units.get("start_time", field.binding.unit))
        layout.fields["time"] = [replace(field, binding=replace(field.binding, target="time", unit=unit))]
        layout.is_timed_by_start = True


def _is_stay_boundary(stays: StayIndex, role: str) -> bool:
    """Whether most stays repeat one value in all of their rows."""
    layout, stay = stays.dynamic.layout, stays.dynamic.stay
    if role == "end_time":  # infusions that start at different times may all stop together
        time_fields = layout.fields.get("time") or layout.fields.get("start_time", [])
        if any(is_start_name(layout.file.names[field.index]) for field in time_fields):
            return False
    column, any_code = layout.get_column(role), np.zeros(len(stays), dtype=np.int64)
    any_code[stay] = column.codes
    varies = np.bincount(stay, column.codes != any_code[stay]) > 0
    is_constant = ~varies & ~column.missing_mask[any_code] & (np.bincount(stay) > 1)
    return bool(is_constant.sum() > varies.sum())
