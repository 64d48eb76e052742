"""The small records here are synthetic. The known values at the end come from the published data."""

import shutil

import numpy as np
import pytest

from icuboost.cohort.concepts import Cleaning, load_concepts
from icuboost.errors import InputError
from icuboost.sources.physionet.challenge2019 import LAYOUT
from tests.cohort_support import assert_same_cohort, get_exclusion_counts, get_stay_values
from tests.support import create_plugin

RECORD_2012 = """Time,Parameter,Value
00:00,RecordID,100001
00:00,Age,54
00:00,Gender,1
00:00,Height,1.8
00:00,ICUType,2
00:00,Weight,-1
00:30,MAP,0
00:30,NIMAP,7.5e1
00:30,MAP,71
01:15,,3
02:00,FiO2,0.5
05:00,Weight,80
06:00,Temp,-17.8
48:00,Urine,0
"""
OUTCOMES = (
    "RecordID,SAPS-I,SOFA,Length_of_stay,Survival,In-hospital_death\n100001,6,1,-1,3,1\n100002,6,1,9,-1,0\n"
)


def load_challenge(year, path, **cleaning):
    return create_plugin("dataset", f"physionet{year}", path=str(path)).load(
        load_concepts({}, Cleaning(**cleaning))
    )


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def format_record_2019(*hours, **static):
    lines = [[str((static | hour).get(column, "NaN")) for column in LAYOUT.columns] for hour in hours]
    return "".join("|".join(line) + "\n" for line in [LAYOUT.columns, *lines])


@pytest.fixture
def challenge2012(tmp_path):
    directory = tmp_path / "2012"
    write_file(directory / "set-a" / "100001.txt", RECORD_2012)
    write_file(
        directory / "set-a" / "100002.txt", "Time,Parameter,Value\n00:00,RecordID,100002\n00:00,Gender,-1\n"
    )
    write_file(directory / "Outcomes-a.txt", OUTCOMES)
    return directory


def test_the_format_conventions_of_2012(challenge2012):
    cohort = load_challenge(2012, challenge2012, values="clip")
    first, second = cohort.stays.to_dict("records")
    assert (first["environment"], first["sex"], first["death"], first["set"]) == (
        "cardiac_surgery",
        "male",
        1,
        "a",
    )
    assert np.isnan([first["height"], first["weight"], first["los_hosp"]]).all()
    assert (second["environment"], second["last_hour"], second["los_hosp"]) == ("unknown", 48, 9)
    assert get_stay_values(cohort, "map") == [(0.5, 71), (0.5, 75)]
    assert get_stay_values(cohort, "fio2") + get_stay_values(cohort, "urine") == [(2, 50), (48, 0)]
    assert get_exclusion_counts(cohort) == {
        "without a known parameter": 1,
        "coded as missing (−1)": 2,
        "zero where none is possible": 1,
        "Height outside 100 to 250": 1,
        "Temp outside 20 to 45": 1,
    }
    assert cohort.notes == ("set-a has 2 stays here; the published set has 4,000.",)


def test_2012_leaves_implausible_values_to_the_cleaning_and_holds_no_ventilation(challenge2012):
    write_file(
        challenge2012 / "set-a/100001.txt",
        RECORD_2012 + "03:30,MechVent,1\n07:00,Temp,37\n08:00,Temp,98.6\n09:00,Temp,37\n",
    )
    write_file(challenge2012 / "set-a/100002.txt", RECORD_2012.replace("1.8", "170").replace("-17.8", "36"))
    write_file(challenge2012 / "set-a/100003.txt", RECORD_2012.replace("1.8", "165").replace("-17.8", "36"))
    cohort = load_challenge(2012, challenge2012)
    assert get_stay_values(cohort, "temp") == [(7, 37), (8, 37), (9, 37)]
    assert (cohort.stays["height"][0], get_stay_values(cohort, "vent_ind")) == (180, [(3.5, 1)])


