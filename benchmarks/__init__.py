"""Measurements of the suite. Run them with `python -m benchmarks`."""
