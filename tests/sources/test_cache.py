from dataclasses import replace

import pytest

from icuboost.cohort.concepts import Cleaning, load_concepts
from icuboost.cohort.data import Correction
from icuboost.sources.cache import load_cached_cohort
from tests.cohort_support import assert_same_cohort, build_entries, build_test_cohort


class Source:
    def __init__(self, directory):
        self.file, self.cache, self.read_count = directory / "data.txt", directory / "cache" / "cohorts", 0
        self.file.write_text("one")
        measured = (
            build_entries("crea", {1: 90})
            + build_entries("airway", {2: "mask"})
            + build_entries("hr", {1: None})
        )
        cohort = build_test_cohort(measured, icd=[("A30-A49",), ()], ward=["x", None])
        self.cohort = replace(
            cohort,
            notes=("a note",),
            private_notes=("stay 7",),
            corrections=(Correction("crea", "converted from µmol/L", 1, dropped=False),),
            sensor_signals=("hr",),
            credit="Zürich",
        )

    def read(self):
        self.read_count += 1
        return self.cohort

    def load(self, overrides=None, cleaning=None):
        return load_cached_cohort("test", [self.file], load_concepts(overrides or {}, cleaning), self.read)


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("ICUBOOST_CACHE_DIR", str(tmp_path / "cache"))
    return Source(tmp_path)


def test_the_second_load_reads_nothing_and_gives_the_same_cohort(source):
    source.load()
    cached = source.load()
    assert source.read_count == 1
    assert_same_cohort(cached, source.cohort)
    assert cached.stays["icd"][0] == ("A30-A49",)


def test_other_contents_or_concepts_replace_the_entry(source):
    source.load()
    source.file.write_text("two")
    source.load()
    source.load({"lact": {"high": 30}})
    source.load({"lact": {"high": 30}}, Cleaning(values="clip"))
    source.load({"lact": {"high": 30}}, Cleaning(values="clip", times="hourly"))
    assert source.read_count == 5
    assert len(list(source.cache.iterdir())) == 1


def test_only_the_owner_can_read_it(source):
    source.load()
    assert [path.stat().st_mode & 0o077 for path in (source.cache, *source.cache.iterdir())] == [0, 0]


@pytest.mark.parametrize(
    "corrupt", [lambda data: b"", lambda data: data[:-200], lambda data: data.replace(b"a note", b"a nose")]
)
def test_a_corrupt_entry_is_rebuilt(source, corrupt):
    source.load()
    (entry,) = source.cache.iterdir()
    entry.write_bytes(corrupt(entry.read_bytes()))
    assert_same_cohort(source.load(), source.cohort)
    source.load()
    assert source.read_count == 2


def test_a_cache_that_cannot_be_made_does_not_stop_the_load(source, monkeypatch):
    monkeypatch.setenv("ICUBOOST_CACHE_DIR", str(source.file))
    assert source.load() is source.cohort
