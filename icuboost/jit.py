"""The decorator for every Numba kernel."""

from collections.abc import Callable
from typing import Any

from numba import njit

type Kernel = Callable[..., Any]


def compile_kernel(**options: Any) -> Callable[[Kernel], Kernel]:
    """Compile without the GIL, and cache the machine code on disk. `options` are those of `numba.njit`."""

    def compile_function(function: Kernel) -> Kernel:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # no writable cache directory, as in a read-only container
            return njit(nogil=True, **options)(function)

    return compile_function
