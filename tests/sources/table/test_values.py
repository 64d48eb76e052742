import pytest

from tests.table_support import get_measurements, get_read_error, get_values, read_table_text


def build_csv(*cells, name="urine", separator=";"):
    rows = [["patient_id", "hour", name], *(["1", str(hour), f'"{cell}"'] for hour, cell in enumerate(cells))]
    return "\n".join(separator.join(row) for row in rows)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.200", "80,5"], [1200, 80.5]),
        (["1,200", "80.5"], [1200, 80.5]),
        (["1,200", "0,125"], [1.2, 0.125]),
        (["1.200,5", "1 200", "1'200.5", "1\u00a0200,5"], [1200.5, 1200, 1200.5, 1200.5]),
        (["1,5", "2.5"], [1.5, 2.5]),
        (["+5", "1e2", "1,5E+2", ".5", "40 ml"], [5, 100, 150, 0.5, 40]),
        (["NA", "n/a", "-", "NaN", "null", "#N/A", ".", "7"], [7]),
    ],
)
def test_number_formats(tmp_path, cells, expected):
    assert get_values(read_table_text(tmp_path, build_csv(*cells)), "urine") == expected


@pytest.mark.parametrize("text", [build_csv("80", "1.200"), build_csv("80", "1,200", separator=",")])
def test_ambiguous_decimal_mark_requires_dataset_decimal(tmp_path, text):
    message = get_read_error(tmp_path, text)
    assert "data.csv, row 3, column urine" in message
    assert "dataset.decimal" in message
    values = {
        get_values(read_table_text(tmp_path, text, decimal=mark), "urine")[1] for mark in ("point", "comma")
    }
    assert values == {1.2, 1200}


def test_decimal_mark_is_inferred_from_other_columns(tmp_path):
    cohort = read_table_text(tmp_path, "patient_id;hour;urine;ph;lact\n1;0;1.200;7,351;1,5\n")
    assert (get_values(cohort, "urine"), get_values(cohort, "ph")) == ([1200], [7.351])
    assert get_values(read_table_text(tmp_path, "patient_id,hour,ph\n1,0,7.351\n"), "ph") == [7.351]


@pytest.mark.parametrize(
    ("policy", "expected"), [("limit", [2, 0.5, 20]), ("half", [2, 0.25, 20]), ("drop", [2])]
)
def test_limits_of_detection(tmp_path, policy, expected):
    text = build_csv("2", "<0,5", "> 20", name="lact")
    assert "row 3, column lact: '<0,5' gives a limit, not a value. Set dataset.censored" in get_read_error(
        tmp_path, text
    )
    cohort = read_table_text(tmp_path, text, censored=policy)
    assert get_values(cohort, "lact") == expected
    assert "row 3, column lact, and 1 more" in cohort.private_notes[0]


def test_text_and_missing_codes_in_a_numeric_column(tmp_path):
    text = build_csv("2", "Hemolyzed", "-1.0", name="be")
    assert "row 3, column be: 'Hemolyzed' is not a number" in get_read_error(tmp_path, text)
    assert get_values(read_table_text(tmp_path, text, missing=["hemolyzed", "-1"]), "be") == [2]
    assert get_values(read_table_text(tmp_path, text, unreadable="drop"), "be") == [2, -1]


def test_missing_codes_do_not_apply_to_times(tmp_path):
    cohort = read_table_text(tmp_path, "patient_id,hour,hr\n1,-1,70\n1,0,-1\n1,1,80\n", missing=["-1"])
    assert get_measurements(cohort, "hr") == [("1", -1, 70), ("1", 1, 80)]


