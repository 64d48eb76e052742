"""The loader module of a logged MLflow model. It is copied into the model, and needs no installed icuboost.

MLflow puts a model's code directory first on `sys.path`, where packages would shadow the installed ones.
So they are archives beside the model file, each used only if its package is missing.
"""

import atexit
import importlib
import importlib.util
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

SOURCES_DIRECTORY = "sources"
MODULES_FILE = "modules.json"  # the modules that register the model's plugin classes


def _load_pyfunc(path: str) -> Any:
    sources = Path(path).with_name(SOURCES_DIRECTORY)
    for archive in sorted(sources.glob("*.zip")):
        if importlib.util.find_spec(archive.stem) is None:
            # Extracted, as Numba and extension modules need real files.
            directory = tempfile.mkdtemp(prefix="icuboost-")
            atexit.register(shutil.rmtree, directory, ignore_errors=True)
            shutil.unpack_archive(archive, directory)
            sys.path.append(directory)
    for module in json.loads((sources / MODULES_FILE).read_bytes()):
        importlib.import_module(module)
    return importlib.import_module("icuboost.bundle.pyfunc")._load_pyfunc(path)
