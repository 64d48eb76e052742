"""The boosters' parameters, and their checks."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from joblib import cpu_count

from icuboost.errors import InputError, require, require_choice

MAX_TREES = 1_000_000
# A row's leaf and a value's bin each take one byte.
MAX_LEAVES = 256
MAX_SHALLOW_DEPTH = 8
MAX_SHALLOW_BINS = 255

# Tree-structure parameters only: the joint Newton step would override constraints on leaf values.
LIGHTGBM_PARAMETERS = (
    "bin_construct_sample_cnt",
    "cat_l2",
    "cat_smooth",
    "extra_trees",
    "feature_contri",
    "feature_fraction_bynode",
    "interaction_constraints",
    "max_bin_by_feature",
    "max_cat_threshold",
    "max_cat_to_onehot",
    "min_data_in_bin",
    "min_data_per_group",
    "min_sum_hessian_in_leaf",
    "path_smooth",
)


@dataclass(repr=False, eq=False)
class BoosterSettings:
    gamma: float = 1.0
    n_estimators: int = 100
    max_depth: int | None = 3
    learning_rate: float = 0.1
    min_split_gain: float = 0.0  # in the label's squared units
    min_child_samples: int = 20
    l2: float = 0.0  # penalty on the leaf values
    max_bin: int = 255
    tail_fraction: float = 1.0  # below 1, the penalty is the CVaR of (Pr)²
    patience: int | None = None  # rounds without gain on the validation rows before stopping
    grower: str = "shallow"
    num_leaves: int | None = None
    subsample: float = 1.0
    colsample_bytree: float = 1.0
    lightgbm_params: dict[str, Any] | None = None
    random_state: int | None = None
    n_jobs: int | None = None


def check_settings(settings: BoosterSettings, prefix: str = "") -> None:
    """Raise InputError for an invalid parameter. Messages prepend `prefix` to each parameter name."""
    values = vars(settings)

    def check_range(
        name: str, number_type: type, low: float, high: float = math.inf, optional: bool = False
    ) -> None:
        value = values[name]
        if value is None and optional:
            return
        valid = isinstance(value, number_type) and not isinstance(value, bool)
        type_description = "a whole number" if number_type is Integral else "a number"
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        require(
            valid and low <= values[name] <= high and value != math.inf,
            prefix + name,
            value,
            f"{type_description} {limits}",
        )

    check_range("n_estimators", Integral, 1, MAX_TREES)
    check_range("max_depth", Integral, 1, optional=True)
    check_range("min_split_gain", Real, 0)
    check_range("min_child_samples", Integral, 1)
    check_range("l2", Real, 0)
    check_range("max_bin", Integral, 3)
    check_range("patience", Integral, 1, optional=True)
    check_range("num_leaves", Integral, 2, MAX_LEAVES, optional=True)
    check_range("random_state", Integral, 0, optional=True)
    for name in ("learning_rate", "tail_fraction", "subsample", "colsample_bytree"):
        value = values[name]
        require(
            isinstance(value, Real) and 0 < float(value) <= 1, prefix + name, value, "above 0 and at most 1"
        )
    require_choice(prefix + "grower", settings.grower, ("shallow", "lightgbm"))
    extra = settings.lightgbm_params
    require(extra is None or isinstance(extra, dict), prefix + "lightgbm_params", extra, "a dictionary")
    for name in extra or {}:
        require_choice(f"A key of {prefix}lightgbm_params", name, LIGHTGBM_PARAMETERS)

    too_deep = settings.max_depth is None or settings.max_depth > MAX_SHALLOW_DEPTH
    needs_lightgbm = {
        "max_depth": too_deep,
        "max_bin": settings.max_bin > MAX_SHALLOW_BINS,
        "num_leaves": settings.num_leaves is not None,
        "subsample": settings.subsample != 1,
        "colsample_bytree": settings.colsample_bytree != 1,
        "lightgbm_params": bool(settings.lightgbm_params),
    }
    for name, needed in needs_lightgbm.items():
        if needed and settings.grower == "shallow":
            raise InputError(
                f"The shallow grower does not support {prefix}{name}={values[name]}. "
                f"Set {prefix}grower=lightgbm."
            )
    if too_deep and settings.num_leaves is None:
        raise InputError(
            f"{prefix}max_depth={settings.max_depth} allows more than {MAX_LEAVES} leaves, which is the "
            f"limit of the joint leaf step. Set {prefix}num_leaves."
        )


def get_max_leaves(settings: BoosterSettings) -> int:
    by_depth = 2 ** min(settings.max_depth or MAX_SHALLOW_DEPTH, MAX_SHALLOW_DEPTH)
    return int(min(by_depth, settings.num_leaves or MAX_LEAVES))


def get_thread_count(n_jobs: int | None) -> int:
    """As in scikit-learn: None is one thread, −1 is one per core, −2 leaves a core free."""
    if n_jobs is None:
        return 1
    require(isinstance(n_jobs, Integral) and n_jobs != 0, "n_jobs", n_jobs, "a whole number other than 0")
    return int(n_jobs if n_jobs > 0 else max(1, cpu_count() + 1 + n_jobs))
