"""Folds, fitting on them, and the selection of γ."""
