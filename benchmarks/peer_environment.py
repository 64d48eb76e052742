"""The Python 3.14 environment of `ivmodels`, which has no build for 3.15. The Makefile builds it."""

import pickle
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
_VENV_DIRECTORY = REPOSITORY_ROOT / ".venv-ivmodels"
_SCRIPT = """
import contextlib, pickle, sys
function, arguments = pickle.load(sys.stdin.buffer)
with contextlib.redirect_stdout(sys.stderr):
    result = function(*arguments)
pickle.dump(result, sys.stdout.buffer)
"""
SKIP_REASON = (
    "ivmodels needs Python 3.14, in the environment that `make test-slow` or `make benchmark` builds"
)


def has_peer_environment() -> bool:
    return (_VENV_DIRECTORY / "installed").is_file()


def call_in_peer_environment[T](function: Callable[..., T], *arguments: Any) -> T:
    """`function` is at the top level of a module that does not import icuboost."""
    command, request = (
        [_VENV_DIRECTORY / "bin" / "python", "-c", _SCRIPT],
        pickle.dumps((function, arguments)),
    )
    process = subprocess.run(command, input=request, stdout=subprocess.PIPE, cwd=REPOSITORY_ROOT, check=True)
    return pickle.loads(process.stdout)