def test_sexes(tmp_path):
    def build_sex_csv(*cells):
        return "patient_id,hour,hr,Gender\n" + "".join(f"{n},0,80,{cell}\n" for n, cell in enumerate(cells))

    values = read_table_text(tmp_path, build_sex_csv("M", "female", "W", "unknown")).stays["sex"].fillna("")
    assert list(values) == ["male", "female", "female", ""]
    undeclared = read_table_text(tmp_path, build_sex_csv(1, 2))
    assert "sex" not in undeclared.stays
    assert "sex holds numbers. To use the codes" in undeclared.notes[0]
    assert "row 2, column Gender: '1' is not a known value of sex" in get_read_error(
        tmp_path, build_sex_csv(1, 2), columns={"sex": "Gender"}
    )
    coded = read_table_text(tmp_path, build_sex_csv(1, 2), mapping="values: {sex: {1: male, 2: female}}")
    assert list(coded.stays["sex"]) == ["male", "female"]


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("patient_id,hour,crea\n1,0,88.4\n", {"units": {"crea": "umol/l"}}),
        ("patient_id,hour,Creatinine (µmol/L)\n1,0,88.4\n", {}),
        ("patient_id,hour,crea\n,,µmol/L\n1,0,88.4\n", {}),
        ("patient_id,hour,crea,crea_unit\n1,0,88.4,µmol/L\n", {}),
        ("patient_id,hour,variable,value,unit\n1,0,crea,88.4,umol/L\n", {}),
        ("patient_id,hour,variable,value\n1,0,crea [umol/L],88.4\n", {}),
        ("patient_id,hour,Krea (umol/L)\n1,0,88.4\n", {"columns": {"crea": "Krea"}}),
        (
            "patient_id,hour,variable,value,unit\n1,0,crea,88.4,mikro\n",
            {"mapping": "values: {unit: {mikro: umol/L}}"},
        ),
    ],
)
def test_unit_declarations(tmp_path, text, settings):
    assert get_values(read_table_text(tmp_path, text, **settings), "crea") == [1]


def test_units_by_site_and_by_row(tmp_path):
    text = "patient_id,site,hour,temp\n1,Bern,0,37\n2,Ohio,0,98.6\n"
    assert get_values(read_table_text(tmp_path, text, units={"temp": {"ohio": "°F"}}), "temp") == [37, 37]
    assert "Did you mean Ohio?" in get_read_error(tmp_path, text, units={"temp": {"Ohi": "°F"}})
    rows = "patient_id,hour,variable,value,unit\n1,0,crea,1,mg/dL\n1,1,crea,176.8,umol/L\n1,2,Na,140,mEq/L\n"
    cohort = read_table_text(tmp_path, rows)
    assert (get_values(cohort, "crea"), get_values(cohort, "na")) == ([1, 2], [140])
    assert "row 5, column unit: an empty cell gives no unit for crea" in get_read_error(
        tmp_path, rows + "1,3,crea,90,\n"
    )
    assert "row 5, column unit: 'mmol/24h' is not a known unit" in get_read_error(
        tmp_path, rows + "1,3,crea,9,mmol/24h\n"
    )


def test_brackets_without_a_unit_make_another_variable(tmp_path):
    cohort = read_table_text(
        tmp_path, "patient_id,hour,pH,pH (urine),pO2 (venous)\n1,0,7.4,5.5,40\n1,1,,6,42\n"
    )
    assert list(cohort.series) == ["ph"]
    assert get_values(cohort, "ph") == [7.4]
    assert "Not read: pH (urine), pO2 (venous)." in cohort.private_notes[-1]


def test_the_mapping_pools_replaces_and_ignores_columns(tmp_path):
    mapping = "columns: {patient_id: MRN, map: [ABPm, NBPm]}\nignore: [pt]"
    cohort = read_table_text(
        tmp_path, "MRN,hour,ABPm,NBPm,map,pt\n1,0,70,,1,Smith\n1,1,,75,2,Smith\n", mapping=mapping
    )
    assert get_values(cohort, "map") == [70, 75]
    assert "pt" not in cohort.stays


