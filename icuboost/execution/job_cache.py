"""A disk cache of job outputs, so that an interrupted or repeated command does not recompute them."""

import hashlib
import os
import pickle
import shutil
import time
from contextlib import suppress
from typing import Any

from icuboost.execution.fingerprints import compute_code_fingerprint
from icuboost.files import get_cache_directory, write_atomically
from icuboost.jobs import Job, hash_settings

_CHECKSUM_BYTES = 32
_STALE_WRITE_SECONDS = 24 * 3600  # a write that began this long ago was killed


def compute_job_key(job: Job) -> str:
    function = f"{job.function.__module__}.{job.function.__qualname__}"
    return hash_settings(function, job.shared.fingerprint, job.arguments, compute_code_fingerprint())


class JobCache:
    """Outputs can hold row-level predictions and are pickles, so the directory is private to its owner."""

    def __init__(self, gigabytes: float) -> None:
        self.capacity_bytes = gigabytes * 1e9
        self.directory = get_cache_directory("jobs")

    def load_outputs(self, keys: set[str]) -> dict[str, Any]:
        """The cached outputs of `keys`, omitting entries that are missing or fail their checksum."""
        outputs = {}
        for key in keys if self.capacity_bytes else ():
            with suppress(OSError):
                content = memoryview((self.directory / key).read_bytes())
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if _compute_checksum(key, payload) == checksum:
                    outputs[key] = pickle.loads(payload)
                    os.utime(self.directory / key)
        return outputs

    def store_output(self, key: str, output: Any) -> None:
        if self.capacity_bytes:
            payload = pickle.dumps(output, protocol=pickle.HIGHEST_PROTOCOL)
            with write_atomically(self.directory / key) as temporary_path, temporary_path.open("wb") as file:
                file.writelines((_compute_checksum(key, payload), payload))

    def evict_entries(self) -> None:
        """Keep the most recently used outputs, up to `capacity_bytes`, and delete stale partial writes."""
        entries = []
        for path in self.directory.iterdir() if self.capacity_bytes else ():
            with suppress(FileNotFoundError):  # another run is writing or evicting too
                entries.append((path.stat(), path))
        free_bytes = self.capacity_bytes
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            if path.is_dir():
                if time.time() - status.st_mtime > _STALE_WRITE_SECONDS:
                    shutil.rmtree(path, ignore_errors=True)
            elif status.st_size <= free_bytes:
                free_bytes -= status.st_size
            else:
                path.unlink(missing_ok=True)


def _compute_checksum(key: str, payload: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(payload)
    return digest.digest()
