"""Removes from a task table what a time of death would reveal."""

from dataclasses import replace

from icuboost.cohort.data import DEATH_HOUR, Exclusion, is_alive
from icuboost.cohort.table import TaskTable
from icuboost.errors import InputError


def drop_rows_after_death(table: TaskTable) -> TaskTable:
    """The table without rows at or after a death, and without the stay column that an anchor could read."""
    if DEATH_HOUR not in table.stays:
        return table
    alive_table = _select_alive_rows(table)
    if len(table) and not len(alive_table):
        raise InputError(
            f"All {len(table):,} labelled rows lie at or after a death. Check the times of death, or predict "
            "at an earlier hour."
        )
    return alive_table


def _select_alive_rows(table: TaskTable) -> TaskTable:
    keep = is_alive(table.stays, table.rows)
    warm_up = None if table.warm_up is None else _select_alive_rows(table.warm_up)
    table = replace(table, stays=table.stays.drop(columns=DEATH_HOUR), warm_up=warm_up)
    if keep.all():
        return table
    exclusion = Exclusion("at or after death", int((~keep).sum()), "rows")
    return replace(table.select_rows(keep), exclusions=(*table.exclusions, exclusion))
