"""The six plugin contracts and the built-in plugins."""
