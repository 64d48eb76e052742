"""Optional protocols that extend the plugin contracts. Callers test for them with `isinstance`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, runtime_checkable

import pandas as pd

from icuboost.arrays import BoolArray
from icuboost.cohort.data import Cohort
from icuboost.cohort.table import TaskTable
from icuboost.jobs import Plan, hash_settings
from icuboost.plugins.contracts import (
    Fitted,
    Model,
    PatientSample,
    Problem,
    SelectedSettings,
    SourceModel,
    StrategyResult,
    Training,
)
from icuboost.results import Findings

if TYPE_CHECKING:
    import optuna


@runtime_checkable
class HasGamma(Protocol):
    """The field `gamma` receives the top-level setting. None fits γ = 1, but lets an evaluation choose."""

    gamma_grid: ClassVar[tuple[float, ...]]  # the default grid for sweeps and nested selection
    refit_gamma_grid: ClassVar[tuple[float, ...]]

    @property
    def gamma(self) -> float | None: ...


@runtime_checkable
class FitsPaths(Protocol):
    """Variants that differ only in `path_settings` are cheaper to fit together."""

    path_settings: ClassVar[tuple[str, ...]]

    def fit_path(self, training: Training, variants: Sequence[Self]) -> list[Fitted]:
        """What `fit` would give for each variant."""


@runtime_checkable
class ChecksTable(Protocol):
    def check(self, table: TaskTable) -> Sequence[str]:
        """Raise an `InputError` before training if `table` is unsupported. Returns notes for the run."""


@runtime_checkable
class TrainsLocally(Protocol):
    def local_candidates(self) -> Sequence[Model]:
        """The hyperparameter grid for training on the target's patients only, without an anchor."""


@runtime_checkable
class Tunable(Protocol):
    def suggest(self, trial: optuna.Trial, table: TaskTable) -> Mapping[str, Any]:
        """Field values for one trial. Only the column names of `table` may be used."""


@runtime_checkable
class SelectsTrainingRows(Protocol):
    def select_training_rows(self, table: TaskTable) -> Any:
        """The `features` and `patient` of the rows that a model's trees learn from, for pruning on export."""


@runtime_checkable
class HasLogLabel(Protocol):
    def get_log_offset(self, cohort: Cohort) -> float | None:
        """The offset, if a task's label is ln(value + offset). `predict` then gives the value too."""


@runtime_checkable
class ChecksInputs(Protocol):
    def check_inputs(self, cohort: Cohort, input_names: Collection[str]) -> None:
        """Raise an `InputError` if an input concept of an external model reveals the task's label."""


@runtime_checkable
class BuildsFromRecipe(Protocol):
    def build_from_recipe(self, cohort: Cohort, recipe: Any) -> TaskTable:
        """The table for `adapt`, from a task whose rows and labels depend on the model file's recipe."""


@runtime_checkable
class Analyses(Protocol):
    """A task's own analysis of out-of-fold predictions."""

    def analyse(
        self, predictions: pd.DataFrame, warm_up: pd.DataFrame | None, folds: pd.DataFrame
    ) -> Findings:
        """Both row frames are laid out as `Result.predictions`; `folds` has each fold's `fit_summary`."""


@runtime_checkable
class ProvidesTrainingStays(Protocol):
    """An evaluation that excludes some stays from all training. An exported model excludes them too."""

    def training_stays(self, table: TaskTable) -> BoolArray:
        """A mask over `table.stays`: True for each stay that may be trained on."""


@runtime_checkable
class SelectsGamma(Protocol):
    """An evaluation that, while `selects_gamma` holds, fits a grid of γ for a model whose γ is unset."""

    @property
    def selects_gamma(self) -> bool: ...

    def get_gamma_grid(self, model: HasGamma) -> Sequence[float]:
        """The values that it fits. An exported model file holds them all."""

    def select_export_gamma(
        self, problem: Problem, variants: Mapping[float, Model], stays: BoolArray
    ) -> Plan[tuple[float, str] | None]:
        """The file's default γ, selected on `stays` alone, and the reason; None means the γ nearest to 1."""


@runtime_checkable
class PredictsSamples(Protocol):
    """A strategy whose samples share work, and therefore run in one job."""

    def predict_samples(
        self, source: SourceModel, table: TaskTable, samples: Sequence[PatientSample], threads: int
    ) -> list[StrategyResult]:
        """What `fit` would predict for each sample. Only the labels of `sample.train` may be read."""


@runtime_checkable
class PreservesRanking(Protocol):
    def preserves_ranking(self, settings: SelectedSettings) -> bool:
        """Whether a strategy's fit with these settings orders all rows as the source model does."""


@runtime_checkable
class FitsForExport(Protocol):
    """A strategy that protects its local patients itself. It receives features with rare values unmasked."""

    def fit_for_export(
        self, source: SourceModel, training: Training
    ) -> tuple[Fitted, SelectedSettings, list[str]]:
        """What `fit` returns, for a model file, and notes for the run."""


def replace_settings(model: Any, **settings: Any) -> Model:
    """A copy of a model plugin with other settings."""
    return replace(model, **settings)


def compute_path_key(model: Any) -> str:
    """Equal for models that lie on one path."""
    path_settings = model.path_settings if isinstance(model, FitsPaths) else ()
    settings = {
        field.name: getattr(model, field.name) for field in fields(model) if field.name not in path_settings
    }
    return hash_settings(type(model).__module__, type(model).__qualname__, settings)


def group_by_path(models: Sequence[Model]) -> list[list[int]]:
    """The indices of the models that lie on each path."""
    indices_by_key: dict[str, list[int]] = {}
    for index, model in enumerate(models):
        indices_by_key.setdefault(compute_path_key(model), []).append(index)
    return list(indices_by_key.values())


def fit_path_models(training: Training, models: Sequence[Model]) -> list[Fitted]:
    """Fit models that lie on one path, together where they can be."""
    first = models[0]
    if isinstance(first, FitsPaths):
        return first.fit_path(training, models)  # type: ignore[arg-type]
    return [model.fit(training) for model in models]
