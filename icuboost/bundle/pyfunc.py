"""MLflow's loader for a model file. Logged models name this module, so its path must not change."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from icuboost.bundle.model import PortableModel, load_model


@dataclass(frozen=True)
class PyfuncModel:
    model: PortableModel

    def predict(self, model_input: pd.DataFrame, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """The parameters are `gamma`, and `units` as a list of strings such as "crea=µmol/L"."""
        params, bundle = params or {}, self.model.bundle
        units = dict(text.partition("=")[::2] for text in params.get("units", ()))
        return PortableModel(bundle, bundle.resolve_gamma(params.get("gamma"))).predict(
            model_input, units=units
        )


def _load_pyfunc(path: str) -> PyfuncModel:
    return PyfuncModel(load_model(path))
