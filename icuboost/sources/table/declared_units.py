"""Detection of a unit that is declared for all sites but applies to only some."""

import math
from dataclasses import replace

from icuboost.cohort.data import Cohort
from icuboost.cohort.flags import find_scale_flags
from icuboost.sources.table.unit_names import find_conversion_terms
from icuboost.sources.table.vocabulary import Vocabulary


def flag_misdeclared_units(cohort: Cohort, vocabulary: Vocabulary) -> Cohort:
    """Creatinine that was already in mg/dL stays plausible when converted, but is 88 times too low."""
    factors = {
        name: terms[0]
        for name, unit in vocabulary.units.items()
        if isinstance(unit, str)
        and name in cohort.concepts
        and (terms := find_conversion_terms(unit, cohort.concepts[name]))
    }
    if not factors or cohort.stays["site"].nunique() == 1:
        return cohort
    problems = dict(cohort.unit_problems)
    for flag in find_scale_flags(cohort):
        log_factor = abs(math.log(factors.get(flag.concept, 1)))
        if abs(math.log(flag.ratio) - log_factor) < log_factor / 3:
            name, unit = flag.concept, vocabulary.units[flag.concept]
            problems[name] = (
                f"{name} is declared as {unit} at every site, but site {flag.sites[0]} differs from the "
                f"others by about that unit's factor. Declare it by site: dataset.units.{name}.SITE={unit}."
            )
    return replace(cohort, unit_problems=problems)
