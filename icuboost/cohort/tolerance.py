"""How many unusable rows or stays a source may have before its mapping must be wrong."""

from icuboost.errors import InputError

MAX_UNUSABLE_FRACTION = 0.5  # a quarter of MIMIC-IV's laboratory rows have no admission id


def check_unusable_count(count: int, total: int, description: str, remedy: str) -> None:
    """`description` follows "3 of 4", as in "rows of icu.csv have no stay_id"."""
    if count > MAX_UNUSABLE_FRACTION * total:
        raise InputError(f"{count:,} of {total:,} {description}. {remedy}")
