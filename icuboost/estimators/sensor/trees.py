"""XGBoost trees that correct a per-row starting value."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from icuboost.arrays import FloatArray
from icuboost.estimators.sensor.environments import XgBoostEnvironment

if TYPE_CHECKING:
    import xgboost

NO_CHILD = -1  # a leaf's child in XGBoost's JSON format


@dataclass(frozen=True)
class TrainingExamples:
    inputs: FloatArray  # (rows, inputs)
    label: FloatArray
    margin: FloatArray  # each row's starting value
    weight: FloatArray


@dataclass(frozen=True)
class TreeTrainer:
    """How trees are grown. Without an environment, the installed XGBoost grows them in this process."""

    parameters: Mapping[str, Any]  # under XGBoost's names
    rounds: int
    patience: int
    environment: XgBoostEnvironment | None = None
    smoothing: float | None = None  # if set, the loss is absolute error, smoothed within this distance

    def grow_trees(
        self, examples: TrainingExamples, validation: TrainingExamples | None = None
    ) -> TreeEnsemble:
        """All of the rounds, or those up to the lowest unweighted error on `validation`."""
        arguments = vars(examples) | {"parameters": json.dumps(dict(self.parameters)), "rounds": self.rounds}
        if self.smoothing is not None:
            arguments["smoothing"] = self.smoothing
        if validation is not None:
            arguments |= {f"validation_{name}": values for name, values in vars(validation).items()}
            arguments["patience"] = self.patience
        return TreeEnsemble(
            _call_xgboost(self.environment, "train_booster", arguments)["model"].tobytes().decode(),
            self.environment,
        )


@dataclass(frozen=True)
class TreeEnsemble:
    model: str  # in XGBoost's JSON format
    environment: XgBoostEnvironment | None = None

    @cached_property
    def leaf_counts(self) -> list[int]:
        """The leaf count of each tree."""
        return [tree["left_children"].count(NO_CHILD) for tree in get_tree_list(json.loads(self.model))]

    def predict_correction(self, inputs: FloatArray, margin: FloatArray) -> FloatArray:
        """The sum of the trees, η·Σf(x)."""
        return self._predict_outputs(inputs, margin)["boosted"].astype(np.float64) - margin.astype(np.float32)

    def predict_blend(
        self, inputs: FloatArray, anchor: FloatArray, uptake: FloatArray, beta: float, beta1: float
    ) -> tuple[FloatArray, FloatArray]:
        """The sum of the trees, and the prediction: anchor + (1 − β)·sum + β₁·uptake."""
        if self.environment is None or not self.environment.blends:
            correction = self.predict_correction(inputs, anchor)
            return correction, anchor + (1 - beta) * correction + beta1 * uptake
        outputs = self._predict_outputs(
            inputs, anchor, custom_integral=uptake, custom_b=beta, custom_b1=beta1
        )
        correction = outputs["boosted"].astype(np.float64) - anchor.astype(np.float32)
        return correction, outputs["blended"].astype(np.float64)

    def scale_leaves(self, factor: float) -> Self:
        """The same trees with every leaf multiplied, for the installed XGBoost."""
        model = json.loads(self.model)
        for tree in get_tree_list(model):
            is_leaf = np.array(tree["left_children"]) == NO_CHILD
            # XGBoost stores a leaf's value in `split_conditions`.
            tree["split_conditions"] = (np.where(is_leaf, factor, 1.0) * tree["split_conditions"]).tolist()
            tree["base_weights"] = (factor * np.array(tree["base_weights"], np.float64)).tolist()
        return type(self)(json.dumps(model))

    def to_booster(self) -> xgboost.Booster:
        from icuboost.estimators.sensor import xgboost_calls

        return xgboost_calls.load_booster(self.model)

    def compute_shap_values(self, inputs: FloatArray) -> FloatArray:
        """TreeSHAP of the sum of the trees: (rows, inputs)."""
        import xgboost

        return self.to_booster().predict(xgboost.DMatrix(inputs), pred_contribs=True)[:, :-1]

    def _predict_outputs(self, inputs: FloatArray, margin: FloatArray, **blend: Any) -> dict[str, Any]:
        if not len(inputs):
            return {"boosted": np.empty(0), "blended": np.empty(0)}
        model = np.frombuffer(self.model.encode(), np.uint8)
        return _call_xgboost(
            self.environment, "predict_outputs", {"model": model, "inputs": inputs, "margin": margin} | blend
        )


def get_tree_list(model: dict[str, Any]) -> list[dict[str, Any]]:
    return model["learner"]["gradient_booster"]["model"]["trees"]


def _call_xgboost(
    environment: XgBoostEnvironment | None, function: str, arguments: dict[str, Any]
) -> dict[str, Any]:
    if environment is not None:
        return environment.call_function(function, arguments)
    from icuboost.estimators.sensor import xgboost_calls

    return getattr(xgboost_calls, function)(arguments)
