"""The `key=value` arguments of `export`, which apply to the config of a stored run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from icuboost.config.compose import compose_experiment
from icuboost.config.expand import load_base_config, parse_tracking
from icuboost.config.overrides import Argument, Assignment, Override, parse_allowed_overrides
from icuboost.errors import InputError, require
from icuboost.tracking.settings import TrackingSettings
from icuboost.workflows.experiment import Experiment

_ALLOWED_SETTINGS = ("gamma", "dataset.", "compute", "compute.", "tracking.")


@dataclass(frozen=True)
class ExportArguments:
    """Implements `ExportSettings` of the export workflow."""

    arguments: Sequence[Argument]

    def list_keys(self) -> list[str]:
        return [override.key for override in self._overrides]

    def list_gammas(self, max_gamma: float) -> list[float]:
        for override in self._overrides:
            if override.key == "gamma":
                choices = override.extend_choices(max_gamma) if override.open_ended else override.choices
                for choice in choices:
                    require(type(choice.value) in (int, float), "gamma", choice.value, "a number")
                return [float(choice.value) for choice in choices]
        return []

    def load_config(self, file: Path) -> dict[str, Any]:
        return load_base_config(file, self._overrides)

    def create_experiment(self, config: Mapping[str, Any]) -> Experiment:
        return compose_experiment(self._list_assignments(), config)

    def load_run_tracking(self) -> TrackingSettings:
        texts = [argument for argument in self.arguments if isinstance(argument, str)]
        return parse_tracking([text for text in texts if text.startswith("tracking.")])

    def load_model_tracking(self) -> TrackingSettings:
        return compose_experiment(
            [assignment for assignment in self._list_assignments() if assignment.key.startswith("tracking.")]
        ).tracking

    @cached_property
    def _overrides(self) -> list[Override]:
        return parse_allowed_overrides(self.arguments, _ALLOWED_SETTINGS, "it is fixed by the run's config")

    def _list_assignments(self) -> list[Assignment]:
        overrides = [override for override in self._overrides if override.key != "gamma"]
        if swept_keys := [override.key for override in overrides if override.is_swept]:
            raise InputError(f"{swept_keys[0]} takes one value here. Only gamma takes a list.")
        return [override.choices[0] for override in overrides]
