"""Built-in evaluations."""
