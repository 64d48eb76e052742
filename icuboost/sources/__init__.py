"""File readers, downloads and simulators."""
