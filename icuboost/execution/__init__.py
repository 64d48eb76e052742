"""Runs and caches jobs, on this machine or on a cluster."""
