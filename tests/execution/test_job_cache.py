import os
import subprocess
import sys
import time
from dataclasses import dataclass, replace

import numpy as np
import pytest

from icuboost.config.expand import parse_experiment
from icuboost.execution import fingerprints
from icuboost.execution.job_cache import JobCache, compute_job_key
from icuboost.jobs import Job
from icuboost.plugins import registry
from icuboost.workflows.prepare import ExperimentPreparer
from icuboost.workflows.runner import evaluate_models
from tests.job_support import SharedInput, compute_reciprocal, kill_process
from tests.support import CONFIG_DIRECTORY


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ICUBOOST_CACHE_DIR", str(tmp_path))
    return JobCache(1)


def compute_job_keys(overrides=""):
    experiment = parse_experiment(f"dataset.patients=120 task.inputs=[lact,hr] {overrides}".split(), None)
    return {
        compute_job_key(job)
        for job in next(
            evaluate_models(ExperimentPreparer().prepare_experiment(experiment), [experiment.model])
        )
    }


@pytest.fixture(scope="module")
def default_keys():
    return compute_job_keys()


@pytest.mark.parametrize(
    "change",
    [
        "dataset.seed=1",
        "task.window_hours=3",
        "task.horizon_hours=3",
        "concepts.hr.high=160",
        "anchor=patient",
        "seed=1",
        "gamma=2",
        "model.l2=1",
        "model=lightgbm",
        "evaluation=grouped_cv",
        "cohort.min_age=50",
    ],
)
def test_a_changed_setting_reuses_no_job(default_keys, change):
    assert default_keys.isdisjoint(compute_job_keys(change))


def test_compute_and_tracking_settings_change_no_key(default_keys):
    assert compute_job_keys("compute.cores=1 compute.backend=loky tracking.experiment=other") == default_keys


@dataclass(frozen=True)
class FileModel:
    options: dict

    def fit(self, training): ...


@pytest.mark.parametrize("setting", ["weights/prior.txt", "weights"])
def test_a_change_to_a_file_that_a_setting_names_changes_the_key(setting, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights").mkdir()
    (file := tmp_path / "weights" / "prior.txt").write_text("0.1")
    job = Job(compute_reciprocal, SharedInput(), ((FileModel({"prior": [setting]}),),))
    key, status = compute_job_key(job), file.stat()
    (tmp_path / "unrelated.txt").write_text("0")
    assert compute_job_key(job) == key
    time.sleep(0.02)  # file times advance in ticks
    file.write_text("0.2")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))  # as `cp --preserve` does
    assert compute_job_key(job) != key


