"""Compares the strategies for using an external model on a site's own patients."""