def test_the_format_conventions_of_2019(tmp_path):
    hours = [
        {"ICULOS": 7, "FiO2": 0.4, "Calcium": 1.1, "SepsisLabel": 0},
        {"ICULOS": 8, "FiO2": 4000, "Calcium": 8.5, "SepsisLabel": 1},
        {"ICULOS": 9, "SepsisLabel": 1},
    ]
    write_file(
        tmp_path / "training/training_setB/p100001.psv",
        format_record_2019(*hours, Age=100, Gender=0, Unit1=0, Unit2=1),
    )
    write_file(
        tmp_path / "training/training_setA/p000001.psv", format_record_2019({"ICULOS": 1, "O2Sat": 97})
    )
    cohort = load_challenge(2019, tmp_path)
    assert cohort.stays["environment"].tolist() == ["A-unknown", "B-SICU"]
    assert cohort.stays.loc[1, ["first_hour", "last_hour", "age", "sex"]].tolist() == [7, 9, 90, "female"]
    assert [get_stay_values(cohort, name, 1) for name in ("fio2", "cai", "ca")] == [
        [(7, 40)],
        [(7, 1.1)],
        [(8, 8.5)],
    ]
    assert get_stay_values(cohort, "spo2") == [(1, 97)]
    assert get_exclusion_counts(cohort) == {"FiO2 outside 0.21 to 1": 1}


@pytest.mark.parametrize(
    ("site", "values", "total", "ionised"),
    [
        ("B", "convert", [6.1, 8.55], [1.1, 1.2, 1.51]),
        ("B", "clip", [4.8, 6.05, 6.1, 8.55], [1.1]),
        ("A", "convert", [4.8, 6.05, 6.1, 8.55], [1.1]),
    ],
)
def test_ionised_calcium_in_mg_per_dl_is_separated_and_counted(tmp_path, site, values, total, ionised):
    hours = [{"ICULOS": hour, "Calcium": value} for hour, value in enumerate([1.1, 4.8, 6.05, 6.1, 8.55])]
    write_file(tmp_path / f"training_set{site}/p1.psv", format_record_2019(*hours))
    cohort = load_challenge(2019, tmp_path, values=values)
    assert cohort.series["ca"].value.tolist() == total
    assert cohort.series["cai"].value.round(2).tolist() == ionised
    assert sum(correction.count for correction in cohort.corrections) == len(ionised)


def test_a_few_lines_without_a_usable_time_are_dropped(challenge2012):
    write_file(challenge2012 / "set-a/100001.txt", RECORD_2012 + "noon,HR,80")
    cohort = load_challenge(2012, challenge2012)
    assert (get_exclusion_counts(cohort)["without a usable time"], cohort.has_values("hr")) == (1, False)
    assert "100001.txt" in cohort.private_notes[0]
    assert "100001" not in str(cohort.notes)
    write_file(challenge2012 / "set-a/100001.txt", RECORD_2012.replace(":", "h"))
    with pytest.raises(InputError, match=r"14 of 16 lines have a time that is not HH:MM, in .*100001\.txt"):
        load_challenge(2012, challenge2012)


def test_symbolic_links_within_a_set_are_followed(challenge2012, tmp_path):
    write_file(tmp_path / "batch/100003.txt", RECORD_2012)
    (challenge2012 / "set-a/batch").symlink_to(tmp_path / "batch")
    (challenge2012 / "set-a/cycle").symlink_to(challenge2012 / "set-a")
    assert len(load_challenge(2012, challenge2012).stays) == 3
    write_file(tmp_path / "batch/100003.txt", RECORD_2012 + "01:00,HR,80")
    assert load_challenge(2012, challenge2012).has_values("hr")


