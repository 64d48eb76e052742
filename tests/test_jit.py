import re
from pathlib import Path

import numba
import pytest
from numba.core import caching

import icuboost
from icuboost.jit import compile_kernel


def add_one(value):
    return value + 1


def test_a_kernel_runs_without_a_writable_cache_directory(monkeypatch):
    def refuse_directory(_):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse_directory)
    with pytest.raises(RuntimeError, match="cannot cache function"):
        numba.njit(cache=True)(add_one)
    assert compile_kernel()(add_one)(1) == 2


def test_every_kernel_goes_through_the_decorator():
    package = Path(icuboost.__file__).parent
    pattern = re.compile(r"\b(njit|guvectorize|cfunc)\b|numba\.(jit|vectorize)|cache=True")
    users = [file for file in package.rglob("*.py") if pattern.search(file.read_text(encoding="utf-8"))]
    assert users == [package / "jit.py"]