@pytest.mark.parametrize("settings", [{"files": "*.txt"}, {"directory": "."}, {"prior.txt": 0.5}])
def test_a_pattern_the_working_directory_and_a_mapping_key_name_files(settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prior.txt").write_text("0.1")
    (tmp_path / "store").mkdir()
    job = Job(compute_reciprocal, SharedInput(), (FileModel(settings),))
    key = compute_job_key(job)
    (tmp_path / "store" / "run.json").touch()
    assert compute_job_key(job) == key
    (tmp_path / "prior.txt").write_text("0.25")
    assert compute_job_key(job) != key


def test_text_outside_a_plugins_settings_names_no_file(tmp_path):
    job = Job(compute_reciprocal, SharedInput(), (str(tmp_path),))
    key = compute_job_key(job)
    (tmp_path / "new.txt").write_text("0")
    assert compute_job_key(job) == key


def test_the_function_the_shared_input_and_every_argument_are_in_the_key():
    mask = np.zeros(100_000, bool)
    job = Job(compute_reciprocal, SharedInput(), (mask,))
    others = [
        replace(job, function=kill_process),
        replace(job, shared=SharedInput(fingerprint="other")),
        replace(job, arguments=(np.arange(len(mask)) == 50_000,)),
    ]
    assert len({compute_job_key(variant) for variant in (job, *others)}) == 4
    assert compute_job_key(replace(job, arguments=(mask.copy(),), cost=7)) == compute_job_key(job)


@pytest.fixture
def compute_uncached_key():
    def clear_caches():
        for function in (
            registry.list_plugin_entries,
            fingerprints.get_package_versions,
            fingerprints.compute_code_fingerprint,
        ):
            function.cache_clear()

    def compute_key():
        clear_caches()
        return compute_job_key(Job(compute_reciprocal, SharedInput()))

    yield compute_key
    clear_caches()


def test_changed_source_code_changes_the_key(compute_uncached_key, tmp_path, monkeypatch):
    source = tmp_path / "deep" / "module.py"
    source.parent.mkdir()
    source.write_text("RATE = 0.1")
    monkeypatch.setattr(registry, "find_package_directories", lambda _: [tmp_path])
    before = compute_uncached_key()
    assert compute_uncached_key() == before
    source.write_text("RATE = 0.2")
    assert compute_uncached_key() != before


@pytest.mark.parametrize(
    ("file", "changes"),
    [
        ("mine/model.py", True),
        ("mine/weights.bin", True),
        ("needed-1.dist-info/METADATA", True),
        ("mine/__pycache__/model.pyc", False),
        ("optional-1.dist-info/METADATA", False),
    ],
)
def test_a_plugins_files_and_requirements_are_in_the_key(
    compute_uncached_key, tmp_path, monkeypatch, file, changes
):
    requirements = "Requires-Dist: needed>=1\nRequires-Dist: optional; extra == 'dev'\n"
    files = {
        "mine-1.dist-info/METADATA": f"Name: mine\nVersion: 1\n{requirements}",
        "mine-1.dist-info/entry_points.txt": "[icuboost.model]\nmine = mine.model:Mine\n",
        "needed-1.dist-info/METADATA": "Name: needed\nVersion: 1",
        "optional-1.dist-info/METADATA": "Name: optional\nVersion: 1",
    } | dict.fromkeys(
        ["mine/__init__.py", "mine/model.py", "mine/weights.bin", "mine/__pycache__/model.pyc"], ""
    )
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    before = compute_uncached_key()
    (tmp_path / file).write_text(files[file] + "0")
    assert (compute_uncached_key() != before) == changes


@pytest.mark.slow
def test_another_process_computes_the_same_keys(default_keys):
    code = "from tests.execution.test_job_cache import compute_job_keys; print(*compute_job_keys())"
    stdout = subprocess.check_output([sys.executable, "-c", code], cwd=CONFIG_DIRECTORY.parent, text=True)
    assert set(stdout.split()) == default_keys


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]],
    ids=["emptied", "truncated", "one bit"],
)
def test_a_damaged_entry_counts_as_absent_and_is_replaced(cache, damage):
    cache.store_output("key", [0.5] * 9)
    (cache.directory / "key").write_bytes(damage((cache.directory / "key").read_bytes()))
    assert cache.load_outputs({"key"}) == {}
    cache.store_output("key", 1)
    assert cache.load_outputs({"key", "other"}) == {"key": 1}


def test_an_entry_under_another_key_fails_its_checksum(cache):
    cache.store_output("one", 1)
    (cache.directory / "one").rename(cache.directory / "two")
    assert cache.load_outputs({"two"}) == {}


def test_eviction_keeps_the_most_recently_used_entries(cache):
    for age, (key, size) in enumerate({"huge": 9000, "new": 1000, "middle": 1000, "old": 1000}.items()):
        cache.store_output(key, bytes(size))
        os.utime(cache.directory / key, (1000 - age, 1000 - age))
    cache.load_outputs({"old"})
    JobCache(2500 / 1e9).evict_entries()
    assert {file.name for file in cache.directory.iterdir()} == {"old", "new"}


def test_eviction_deletes_stale_partial_writes_but_not_active_ones(cache):
    for name in (".partial-killed", ".partial-busy"):
        (cache.directory / name).mkdir()
        (cache.directory / name / "key").touch()
    os.utime(cache.directory / ".partial-killed", (0, 0))
    cache.evict_entries()
    assert [path.name for path in cache.directory.iterdir()] == [".partial-busy"]


def test_a_capacity_of_zero_neither_reads_nor_writes_nor_evicts(cache):
    cache.store_output("kept", 1)
    disabled_cache = JobCache(0)
    disabled_cache.store_output("new", 2)
    disabled_cache.evict_entries()
    assert disabled_cache.load_outputs({"kept"}) == {}
    assert cache.load_outputs({"kept", "new"}) == {"kept": 1}


def test_only_the_owner_can_read_the_cache(cache):
    cache.store_output("key", 1)
    assert [path.stat().st_mode & 0o077 for path in (cache.directory, cache.directory / "key")] == [0, 0]
