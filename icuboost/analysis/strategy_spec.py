"""A strategy's metadata. Result tables store the fields that the report needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from icuboost.errors import require, require_choice

StrategyFamily = Literal["reference", "recalibration", "refit", "local"]


@dataclass(frozen=True, kw_only=True)
class StrategySpec:
    """`family` states the use of the source model.

    reference: unchanged, which is `source_only` alone. recalibration: its predictions are transformed.
    refit: it is combined with what the local features predict. local: it is not used.
    """

    label: str  # in tables and figures
    advice: str  # the recommendation, as an imperative clause
    family: StrategyFamily
    complexity: float  # a verdict prefers the lower value unless the higher one is clearly better
    cost: float = 1.0  # per training row, relative to fitting the source model; orders the jobs

    def __post_init__(self) -> None:
        require_choice("StrategySpec.family", self.family, get_args(StrategyFamily))
        is_ordered = self.complexity > 0 or self.family == "reference"
        require(is_ordered, "StrategySpec.complexity", self.complexity, "positive")

    def to_columns(self) -> dict[str, str]:
        return {"strategy_label": self.label, "strategy_family": self.family}


type StrategySpecs = Mapping[str, StrategySpec]  # by strategy name
