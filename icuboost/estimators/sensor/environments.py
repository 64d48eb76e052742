"""The Python environments in which `native/build.py` puts XGBoost 2.1.4."""

import io
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from icuboost.errors import InputError
from icuboost.files import get_cache_directory

XGBOOST_VERSION = "2.1.4"
CALLS_SCRIPT = Path(__file__).with_name("xgboost_calls.py")


@dataclass(frozen=True)
class XgBoostEnvironment:
    name: str
    blends: bool  # its XGBoost applies the anchor blend itself

    @property
    def directory(self) -> Path:
        return get_cache_directory("xgboost") / self.name

    @property
    def python_path(self) -> Path:
        return self.directory / "bin" / "python"

    @property
    def stamp_path(self) -> Path:
        """Written last, so that an interrupted build is not mistaken for a complete one."""
        return self.directory / "built"

    def check_installation(self) -> None:
        if not self.stamp_path.is_file():
            raise InputError(
                f"The {self.name} XGBoost {XGBOOST_VERSION} is not built in {self.directory}. "
                "Run `make native` in "
                "icuboost's source directory, or use model.backend=stock, which needs no compiler."
            )

    def call_function(self, function: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Run a function of `xgboost_calls` in a subprocess. Pipes keep the rows off the disk."""
        self.check_installation()
        request = io.BytesIO()
        np.savez(request, **arguments)
        command = [str(self.python_path), "-I", str(CALLS_SCRIPT), function]
        process = subprocess.run(command, input=request.getvalue(), capture_output=True, check=False)
        if process.returncode:
            raise RuntimeError(f"The {self.name} XGBoost failed:\n{process.stderr.decode(errors='replace')}")
        return dict(np.load(io.BytesIO(process.stdout)))


PATCHED_ENVIRONMENT = XgBoostEnvironment("patched", blends=True)
UPSTREAM_ENVIRONMENT = XgBoostEnvironment("stock", blends=False)
