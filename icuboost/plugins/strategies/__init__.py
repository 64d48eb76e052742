"""The built-in ways to use a source model at a target site."""
