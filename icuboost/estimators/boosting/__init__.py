"""Anchor boosting.

`estimators` is the public API. `training` calls `rounds`, the only training loop, whose steps are `losses`
and `penalty` (gradients), a grower and `leaves` (the joint Newton step). `shallow_grower` builds on
`binning`, `histogram` and `splitting`, and saves passes over the rows with `root_histogram` and
`sparse_cells`; the other grower is `lightgbm_grower`. The result is a `forest`, the input of `refit` and
`export`.
"""

from icuboost.estimators.boosting.estimators import AnchorBoostingClassifier, AnchorBoostingRegressor

__all__ = ["AnchorBoostingClassifier", "AnchorBoostingRegressor"]
