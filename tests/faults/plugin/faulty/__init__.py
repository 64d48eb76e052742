"""A model plugin that fails or hangs on request."""

import time
from dataclasses import dataclass
from pathlib import Path

from sklearn.dummy import DummyRegressor


@dataclass(frozen=True)
class Faulty:
    behaviour: str

    path_settings = ("behaviour",)

    def fit(self, training):
        Path("training-started").touch()
        print("plugin output on stdout")
        if self.behaviour == "fail":
            raise ZeroDivisionError("the original error")
        if self.behaviour == "hang":
            time.sleep(120)
        return DummyRegressor().fit(training.table.features, training.table.label)

    def fit_path(self, training, variants):
        return [variant.fit(training) for variant in variants]
