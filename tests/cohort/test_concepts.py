import numpy as np
import pytest

from icuboost.cohort.concepts import load_concepts
from icuboost.cohort.units import find_conversion
from icuboost.errors import InputError


def test_an_override_changes_one_field_for_one_call():
    assert load_concepts({"lact": {"high": 30}})["lact"].bounds == (0, 30)
    assert load_concepts()["lact"].bounds == (0, 50)


def test_a_kind_adds_a_concept():
    added = load_concepts({"pct": {"kind": "continuous", "unit": "ng/mL", "low": 0, "log_offset": 0.1}})[
        "pct"
    ]
    assert (added.kind, added.unit, added.bounds) == ("continuous", "ng/mL", (0, np.inf))


def test_the_catalogue_passes_the_checks_that_overrides_get():
    assert load_concepts({name: {} for name in load_concepts()}) == load_concepts()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"lakt": {"high": 30}}, "Did you mean lact"),
        ({"lact": {"hihg": 30}}, "Did you mean high"),
        ({"lact": 30}, "fields"),
        ({"lact": {"high": "thirty"}}, "a number"),
        ({"lact": {"high": -1}}, "above concepts.lact.low"),
        ({"lact": {"log_offset": 0}}, "positive"),
        ({"crea": {"unit": "µmol/L"}}, "cannot change"),
        ({"vent_ind": {"high": 2}}, "not a quantity"),
        ({"pct": {"kind": "continous"}}, "Did you mean continuous"),
        ({"a__b": {"kind": "rate"}}, "single underscores"),
        ({"patient_id": {"kind": "static"}}, "clinical variable"),
        ({"vent_ind": {"implied_by": ["peeep"]}}, "Did you mean peep"),
    ],
)
def test_wrong_overrides_are_rejected(overrides, message):
    with pytest.raises(InputError, match=message):
        load_concepts(overrides)


@pytest.mark.parametrize(
    ("concept", "unit", "recorded", "expected"),
    [
        ("crea", "umol/l", 88.4, 1),
        ("crea", "μmol/L", 88.4, 1),
        ("crea", "MG/DL", 1.3, 1.3),
        ("temp", "degF", 98.6, 37),
        ("fio2", "fraction", 0.4, 40),
        ("glu", "mmol/L", 5.55, 100),
        ("po2", "kPa", 13.33, 100),
        ("weight", "lb", 220.46, 100),
        ("norepi", "mcg/min", 5, 5),
    ],
)
def test_declared_units_convert(concept, unit, recorded, expected):
    assert find_conversion(unit, load_concepts()[concept])(recorded) == pytest.approx(expected, rel=1e-3)


def test_an_unknown_unit_lists_the_known_ones():
    with pytest.raises(InputError, match="mg/dL, µmol/L"):
        find_conversion("stone", load_concepts()["crea"])
