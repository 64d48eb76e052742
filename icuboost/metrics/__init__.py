"""Metrics, bootstrap intervals and learning curves, as numbers only."""
