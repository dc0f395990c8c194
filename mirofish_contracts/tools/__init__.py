"""Analyses built on the engine: estimates, locations, diffs, coverage and past runs."""