@pytest.mark.parametrize("kind", ["gztar", "tar", "zip"])
def test_an_archive_and_its_directory_give_the_same_cohort(challenge2012, kind):
    unpacked = load_challenge(2012, challenge2012)
    write_file(challenge2012 / "set-a" / "._100001.txt", "left by macOS")
    archive = shutil.make_archive(challenge2012 / "set-a", kind, challenge2012, "set-a")
    assert_same_cohort(load_challenge(2012, challenge2012), unpacked)
    shutil.rmtree(challenge2012 / "set-a")
    assert_same_cohort(load_challenge(2012, archive), unpacked)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.rstrip(),
        lambda text: text.replace("\n", "\n\n,,\n"),
        lambda text: text.replace("100001,", "100001.0,"),
    ],
)
def test_files_that_were_saved_again_give_the_same_cohort(challenge2012, resave):
    clean = load_challenge(2012, challenge2012)
    write_file(challenge2012 / "set-a" / "100001.txt", resave(RECORD_2012))
    write_file(challenge2012 / "Outcomes-a.txt", resave(OUTCOMES))
    assert_same_cohort(load_challenge(2012, challenge2012), clean)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("<html>Not found</html>\n", "must name the columns Time,Parameter,Value"),
        (RECORD_2012 + "48:00,HR", "Expected 3 columns"),
        (RECORD_2012 + "48:00,HR,high", "'high'"),
    ],
)
def test_a_corrupt_record_is_named(challenge2012, text, message):
    write_file(challenge2012 / "set-a" / "100003.txt", text)
    with pytest.raises(InputError, match=f"100003.txt .*{message}"):
        load_challenge(2012, challenge2012)


@pytest.mark.parametrize("corrupt", [lambda data: data[: len(data) // 2], lambda data: data[:-8] + bytes(8)])
def test_a_corrupt_archive_is_refused(challenge2012, corrupt):
    shutil.make_archive(challenge2012 / "set-a", "gztar", challenge2012, "set-a")
    archive = challenge2012 / "set-a.tar.gz"
    archive.write_bytes(corrupt(archive.read_bytes()))
    with pytest.raises(InputError, match="may be incomplete"):
        load_challenge(2012, challenge2012)


def test_a_directory_without_sets_raises_with_the_expected_names(challenge2012):
    with pytest.raises(InputError, match="training_setA or training_setB"):
        load_challenge(2019, challenge2012)


def test_2012_loads_without_its_outcomes(challenge2012):
    (challenge2012 / "Outcomes-a.txt").unlink()
    assert "Outcomes-a.txt is absent" in load_challenge(2012, challenge2012).notes[-1]


def test_known_values_of_2012(open_data):
    cohort = load_challenge(2012, open_data / "challenge-2012")
    assert (len(cohort.stays), cohort.stays["environment"].nunique(), cohort.unit_problems) == (8000, 4, {})
    sao2 = cohort.series["sao2"].select_measurements(cohort.series["sao2"].value >= 20)
    has_history = sao2.second - sao2.second[sao2.offsets[sao2.stay]] >= 540 * 60
    assert (has_history.sum(), len(set(sao2.stay[has_history]))) == (7440, 2020)


@pytest.fixture(scope="module")
def challenge2019(open_data):
    return load_challenge(2019, open_data / "challenge-2019")


def test_known_counts_of_2019(challenge2019):
    assert len(challenge2019.build_hourly_rows()) == 1_552_210
    assert challenge2019.stays.groupby("environment").size().tolist() == [5344, 5470, 9522, 6923, 6982, 6095]
    assert not challenge2019.unit_problems


@pytest.mark.parametrize(
    ("task", "site", "rows", "patients", "mean"),
    [
        ("lactate", "A", 21_711, 6424, 0.68995),
        ("lactate", "B", 10_753, 3598, 0.83560),
        ("creatinine", "A", 19_447, 11_765, 0.18588),
        ("creatinine", "B", 16_197, 10_671, 0.26254),
    ],
)
def test_known_labels_of_2019(challenge2019, task, site, rows, patients, mean):
    table = (
        create_plugin("task", task)
        .build(challenge2019)
        .select_stays((challenge2019.stays["site"] == site).to_numpy())
    )
    assert (len(table), len(set(table.patient))) == (rows, patients)
    assert table.label.mean() == pytest.approx(mean, abs=5e-6)