@pytest.mark.parametrize(
    ("mapping", "expected"),
    [
        ("columns: {lact: Laktatt}", "Did you mean Laktat?"),
        ("columns: {Laktat: lact}", "Write `lact: Laktat`"),
        ("columns: {lactt: Laktat}", "Did you mean lact?"),
        ("colums: {lact: Laktat}", "Did you mean columns?"),
        ("columns:\n  lact: Laktat\n  lact: hr", "is duplicated"),
        ("units: {crea: umol/L}", "which the data lack"),
        ("units: {hr: Hz}", "cannot be converted from 'Hz'"),
        ("columns: [lact]", "lines of `name: value`"),
        ("columns: {lact: [", "not valid YAML"),
        ("labels: [hr]", "cannot be a label"),
    ],
)
def test_invalid_mapping_is_rejected(tmp_path, mapping, expected):
    assert expected in get_read_error(tmp_path, "patient_id,hour,hr,Laktat\n1,0,80,1.5\n", mapping=mapping)


def test_doses_per_kilogram(tmp_path):
    text = (
        "patient_id,hour,variable,value,unit\n1,0,norepi,0.1,mcg/kg/min\n1,1,norepi,0.6,mg/h\n2,0,norepi,0,\n"
    )
    cohort = read_table_text(
        tmp_path, text, static="patient_id,weight\n1,80\n2,\n", units={"norepi": "µg/kg/min"}
    )
    assert get_values(cohort, "norepi") == [8, 10, 0]
    assert "no plausible weight before the first dose for patient 1" in get_read_error(
        tmp_path, text.replace("2,0,norepi,0,\n", ""), units={"norepi": "µg/min"}
    )


@pytest.mark.parametrize(
    ("concept", "unit", "value", "expected"),
    [
        ("plt", "10*3/uL", 200, 200),
        ("plt", "×10³/µL", 200, 200),
        ("plt", "10⁹/L", 200, 200),
        ("wbc", "K/mm3", 9, 9),
        ("wbc", "/mm³", 9000, 9),
        ("rbc", "x10E6/uL", 4, 4),
        ("temp", "[degF]", 98.6, 37),
        ("lact", "mEq/L", 2, 2),
    ],
)
def test_laboratory_unit_aliases(tmp_path, concept, unit, value, expected):
    text = f"patient_id,hour,variable,value,unit\n1,0,{concept},{value},{unit}\n"
    assert get_values(read_table_text(tmp_path, text), concept) == [expected]


def test_unit_in_a_mapped_name_is_converted_or_reported(tmp_path):
    def read_weight_table(header):
        return read_table_text(
            tmp_path, f"patient_id,hour,hr,{header}\n1,0,80,150\n", columns={"weight": header}
        )

    assert read_weight_table("Wt (pounds)").stays["weight"][0] == pytest.approx(68.04, abs=0.01)
    assert "weight is read in kg, as the brackets" in read_weight_table("Gewicht (Pfund)").notes[0]


@pytest.mark.parametrize(
    ("concept", "header", "expected"),
    [
        ("weight", "weight_lb", 27.22),
        ("weight", "Weight in LBS", 27.22),
        ("weight", "weight_kg", 60),
        ("weight", "weight_m", 60),
        ("height", "height_in", 152.4),
        ("age", "age_months", 5),
        ("age", "age_first_day", 60),
    ],
)
def test_a_mapped_name_may_end_in_its_unit(tmp_path, concept, header, expected):
    cohort = read_table_text(tmp_path, f"patient_id,hour,hr,{header}\n1,0,80,60\n", columns={concept: header})
    assert cohort.stays[concept][0] == pytest.approx(expected, abs=0.01)


def test_unit_in_full_width_brackets(tmp_path):
    assert get_values(
        read_table_text(tmp_path, "patient_id,hour,crea\uff08umol/L\uff09\n1,0,88.4\n"), "crea"
    ) == [1]


def test_three_decimals_after_a_space_thousands_separator(tmp_path):
    cohort = read_table_text(tmp_path, build_csv("80,5", "1 000,125"), decimal="comma")
    assert get_values(cohort, "urine") == [80.5, 1000.125]
