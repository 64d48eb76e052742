"""Composes and checks experiments from `key=value` settings. The only package that imports Hydra."""
